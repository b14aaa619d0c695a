//! Whether time and memory grow faster than the input, for the other commands and for unusual shapes.

use crate::bench::{Bench, OUT, program, range_arguments};
use crate::hip::{self, HIP};
use crate::measure::{Figures, measure};
use crate::reading::export;
use crate::table::Target::AtMost;
use crate::table::{amount, megabytes, time};
use e2e::Cmd;

/// For ten times the input. The rest is for sorting, and for data that has outgrown the caches.
const MOST_GROWTH: f64 = 13.0;

/// Adds a row for an input of `size` and of a tenth of it. In `what`, `{}` stands for the size.
pub fn compare(bench: &Bench, what: &str, size: u64, run: impl Fn(u64) -> Figures) {
    let size = bench.size(size).max(10);
    let [small, large] = [size / 10, size].map(run);
    let describe =
        |figures: &Figures| format!("{}, {}", time(figures["cpu_ns"]), megabytes(figures["memory_bytes"]));
    let detail = format!("{}; a tenth: {}", describe(&large), describe(&small));
    let growth = |figure| large[figure] / small[figure];
    let worse = growth("cpu_ns").max(growth("memory_bytes"));
    bench.row(what.replace("{}", &amount(size)), detail, worse, " times", AtMost(MOST_GROWTH));
}

pub fn best_of_three(bench: &Bench, run: impl Fn() -> Figures) -> Figures {
    let [figures] = bench.best_of(3, [&run]);
    figures
}

pub fn commands(bench: &Bench) {
    compare(bench, "`diff`, {} launches each", 200_000, |count| {
        bench.remove("before");
        hip::record_launches(bench, count);
        std::fs::rename(bench.scratch.path(OUT), bench.scratch.path("before")).expect("the capture is moved");
        hip::record_launches(bench, count);
        best_of_three(bench, || measure(bench.scratch.rocprof(["diff", "before", OUT])))
    });
    compare(bench, "`export -f pprof`, {} launches", 200_000, |count| {
        hip::record_launches(bench, count);
        best_of_three(bench, || export(bench, "pprof"))
    });
}

pub fn ranks(bench: &Bench) {
    const RANGES: u64 = 5000;
    compare(bench, "Merge of {} ranks, 5,000 ranges each", 1024, |ranks| {
        bench.remove(OUT);
        for rank in 0..ranks {
            let run = bench.scratch.rocprof(["run", "-d", OUT, "-f", "none", "--"]).arg(&bench.ranges);
            let run = run.args(range_arguments("repeated", RANGES - 1, 1));
            measure(run.env("PMI_RANK", rank.to_string()).env("PMI_SIZE", ranks.to_string()));
        }
        bench.expect(OUT, "ranges", ranks * RANGES);
        best_of_three(bench, || export(bench, "pftrace"))
    });
}

/// The whole of `run`: the program, its trace and its summary.
fn run_and_export(bench: &Bench, program: impl Fn(Cmd) -> Cmd) -> Figures {
    best_of_three(bench, || {
        bench.remove(OUT);
        measure(program(bench.scratch.rocprof(["run", "-d", OUT, "--"])))
    })
}

pub fn range_shapes(bench: &Bench) {
    let run = |shape, count, threads| {
        let figures =
            run_and_export(bench, |run| run.arg(&bench.ranges).args(range_arguments(shape, count, threads)));
        bench.expect(OUT, "ranges", (count + 1) * threads);
        figures
    };
    compare(bench, "`run`, ranges nested {} deep", 100_000, |count| run("nested", count, 1));
    compare(bench, "`run`, {} numbered names", 1_000_000, |count| run("numbered", count, 1));
    compare(bench, "`run`, {} unrelated names", 1_000_000, |count| run("distinct", count, 1));
    compare(bench, "`run`, {} threads at once", 4000, |threads| run("repeated", 100, threads));
}

pub fn kernel_shapes(bench: &Bench) {
    /// `kernels.hip` launches all its long names in each round.
    const LONG_NAMES: u64 = 32;
    let kernels = program("kernels.hip").hip(HIP).build();
    let run = |shape: &str, count: u64| {
        let figures =
            run_and_export(bench, |run| run.arg(&kernels).args([shape, &count.to_string()]).gpu(HIP));
        bench.expect(OUT, "kernels", count);
        figures
    };
    compare(bench, "`run`, {} kernels with 4 KB names", 160_000, |count| {
        run("long-names", count.next_multiple_of(LONG_NAMES))
    });
    compare(bench, "`run`, {} streams", 4000, |count| run("streams", count));
}
