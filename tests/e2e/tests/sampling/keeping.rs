//! Reading a capture never destroys its samples, and never doubles them.

use crate::{Folded, Mode, at_stage, cases, in_both_modes, run};
use e2e::{Scratch, rocprof_rs};
use std::fs;
use std::os::unix::fs::PermissionsExt;

in_both_modes!(
    symbols_come_back_with_the_binary,
    a_copy_that_is_read_and_renewed_has_each_sample_once,
    the_size_limit_bounds_samples_too
);

fn export(scratch: &Scratch, directory: &str) -> (Folded, String) {
    let summary = scratch.rocprof(["export", directory, "-f", "folded", "-d", "stacks"]).succeeds().stderr;
    (Folded::read(scratch, "stacks/cpu.folded"), summary)
}

fn has_raw_samples(scratch: &Scratch, directory: &str) -> bool {
    fs::read_dir(scratch.session(directory).join("raw-sampling"))
        .is_ok_and(|mut files| files.next().is_some())
}

/// Leaves the samples of `./app` unresolved.
fn record_only(scratch: &Scratch, mode: Mode) {
    scratch.command("cp").arg(cases()).arg("app").succeeds();
    let mode = if mode == Mode::Perf { "plugins.sampling.mode=perf" } else { "plugins.sampling.mode=timer" };
    scratch.rocprof(["run", "-d", "out", "-f", "none", "--set", mode, "--", "./app", "exec"]).succeeds();
}

fn symbols_come_back_with_the_binary(mode: Mode) {
    let scratch = Scratch::new();
    record_only(&scratch, mode);
    let rename = |from, to| fs::rename(scratch.path(from), scratch.path(to)).unwrap();
    rename("app", "away");
    let (without, summary) = export(&scratch, "out");
    assert!(without.under("in_exec") == 0.0 && summary.contains("put them back"), "{summary}");

    rename("away", "app");
    let (with, summary) = export(&scratch, "out");
    with.assert_spent("main;in_exec", 200.0);
    assert!(
        (with.total() - without.total()).abs() < 0.001 && !summary.contains("put them back"),
        "{summary}"
    );
    assert!(!has_raw_samples(&scratch, "out"));
    rename("app", "away");
    assert_eq!(export(&scratch, "out").0.0, with.0);
}

#[test]
fn symbols_come_back_to_a_binary_that_was_stripped() {
    let scratch = Scratch::new();
    record_only(&scratch, Mode::Timer);
    scratch.command("strip").arg("app").succeeds();
    assert_eq!(export(&scratch, "out").0.under("in_exec"), 0.0);
    scratch.command("cp").arg(cases()).arg("app").succeeds();
    export(&scratch, "out").0.assert_spent("main;in_exec", 200.0);
    assert!(!has_raw_samples(&scratch, "out"));
}

fn a_copy_that_is_read_and_renewed_has_each_sample_once(mode: Mode) {
    let scratch = Scratch::new();
    let mut running = run(&scratch, mode, &[]).arg(cases()).arg("phases").spawn();
    for stage in ["first", "second"] {
        at_stage(&scratch, &running, stage, || {
            scratch.rocprof(["report", "out"]).succeeds();
            scratch.copy_over("out", "copy");
            assert!(export(&scratch, "copy").0.under("before") > 0.0);
        });
    }
    assert!(running.wait().status.success());
    scratch.copy_over("out", "copy");
    let (copied, summary) = export(&scratch, "copy");
    assert_eq!(copied.0, Folded::cpu(&scratch).0);
    assert!(!summary.contains("missing") && !summary.contains("incomplete"), "{summary}");
}

#[test]
fn another_machine_deletes_nothing_and_keeps_the_symbols_that_it_has_found() {
    let scratch = Scratch::new();
    record_only(&scratch, Mode::Timer);
    scratch.pretend_another_machine_recorded("out");
    for _ in 0..2 {
        export(&scratch, "out").0.assert_spent("main;in_exec", 200.0);
        assert!(has_raw_samples(&scratch, "out"));
        _ = fs::remove_file(scratch.path("app"));
    }
}

#[test]
fn raw_samples_that_cannot_be_read_are_said_to_be_missing() {
    let scratch = Scratch::new();
    record_only(&scratch, Mode::Timer);
    let raw = scratch.session("out").join("raw-sampling");
    scratch.copy_over("out", "copy");
    fs::remove_dir_all(scratch.session("copy").join("raw-sampling")).unwrap();
    let copied = scratch.rocprof(["report", "copy", "--json"]).succeeds().stdout;
    assert!(copied.contains("lacks all or some of raw-sampling/"), "{copied}");

    // In a user namespace of its own, not even root is let past permissions.
    fs::set_permissions(&raw, fs::Permissions::from_mode(0o0)).unwrap();
    let other = scratch
        .command("unshare")
        .arg("--user")
        .arg(rocprof_rs())
        .args(["report", "out", "--json"])
        .succeeds();
    assert!(other.stdout.contains("sampling: its raw records are private to user"), "{other}");
    fs::set_permissions(&raw, fs::Permissions::from_mode(0o700)).unwrap();
    export(&scratch, "out").0.assert_spent("main;in_exec", 200.0);
}

/// Ranges fill the limit many times over between two periods of sampled work.
fn the_size_limit_bounds_samples_too(mode: Mode) {
    let ending = e2e::Program::new("launcher/ending.c").roctx().build();
    for (keep, kept) in [("first", "in_exec"), ("latest", "in_main")] {
        let scratch = Scratch::new();
        let flags = ["--size-limit", "1MiB", "--keep", keep];
        let script = "$0 exec; $1 return 1000000; $0 crash; true";
        let output =
            run(&scratch, mode, &flags).args(["sh", "-c", script]).arg(cases()).arg(&ending).succeeds();
        let (folded, size) = (Folded::cpu(&scratch), scratch.capture_size("out"));
        assert!(size <= 1 << 20 && output.stderr.contains("size limit"), "{size} bytes: {output}");
        folded.assert_spent(kept, 200.0);
        assert!(!output.stderr.contains("damaged"), "{output}");
    }
}
