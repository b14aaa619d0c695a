//! Programs that our libraries cannot be loaded into. They run untraced, and are named.

use super::*;
use e2e::{installed, python};

in_all_modes!(with_musl, with_32_bits, with_an_older_glibc);

/// As the program, and as a child that is started in each way, beside one that records.
fn runs_untraced(mode: Mode, program: Program, obstacle: &str, cause: &str) {
    let program = program.build();
    let report = unharmed(mode, 3, &[&program]);
    assert_eq!(report.obstacles(), [format!("foreign 1 {obstacle}")]);
    report.assert_note(&["Nothing was recorded: the profiler did not run in any process"]);

    let script = r##"
        "$1"; PATH=${1%/*} foreign; env -i "$1"; env PATH="${1%/*}" foreign; LD_PRELOAD=${LD_PRELOAD}: "$1" >/dev/null
        echo "#!$1" >script; chmod +x script; ./script
        "$3" -c 'import os, sys; os.waitpid(os.posix_spawn(sys.argv[1], ["x"], os.environ), 0)' "$1"
        "$2" cancel; exec "$1""##;
    let report = unharmed(mode, 3, &[&"bash", &"-c", &script, &"bash", &program, &threads(), &python()]);
    assert_eq!(report.obstacles(), [format!("foreign 7 {obstacle}"), format!("script 1 {obstacle}")]);
    report.assert_note(&["Not traced: foreign (7 processes) and script", cause]);
    assert_eq!(report.work(), 100);
}

fn with_musl(mode: Mode) {
    runs_untraced(mode, source("foreign").compiled_by("musl-gcc"), "other_libc", "musl");
}

fn with_32_bits(mode: Mode) {
    runs_untraced(mode, source("foreign").flags(["-m32"]), "other_architecture", "32-bit");
}

fn old_sysroot() -> PathBuf {
    installed("portable/x86_64-conda-linux-gnu/sysroot")
}

fn with_old_glibc() -> Program {
    let root = old_sysroot().display().to_string();
    source("foreign").flags([
        format!("--sysroot={root}"),
        format!("-B{root}/usr/lib64"),
        format!("-L{root}/usr/lib64"),
        format!(
            "-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,{root}/lib64"
        ),
    ])
}

fn with_an_older_glibc(mode: Mode) {
    runs_untraced(mode, with_old_glibc(), "older_glibc", "glibc is older");
}

#[test]
fn an_older_loader_that_is_run_as_a_command() {
    let loader = old_sysroot().join("lib64/ld-linux-x86-64.so.2");
    let report = unharmed(Mode::Plain, 3, &[&"env", &loader, &with_old_glibc().build()]);
    assert_eq!(report.obstacles(), ["ld-linux-x86-64.so.2 1 older_glibc"]);
}

#[test]
fn a_child_that_is_spawned_in_another_folder() {
    let program = source("foreign").compiled_by("musl-gcc").build();
    let spawner = source("spawns_in_folder").roctx().build();
    let report = unharmed(Mode::Plain, 0, &[&spawner, &program.parent().unwrap(), &"./foreign"]);
    assert_eq!(report.obstacles(), ["foreign 2 other_libc"]);
}

/// Nothing of ours sees them start a child.
#[test]
fn the_children_of_static_and_go_programs() {
    let scratch = Scratch::new();
    let says_done = || Program::new("launcher/says_done.c");
    let children = [says_done().compiled_by("musl-gcc").build(), says_done().flags(["-m32"]).build()];
    for (name, flags) in [("static", "-buildmode=exe"), ("dynamic", "-buildmode=pie")] {
        let build =
            scratch.command("go").args(["build", flags, "-o", name]).arg(e2e::source("guests/starter.go"));
        build
            .env("CGO_ENABLED", "0")
            .env("GOCACHE", std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("go"))
            .succeeds();
        let starter = scratch.path(name);
        for child in &children {
            unharmed(Mode::Plain, 0, &[&starter, child]);
        }
        let script =
            r#"$0 $1 cancel; LD_PRELOAD=libm.so.6 $0 $0 $1 cancel; $0 env $1 cancel; $0 $2; $0 env $3; true"#;
        let old = with_old_glibc().build();
        let report =
            unharmed(Mode::Timer, 0, &[&"sh", &"-c", &script, &starter, &threads(), &children[0], &old]);
        assert_eq!(report.work(), 300, "{name}");
    }
}

#[test]
fn the_users_own_preloaded_libraries_stay() {
    let scratch = Scratch::new();
    let program = source("foreign").flags(["-m32"]).build();
    let output = run(&scratch, Mode::Plain).arg("env").arg(program).preload("libm.so.6").run();
    assert_eq!(output.stdout, "preloading libm.so.6\n", "{output}");
}
