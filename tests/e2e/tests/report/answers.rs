use crate::{MS, find, json, list, number, problems, row, run};
use e2e::{Hip, Program, Scratch};
use serde_json::{Value, json};
use std::collections::BTreeSet;

#[test]
fn planted_kernels_and_a_planted_gap_are_found_exactly() {
    let scratch = Scratch::new();
    let summary = run(&scratch, "-d out", "steps 5000").succeeds().stderr;
    let is_its_row = |line: &str| {
        let cells: Vec<_> = line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect();
        cells
            == ["planted_backward(unsigned long)", "10", "50.0 ms", "69.4%", "5.00 ms", "5.00 ms", "5.00 ms"]
    };
    assert!(summary.lines().any(is_its_row) && summary.contains("out/trace.pftrace"), "{summary}");

    let report = json(&scratch, "report out");
    let forward = row(&report, "Kernels", "planted_forward(unsigned long)");
    let figures = ["count", "total_ns", "median_ns", "p99_ns"].map(|figure| number(&forward[figure]));
    assert_eq!(figures, [11, 22 * MS, 2 * MS, 2 * MS]);
    assert_eq!(report["devices"][0]["busy_ns"], 72 * MS);

    let gpu_ns = |range| number(&find(&report["range_tree"], "name", range)["gpu_ns"]);
    assert_eq!(["step *", "forward", "backward", "load data"].map(gpu_ns), [70 * MS, 20 * MS, 50 * MS, 0]);
    assert_eq!(find(&report["range_tree"], "name", "step *")["repeated"]["steady"]["count"], 9);

    let gap = list(&report["idle"]["causes"]).iter().find(|cause| cause["ranges"] == json!(["load data"]));
    assert_eq!(gap.expect("the gap")["total_ns"], row(&report, "Ranges", "load data")["total_ns"]);
    assert!(
        find(&report["findings"], "problem", "host_bound")["text"].as_str().unwrap().contains("load data")
    );

    let selected = json(&scratch, "report out --range backward");
    assert_eq!(find(&selected["tables"], "title", "Kernels")["total_ns"], 50 * MS);
}

#[track_caller]
fn is_found_only_where_planted(workload: &str, problem: &str) {
    let scratch = Scratch::new();
    for knob in [1, 0] {
        run(&scratch, "-d out -f none", &format!("{workload} {knob}")).succeeds();
        let report = json(&scratch, "report out");
        assert_eq!(
            problems(&report).contains(&problem),
            knob == 1,
            "{}\n{}",
            report["findings"],
            report["idle"]
        );
    }
}

#[test]
fn launch_bound() {
    is_found_only_where_planted("launches", "launch_bound");
}

#[test]
fn sync_in_a_loop() {
    is_found_only_where_planted("syncs", "sync_in_loop");
}

#[test]
fn allocations_in_a_loop() {
    is_found_only_where_planted("allocations", "allocations_in_loop");
}

#[test]
fn many_small_copies() {
    is_found_only_where_planted("copies", "small_copies");
}

fn of_four_ranks(slow: &str) -> Value {
    let scratch = Scratch::new();
    let mpirun = scratch.command("mpirun").args(["--allow-run-as-root", "--oversubscribe", "-n", "4"]);
    let run = mpirun.arg(e2e::rocprof_rs()).args(["run", "-d", "out", "-f", "none", "--"]);
    let program = run.arg(Program::new("workloads.hip").roctx().build()).args(["ranks", slow]);
    program.gpu(Hip::V6).env("FAKE_GPU_COUNT", "4").succeeds();
    json(&scratch, "report out")
}

#[test]
fn the_slow_rank_is_named_though_all_are_equally_busy() {
    let report = of_four_ranks("2");
    let each = |figure| {
        list(&report["ranks"]["each"]).iter().map(|rank| number(&rank[figure]) / MS).collect::<Vec<_>>()
    };
    assert_eq!(each("busy_ns"), [50; 4]);
    assert_eq!(each("compute_ns"), [25, 25, 45, 25]);
    assert_eq!(each("exposed_communication_ns"), [25, 25, 5, 25]);
    assert_eq!(report["ranks"]["slow"]["rank"], 2);
    assert!(problems(&report).contains(&"straggling_rank"));
    assert_eq!(row(&report, "Kernels", "planted_forward(unsigned long)")["ranks"]["max_rank"], 2);
}

fn keys<'a>(value: &'a Value, found: &mut BTreeSet<&'a str>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| keys(item, found)),
        Value::Object(fields) => {
            found.extend(fields.keys().map(String::as_str));
            fields.values().for_each(|field| keys(field, found));
        }
        _ => {}
    }
}

#[test]
fn every_key_of_the_json_is_documented() {
    let scratch = Scratch::new();
    run(&scratch, "-d out -f none", "mixed").succeeds();
    let outputs = [json(&scratch, "report out"), json(&scratch, "diff out out"), of_four_ranks("1")];
    let mut found = BTreeSet::new();
    outputs.iter().for_each(|output| keys(output, &mut found));
    assert!(found.len() > 90, "{found:?}");
    let schema = ["docs/report.md", "docs/diff.md"]
        .map(|page| {
            let page = std::fs::read_to_string(e2e::checkout().join(page)).unwrap();
            page.split_once("## JSON").unwrap().1.to_owned()
        })
        .concat();
    found.retain(|key| !schema.split(['`', '[', '.']).any(|word| word == *key));
    assert!(found.is_empty(), "{found:?}");
}

#[test]
fn even_ranks_have_no_straggler() {
    let report = of_four_ranks("-1");
    assert!(list(&report["ranks"]["each"]).len() == 4 && !problems(&report).contains(&"straggling_rank"));
}
