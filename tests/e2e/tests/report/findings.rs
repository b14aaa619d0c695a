//! Findings on programs that have their cause planted, and on the same programs without it.

use crate::{MS, find, json, list, number, play, problems, row};
use e2e::Scratch;
use serde_json::{Value, json};

fn report(flags: &str, script: &str) -> Value {
    let scratch = Scratch::new();
    play(&scratch, &format!("-d out -f none {flags}"), script).env("FAKE_GPU_COUNT", "2").succeeds();
    let report = json(&scratch, "report out");
    let at_stake = list(&report["findings"]).iter().map(|finding| number(&finding["at_stake_ns"]));
    assert!(at_stake.sum::<u64>() <= number(&report["recorded_ns"]));
    report
}

/// The claim must be near what the steady steps gain without the cause. The fastest step of the fixed program
/// stands for all of them, and the delays of a busy machine in the planted one may go either way.
#[track_caller]
fn claims_what_its_fix_wins(problem: &str, planted: &str, fixed: &str) {
    let [planted, fixed] =
        [planted, fixed].map(|step| report("", &format!("repeat=16 push=step {step} pop end")));
    assert!(!problems(&fixed).contains(&problem), "{}", fixed["findings"]);
    let claim = number(&find(&planted["findings"], "problem", problem)["at_stake_ns"]) as f64;
    let figure = |report: &Value, key| number(&report["steps"]["steady"][key]) as f64;
    let count = figure(&planted, "count");
    let busy_ns = number(&fixed["steps"]["work"]["compute_ns"]) as f64 / figure(&fixed, "count");
    let least = count * (figure(&planted, "min_ns") - figure(&fixed, "median_ns"));
    let most = figure(&planted, "total_ns") - count * busy_ns.min(figure(&fixed, "min_ns"));
    assert!((0.7 * least..1.3 * most).contains(&claim), "{claim} ns claimed, {least} to {most} won");
}

#[test]
fn a_slow_data_loader() {
    claims_what_its_fix_wins(
        "host_bound",
        "push=data sleep=30000 pop a=10000 sync",
        "push=data pop a=10000 sync",
    );
}

#[test]
fn gpus_that_take_turns() {
    claims_what_its_fix_wins(
        "gpus_take_turns",
        "gpu=0 a=20000 sync gpu=1 b=20000 sync",
        "gpu=0 a=20000 gpu=1 b=20000",
    );
}

#[test]
fn a_gpu_that_waits_for_another_is_said_to_and_blames_no_call() {
    for step in
        ["gpu=0 a=20000 sync gpu=1 b=10000 sync", "gpu=0 await a=20000 record gpu=1 await b=10000 record"]
    {
        let report = report("", &format!("gpu=1 record repeat=12 {step} end"));
        let causes = list(&report["idle"]["causes"]).iter().filter(|cause| cause["stage"] == "other_gpu");
        let waits: Vec<_> = causes.map(|cause| (&cause["awaited_gpu"], number(&cause["total_ns"]))).collect();
        let waited_for = |gpu: &str| waits.iter().find(|wait| wait.0 == gpu).map_or(0, |wait| wait.1);
        assert!(
            waited_for("GPU 0") >= 150 * MS && waited_for("GPU 1") >= 60 * MS,
            "{step}: {}",
            report["idle"]
        );
        assert!(problems(&report).contains(&"gpus_take_turns"), "{step}: {}", report["findings"]);
    }
}

#[test]
fn start_up_has_a_finding_of_its_own_and_is_in_no_other() {
    let report =
        report("", "push=step a=20000 push=compile sleep=1500000 pop pop repeat=9 push=step a=20000 pop end");
    assert_eq!(problems(&report).last(), Some(&"start_up"));
    assert!(number(&find(&report["findings"], "problem", "start_up")["at_stake_ns"]) >= 1400 * MS);
    assert!(!report["findings"].to_string().contains("compile"), "{}", report["findings"]);
}

#[test]
fn a_range_window_shows_what_the_gpu_waits_for_between_its_ranges() {
    for step in [
        "push=step_# push=data sleep=50000 pop a=1 sync pop",
        "push=data sleep=50000 pop push=step_# a=1 sync pop",
    ] {
        let report = report("--range-window 'step *'", &format!("repeat=10 {step} end"));
        assert_eq!(report["idle"]["causes"][0]["ranges"].as_array().unwrap().last(), Some(&json!("data")));
        let text = find(&report["findings"], "problem", "host_bound")["text"].as_str().unwrap();
        assert!(text.contains("\"data\""), "{text}");
    }
}

#[test]
fn a_helpers_work_belongs_to_the_range_that_waits_for_it() {
    let scratch = Scratch::new();
    play(
        &scratch,
        "-d out -f none",
        "repeat=5 push=step_# a=10000 helper b=20000 end sync pop end helper b=7000 end",
    )
    .succeeds();
    let report = json(&scratch, "report out");
    assert_eq!(row(&report, "Ranges", "step *")["gpu_ns"], 150 * MS);
    assert_eq!(find(&report["range_tree"], "name", "step *")["gpu_ns"], 150 * MS);
    assert_eq!(json(&scratch, "report out --range 'step *'")["devices"][0]["kernel_ns"], 150 * MS);
}

#[test]
fn a_copy_that_is_cut_keeps_its_bandwidth() {
    let scratch = Scratch::new();
    play(&scratch, "-d out -f none", "a=1 sync sleep=300000 upload=30000000").succeeds();
    let whole = json(&scratch, "report out");
    let end = number(&whole["begin_ns"]) + number(&whole["wall_ns"])
        - number(&whole["devices"][0]["after_last_work_ns"]);
    let cut = json(&scratch, &format!("report out --from {}ns --to {}ns", end - 200_000, end - 100_000));
    let [whole, cut] = [&whole, &cut].map(|report| row(report, "Copies", "CopyHostToDevice"));
    let ratio = cut["bytes_per_second"].as_f64().unwrap() / whole["bytes_per_second"].as_f64().unwrap();
    assert!(cut["total_ns"] == 100_000 && (ratio - 1.0).abs() < 1e-3, "{cut} against {whole}");
}
