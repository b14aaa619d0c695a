//! How fast thread traces are imported.

#[path = "../../plugins/att/tests/support/generator.rs"]
#[allow(dead_code)]
mod generator;

use crate::bench::{Bench, OUT};
use crate::growth::{best_of_three, compare};
use crate::measure::measure;
use generator::{Gpu, SCALE, Trace};

/// A wave runs two instructions, a loop of four for each round, and a last one.
const ROUNDS: usize = 250;

pub fn import(bench: &Bench) {
    compare(bench, "`import att`, {} waves of 1,000 instructions", 4000, |waves| {
        let mut trace = Trace::new(Gpu::Gfx1201);
        trace.kernel(SCALE).at(100);
        (0..waves).for_each(|_| _ = trace.scale_wave(2, ROUNDS).after(8));
        trace.save(&bench.scratch.path("raw"), 1);
        let figures = best_of_three(bench, || {
            bench.remove(OUT);
            measure(bench.scratch.rocprof(["import", "att", "raw", "-d", OUT]))
        });
        let hits = format!(r#""v_add_f32_e32 v1, v1, v1",{},"#, waves * ROUNDS as u64);
        let statistics = bench.scratch.read(format!("{OUT}/stats_ui_output_agent_9_dispatch_1.csv"));
        assert!(statistics.contains(&hits), "no {hits} in:\n{statistics}");
        figures
    });
}
