use crate::{MS, find, json, play, run};
use e2e::Scratch;

#[test]
fn a_kernel_that_is_a_fifth_slower_fails_the_gate() {
    let scratch = Scratch::new();
    for (directory, backward_us) in [("a", 5000), ("again", 5000), ("b", 6000)] {
        // Ranges would bring in the load of the machine that runs this test.
        run(&scratch, &format!("-d {directory} -f none --kernel-trace"), &format!("steps {backward_us}"))
            .succeeds();
    }
    let diff = json(&scratch, "diff a b");
    let slower = &diff["changes"][0];
    assert_eq!(
        (&slower["name"], &slower["verdict"]),
        (&"planted_backward(unsigned long)".into(), &"slower".into())
    );
    assert_eq!(slower["change_ns"], 10 * MS);
    assert_eq!(find(&diff["changes"], "name", "planted_forward(unsigned long)")["verdict"], "noise");

    let gate = |a, b, limit| scratch.rocprof(["diff", a, b, "--fail-above", limit]).run();
    let failed = gate("a", "b", "5%");
    assert!(failed.status.code() == Some(1) && failed.stdout.contains("+20.0%"), "{failed}");
    assert!(failed.stderr.contains("planted_backward"), "{failed}");
    // Whether the wall time passes too depends on the load of this machine.
    for passed in [gate("a", "b", "25%"), gate("b", "a", "5%"), gate("a", "again", "0%")] {
        assert!(!passed.stderr.contains("planted") && !passed.stderr.contains("kernels"), "{passed}");
    }
    assert!(gate("a", "a", "0%").status.success());
    assert_eq!(gate("a", "absent", "5%").status.code(), Some(2));
}

/// Why the gate fails the run in `after`, against that in `base`.
#[track_caller]
fn failure(scratch: &Scratch, after: &str) -> String {
    let output = scratch.rocprof(["diff", "base", after, "--fail-above", "5%"]).run();
    assert_eq!(output.status.code(), Some(1), "{output}");
    output.stderr
}

#[test]
fn the_gate_fails_each_kind_of_regression() {
    let scratch = Scratch::new();
    let script = |third, more| format!("repeat=10 a=100 a=200 a={third} a=800 sync {more} end");
    play(&scratch, "-d base", &script(400, "")).succeeds();
    for (changed, reason) in [
        (script(800, ""), "planted_a(unsigned long) (+26.7%, +4.00 ms)"),
        (script(400, "sleep=150000"), "steps (+"),
        (script(400, "upload=4000000"), "new device work: CopyHostToDevice"),
        (script(400, "b=10"), "new device work: planted_b"),
    ] {
        play(&scratch, "-d after", &changed).succeeds();
        let why = failure(&scratch, "after");
        assert!(why.contains(reason), "{changed}: {why}");
    }
}

#[test]
fn a_run_that_crashed_is_incomplete_and_not_faster() {
    let scratch = Scratch::new();
    play(&scratch, "-d base", "repeat=10 a=100 sync end").succeeds();
    play(&scratch, "-d crashed", "repeat=3 a=100 sync end abort").fails();
    assert!(failure(&scratch, "crashed").contains("incomplete: after: the program was ended by SIGABRT"));
    let diff = json(&scratch, "diff base crashed");
    assert_eq!(find(&diff["changes"], "name", "planted_a(unsigned long)")["verdict"], "unsure");
}

#[test]
fn each_side_may_have_several_runs() {
    let scratch = Scratch::new();
    for (directory, us) in [("a1", 1000), ("a2", 1005), ("b1", 1300), ("b2", 1305)] {
        play(&scratch, &format!("-d {directory}"), &format!("a={us}")).succeeds();
    }
    let diff = json(&scratch, "diff a1 a2 --vs b1 b2");
    assert_eq!((&diff["before"]["runs"], &diff["after"]["runs"]), (&2.into(), &2.into()));
    assert_eq!(find(&diff["changes"], "name", "planted_a(unsigned long)")["sure_change_ns"], 300_000);
    assert!(scratch.rocprof(["diff", "a1", "a2", "b1"]).fails().stderr.contains("--vs"));
}

/// Each regression is a tenth of what it slows, which is twice the threshold. Runs are cheap only if shared, so
/// every baseline is paired with every other run.
#[test]
#[ignore = "a measurement, which takes a minute"]
fn how_often_the_gate_is_right() {
    const BASELINES: usize = 21;
    const OF_EACH_KIND: usize = 3;
    let scratch = Scratch::new();
    let step = |first, more| format!("push=step_# a={first} a=4000 b=14000 sync {more} pop");
    let script = |step: &str, last: &str| format!("repeat=3 repeat=9 {step} end {last} end");
    let plain = step(2000, "");
    let kinds = [
        ("one kernel", script(&step(2600, ""), &step(2600, ""))),
        ("a slow tail", script(&plain, &step(8000, ""))),
        ("a host stall", script(&step(2000, "sleep=2000"), &step(2000, "sleep=2000"))),
        ("more launches", script(&step(2000, "a=600"), &step(2000, "a=600"))),
        ("a new copy", script(&step(2000, "upload=4000000"), &step(2000, "upload=4000000"))),
    ];
    let record = |name: String, script: &str| {
        play(&scratch, &format!("-d {name} -f none"), script).succeeds();
        name
    };
    let (mut baselines, mut planted) = (Vec::new(), Vec::new());
    for turn in 0..BASELINES {
        baselines.push(record(format!("base{turn}"), &script(&plain, &plain)));
        if let Some((kind, script)) = kinds.get(turn / OF_EACH_KIND) {
            planted.push((kind, record(format!("planted{turn}"), script)));
        }
    }
    let gate = |a: &str, b: &str| scratch.rocprof(["diff", a, b, "--fail-above", "5%"]).run();
    let (mut missed, mut false_alarms, mut pairs) = (0, 0, [0, 0]);
    for (at, baseline) in baselines.iter().enumerate() {
        for (kind, run) in &planted {
            pairs[0] += 1;
            if gate(baseline, run).status.code() != Some(1) {
                missed += 1;
                println!("missed {kind}: {baseline} {run}");
            }
        }
        for (before, after) in
            baselines[at + 1..].iter().flat_map(|other| [(baseline, other), (other, baseline)])
        {
            pairs[1] += 1;
            let output = gate(before, after);
            if !output.status.success() {
                false_alarms += 1;
                println!("false alarm: {before} {after}: {}", output.stderr.trim());
            }
        }
    }
    println!("missed {missed} of {}; {false_alarms} false alarms in {}", pairs[0], pairs[1]);
    assert!(missed == 0 && 100 * false_alarms <= pairs[1]);
}
