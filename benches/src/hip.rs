//! What tracing HIP costs, on AMD's runtime over the emulated driver.

use crate::bench::{Bench, OUT, program};
use crate::measure::{Figures, measure, measure_on_one_core};
use crate::ranges::{COST, floor};
use crate::table::Target::AtMost;
use crate::table::time;
use e2e::{Cmd, Hip, Program};
use std::path::PathBuf;

pub const HIP: Hip = Hip::V6;
/// The launches with which `bench.hip` warms up.
pub const WARM_UP: u64 = 256;

pub fn calls() -> PathBuf {
    Program::new("bench.hip").hip(HIP).flags(["-O2"]).build()
}

/// `bench.hip` untraced, under the tracer that does nothing, and recorded; and the floor.
fn compare(bench: &Bench, mode: &str, count: u64, measure: fn(Cmd) -> Figures) -> [Figures; 4] {
    let calls = calls();
    let null_tracer = program("null_tracer.c").shared("libnull-tracer.so").build();
    let run = |command: Cmd| measure(command.args([mode, &count.to_string()]).gpu(HIP));
    bench.best_of(
        7,
        [
            &|| run(bench.scratch.command(&calls)),
            &|| run(bench.scratch.command(&calls).env("HSA_TOOLS_LIB", &null_tracer)),
            &|| run(bench.record(&[]).arg(&calls)),
            &|| floor(bench),
        ],
    )
}

pub fn call(bench: &Bench) {
    let count = bench.size(3_000_000);
    let [alone, null, ours, floor] = compare(bench, "api", count, measure).map(|figures| figures[COST]);
    assert_eq!(bench.report(OUT).most_of_one_name(), count + WARM_UP, "the number of calls in the capture");
    let detail = format!("{}; idle tracer {}; untraced {}", time(ours), time(null), time(alone));
    bench.row("A traced HIP call", detail, (ours - alone) / floor, " floors added", AtMost(2.0));
}

pub fn launch(bench: &Bench) {
    let count = bench.size(100_000);
    let [alone, null, ours, _] = compare(bench, "launch", count, measure_on_one_core);
    bench.expect(OUT, "kernels", count + WARM_UP);
    for (what, figure) in [("on the calling thread", COST), ("with its device record", "process_cpu_ns")] {
        let [alone, null, ours] = [alone[figure], null[figure], ours[figure]];
        let detail = format!("{}; idle tracer {}; untraced {}", time(ours), time(null), time(alone));
        bench.row(format!("Kernel launch, {what}"), detail, ours / null, " idle tracers", AtMost(1.15));
    }
}

/// Records launches into [`OUT`], and checks that all their kernels are there.
pub fn record_launches(bench: &Bench, count: u64) {
    measure(bench.record(&[]).arg(calls()).args(["launch", &count.to_string()]).gpu(HIP));
    bench.expect(OUT, "kernels", count + WARM_UP);
}
