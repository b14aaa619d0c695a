//! Sampling CPU stacks, beside `perf record --call-graph dwarf` at the same rate.

use crate::bench::{Bench, OUT, program};
use crate::measure::measure;
use crate::ranges::COST;
use crate::table::Target::{AtLeast, AtMost};
use crate::table::{number, time};

const PERF_RECORD: [&str; 8] =
    ["record", "-q", "--call-graph=dwarf", "-F999", "-e", "cpu-clock:u", "-o", "perf.data"];

pub fn beside_perf(bench: &Bench) {
    let spin = program("spin.c").flags(["-fomit-frame-pointer"]).build();
    // About a millisecond each; a quick run still needs some samples.
    let rounds = bench.size(1500).max(100).to_string();
    let ours = || {
        bench.remove(OUT);
        measure(bench.scratch.rocprof(["run", "--sample", "-d", OUT, "--"]).arg(&spin).arg(&rounds))
    };
    let perf = || {
        let record = measure(bench.scratch.command("perf").args(PERF_RECORD).arg(&spin).arg(&rounds));
        let report = measure(bench.scratch.command("perf").args(["report", "--stdio", "-i", "perf.data"]));
        let wall = record["wall_ns"] + report["wall_ns"];
        record.with("wall_ns", wall)
    };
    let [alone, ours, perf] =
        bench.best_of(5, [&|| measure(bench.scratch.command(&spin).arg(&rounds)), &ours, &perf]);

    let samples = bench.report(OUT).profile.samples;
    assert!(samples as f64 > ours[COST] / 1e6 / 2.0, "{samples} samples in {}", time(ours[COST]));
    let perf_script = bench.scratch.command("perf").args(["script", "-i", "perf.data", "-G", "-F", "tid"]);
    let perf_samples = perf_script.succeeds().stdout.lines().count();

    let [slowdown, perf_slowdown] = [&ours, &perf].map(|figures| (figures[COST] / alone[COST] - 1.0) * 100.0);
    let detail = format!("{}% against {}%", number(slowdown), number(perf_slowdown));
    bench.row(
        "Sampling beside perf, slowdown",
        detail,
        slowdown - perf_slowdown,
        " points more",
        AtMost(0.0),
    );

    let size = bench.bytes_in(&format!("{OUT}/capture")) / samples as f64;
    let perf_size =
        bench.scratch.path("perf.data").metadata().expect("perf's file").len() as f64 / perf_samples as f64;
    let detail = format!("{} bytes a sample against {}", number(size), number(perf_size));
    bench.row("Sampling beside perf, size", detail, perf_size / size, " times smaller", AtLeast(50.0));

    let [wait, perf_wait] = [&ours, &perf].map(|figures| figures["wall_ns"] - alone["wall_ns"]);
    let detail = format!("{} added to the program's against {}", time(wait), time(perf_wait));
    bench.row("Sampling beside perf, time to a profile", detail, wait / perf_wait, " of its", AtMost(0.5));
}
