//! Windows, pauses and `ctl`, and a launcher that is stopped or killed.

use crate::{Folded, Mode, at_stage, cases, in_both_modes, optimised, run};
use e2e::{Running, Scratch};

in_both_modes!(
    ctl_decides_what_is_sampled,
    a_program_can_resume_and_pause_itself,
    a_window_bounds_samples_and_metrics,
    a_killed_launcher_leaves_the_samples,
);

fn assert_only_during(scratch: &Scratch, milliseconds: f64) {
    let folded = Folded::cpu(scratch);
    folded.assert_spent("during", milliseconds);
    assert_eq!([folded.under("before"), folded.under("after")], [0.0; 2], "{folded:#?}");
}

fn ctl_decides_what_is_sampled(mode: Mode) {
    let scratch = Scratch::new();
    let mut running = run(&scratch, mode, &["--paused"]).arg(cases()).arg("phases").spawn();
    at_stage(&scratch, &running, "first", || drop(scratch.rocprof(["ctl", "start", "out"]).succeeds()));
    at_stage(&scratch, &running, "second", || {
        scratch.rocprof(["ctl", "stop", "out"]).succeeds();
        scratch.rocprof(["ctl", "flush", "out"]).succeeds();
        scratch.rocprof(["export", "out", "-f", "folded"]).succeeds();
        assert_only_during(&scratch, 200.0);
    });
    assert!(running.wait().status.success());
    assert_only_during(&scratch, 200.0);
}

fn a_program_can_resume_and_pause_itself(mode: Mode) {
    let scratch = Scratch::new();
    run(&scratch, mode, &["--paused"]).arg(cases()).arg("resumes").succeeds();
    assert_only_during(&scratch, 500.0);
}

fn a_window_bounds_samples_and_metrics(mode: Mode) {
    let scratch = Scratch::new();
    scratch
        .write("rocprof.toml", "[[window]]\ndelay = \"300ms\"\nduration = \"400ms\"\nclock = \"cputime\"\n");
    let flags = ["--set", "plugins.sampling.interval=10ms"];
    run(&scratch, mode, &flags).arg(optimised("sampling_split.c").build()).arg("50").succeeds();
    Folded::cpu(&scratch).assert_spent("main", 400.0);
    let [inside, outside] = scratch.trace("out").counts(["", "not"].map(|not| {
        format!(
            "select count(*) from counter where ts {not} between (select min(ts) - 2e8 from perf_sample) \
             and (select max(ts) + 2e8 from perf_sample)"
        )
    }).each_ref().map(String::as_str));
    assert!(inside > 0 && outside == 0, "{inside} values inside the window, {outside} outside");
}

/// Kills the launcher and the program, once `before` has been sampled.
fn kill_midway(scratch: &Scratch, mut running: Running) {
    running.wait_for_stdout("first");
    scratch.rocprof(["ctl", "flush", "out"]).succeeds();
    running.signal_group(libc::SIGKILL);
    running.wait();
}

fn a_killed_launcher_leaves_the_samples(mode: Mode) {
    let scratch = Scratch::new();
    kill_midway(&scratch, run(&scratch, mode, &[]).arg(cases()).arg("phases").spawn());
    scratch.rocprof(["export", "out", "-f", "folded"]).succeeds();
    Folded::cpu(&scratch).assert_spent("main;phases;before", 200.0);
}

#[test]
fn a_rebuilt_program_never_lends_its_symbols_to_an_older_capture() {
    let scratch = Scratch::new();
    scratch.command("cp").arg(cases()).arg("app").succeeds();
    kill_midway(&scratch, run(&scratch, Mode::Timer, &[]).args(["./app", "phases"]).spawn());
    scratch
        .command("cp")
        .arg("-f")
        .arg(optimised("sampling_cases.c").flags(["-O1"]).build())
        .arg("app")
        .succeeds();
    let output = scratch.rocprof(["export", "out", "-f", "folded"]).succeeds();
    assert!(output.stderr.contains("changed or gone"), "{output}");
    let folded = Folded::cpu(&scratch);
    assert!(folded.matching(|stack| stack.contains(";app+0x")) > 100.0, "{folded:#?}");
}

#[test]
fn samples_that_the_launcher_misses_are_counted() {
    let scratch = Scratch::new();
    let mut running =
        run(&scratch, Mode::Perf, &["--sample-frequency", "5000"]).arg(cases()).arg("phases").spawn();
    at_stage(&scratch, &running, "first", || running.signal(libc::SIGSTOP));
    at_stage(&scratch, &running, "second", || running.signal(libc::SIGCONT));
    let output = running.wait();
    let words: Vec<_> = output.stderr.split_whitespace().collect();
    let sentence =
        words.windows(6).find(|words| words[3..] == ["samples", "were", "lost,"]).expect(&output.stderr);
    let [lost, all] = [sentence[0], sentence[2]].map(|number| number.parse::<i64>().unwrap());
    assert_eq!(scratch.trace("out").count("select count(*) from perf_sample"), all - lost);
    assert!(lost > 0 && (2000..4500).contains(&all), "{output}");
}
