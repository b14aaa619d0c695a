//! However a run ends, every range whose call had returned is in the trace.

use super::*;
use e2e::{Running, wait_until};
use std::os::unix::process::ExitStatusExt;

const UNFINISHED: &str = "select group_concat(name) from (select name from slice where dur = -1 order by ts)";

fn assert_complete(scratch: &Scratch, summary: &str) {
    let [work, unfinished] = scratch
        .trace("out")
        .queries(["select count(*) from slice where name = 'work' and dur >= 0", UNFINISHED]);
    assert_eq!((work.concat(), unfinished.concat()), (vec!["12345".into()], vec!["outer,inner".into()]));
    let names_both = summary.lines().any(|line| line.contains("outer") && line.contains("inner"));
    assert!(names_both, "no line has the open ranges:\n{summary}");
}

fn check(how: &str, code: Option<i32>, signal: Option<i32>) {
    let scratch = Scratch::new();
    let output = run(&scratch, &[]).arg(program("ending")).arg(how).run();
    assert_eq!((output.status.code(), output.status.signal()), (code, signal), "{output}");
    assert!(!output.status.core_dumped(), "the launcher's core could replace the program's");
    assert_complete(&scratch, &output.stderr);
}

#[test]
fn exit() {
    check("exit", Some(3), None);
}

#[test]
fn exit_without_handlers() {
    check("_exit", Some(4), None);
}

#[test]
fn abort() {
    check("abort", None, Some(libc::SIGABRT));
}

#[test]
fn segmentation_fault() {
    check("segv", None, Some(libc::SIGSEGV));
}

#[test]
fn termination() {
    check("term", None, Some(libc::SIGTERM));
}

#[test]
fn kill() {
    check("kill", None, Some(libc::SIGKILL));
}

#[test]
fn exec() {
    check("exec", Some(5), None);
}

fn hanging(scratch: &Scratch) -> Running {
    let running = run(scratch, &[]).arg(program("ending")).arg("hang").spawn();
    running.wait_for_stdout("ready");
    running
}

#[test]
fn a_hang_that_the_user_interrupts() {
    let scratch = Scratch::new();
    let mut running = hanging(&scratch);
    running.signal_group(libc::SIGINT);
    let output = running.wait();
    assert_eq!(output.status.signal(), Some(libc::SIGINT), "{output}");
    assert_complete(&scratch, &output.stderr);
}

#[test]
fn a_scheduler_that_stops_the_job_is_told_the_command_first() {
    let scratch = Scratch::new();
    let mut running = hanging(&scratch);
    running.signal_group(libc::SIGTERM);
    let output = running.wait();
    assert_eq!(output.status.signal(), Some(libc::SIGTERM), "{output}");
    assert_has(output.stderr.lines().next().unwrap(), "rocprof-rs export out");
    assert_complete(&scratch, &output.stderr);
}

#[test]
fn a_capture_whose_launcher_was_killed_too_is_exported_later_and_elsewhere() {
    let scratch = Scratch::new();
    let mut running = hanging(&scratch);
    running.signal_group(libc::SIGKILL);
    running.wait();
    assert_eq!(listing(scratch.path("out")), ["capture"]);

    let elsewhere = Scratch::new();
    elsewhere.command("cp").arg("-r").arg(scratch.path("out")).arg("out").succeeds();
    let here = report(&scratch, "out");
    drop(scratch);
    let output = elsewhere.rocprof(["export", "out"]).succeeds();
    assert_complete(&elsewhere, &output.stderr);
    assert_eq!(ranges_in(&here, "work"), 12345);
    assert_eq!(report(&elsewhere, "out"), here);
}

#[test]
fn the_program_outlives_its_launcher() {
    let scratch = Scratch::new();
    let mut running = run(&scratch, &[]).arg(program("ending")).arg("wait").spawn();
    running.wait_for_stdout("ready");
    running.signal(libc::SIGKILL);
    running.wait();
    scratch.write("go", "");
    running.wait_for_stdout("done");
    scratch.rocprof(["export", "out"]).succeeds();
    assert_eq!(slices(&scratch, "out", ["work", "later"]), [12345, 100_000]);
}

#[test]
fn a_lingering_descendant_does_not_hold_us_up() {
    let scratch = Scratch::new();
    let lingers = "\"$ENDING\" hang 5 > said & until grep -q ready said; do sleep 0.01; done";
    with_tools(run(&scratch, &[]).args(["sh", "-c", lingers])).succeeds();
    assert_eq!(slices(&scratch, "out", ["work"]), [5]);
}

/// Stops the launcher in the middle of an export, sends it the signal and lets it go on.
fn signal_during_export(scratch: &Scratch, signal: i32) -> e2e::Output {
    let mut running = run(scratch, &[]).arg(program("ending")).args(["return", "5000000"]).spawn();
    let is_exporting = || {
        let folders = std::fs::read_dir(scratch.path("out")).into_iter().flatten().flatten();
        folders.map(|folder| folder.path().join("files/trace.pftrace")).any(|partial| partial.exists())
    };
    wait_until("the export has begun", is_exporting);
    running.signal(libc::SIGSTOP);
    assert!(is_exporting(), "the export was too quick to interrupt");
    running.signal(signal);
    running.signal(libc::SIGCONT);
    running.wait()
}

#[test]
fn ctrl_c_during_the_export_leaves_the_capture_and_no_half_file() {
    let scratch = Scratch::new();
    let output = signal_during_export(&scratch, libc::SIGINT);
    assert_eq!(output.status.signal(), Some(libc::SIGINT), "{output}");
    assert_has(&output.stderr, "rocprof-rs export out");
    assert_eq!(listing(scratch.path("out")), ["capture"]);
    assert_eq!(ranges_in(&report(&scratch, "out"), "work"), 5_000_000);
}

#[test]
fn the_next_export_clears_up_after_one_that_was_killed() {
    let scratch = Scratch::new();
    signal_during_export(&scratch, libc::SIGKILL);
    assert!(!scratch.path("out/trace.pftrace").exists());
    scratch.rocprof(["export", "out", "--regex", "nothing"]).succeeds();
    assert_eq!(listing(scratch.path("out")), ["capture", "trace.pftrace"]);
}

#[test]
fn a_termination_that_comes_after_the_program_has_ended_lets_the_export_finish() {
    let scratch = Scratch::new();
    let output = signal_during_export(&scratch, libc::SIGTERM);
    assert!(output.status.success(), "{output}");
    assert_eq!(listing(scratch.path("out")), ["capture", "trace.pftrace"]);
}
