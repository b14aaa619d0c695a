use crate::{json, list, play, row};
use e2e::Scratch;
use serde_json::json;

const MIB: u64 = 1 << 20;

#[test]
fn the_peak_has_its_allocations_and_what_was_not_freed_is_listed() {
    let scratch = Scratch::new();
    let script = format!(
        "push=weights malloc={} pop repeat=3 push=step malloc={1} malloc={1} free free pop end push=leak malloc={MIB} pop",
        8 * MIB,
        16 * MIB
    );
    assert!(play(&scratch, "-d out", &script).succeeds().stderr.contains("40.0 MiB"));
    let gpu = &json(&scratch, "report out")["memory"]["gpus"][0];
    let held =
        |range, mebibytes: u64, count| json!({"ranges": [range], "bytes": mebibytes * MIB, "count": count});
    assert_eq!((&gpu["peak_bytes"], &gpu["unfreed_bytes"]), (&json!(40 * MIB), &json!(9 * MIB)));
    assert_eq!(gpu["at_peak"], json!([held("step", 16, 2), held("weights", 8, 1)]));
    assert_eq!(gpu["unfreed"], json!([held("weights", 8, 1), held("leak", 1, 1)]));
    assert_eq!(json(&scratch, "report out --range leak")["memory"]["gpus"][0]["unfreed"], json!([]));
}

#[test]
fn a_failed_allocation_comes_first() {
    let scratch = Scratch::new();
    let script = format!("malloc={MIB} push=cache malloc={} pop a=1", 1u64 << 44);
    let summary = play(&scratch, "-d out", &script).succeeds().stderr;
    let line = summary.lines().take_while(|line| !line.is_empty()).last().unwrap();
    assert!(
        line.starts_with("failed: hipMalloc of 16.0 TiB in \"cache\"") && line.ends_with("held 1.00 MiB"),
        "{summary}"
    );
}

#[test]
fn a_kernel_has_a_row_for_each_shape_with_its_occupancy() {
    let scratch = Scratch::new();
    play(&scratch, "-d out -f none", "repeat=3 blocks=2 a=10 blocks=512 a=700 end").succeeds();
    let report = json(&scratch, "report out");
    let shapes = list(&row(&report, "Kernels", "planted_a(unsigned long)")["shapes"]);
    let figures =
        shapes.iter().map(|each| json!([each["grid"][0], each["total_ns"], each["occupancy"]["share"]]));
    assert_eq!(Vec::from_iter(figures), [json!([512, 2_100_000, 1.0]), json!([2, 30_000, 1.0])]);
    assert!(scratch.rocprof(["report", "out"]).succeeds().stdout.contains("Kernels by launch shape"));
}
