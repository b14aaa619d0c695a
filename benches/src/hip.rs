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

const GRAPH_NODES: u64 = 256;
/// The figure for the whole process, without the emulator.
const ALL_THREADS: &str = "process_cpu_ns";

pub fn calls() -> PathBuf {
    Program::new("bench.hip").hip(HIP).flags(["-O2"]).build()
}

/// `bench.hip` untraced, under the tracer that does nothing, paused and recorded; and the floor.
fn compare(bench: &Bench, mode: &str, count: u64, measure: fn(Cmd) -> Figures) -> [Figures; 5] {
    let calls = calls();
    let null_tracer = program("null_tracer.c").shared("libnull-tracer.so").build();
    let run = |command: Cmd| measure(command.args([mode, &count.to_string()]).gpu(HIP));
    bench.best_of(
        7,
        [
            &|| run(bench.scratch.command(&calls)),
            &|| run(bench.scratch.command(&calls).env("HSA_TOOLS_LIB", &null_tracer)),
            &|| run(bench.record(&["--paused"]).arg(&calls)),
            &|| run(bench.record(&[]).arg(&calls)),
            &|| floor(bench),
        ],
    )
}

fn beside_others(ours: f64, null: f64, alone: f64) -> String {
    format!("{}; idle tracer {}; untraced {}", time(ours), time(null), time(alone))
}

pub fn call(bench: &Bench) {
    let count = bench.size(3_000_000);
    let [alone, null, _, ours, floor] = compare(bench, "api", count, measure).map(|figures| figures[COST]);
    assert_eq!(bench.report(OUT).most_of_one_name(), count + WARM_UP, "the number of calls in the capture");
    let detail = beside_others(ours, null, alone);
    bench.row("A traced HIP call", detail, (ours - alone) / floor, " floors added", AtMost(2.0));
}

pub fn launch(bench: &Bench) {
    let count = bench.size(100_000);
    let figures = compare(bench, "launch", count, measure_on_one_core);
    bench.expect(OUT, "kernels", count + WARM_UP);
    let [alone, null, paused, ours] = [0, 1, 2, 3].map(|contender| figures[contender][COST]);
    let detail = beside_others(ours, null, alone);
    bench.row("Kernel launch, on the calling thread", detail, ours / null, " idle tracers", AtMost(0.95));
    let detail = format!("{}; untraced {}", time(paused), time(alone));
    bench.row("Kernel launch, paused", detail, paused / alone, " untraced launches", AtMost(1.15));
    let [alone, null, _, ours] = [0, 1, 2, 3].map(|contender| figures[contender][ALL_THREADS]);
    let detail = beside_others(ours, null, alone);
    bench.row("Kernel launch, on all threads", detail, ours / alone, " untraced launches", AtMost(1.35));
}

pub fn graph_node(bench: &Bench) {
    let count = bench.size(1000) * GRAPH_NODES;
    let run = |command: Cmd| measure_on_one_core(command.args(["graph", &count.to_string()]).gpu(HIP));
    // Under the idle tracer HIP 6 corrupts its heap with graphs, so that one is left out.
    let [alone, ours] =
        bench.best_of(7, [&|| run(bench.scratch.command(calls())), &|| run(bench.record(&[]).arg(calls()))]);
    bench.expect(OUT, "kernels", count + WARM_UP);
    for (what, figure) in [("on the calling thread", COST), ("on all threads", ALL_THREADS)] {
        let detail = format!("{}; untraced {}", time(ours[figure]), time(alone[figure]));
        bench.row(
            format!("A node of a graph, {what}"),
            detail,
            ours[figure] - alone[figure],
            " ns added",
            AtMost(100.0),
        );
    }
}

/// Records launches into [`OUT`], and checks that all their kernels are there.
pub fn record_launches(bench: &Bench, count: u64) {
    measure(bench.record(&[]).arg(calls()).args(["launch", &count.to_string()]).gpu(HIP));
    bench.expect(OUT, "kernels", count + WARM_UP);
}
