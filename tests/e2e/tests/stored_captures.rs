//! Captures that a release wrote open whole in every later one. Never rewrite those under `tests/captures`.

use e2e::{Scratch, checkout};
use serde_json::{Value, json};

/// `examples/hip` on the emulator, beside a process that was killed with a range open and its rings in place.
#[test]
fn format_version_1_opens_whole() {
    let scratch = Scratch::new();
    scratch.command("cp").arg("-r").arg(checkout().join("tests/captures/version-1")).arg("old").succeeds();
    let report: Value =
        serde_json::from_str(&scratch.rocprof(["report", "old", "--json"]).succeeds().stdout).unwrap();
    assert_eq!(
        (&report["events"], &report["wall_ns"], &report["notes"]),
        (&json!(637), &json!(387_789_253), &json!([]))
    );
    assert_eq!(report["run"]["unfinished_threads"][0]["open_ranges"], json!(["waiting"]));
    let rows =
        || report["tables"].as_array().unwrap().iter().flat_map(|table| table["rows"].as_array().unwrap());
    for (name, count, total_ns) in [
        ("void diffuse<float>(float const*, float*, int, float)", 80, 10_880_000),
        ("CopyDeviceToHost", 4, 150_320),
        ("hipLaunchKernel", 160, 6_932_108),
        ("step *", 40, 32_851_933),
        (r"warm \xff up", 1, 831),
    ] {
        let row = rows().find(|row| row["name"] == name).unwrap();
        assert_eq!((&row["count"], &row["total_ns"]), (&json!(count), &json!(total_ns)), "{name}");
    }
    scratch.rocprof(["export", "old"]).succeeds();
    let queries = ["select count(*) from flow", "select count(*) from slice where name = 'ready'"];
    assert_eq!(scratch.trace("old").counts(queries), [165, 1]);
}

/// A program that spins, sampled by timers, with its stacks resolved.
#[test]
fn format_version_1_keeps_what_a_resolver_gave() {
    let scratch = Scratch::new();
    let stored = checkout().join("tests/captures/version-1-sampled");
    scratch.command("cp").arg("-r").arg(stored).arg("old").succeeds();
    scratch.rocprof(["export", "old", "-f", "folded"]).succeeds();
    let stacks = scratch.read("old/cpu.folded");
    assert_eq!(stacks, "spin;_start;__libc_start_main;__libc_start_call_main;main;spin 35035035\n");
}
