use super::*;
use serde_json::json;

const MANIFESTS: [&str; 4] = [
    r#"name = "tracer"
    default = true
    roles = ["collector"]
    options.rate = { type = "integer", default = 10, min = 1, flags = ["--rate"] }
    options.bases = { type = "map", items = "integer" }
    domains.calls = { operations = ["open", "close", "poll"], off = ["poll"] }
    domains.low = { default = false }
    flags = [
        { names = ["--calls"], only = true, set = { "domains.calls" = true } },
        { names = ["--low"], only = true, set = { "domains.low" = true, "domains.elsewhere" = true } },
        { names = ["--counters"], refuse = "there are no counters" },
    ]
    launch = { preload = true, set = { MINE = "1", THEIRS = "1" }, append = [{ name = "TOOLS", separator = " " }] }"#,
    "name = 'sampler'\nroles = ['collector']\noptions.depth = { type = 'integer' }\ndomains.samples = {}\n\
     flags = [{ names = ['--rate'], key = 'plugins.sampler.depth', selects = false }]",
    "name = 'trace-out'\ndefault = true\nroles = ['exporter']\nformats.trace = {}\noptions.x.type = 'bool'",
    "name = 'table-out'\nroles = ['exporter']\nformats = { csv = { default = true }, tsv = {} }",
];

fn manifest(body: &str) -> Manifest {
    Manifest::parse(&format!("abi = 1\ndescription = ''\n{body}")).unwrap()
}

pub(super) fn catalog() -> Catalog {
    let installed =
        |manifest: Manifest| Installed { path: format!("/p/{}.so", manifest.name).into(), manifest };
    let absent = vec![manifest("name = 'far-out'\nformats.far = {}\nflags = [{ names = ['--far'] }]")];
    Catalog { plugins: MANIFESTS.map(manifest).map(installed).into(), absent, ..Catalog::default() }
}

/// `words` are `KEY=VALUE` for `--set`, and `--flag` or `--flag=VALUE`.
pub(super) fn load(files: &[&str], words: &[&str]) -> Result<Config> {
    let catalog = catalog();
    let mut settings = Settings::new(&catalog);
    for (text, (layer, name)) in
        files.iter().rev().zip([(Layer::Project, "project"), (Layer::User, "user")]).rev()
    {
        file::read(&mut settings, &catalog, name, text, layer)?;
    }
    let all = flags::all(&catalog);
    let (named, sets): (Vec<&str>, _) = words.iter().partition(|word| word.starts_with("--"));
    let given = named.iter().map(|word| {
        let mut parts = word.split('=');
        let name = parts.next().unwrap();
        (all.iter().find(|flag| flag.names[0] == name).unwrap(), parts.map(str::to_owned).collect())
    });
    let mut assignments = flags::assignments(&catalog, &all, &given.collect::<Vec<_>>())?;
    assignments.extend(sets.iter().map(|text| Assignment::parse(text).unwrap()));
    Config::complete(&catalog, settings, Request { assignments, ..Request::default() })
}

fn outcome(files: &[&str], words: &[&str]) -> String {
    let config = load(files, words).unwrap();
    let names: Vec<_> = config.plan.plugins.iter().map(|plugin| plugin.name.as_str()).collect();
    format!("{} / {}", names.join(" "), config.formats.join(" "))
}

#[test]
fn plugins_and_formats_are_selected_by_layer() {
    let off = "[plugins.sampler]\nenabled = false";
    for (files, words, expected) in [
        (&[][..], &[][..], "tracer trace-out / trace"),
        (&["[plugins.sampler]"], &[], "tracer sampler trace-out / trace"),
        (&["[plugins.table-out]"], &[], "tracer trace-out table-out / trace csv"),
        (&["[plugins.trace-out]\nenabled = false"], &[], "tracer / "),
        (&["only = ['table-out']\n[plugins.sampler]\ndepth = 1"], &[], "table-out / csv"),
        (&["only = ['tracer']"], &["formats=tsv"], "tracer table-out / tsv"),
        (&["formats = ['tsv']\n[plugins.trace-out]"], &[], "tracer table-out / tsv"),
        (&["formats = ['tsv']"], &["plugins.trace-out.x=1"], "tracer trace-out table-out / tsv trace"),
        (&[], &["formats=none"], "tracer / "),
        (&[off, "[plugins.sampler]\ndepth = 2"], &[], "tracer trace-out / trace"),
        (&[off], &["plugins.sampler.depth=2"], "tracer sampler trace-out / trace"),
        (&[], &["plugins.tracer.enabled=false", "--rate=5"], "trace-out / trace"),
        (&["domains.samples = true"], &[], "tracer sampler trace-out / trace"),
        (&["domains.samples = { exclude = ['x'], enabled = false }"], &[], "tracer trace-out / trace"),
        (&["[plugins.far-out]\nenabled = false"], &[], "tracer trace-out / trace"),
    ] {
        assert_eq!(outcome(files, words), expected, "{files:?} {words:?}");
    }
}

#[test]
fn layers_merge_by_key() {
    let files = [
        "paused = true\n[plugins.tracer]\nrate = 1\nbases = { a = 1, b = 2 }",
        "\n[plugins.tracer]\nrate = 2",
    ];
    let config = load(&files, &["plugins.tracer.bases.b=0x10"]).unwrap();
    assert!(config.plan.paused);
    assert_eq!(json!(config.plan.plugins[0].options), json!({"rate": 2, "bases": {"a": 1, "b": 16}}));
    assert_eq!(config.settings.get("plugins.tracer.rate").unwrap().origin.place, "project:3");
}

#[test]
fn a_shared_flag_sets_an_option_in_each_plugin() {
    let plugins = load(&["[plugins.sampler]"], &["--rate=5"]).unwrap().plan.plugins;
    assert_eq!((&plugins[0].options["rate"], &plugins[1].options["depth"]), (&json!(5), &json!(5)));
}

#[test]
fn a_flag_that_cannot_be_shared_stays_with_the_stock_plugin() {
    let mut catalog = Catalog { stock: vec!["tracer".into()], ..catalog() };
    let rival = "name = 'rival'\ndefault = true\noptions.a = { type = 'duration', flags = ['--calls', '--a'] }\n\
                 options.b = { type = 'regex', flags = ['--rate'] }\n\
                 flags = [{ names = ['--low'] }, { names = ['--counters'] }, { names = ['-x', '--x'] }, { names = ['-x', '--y'] }]";
    catalog.plugins.insert(0, Installed { path: "/p/rival.so".into(), manifest: manifest(rival) });
    let clashes = flags::clashes(&catalog).into_iter().filter(|clash| clash.plugin == "rival");
    let clashes: Vec<_> = clashes.map(|clash| format!("{} {}", clash.name, clash.owner)).collect();
    assert_eq!(clashes, ["-x rival", "--calls tracer", "--rate tracer"]);
    let all = flags::all(&catalog);
    let declarers = |name: &str| all.iter().find(|flag| flag.names == [name]).unwrap().declarations.len();
    assert_eq!(["--calls", "--a", "--low", "--counters", "--y"].map(declarers), [1, 1, 2, 1, 1]);
}

fn domains(files: &[&str], words: &[&str]) -> Vec<DomainPlan> {
    load(files, words).unwrap().plan.plugins.remove(0).domains
}

#[test]
fn an_include_overrides_what_is_off_by_default() {
    assert_eq!(domains(&["domains.calls.exclude = ['cl*']"], &[])[0].exclude, ["cl*", "poll"]);
    let included = &domains(&[], &["domains.calls.include=[\"poll\"]"])[0];
    assert_eq!((included.include.as_deref(), included.exclude.len()), (Some(&["poll".to_owned()][..]), 0));
}

#[test]
fn naming_a_tracing_flag_records_only_what_is_named() {
    for (words, expected) in [
        (&[][..], [true, false]),
        (&["--low"], [false, true]),
        (&["--low", "--calls"], [true, true]),
        (&["--calls=false"], [false, false]),
        (&["--low", "domains.calls=true"], [true, true]),
    ] {
        let enabled: Vec<_> = domains(&[], words).iter().map(|domain| domain.enabled).collect();
        assert_eq!(enabled, expected, "{words:?}");
    }
}

#[test]
fn errors_give_the_line_and_a_suggestion() {
    for (text, expected) in [
        ("\n[plugins.tracer\n", "project:2: "),
        (
            "[plugins.tracer]\n\nrte = 1",
            "project:3: unknown key \"rte\" in [plugins.tracer]; did you mean \"rate\"?",
        ),
        (
            "[plugins.tracer]\nrate = '1'",
            "project:2: plugins.tracer.rate: expected a whole number, found \"1\"",
        ),
        ("[plugins.tracr]\nrate = 1", "project:1: unknown plugin \"tracr\"; did you mean \"tracer\"?"),
        ("[plugins.tracr]\nenabled = false", "project:1: unknown plugin \"tracr\""),
        (
            "only = ['zebra']",
            "project:1: the plugin \"zebra\" is not installed; install the package rocprof-rs-plugin-zebra",
        ),
        ("formats = ['far']", "project:1: the plugin \"far-out\" is not installed"),
        (
            "formats = ['json']",
            "project:1: no installed plugin writes the format \"json\"; choose from trace, csv",
        ),
        ("[domains]\ncals = true", "project:2: unknown domain \"cals\"; did you mean \"calls\"?"),
        ("[domains]\nformats = ['csv']", "project:2: unknown domain \"formats\"; it belongs at the top"),
        ("[domains]\nlimit = 1", "project:2: unknown domain \"limit\"; it belongs under [capture]"),
        ("[plugins]\nonly = []", "project:2: unknown key \"only\" in [plugins]; it belongs at the top"),
        (
            "[[window]]\npaused = true",
            "project:2: unknown key \"paused\" in [[window]]; it belongs at the top",
        ),
        ("[domains]\ncalls = ['open']", "project:2: calls: expected true, false"),
        (
            "[domains]\ncalls.include = ['opne']",
            "project:2: the domain calls has no operation \"opne\"; did you mean \"open\"?",
        ),
        (
            "[capture]\nrate = 1",
            "project:2: unknown key \"rate\" in [capture]; it belongs under [plugins.tracer]",
        ),
        ("[capture]\nkeep = 'latest'", "project:2: keeping the latest events needs a size limit"),
        ("[tracer]", "project:1: unknown key \"tracer\"; did you mean \"plugins.tracer\"?"),
        ("[window]\ndelay = 1", "project:1: write [[window]]"),
        (
            "[[window]]\ndelay = 1\ndurration = 1",
            "project:3: unknown key \"durration\" in [[window]]; did you mean",
        ),
        ("[[window]]\nduration = 1\n[[window]]\ndelay = -1", "project:4: the delay \"-1\" is negative"),
        ("[[window]]\nskip = 1", "project:2: the skip needs a range"),
    ] {
        let error = load(&[text], &[]).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
    assert!(load(&[], &["--counters"]).unwrap_err().to_string().ends_with("there are no counters"));
    assert!(load(&[], &["--far"]).unwrap_err().to_string().contains("rocprof-rs-plugin-far-out"));
}

#[test]
fn variables_set_keys() {
    let catalog = catalog();
    let read = |name: &str| {
        let mut settings = Settings::new(&catalog);
        sources::read_variables(&mut settings, &catalog, [(name.into(), "1".into())].into_iter())
            .map(|()| settings)
    };
    assert_eq!(read("ROCPROF_RS_PLUGINS_TRACE_OUT_X").unwrap().value("plugins.trace-out.x"), true);
    assert_eq!(read("ROCPROF_RS_DOMAINS_LOW").unwrap().value("domains.low.enabled"), true);
    assert!(read("ROCPROF_RS_DOMAINS_LOX").unwrap_err().to_string().contains("\"ROCPROF_RS_DOMAINS_LOW\"?"));
}

#[test]
fn the_users_environment_is_kept() {
    let inherited =
        [("LD_PRELOAD", "a.so"), ("TOOLS", "t.so /p/tracer.so"), ("THEIRS", "0"), ("ASAN_OPTIONS", "x=1")];
    let look_up =
        |name: &str| inherited.iter().find(|(known, _)| *known == name).map(|(_, value)| value.into());
    let built = load(&[], &[]).unwrap().environment("/host.so".as_ref()).unwrap().values(look_up);
    let expected = [
        ("LD_PRELOAD", "/host.so:/p/tracer.so:a.so"),
        ("ASAN_OPTIONS", "x=1:verify_asan_link_order=0"),
        ("MINE", "1"),
        ("THEIRS", "0"),
        ("TOOLS", "t.so /p/tracer.so"),
    ];
    assert_eq!(built, expected.map(|(name, value)| (name.into(), value.into())));
}

#[test]
fn the_template_changes_no_default_and_each_of_its_lines_is_valid() {
    let template = describe::template(&catalog());
    assert_eq!(load(&[&template], &[]).unwrap().plan, load(&[], &[]).unwrap().plan);

    let is_setting = |line: &&str| line.starts_with('[') || line.split(' ').nth(1) == Some("=");
    let opened = template.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    let config = load(&[&opened.collect::<Vec<_>>().join("\n")], &[]).unwrap();
    assert_eq!(config.plan.windows.len(), 2);
    let is_optional = |key: &str| key.ends_with("clude") || key.ends_with("enabled");
    let mut keys = config.settings.keys.iter().map(|(key, _)| key);
    assert_eq!(keys.find(|key| config.settings.get(key).is_none() && !is_optional(key)), None);
}

#[test]
fn the_effective_settings_give_the_same_plan_as_a_file() {
    let file = "[[window]]\ndelay = 1.5\nduration = '2ms'\n[[window]]\nrange = 'a*'\n[domains]\ncalls.exclude = ['open']";
    let config = load(&[file], &["--rate=3", "formats=tsv", "capture.limit=2MiB"]).unwrap();
    for with_unselected in [false, true] {
        let lines = describe::effective(&catalog(), &config, with_unselected);
        let text: String = lines.into_iter().map(|(line, _)| line + "\n").collect();
        let again = load(&[&text], &[]).unwrap();
        assert_eq!((&again.plan, &again.formats), (&config.plan, &config.formats), "{text}");
    }
}
