//! Tells a change from noise.
//!
//! The only measure of noise that two captures hold is the scatter within each. For kernels that is enough:
//! their runs are nearly independent, so an average gets surer with their number. The host's speed drifts
//! from run to run as a whole, which no number of calls averages out, so there a shift must be larger than
//! the scatter itself. One name often runs at many sizes, which is no noise, so its runs are compared in pairs too.

use crate::analysis::{Durations, SpanRow, share};
use serde::Serialize;

/// Clocks and temperature move even a kernel by this much.
const LEAST_CHANGE: f64 = 0.02;
/// Standard errors; high, because a diff makes hundreds of comparisons.
const SURE: f64 = 4.0;
/// The standard error of a median is about this many interquartile ranges, over the root of the count.
const MEDIAN_ERROR: f64 = 0.93;
/// Fewer runs than these say nothing about their scatter, and then these allowances stand in for it.
const ENOUGH_RUNS: u64 = 3;
const ALLOWED_WITHOUT_SCATTER: f64 = 0.10;
const ALLOWED_START_UP_NS: f64 = 200e6;
/// With fewer, chance alone would too often leave a small remainder.
const ENOUGH_PAIRS: usize = 6;
/// On the host, a mean may only overrule the median by this much.
const TAIL_CHANGE: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Slower,
    Faster,
    New,
    Gone,
    /// It differs by no more than its runs scatter.
    Noise,
    /// It differs, and ran too seldom to tell why.
    Unsure,
}

/// What decides how long something takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    Device,
    /// Changes of less than this many nanoseconds in all are the scheduler's.
    Host {
        floor_ns: u64,
    },
}

/// The verdict on one name, and the part of its change in total time that is not noise.
pub fn judge(rows: [&SpanRow; 2], timing: Timing) -> (Verdict, f64) {
    let [before, after] = rows.map(|row| &row.durations);
    let from_count = (after.count as f64 - before.count as f64) * before.mean_ns;
    let has_scatter = before.count.min(after.count) >= ENOUGH_RUNS;
    let shift = match has_scatter {
        true => shift_in_pairs(rows, timing).or_else(|| shift(before, after, timing)),
        false => shift_of_few(before, after, timing),
    };
    let in_total = after.total_ns as f64 - before.total_ns as f64;
    let sure_ns = from_count + shift.unwrap_or(0.0) * after.count as f64;
    let floor_ns = match timing {
        Timing::Device => 0.0,
        Timing::Host { floor_ns } => floor_ns as f64,
    };
    let least_ns = floor_ns.max(LEAST_CHANGE * before.total_ns as f64);
    // More runs that are each shorter may add up to no change at all.
    let is_cancelled =
        before.count != after.count && (in_total * sure_ns <= 0.0 || in_total.abs() <= least_ns);
    match sure_ns.abs() > least_ns && !is_cancelled {
        true => (if sure_ns > 0.0 { Verdict::Slower } else { Verdict::Faster }, sure_ns),
        false if !has_scatter && in_total.abs() > least_ns => (Verdict::Unsure, 0.0),
        false => (Verdict::Noise, 0.0),
    }
}

/// How much longer each run takes, if that is more than noise.
fn shift(before: &Durations, after: &Durations, timing: Timing) -> Option<f64> {
    let (of_mean, of_median) =
        (after.mean_ns - before.mean_ns, after.median_ns as f64 - before.median_ns as f64);
    let error = |scatter: fn(&Durations) -> f64| {
        let [before, after] = [before, after].map(|runs| scatter(runs) / (runs.count as f64).sqrt());
        before.hypot(after)
    };
    let quartile_range = |runs: &Durations| runs.p75_ns.saturating_sub(runs.p25_ns) as f64;
    let mean_moved = of_mean.abs() > SURE * error(|runs| runs.stddev_ns);
    let least = (LEAST_CHANGE + before.quantile_error + after.quantile_error) * before.median_ns as f64;
    let median_moved = of_median.abs() > least.max(SURE * MEDIAN_ERROR * error(quartile_range));
    let (mean_moved, median_moved) = match timing {
        Timing::Device => (mean_moved, median_moved),
        Timing::Host { .. } => {
            let scatter = quartile_range(before) + quartile_range(after);
            let is_large = of_mean.abs() > scatter.max(TAIL_CHANGE * before.mean_ns);
            (mean_moved && is_large, median_moved && of_median.abs() > scatter)
        }
    };
    // The median sees through one slow warm-up run; the mean sees a tail that the median does not.
    mean_moved.then_some(of_mean).or(median_moved.then_some(of_median))
}

/// The same, from each early run against its counterpart: noise is what one common factor does not explain.
fn shift_in_pairs([before, after]: [&SpanRow; 2], timing: Timing) -> Option<f64> {
    let pairs = || before.earliest_ns.iter().zip(&after.earliest_ns).map(|(&a, &b)| (a as f64, b as f64));
    let sum = |term: &dyn Fn((f64, f64)) -> f64| pairs().map(term).sum::<f64>();
    let total = sum(&|(before, _)| before);
    let factor = sum(&|(_, after)| after) / total;
    // A run that outweighs the others decides the factor, and so leaves no remainder to show its noise.
    let weighty_runs = total.powi(2) / sum(&|(before, _)| before.powi(2));
    let remainder = sum(&|(before, after)| (after - factor * before).powi(2));
    let error = (remainder * weighty_runs / (weighty_runs - 1.0)).sqrt() / total;
    let least = match (timing, weighty_runs >= ENOUGH_RUNS as f64) {
        (Timing::Device, true) => LEAST_CHANGE,
        (Timing::Device, false) => ALLOWED_WITHOUT_SCATTER,
        (Timing::Host { .. }, true) => TAIL_CHANGE,
        // That is start-up, which varies from run to run.
        (Timing::Host { .. }, false) => return None,
    };
    // It must not be the doing of one run, such as a warm-up.
    let odd_one = pairs().max_by(|a, b| (a.1 - a.0).abs().total_cmp(&(b.1 - b.0).abs()))?;
    let factor_of_others = (factor * total - odd_one.1) / (total - odd_one.0);
    let has_moved = pairs().len() >= ENOUGH_PAIRS
        && (factor - 1.0).abs() > least.max(SURE * error)
        && (factor_of_others - 1.0).abs() > least
        && (factor_of_others - 1.0) / (factor - 1.0) > 0.5;
    // The later runs must bear it out.
    let of_mean = after.durations.mean_ns - before.durations.mean_ns;
    let agreement = of_mean / ((factor - 1.0) * before.durations.mean_ns);
    (has_moved && error.is_finite() && (0.5..2.0).contains(&agreement)).then_some(of_mean)
}

fn shift_of_few(before: &Durations, after: &Durations, timing: Timing) -> Option<f64> {
    let start_up_ns = if timing == Timing::Device { 0.0 } else { ALLOWED_START_UP_NS };
    let allowed = ALLOWED_WITHOUT_SCATTER * before.mean_ns + start_up_ns * share(1, after.count);
    Some(after.mean_ns - before.mean_ns).filter(|shift| shift.abs() > allowed)
}
