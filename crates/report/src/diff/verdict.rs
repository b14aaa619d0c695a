//! Tells a change from noise, for one name in one run against another.

use super::shift::{self, Timed, Timing};
use serde::Serialize;

/// Clocks and temperature move even a kernel by this much.
pub const LEAST_CHANGE: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Slower,
    Faster,
    New,
    Gone,
    /// It ran more or less often, in about the same time.
    Recounted,
    /// It differs by no more than its runs scatter.
    Noise,
    /// It differs, and the captures cannot tell why.
    Unsure,
}

/// The part of a change in total time that is not noise.
pub fn sure_change(sides: [Option<Timed>; 2], timing: Timing) -> f64 {
    let [before_ns, after_ns] = sides.map(|side| side.map_or(0.0, |side| side.durations.total_ns as f64));
    let in_total = after_ns - before_ns;
    let [Some(before), Some(after)] = sides else { return in_total };
    let [count_before, count_after] = [before, after].map(|side| side.durations.count as f64);
    let from_count = (count_after - count_before) * before.steady_mean();
    let from_length = shift::of_each_run([before, after], timing) * count_after;
    let sure_ns = from_count + if from_length.abs() > timing.floor_ns() { from_length } else { 0.0 };
    match count_before == count_after {
        true => sure_ns,
        // More runs that are each shorter may add up to less, or to no change at all.
        false => nearer_to_zero(sure_ns, in_total),
    }
}

/// What two estimates agree on.
pub fn nearer_to_zero(a: f64, b: f64) -> f64 {
    if a * b <= 0.0 { 0.0 } else { a.abs().min(b.abs()).copysign(a) }
}
