//! What ROCTx ranges cost the program.

use crate::bench::{Bench, OUT, range_arguments, source};
use crate::measure::{Figures, measure};
use crate::peers::{Lttng, Tracy};
use crate::table::Target::{self, AtLeast, AtMost};
use crate::table::{amount, megabytes, time};
use e2e::{Cmd, Roctx, cdylib, python};
use std::path::Path;

const RANGES: u64 = 4_000_000;
const ROUNDS: usize = 7;
pub const COST: &str = "thread_cpu_ns";
const SHAPES: [(&str, &str); 2] = [("repeated", "repeated names"), ("numbered", "new 55-byte names")];

fn unprofiled(bench: &Bench, shape: &str, count: u64, threads: u64) -> Cmd {
    bench.scratch.command(&bench.ranges).args(range_arguments(shape, count, threads))
}

pub fn floor(bench: &Bench) -> Figures {
    measure(unprofiled(bench, "repeated", bench.size(RANGES), 1).preload(&bench.floor))
}

pub fn cost(bench: &Bench) {
    let count = bench.size(RANGES);
    let collector = cdylib("bench-collector");
    bench.scratch.write("third-party.toml", r#"only = ["third-party"]"#);
    let third_party = || {
        let run = bench.record(&["-c", "third-party.toml"]).env("ROCPROF_RS_PLUGIN_PATH", &collector);
        let figures = measure(run.arg(&bench.ranges).args(range_arguments("repeated", count, 1)));
        bench.expect(OUT, "ranges", count + 1);
        figures
    };
    let [floor, repeated, numbered, third_party] = bench.best_of(
        ROUNDS,
        [
            &|| floor(bench),
            &|| bench.record_ranges("repeated", count, 1),
            &|| bench.record_ranges("numbered", count, 1),
            &third_party,
        ],
    );
    let floor = floor[COST];
    bench.row("The floor", "two readings of the TSC".into(), floor, " ns", Target::None);
    for (what, figures, most) in [
        (SHAPES[0].1, repeated, 1.6),
        (SHAPES[1].1, numbered, 2.0),
        ("through a third party's plugin", third_party, 1.6),
    ] {
        let detail = format!("{}; {} in all", time(figures[COST]), time(figures["cpu_ns"] / count as f64));
        bench.row(format!("Range, {what}"), detail, figures[COST] / floor, " floors", AtMost(most));
    }
}

pub fn peers(bench: &Bench) {
    let count = bench.size(RANGES / 2);
    let (lttng, tracy) = (Lttng::new(bench), Tracy::new());
    // A run without ranges shows what starting costs, which for the peers is much.
    let with_total = |record: &dyn Fn(u64) -> Figures| {
        let start = record(0)["cpu_ns"];
        record(count).with("start_cpu_ns", start)
    };
    let total = |figures: &Figures| (figures["cpu_ns"] - figures["start_cpu_ns"]) / count as f64;
    let program = |count| unprofiled(bench, "repeated", count, 1);
    let [ours, in_lttng, in_tracy] = bench.best_of(
        5,
        [
            &|| with_total(&|count| bench.record_ranges("repeated", count, 1)),
            &|| with_total(&|count| lttng.record(program(count))),
            &|| with_total(&|count| tracy.record(program(count))),
        ],
    );
    lttng.expect(count + 1);
    for (peer, theirs, on_thread, in_all) in
        [("LTTng-UST", in_lttng, AtLeast(4.0), Target::None), ("Tracy", in_tracy, AtLeast(1.0), AtLeast(2.0))]
    {
        for (scope, theirs, ours, target) in [
            ("on the calling thread", theirs[COST], ours[COST], on_thread),
            ("in all", total(&theirs), total(&ours), in_all),
        ] {
            let detail = format!("{} against {}", time(theirs), time(ours));
            bench.row(format!("Range in {peer}, {scope}"), detail, theirs / ours, " times ours", target);
        }
    }
}

pub fn threads(bench: &Bench) {
    // So many that each of 64 threads has its full buffers early on.
    let total = bench.size(12_800_000);
    for (shape, names) in SHAPES {
        let on = |threads| bench.record_ranges(shape, total / threads, threads);
        let [one, two, many] = bench.best_of(ROUNDS, [&|| on(1), &|| on(2), &|| on(64)]);
        for (threads, figures) in [(2, two), (64, many)] {
            for (scope, figure, ranges) in [("on each", COST, 1), ("in all", "cpu_ns", total)] {
                let [cost, alone] = [&figures, &one].map(|figures| figures[figure] / ranges as f64);
                let detail = format!("{} against {} on one", time(cost), time(alone));
                let more = (cost / alone - 1.0) * 100.0;
                bench.row(
                    format!("{threads} threads, {names}, {scope}"),
                    detail,
                    more,
                    "% more",
                    AtMost(10.0),
                );
            }
        }
    }
}

pub fn paused(bench: &Bench) {
    let count = bench.size(5 * RANGES);
    let with = |options: &[&str]| {
        let figures =
            measure(bench.record(options).arg(&bench.ranges).args(range_arguments("repeated", count, 1)));
        bench.expect(OUT, "ranges", 0);
        figures
    };
    let [alone, paused, waiting] = bench.best_of(
        ROUNDS,
        [&|| measure(unprofiled(bench, "repeated", count, 1)), &|| with(&["--paused"]), &|| {
            with(&["-P", "3600:1"])
        }],
    );
    for (what, figures) in [("Paused", paused), ("Outside a window", waiting)] {
        let detail = format!("{} without a profiler", time(alone[COST] / 2.0));
        bench.row(what, detail, figures[COST] / 2.0, " ns a call", AtMost(5.0));
    }
}

pub fn from_python(bench: &Bench) {
    let count = bench.size(RANGES / 4);
    let run = |command: Cmd, library: &Path| {
        measure(command.arg(source("ranges.py")).arg(library).arg(count.to_string()))
    };
    let [alone, floor, ours] = bench.best_of(
        ROUNDS,
        [
            &|| run(bench.scratch.command(python()), &Roctx::library()),
            &|| run(bench.scratch.command(python()), &bench.floor),
            &|| run(bench.record(&[]).arg(python()), &Roctx::library()),
        ],
    );
    bench.expect(OUT, "ranges", count);
    let [alone, floor, ours] = [alone[COST], floor[COST], ours[COST]];
    let detail = format!("{}; floor {}; no profiler {}", time(ours), time(floor), time(alone));
    bench.row("Range from Python, through ctypes", detail, ours - alone, " ns added", Target::None);
}

pub fn slowest(bench: &Bench) {
    let count = bench.size(RANGES);
    for (shape, names) in SHAPES {
        let [floor, ours] = bench.best_of(
            5,
            [&|| measure(unprofiled(bench, shape, count, 1).arg("timed").preload(&bench.floor)), &|| {
                measure(
                    bench.record(&[]).arg(&bench.ranges).args(range_arguments(shape, count, 1)).arg("timed"),
                )
            }],
        );
        bench.expect(OUT, "ranges", count + 1);
        let detail = format!("{} for the floor", time(floor["tail_ns"]));
        bench.row(format!("99.99th percentile, {names}"), detail, ours["tail_ns"] / 1e3, " µs", AtMost(10.0));
    }
}

pub fn memory(bench: &Bench) {
    for (threads, count) in [(1, 1_000_000), (1, 20_000_000), (64, 200_000)] {
        let count = bench.size(count);
        let alone = measure(unprofiled(bench, "numbered", count, threads))["peak_bytes"];
        let ours = bench.record_ranges("numbered", count, threads)["peak_bytes"];
        let who = if threads == 1 { "one thread".into() } else { format!("{threads} threads") };
        let what = format!("Memory in the program, {} ranges on {who}", amount(count * threads));
        let detail = format!("{} against {}", megabytes(ours), megabytes(alone));
        bench.row(what, detail, (ours - alone) / 1e6, " MB added", AtMost(8.0 + threads as f64));
    }
}
