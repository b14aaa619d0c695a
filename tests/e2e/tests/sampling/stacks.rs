//! Whose stacks are sampled, how far they reach, and that the program cannot tell.

use crate::{Folded, Mode, at_stage, cases, confined, in_both_modes, library, optimised, run};
use e2e::Scratch;
use std::path::Path;

in_both_modes!(
    a_planted_split_is_found_without_frame_pointers,
    threads_and_descendants_are_sampled,
    threads_that_are_sampled_at_once_lose_nothing,
    a_thread_that_starts_before_main_is_sampled,
    glibc_may_start_the_first_thread,
    a_program_keeps_its_signals_and_its_sleeps,
    a_stack_that_is_too_deep_says_so,
    code_without_eh_frame_is_unwound_or_says_so,
    a_stack_of_the_programs_own_is_safe,
    a_killed_program_keeps_its_samples,
    the_programs_data_stays_out_of_the_capture,
);

fn a_planted_split_is_found_without_frame_pointers(mode: Mode) {
    let scratch = Scratch::new();
    let output = run(&scratch, mode, &[]).arg(optimised("sampling_split.c").build()).arg("75").succeeds();
    let folded = Folded::cpu(&scratch);
    assert!(folded.under("main") >= 0.99 * folded.total(), "{folded:#?}");
    let (heavy, light) = (folded.under("main;one_round;heavy"), folded.under("main;one_round;light"));
    assert!((heavy / (heavy + light) - 0.75).abs() <= 0.03, "{heavy} to {light}");
    folded.assert_spent("main", output.stdout.split(' ').next().unwrap().parse().unwrap());
    assert!(output.stderr.contains("heavy"), "the summary lacks the top function: {output}");
    assert_eq!(output.stderr.contains("CPU timers"), mode == Mode::Timer, "{output}");
}

fn threads_and_descendants_are_sampled(mode: Mode) {
    let scratch = Scratch::new();
    run(&scratch, mode, &[]).args(["sh", "-c", "\"$0\" family; true"]).arg(cases()).succeeds();
    let folded = Folded::cpu(&scratch);
    for (frames, milliseconds) in [
        ("main;family;in_main", 200.0),
        ("main;family;in_fork", 200.0),
        ("main;in_exec", 200.0),
        ("c11_worker;in_c11_thread", 200.0),
        ("worker;in_thread", 400.0),
        ("worker;in_thread_fork", 400.0),
    ] {
        folded.assert_spent(frames, milliseconds);
    }
    assert!(folded.under("[truncated]") < 0.02 * folded.total(), "{folded:#?}");

    let leaves = "from perf_sample join thread using (utid) join stack_profile_callsite c on c.id = callsite_id \
        join stack_profile_frame f on f.id = frame_id";
    let counts = scratch.trace("out").counts([
        &format!("select count(distinct tid) {leaves} where f.name = 'in_thread' and thread.name = 'worker'"),
        &format!("select count(distinct upid) {leaves} where f.name in ('in_main', 'in_thread')"),
        &format!("select count(distinct upid) {leaves} where f.name = 'in_thread_fork'"),
    ]);
    assert_eq!(counts, [2, 1, 2]);
}

fn threads_that_are_sampled_at_once_lose_nothing(mode: Mode) {
    let scratch = Scratch::new();
    let output = run(&scratch, mode, &["--sample-frequency", "250"]).arg(cases()).arg("crowd").succeeds();
    assert!(!output.stderr.contains("lost"), "{output}");
    Folded::cpu(&scratch).assert_spent("start_thread;churn", 4000.0);
}

fn a_thread_that_starts_before_main_is_sampled(mode: Mode) {
    let scratch = Scratch::new();
    let pool = library("in_pool").flags(["-DPOOL"]).build();
    let program = optimised("sampling_split.c").flags(["-Wl,--no-as-needed"]).link(pool).build();
    run(&scratch, mode, &[]).arg(program).arg("0").succeeds();
    Folded::cpu(&scratch).assert_spent("pool;work;in_pool", 200.0);
}

fn glibc_may_start_the_first_thread(mode: Mode) {
    let scratch = Scratch::new();
    for kind in ["aio", "timer"] {
        run(&scratch, mode, &[]).arg(cases()).args(["helper", kind]).succeeds();
        Folded::cpu(&scratch).assert_spent("in_main", 200.0);
    }
    Folded::cpu(&scratch).assert_spent("notify;in_thread", 200.0);
}

fn a_program_keeps_its_signals_and_its_sleeps(mode: Mode) {
    let scratch = Scratch::new();
    run(&scratch, mode, &[]).arg(cases()).arg("signals").succeeds();
    let folded = Folded::cpu(&scratch);
    folded.assert_spent("main;signals;after", 200.0);
    folded.assert_spent("burn_in_handler;in_handler", 200.0);
    let from_main = folded.matching(|stack| stack.contains(";main;") && stack.contains(";in_handler"));
    assert_eq!(from_main, folded.under("in_handler"), "{folded:#?}");
}

fn a_stack_that_is_too_deep_says_so(mode: Mode) {
    let scratch = Scratch::new();
    let flags = ["--set", "plugins.sampling.stack_size=16KiB"];
    let output = run(&scratch, mode, &flags).arg(cases()).args(["deep", "200"]).succeeds();
    Folded::cpu(&scratch).assert_spent("[truncated];descend", 200.0);
    assert!(output.stderr.contains("stack_size"), "{output}");

    let output = run(&scratch, mode, &[]).arg(cases()).args(["deep", "200"]).succeeds();
    Folded::cpu(&scratch).assert_spent(&format!("main;{}in_main", "descend;".repeat(201)), 200.0);
    assert!(!output.stderr.contains("stack_size"), "{output}");
}

fn code_without_eh_frame_is_unwound_or_says_so(mode: Mode) {
    let scratch = Scratch::new();
    for (flags, frames) in [
        (["-g", "-fomit-frame-pointer"], "__libc_start_call_main;main;descend;descend;in_main"),
        (["-g0", "-fno-omit-frame-pointer"], "main;descend"),
        (["-g0", "-fomit-frame-pointer"], "[truncated];in_main"),
    ] {
        let program = optimised("sampling_cases.c").flags(["-fno-asynchronous-unwind-tables"]).flags(flags);
        let output = run(&scratch, mode, &[]).arg(program.build()).args(["deep", "1"]).succeeds();
        Folded::cpu(&scratch).assert_spent(frames, 200.0);
        assert_eq!(output.stderr.contains("unwind tables"), frames.contains("[truncated]"), "{output}");
    }
}

fn a_stack_of_the_programs_own_is_safe(mode: Mode) {
    let scratch = Scratch::new();
    run(&scratch, mode, &[]).arg(cases()).arg("coroutine").succeeds();
    Folded::cpu(&scratch).assert_spent("in_coroutine", 200.0);
}

fn a_killed_program_keeps_its_samples(mode: Mode) {
    let scratch = Scratch::new();
    run(&scratch, mode, &[]).arg(cases()).arg("crash").fails();
    Folded::cpu(&scratch).assert_spent("main;in_main", 200.0);
}

fn holds_run_of(letter: u8, path: &Path) -> bool {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| holds_run_of(letter, &entry.path())),
        Err(_) => std::fs::read(path).is_ok_and(|bytes| bytes.windows(32).any(|run| run == [letter; 32])),
    }
}

fn the_programs_data_stays_out_of_the_capture(mode: Mode) {
    let scratch = Scratch::new();
    let stored = || [b'S', b'T', b'E'].map(|letter| holds_run_of(letter, &scratch.path("out")));
    let mut running =
        run(&scratch, mode, &[]).arg(cases()).arg("data").env("SECRET", "E".repeat(200)).spawn();
    at_stage(&scratch, &running, "done", || assert_eq!(stored(), [mode == Mode::Timer, false, false]));
    assert!(running.wait().status.success());
    assert_eq!(stored(), [false; 3]);
    Folded::cpu(&scratch).assert_spent("keep_data;in_thread", 200.0);
}

#[test]
fn timers_count_time_in_the_kernel_and_report_their_real_rate() {
    let scratch = Scratch::new();
    let output =
        run(&scratch, Mode::Timer, &["--sample-frequency", "10000"]).arg(cases()).arg("system").succeeds();
    Folded::cpu(&scratch).assert_spent("main;system_time", 400.0);
    let words: Vec<_> = output.stderr.split_whitespace().collect();
    let rate = words.windows(4).find(|words| words[1..] == ["Hz,", "not", "10000"]).expect(&output.stderr)[0];
    let samples = scratch.trace("out").count("select count(*) from perf_sample") as f64;
    let real = samples * 1e3 / Folded::cpu(&scratch).total();
    assert!((rate.parse::<f64>().unwrap() / real - 1.0).abs() < 0.06, "{rate} is not {real}");
}

#[test]
fn perf_events_follow_the_frequency_and_unwind_the_vdso() {
    let scratch = Scratch::new();
    run(&scratch, Mode::Perf, &["--sample-frequency", "2000"]).arg(cases()).arg("system").succeeds();
    let folded = Folded::cpu(&scratch);
    assert!(folded.under("main;system_time") > 100.0 && folded.under("[truncated]") < 10.0, "{folded:#?}");
    assert_eq!(scratch.trace("out").count("select count(*) from perf_sample") as f64 / 2.0, folded.total());
}

#[test]
fn a_filter_that_kills_leads_to_timers_too() {
    let scratch = Scratch::new();
    let command = confined(&scratch, "kill").args(["run", "--sample", "-d", "out", "-f", "folded", "--"]);
    let output = command.arg(cases()).arg("exec").succeeds();
    assert!(output.stderr.contains("seccomp"), "{output}");
    Folded::cpu(&scratch).assert_spent("main;in_exec", 200.0);
}

#[test]
fn perf_events_that_are_demanded_but_forbidden_stop_the_run() {
    let scratch = Scratch::new();
    let command = confined(&scratch, "deny").args(["run", "--set", "plugins.sampling.mode=perf", "--"]);
    let output = command.args(["touch", "ran"]).fails();
    assert!(output.stderr.contains("perf_event_open failed: Operation not permitted"), "{output}");
    assert!(!scratch.path("ran").exists());
}

#[test]
fn a_run_without_a_launcher_uses_timers() {
    let scratch = Scratch::new();
    let script = "eval \"$(\"$0\" env --sample -d out)\" && exec \"$1\" exec";
    scratch.command("sh").args(["-c", script]).arg(e2e::rocprof_rs()).arg(cases()).succeeds();
    scratch.rocprof(["export", "out", "-f", "folded"]).succeeds();
    let folded = Folded::cpu(&scratch);
    folded.assert_spent("main;in_exec", 200.0);
    assert_eq!(folded.under("sampling_cases"), folded.total(), "{folded:#?}");
}

#[test]
fn timers_stay_within_an_alternate_stack() {
    let scratch = Scratch::new();
    run(&scratch, Mode::Timer, &[]).arg(cases()).args(["alternate", "4096", "hidden"]).succeeds();
    Folded::cpu(&scratch).assert_spent("in_main", 200.0);
    run(&scratch, Mode::Timer, &[]).arg(cases()).args(["alternate", "8192", "handler"]).succeeds();
    Folded::cpu(&scratch).assert_spent("in_handler", 200.0);
}

#[test]
fn timers_keep_off_an_alternate_stack_that_is_too_small_to_share() {
    for (size, how) in [("2048", "idle"), ("4096", "handler")] {
        let scratch = Scratch::new();
        let output = run(&scratch, Mode::Timer, &[]).arg(cases()).args(["alternate", size, how]).succeeds();
        assert!(output.stderr.contains("alternate signal stack"), "{output}");
    }
}
