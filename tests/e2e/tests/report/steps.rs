use crate::{MS, json, number, play, row};
use e2e::Scratch;

#[test]
fn steps_are_found_from_ranges_graphs_or_kernels() {
    let scratch = Scratch::new();
    for (step, source) in
        [("push=step_# a=300 pop", "range"), ("graph=3 sync", "graph"), ("a=100 a=100 b=100", "kernels")]
    {
        let summary = play(&scratch, "-d out", &format!("repeat=12 {step} end")).succeeds().stderr;
        assert!(summary.lines().any(|line| line.starts_with("12 steps (")), "{summary}");
        let steps = &json(&scratch, "report out")["steps"];
        assert_eq!(steps["source"], source);
        assert_eq!(steps["work"]["compute_ns"], 300_000 * number(&steps["steady"]["count"]));
        assert!(number(&steps["median_ns"]) >= 300_000 && number(&steps["p99_ns"]) >= 300_000, "{steps}");
    }
}

#[test]
fn steps_can_be_selected() {
    let scratch = Scratch::new();
    let script = "repeat=4 push=step a=1000 pop end repeat=3 push=step b=2000 pop end push=step a=1000 pop";
    play(&scratch, "-d out", script).succeeds();
    let selected = json(&scratch, "report out --steps 5-7");
    assert_eq!(row(&selected, "Kernels", "planted_b(unsigned long)")["total_ns"], 6 * MS);
    assert_eq!(selected["devices"][0]["kernels"], 3);
    for (steps, message) in [("5-9", "only 8 steps"), ("0", "number 1"), ("3-2", "backwards")] {
        assert!(scratch.rocprof(["report", "out", "--steps", steps]).fails().stderr.contains(message));
    }
}
