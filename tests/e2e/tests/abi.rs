//! The promise that a plugin of interface 1.0 loads for good, and that a newer one loads if it can.

use e2e::{Cmd, Outside, Scratch};
use std::path::{Path, PathBuf};

const INTERFACE: &str = "tests/abi/interface-1.0";
const PLUGIN: &str = "tests/abi/plugin";

/// The compiler settings differ from the host's, and shuffle every type whose layout is not fixed.
fn fixture(name: &str) -> Outside {
    Outside::new(name, &[INTERFACE, PLUGIN])
        .replace(&format!("{PLUGIN}/Cargo.toml"), "\"veteran\"", &format!("{name:?}"))
        .env("RUSTC_BOOTSTRAP", "1")
        .env(
            "RUSTFLAGS",
            "-Zrandomize-layout -Zlayout-seed=7 -Coverflow-checks=off -Cforce-frame-pointers=yes",
        )
}

fn newer(name: &str) -> Outside {
    fixture(name)
        .replace(&format!("{INTERFACE}/Cargo.toml"), "version = \"1.0.0\"", "version = \"1.7.0\"")
        .replace(&format!("{PLUGIN}/plugin.toml"), "default = true", "default = true\nkey_of_the_future = 1")
}

fn veteran() -> PathBuf {
    fixture("veteran").cargo(PLUGIN, &["build"])
}

fn run(scratch: &Scratch, library: &Path) -> Cmd {
    let run = scratch.rocprof(["run", "-d", "out", "--", "printenv", "VETERAN_WAS_HERE"]);
    run.env("ROCPROF_RS_PLUGIN_PATH", library)
}

fn assert_works(library: &Path) {
    let scratch = Scratch::new();
    let output = run(&scratch, library).succeeds();
    assert_eq!(output.stdout, "yes\n");
    assert!(output.stderr.contains("the veteran retires"), "{output}");
    let expected = "range from 1.0\n\
        mark mark bytes=Unsigned(42) recording=Bool(true) has_oracle=Bool(false) subscriber_calls=Unsigned(1)\n\
        mark raw record\n\
        from 1.0 x1\n";
    assert_eq!(scratch.read("out/veteran.txt"), expected);
}

fn assert_refused(library: &Path, reason: &str) {
    let scratch = Scratch::new();
    let output = run(&scratch, library).fails();
    assert!(output.stderr.contains(reason) && output.stderr.lines().count() == 1, "{output}");
    assert_eq!(output.stdout, "");
    let listed = scratch.rocprof(["plugin", "list"]).env("ROCPROF_RS_PLUGIN_PATH", library).succeeds();
    assert!(listed.stdout.contains(reason), "{listed}");
    assert!(scratch.rocprof(["plugin", "info"]).arg(library).fails().stdout.contains(reason));
    let unselected = scratch.rocprof(["run", "--set", "plugins.veteran.enabled=false", "--", "true"]);
    unselected.env("ROCPROF_RS_PLUGIN_PATH", library).succeeds();
}

/// The copy stands for plugins that are already built, so it must not follow the interface. The hash covers the
/// name and content of each of its files.
#[test]
fn the_frozen_interface_is_as_it_was_released() {
    let script =
        "cd \"$0\" && find Cargo.toml example.toml src -type f | LC_ALL=C sort | xargs sha256sum | sha256sum";
    let output =
        Scratch::new().command("sh").args(["-c", script]).arg(e2e::checkout().join(INTERFACE)).succeeds();
    assert_eq!(output.stdout, "2d81adb63e609dac7da485ad7b2b64867dd70d19b7923deb862c131ea7727471  -\n");
}

#[test]
fn a_plugin_of_the_frozen_interface_works() {
    assert_works(&veteran());
}

#[test]
fn a_newer_plugin_works_without_its_optional_table() {
    assert_works(&newer("hopeful").cargo(PLUGIN, &["build"]));
}

#[test]
fn a_newer_plugin_is_refused_for_a_table_that_it_requires() {
    let manifest = format!("{PLUGIN}/plugin.toml");
    let library = newer("demanding").replace(&manifest, "requires = []", "requires = ['oracle/1']");
    assert_refused(&library.cargo(PLUGIN, &["build"]), "oracle/1");
}

#[test]
fn a_table_that_changed_under_its_id_is_refused() {
    let file = format!("{INTERFACE}/src/abi/control.rs");
    let library = newer("altered").replace(
        &file,
        "pub struct ControlTable {",
        "pub struct ControlTable { pub extra: u64,",
    );
    assert_refused(&library.cargo(PLUGIN, &["build"]), "control/1");
}

#[test]
fn the_conformance_suite_finds_each_planted_fault() {
    let (scratch, library) = (Scratch::new(), veteran());
    let check = |fault| scratch.rocprof(["plugin", "check"]).arg(&library).env("VETERAN_FAULT", fault);
    assert_eq!(check("none").succeeds().stdout.lines().filter(|line| line.starts_with("ok")).count(), 11);
    for (fault, finding) in [
        ("domain", "FAIL  lifecycle: it emits in the domain \"stray\""),
        ("panic", "FAIL  lifecycle: it panicked: as ordered at src/lib.rs"),
        ("stdout", "FAIL  lifecycle: it wrote to stdout"),
        ("stdout", "FAIL  real run: a shell script printed \"hello"),
        ("leak", "FAIL  start and stop: it leaks file descriptors"),
        ("thread-local", "FAIL  threads: Start of veteran failed: this thread has no state"),
        ("fork", "FAIL  fork: the forked child ended with signal: 6"),
        ("hook", "FAIL  panics: the host was not told"),
    ] {
        let output = check(fault).fails();
        assert!(output.stdout.contains(finding), "{fault}: {output}");
    }
}

#[test]
fn a_plugin_that_panics_is_reported_and_the_run_goes_on() {
    let scratch = Scratch::new();
    let output = run(&scratch, &veteran()).env("VETERAN_FAULT", "panic").succeeds();
    assert_eq!(output.stdout, "yes\n");
    assert!(output.stderr.contains("veteran") && output.stderr.contains("as ordered"), "{output}");
    assert_eq!(scratch.trace("out").count("select count(*) from slice where name = 'from 1.0'"), 1);
}

#[test]
fn doctor_shows_a_third_partys_findings() {
    let (scratch, library) = (Scratch::new(), veteran());
    let doctor = |fault| {
        scratch.rocprof(["doctor"]).env("ROCPROF_RS_PLUGIN_PATH", &library).env("VETERAN_FAULT", fault).run()
    };
    assert!(
        doctor("none")
            .stdout
            .contains("ok    veteran: still fit\nok    veteran: the self-test traced one mark\n")
    );
    assert!(
        doctor("machine").stdout.contains("FAIL  veteran: the machine is too new\n      Use an older one.\n")
    );
}
