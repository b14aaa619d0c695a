//! The settings as text for people: a file to start from, a reference, and what is in effect.

use super::{Config, flags, keys};
use crate::discovery::Catalog;
use crate::manifest::{Manifest, OptionSpec, ValueType};
use crate::window::Window;
use std::time::Duration;
use toml::Value as Toml;

const WINDOW_EXAMPLES: &str = r#"
# Record only for a while. Clock windows follow one another.
# [[window]]
# delay = "2s"
# duration = "500ms"
# repeat = 3
# clock = "monotonic"

# Or only during some ranges.
# [[window]]
# range = "step *"
# skip = 50
# count = 3
"#;

/// What a value may be, in a few words.
pub fn values(spec: &OptionSpec) -> String {
    let scalar = match (spec.scalar_type(), &spec.min, &spec.max) {
        (ValueType::Choice, ..) => spec.choices.join(", "),
        (scalar, min, max) => {
            let bound =
                |word, bound: &Option<Toml>| bound.as_ref().map(|bound| format!(" {word} {}", bare(bound)));
            [Some(scalar.name()), bound("from", min), bound("up to", max)].into_iter().flatten().collect()
        }
    };
    match spec.value_type {
        ValueType::List | ValueType::Map => format!("{} of {scalar}", spec.value_type.name()),
        _ => scalar,
    }
}

fn bare(value: &Toml) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A line that is valid once its `#` is taken away, after a line of help.
fn commented(name: &str, spec: &OptionSpec, example: Option<Toml>) -> String {
    let stand_in = || match spec.value_type {
        ValueType::Integer | ValueType::Float => 1.into(),
        ValueType::Duration => "1s".into(),
        ValueType::Size => "1GiB".into(),
        _ => spec.choices.first().map_or("", String::as_str).into(),
    };
    let is_unset = example.is_some() || spec.written_default().is_none();
    let bound = spec.max.clone().or(spec.min.clone()).filter(|_| spec.value_type != ValueType::Size);
    let value = example.or(spec.written_default()).or(bound).unwrap_or_else(stand_in);
    let unset = if is_unset { "; unset by default" } else { "" };
    format!("{}# {name} = {value}\n", comment(&format!("{} ({}{unset})", spec.help, values(spec))))
}

fn comment(text: &str) -> String {
    text.lines().map(|line| format!("# {line}\n")).collect()
}

fn default_formats(catalog: &Catalog) -> Vec<String> {
    catalog
        .manifests()
        .filter(|manifest| manifest.default)
        .flat_map(Manifest::default_formats)
        .cloned()
        .collect()
}

/// A `rocprof.toml` that shows every key and changes no default.
pub fn template(catalog: &Catalog) -> String {
    let mut text = comment(
        "Settings for rocprof-rs. As written, this file changes no default: take the # off what you need.\n\
         `rocprof-rs config show` prints what is in effect, and where it comes from.",
    );
    let on_by_default =
        catalog.manifests().filter(|manifest| manifest.default).map(|manifest| manifest.name.clone());
    let mut table = "";
    for (key, spec) in keys::of_the_host() {
        let (section, name) = key.split_once('.').unwrap_or(("", key));
        let example = match key {
            "only" => Some(on_by_default.clone().collect::<Vec<_>>().into()),
            "formats" => Some(default_formats(catalog).into()),
            _ => None,
        };
        text += &if section == table { "\n".to_owned() } else { format!("\n[{section}]\n") };
        text += &commented(name, &spec, example);
        table = section;
    }
    text += WINDOW_EXAMPLES;

    text += "\n[domains]\n# Each is true, false, { include = [...] } or { exclude = [...] }, with names or globs.\n";
    for manifest in catalog.manifests() {
        for (name, domain) in &manifest.domains {
            let help = comment(&format!("{} ({})", domain.help, manifest.name));
            text += &format!("\n{help}# {name} = {}\n", domain.default);
        }
    }

    for manifest in catalog.manifests() {
        text += &format!("\n\n{}", comment(&manifest.description));
        text += &match manifest.default {
            true => format!("[plugins.{}]\n# enabled = true\n", manifest.name),
            false => format!("# It is off until its table is here.\n# [plugins.{}]\n", manifest.name),
        };
        text.extend(manifest.options.iter().map(|(name, spec)| format!("\n{}", commented(name, spec, None))));
    }
    text
}

/// The names of a table's columns, and its rows.
pub type Table = ([&'static str; 4], Vec<[String; 4]>);

fn option_row(key: String, spec: &OptionSpec) -> [String; 4] {
    [
        key,
        values(spec),
        spec.written_default().map_or("unset".into(), |value| value.to_string()),
        spec.help.clone(),
    ]
}

/// What a plugin offers to its users.
pub fn tables(manifest: &Manifest) -> Vec<Table> {
    let switch = |on| if on { "on" } else { "off" }.to_owned();
    let options = manifest.options.iter().map(|(name, spec)| option_row(name.clone(), spec));
    let domains = manifest.domains.iter().map(|(name, domain)| {
        let operations = match (domain.operations.len(), &domain.off[..]) {
            (0, []) => "any".to_owned(),
            (count @ 1..=8, []) => domain.operations[..count].join(", "),
            (count, []) => count.to_string(),
            (_, off) => format!("all but {}", off.join(", ")),
        };
        [name.clone(), switch(domain.default), domain.help.clone(), operations]
    });
    let formats = manifest.formats.iter().map(|(name, format)| {
        let is_default = manifest.default_formats().any(|default| default == name);
        [name.clone(), switch(is_default), format.help.clone(), String::new()]
    });
    let flags = flags::declared_by(manifest).into_iter().map(|flag| {
        let sets = flag.key.iter().chain(flag.set.keys()).map(String::as_str).collect::<Vec<_>>().join(", ");
        let help = flag.refuse.map_or(flag.help, |reason| format!("Refused: {reason}"));
        [flag.names.join(", "), help, sets, String::new()]
    });
    let mut tables = vec![
        (["Format", "Default", "Writes", ""], formats.collect::<Vec<_>>()),
        (["Option", "Values", "Default", "Meaning"], options.collect()),
        (["Domain", "Default", "Records", "Operations"], domains.collect()),
        (["Flag", "Meaning", "Sets", ""], flags.collect()),
    ];
    tables.retain(|(_, rows)| !rows.is_empty());
    tables
}

fn markdown((columns, rows): Table) -> String {
    let width = columns.iter().filter(|name| !name.is_empty()).count();
    let line = |cells: &[String]| format!("| {} |\n", cells[..width].join(" | "));
    let escape = |cell: String| {
        cell.replace('|', "\\|").replace('*', "\\*").replace("__", "\\_\\_").replace('<', "\\<")
    };
    let rows =
        rows.into_iter().map(|[name, a, b, c]| line(&[format!("`{name}`"), escape(a), escape(b), escape(c)]));
    format!("\n{}{}|\n{}", line(&columns.map(String::from)), "|---".repeat(width), rows.collect::<String>())
}

/// Every key, domain, format and flag, in Markdown.
pub fn reference(catalog: &Catalog) -> String {
    let mut text = "# Options\n\n`rocprof-rs config reference` writes this page from the manifests of the installed plugins.\n\
                    [Configuration](configuration.md) says how to set things.\n\n## Top level\n"
        .to_owned();
    let rows = keys::of_the_host().map(|(key, spec)| match option_row(key.into(), &spec) {
        [key, values, _, help] if spec.value_type == ValueType::List => [key, values, "unset".into(), help],
        row => row,
    });
    text += &markdown((["Key", "Values", "Default", "Meaning"], rows.into()));
    for manifest in catalog.manifests() {
        let state = if manifest.default { "On" } else { "Off" };
        let description = manifest.description.trim_end_matches('.');
        text += &format!("\n## `[plugins.{}]`\n\n{description}. {state} by default.\n", manifest.name);
        text.extend(tables(manifest).into_iter().map(markdown));
    }
    text
}

/// The settings in effect, as lines of TOML, each with where it comes from.
pub fn effective(catalog: &Catalog, config: &Config, with_unselected: bool) -> Vec<(String, String)> {
    let settings = &config.settings;
    let is_shown = |manifest: &&Manifest| {
        with_unselected || config.plan.plugins.iter().any(|plan| plan.name == manifest.name)
    };
    let mut lines = Vec::new();
    for (key, spec) in settings.keys.iter() {
        let setting = settings.get(key);
        let mut value = setting.map(|setting| setting.written.clone()).or(spec.written_default());
        let mut shown = catalog.manifests().filter(is_shown);
        match key.split('.').collect::<Vec<_>>()[..] {
            ["formats"] if !config.no_output => value = Some(config.formats.clone().into()),
            ["only"] if setting.is_none() => value = None,
            ["plugins", name, option]
                if option != "enabled" && !shown.any(|manifest| manifest.name == name) =>
            {
                continue;
            }
            ["domains", name, _] if !shown.any(|manifest| manifest.domains.contains_key(name)) => continue,
            ["domains", _, "include" | "exclude"] if setting.is_none() => continue,
            _ => {}
        }
        let line = value.map_or_else(|| format!("# {key} is unset"), |value| format!("{key} = {value}"));
        lines.push((line, setting.map_or("default".into(), |setting| setting.origin.place.clone())));
    }
    if let Some((windows, origin)) = &settings.windows {
        lines.push((
            format!("window = {}", Toml::Array(windows.iter().map(window_table).collect())),
            origin.place.clone(),
        ));
    }
    lines
}

fn window_table(window: &Window) -> Toml {
    let time =
        |nanoseconds| Toml::from(humantime::format_duration(Duration::from_nanos(nanoseconds)).to_string());
    let count = |count: u64| Toml::from(i64::try_from(count).unwrap_or(i64::MAX));
    let fields = match window {
        Window::Clock(window) => vec![
            ("delay", Some(time(window.delay))),
            ("duration", window.duration.map(time)),
            ("repeat", Some(count(window.repeat))),
            ("clock", Some(window.clock.to_string().into())),
        ],
        Window::Range(window) => vec![
            ("range", Some(window.pattern.as_str().into())),
            ("skip", Some(count(window.skip))),
            ("count", window.count.map(count)),
        ],
    };
    Toml::Table(fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect())
}
