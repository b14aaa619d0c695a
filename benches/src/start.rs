//! What starting costs.

use crate::bench::{Bench, OUT, program};
use crate::measure::{Figures, measure};
use crate::table::Target::{self, AtMost};
use crate::table::time;
use e2e::Cmd;

const ROUNDS: usize = 30;

pub fn start(bench: &Bench) {
    let start = program("start.c").build();
    let run = |command: Cmd| -> Figures {
        let figures = measure(command.arg("10"));
        let delay = figures["main_ns"] - figures["started_ns"];
        figures.with("delay_ns", delay)
    };
    let with_defaults = || {
        bench.remove(OUT);
        bench.scratch.rocprof(["run", "-d", OUT, "--"])
    };
    let [alone, ours, whole, list] = bench.best_of(
        ROUNDS,
        [
            &|| run(bench.scratch.command(&start)),
            &|| run(with_defaults().arg(&start)),
            &|| measure(with_defaults().arg("true")),
            &|| measure(bench.scratch.rocprof(["plugin", "list"])),
        ],
    );
    for (what, figure, most) in
        [("Start to `main`", "delay_ns", 10.0), ("A child that records nothing", "child_ns", 1.0)]
    {
        let detail = format!("{} against {}", time(ours[figure]), time(alone[figure]));
        bench.row(what, detail, (ours[figure] - alone[figure]) / 1e6, " ms added", AtMost(most));
    }
    for (what, figures, target) in
        [("`run -- true`", whole, AtMost(30.0)), ("`plugin list`", list, Target::None)]
    {
        bench.row(
            what,
            format!("{} of CPU", time(figures["cpu_ns"])),
            figures["wall_ns"] / 1e6,
            " ms",
            target,
        );
    }
}
