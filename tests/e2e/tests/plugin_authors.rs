//! What a third party does: starting a plugin, testing it, checking it and running it.

use e2e::{Outside, Program, Scratch, checkout};
use std::path::PathBuf;

/// Makes, tests, builds and checks a new plugin, with only what the command carries.
fn new_plugin(scratch: &Scratch, name: &str, role: &str) -> PathBuf {
    scratch.rocprof(["plugin", "new", name, "--role", role]).succeeds();
    std::fs::copy(checkout().join("Cargo.lock"), scratch.path(name).join("Cargo.lock")).unwrap();
    let cargo = |action| {
        let cargo = scratch.command("cargo").with_rust().args([action, "--offline", "--manifest-path"]);
        cargo.arg(format!("{name}/Cargo.toml")).succeeds()
    };
    assert!(cargo("test").stdout.contains("1 passed"));
    let built = cargo("build");
    assert!(!built.stderr.contains("warning"), "{built}");
    let library =
        scratch.path(format!("{name}/target/debug/librocprof_rs_plugin_{}.so", name.replace('-', "_")));
    scratch.rocprof(["plugin", "check"]).arg(&library).succeeds();
    library
}

#[test]
fn a_new_collector_is_short_and_safe_and_reaches_the_trace() {
    let scratch = Scratch::new();
    let library = new_plugin(&scratch, "free-memory", "collector");
    let source = scratch.read("free-memory/src/lib.rs");
    assert!(source.lines().count() < 40 && !source.contains("unsafe"));

    let folder = scratch.home().join(".local/share/rocprof-rs/plugins");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::copy(library, folder.join("free-memory.so")).unwrap();
    scratch.rocprof(["run", "-d", "out", "--free-memory", "--", "sleep", "0.2"]).succeeds();
    let query = "select count(*) from counter join counter_track t on track_id = t.id \
                 where t.name glob 'available memory*' and value > 1e6";
    assert!(scratch.trace("out").count(query) >= 1);

    let again = scratch.rocprof(["plugin", "new", "free-memory"]).fails();
    assert!(again.stderr.contains("exists already"), "{again}");
}

#[test]
fn a_new_exporter_writes_its_format() {
    let scratch = Scratch::new();
    let library = new_plugin(&scratch, "lines", "exporter");
    let run = scratch.rocprof(["run", "-d", "out", "-f", "lines", "--file-io", "--"]).arg(file_io_program());
    run.env("ROCPROF_RS_PLUGIN_PATH", std::env::join_paths([library, example("file-io")]).unwrap())
        .succeeds();
    assert_eq!(scratch.read("out/lines.jsonl").matches("\"name\":\"write\"").count(), 20);
}

#[test]
fn a_new_plugin_cannot_have_the_name_of_a_flag() {
    let scratch = Scratch::new();
    for name in ["paused", "help", "stats", "att-target-cu"] {
        let output = scratch.rocprof(["plugin", "new", name]).fails();
        assert!(output.stderr.contains(&format!("--{name} ")) && !scratch.path(name).exists(), "{output}");
    }
}

#[test]
fn a_flag_that_clashes_is_named_and_harms_no_other() {
    let scratch = Scratch::new();
    let library = std::fs::read(example("file-io")).unwrap();
    let declared = br#"["--file-io-smallest"]"#;
    for name in ["--config", "-d", "--help", "--ranks", "--stats", "--kernel-trace"] {
        // The manifest is plain text in the library.
        let (mut library, flags) = (library.clone(), format!("{:1$}", format!("[{name:?}]"), declared.len()));
        while let Some(at) = library.windows(declared.len()).position(|bytes| bytes == declared) {
            library[at..][..declared.len()].copy_from_slice(flags.as_bytes());
        }
        let path = scratch.write("clashing.so", library);
        let rocprof = |arguments: &[&str]| scratch.rocprof(arguments).env("ROCPROF_RS_PLUGIN_PATH", &path);
        let clash = format!("{name} does not reach the plugin");
        assert!(rocprof(&["plugin", "check", "file-io"]).fails().stdout.contains(&clash), "{name}");
        assert!(rocprof(&["plugin", "info", "file-io"]).succeeds().stdout.contains(&clash), "{name}");
        assert!(rocprof(&["run", "--file-io", "--", "true"]).succeeds().stderr.contains(&clash), "{name}");
        let unselected = rocprof(&["run", "--stats", "--kernel-trace", "--", "true"]).succeeds();
        assert!(!unselected.stderr.contains("file-io"), "{unselected}");
    }
}

fn example(name: &str) -> PathBuf {
    Outside::new("examples", &["crates/plugin-api", "examples/plugins"])
        .cargo(&format!("examples/plugins/{name}"), &["test", "build"])
}

fn file_io_program() -> PathBuf {
    Program::new("file_io.c").build()
}

#[test]
fn the_examples_appear_everywhere_with_no_change_to_the_tool() {
    let scratch = Scratch::new();
    let path = std::env::join_paths([example("file-io"), example("chrome-out")]).unwrap();
    let rocprof = |arguments: &[&str]| scratch.rocprof(arguments).env("ROCPROF_RS_PLUGIN_PATH", &path);
    for name in ["file-io", "chrome-out"] {
        rocprof(&["plugin", "check", name]).succeeds();
    }
    let help = rocprof(&["run", "--help"]).succeeds().stdout;
    for text in ["--file-io-smallest <SIZE>", "--chrome-fields", "file_io", "chrome"] {
        assert!(help.contains(text), "{text} is not in {help}");
    }
    let shown = rocprof(&["config", "show", "--file-io-smallest", "1KiB", "-f", "chrome"]).succeeds().stdout;
    for text in [
        "plugins.file-io.smallest = \"1KiB\"",
        "domains.file_io.enabled = true",
        "plugins.chrome-out.fields = true",
    ] {
        assert!(shown.contains(text), "{text} is not in {shown}");
    }

    let run = rocprof(&["run", "-d", "out", "--file-io-smallest", "1KiB", "-f", "chrome,pftrace", "--"]);
    let summary = run.arg(file_io_program()).succeeds().stderr;
    assert!(summary.contains("pread") && summary.contains("trace.json"), "{summary}");
    let queries = [
        "select count(*) from slice",
        "select count(*) from slice where name = 'write'",
        "select sum(int_value) from slice join args using (arg_set_id) where name = 'pread' and key glob '*.bytes'",
    ];
    assert_eq!(scratch.trace("out").counts(queries), [20, 10, 40_960]);
    assert_eq!(e2e::Trace::new(scratch.path("out/trace.json")).counts(queries), [20, 10, 40_960]);
}

#[test]
fn every_stock_plugin_passes_the_conformance_suite() {
    let scratch = Scratch::new();
    let listed = scratch.rocprof(["plugin", "list"]).succeeds().stdout;
    let names: Vec<_> = listed.lines().skip(1).map_while(|line| line.split_whitespace().next()).collect();
    let folders = std::fs::read_dir(checkout().join("plugins")).unwrap();
    assert_eq!(names.len(), folders.count(), "{listed}");
    for name in names {
        scratch.rocprof(["plugin", "check", name]).succeeds();
    }
}
