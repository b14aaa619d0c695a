//! By how much each run of one name got longer, as far as two captures prove it.
//!
//! A kernel's runs are nearly independent, so an average gets surer with their number. On the host, other programs
//! delay many runs at once, which no number of them averages out; but they only ever add time, so there the fastest
//! runs decide. One name often runs at many sizes, which is no noise, so its runs are compared in pairs too.

use super::verdict::{LEAST_CHANGE, nearer_to_zero};
use crate::analysis::{Durations, Lengths, share};

/// Standard errors; high, because a diff makes hundreds of comparisons.
const SURE: f64 = 4.0;
/// The standard error of a median is about this many interquartile ranges, over the root of the count.
const MEDIAN_ERROR: f64 = 0.93;
/// Fewer runs than these say nothing about their scatter, and then these allowances stand in for it.
pub const ENOUGH_RUNS: u64 = 3;
pub const ALLOWED_WITHOUT_SCATTER: f64 = 0.10;
pub const ALLOWED_START_UP_NS: f64 = 200e6;
/// With fewer, chance alone would too often leave a small remainder.
const ENOUGH_PAIRS: usize = 6;
/// So many slow runs are a tail that recurs; fewer are, if they come at equal distances.
const RECURRING: usize = 5;
const RECURRING_REGULARLY: usize = 3;
/// By chance, so many runs of one capture are faster than all of the other once in a thousand times.
const ENOUGH_FASTER: u64 = 10;
/// The fastest tenth of so many runs is three of them.
const ENOUGH_FOR_A_FLOOR: u64 = 20;
/// A busy machine seldom keeps a thread waiting for longer than this.
const LONGEST_DELAY_NS: f64 = 100e6;

/// What decides how long something takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    Device,
    /// Changes of less than this many nanoseconds in all are the scheduler's.
    Host {
        floor_ns: u64,
    },
}

impl Timing {
    pub fn floor_ns(self) -> f64 {
        match self {
            Self::Device => 0.0,
            Self::Host { floor_ns } => floor_ns as f64,
        }
    }
}

/// The runs of one name in one capture.
#[derive(Clone, Copy)]
pub struct Timed<'a> {
    pub durations: &'a Durations,
    pub lengths: &'a Lengths,
}

impl Timed<'_> {
    /// The mean without the first run, which may be a warm-up.
    pub fn steady_mean(&self) -> f64 {
        self.lengths.earliest.first().map_or(self.durations.mean_ns, |&first| self.mean_without(&[first]))
    }

    fn mean_without(&self, lengths: &[u64]) -> f64 {
        let left_out: f64 = lengths.iter().map(|&length| length as f64).sum();
        let count = self.durations.count as f64;
        (self.durations.mean_ns * count - left_out) / (count - lengths.len() as f64)
    }
}

/// 0 where it is noise.
pub fn of_each_run(sides: [Timed; 2], timing: Timing) -> f64 {
    let [before, after] = sides.map(|side| side.durations);
    if before.count.min(after.count) < ENOUGH_RUNS {
        let start_up_ns = if timing == Timing::Device { 0.0 } else { ALLOWED_START_UP_NS };
        let allowed = ALLOWED_WITHOUT_SCATTER * before.mean_ns + start_up_ns * share(1, after.count);
        return Some(after.mean_ns - before.mean_ns).filter(|shift| shift.abs() > allowed).unwrap_or(0.0);
    }
    let pairs: Vec<_> = (sides[0].lengths.earliest.iter().zip(&sides[1].lengths.earliest))
        .map(|(&before, &after)| [before.max(1) as f64, after.max(1) as f64])
        .collect();
    let [slower, faster] = [false, true].map(|is_reversed| {
        let (mut sides, mut pairs) = (sides, pairs.get(1..).unwrap_or_default().to_vec());
        if is_reversed {
            sides.reverse();
            pairs.iter_mut().for_each(|pair| pair.reverse());
        }
        match timing {
            Timing::Device => growth_on_device(sides, &pairs),
            Timing::Host { .. } => growth_on_host(sides, &pairs),
        }
    });
    match timing {
        Timing::Device if slower == faster => {
            by_one_factor([before, after], &pairs).or_else(|| of_averages(before, after)).unwrap_or(0.0)
        }
        _ => slower - faster,
    }
}

/// The growth of the mean, without what a warm-up or any one run adds to it.
fn growth_of_mean([before, after]: [Timed; 2]) -> f64 {
    let without_longest = |side: Timed| side.mean_without(&[side.durations.max_ns]);
    let steady = after.steady_mean() - before.steady_mean();
    let others = [
        after.durations.mean_ns - before.durations.mean_ns,
        without_longest(after) - without_longest(before),
    ];
    others.into_iter().filter(|&growth| growth > 0.0).fold(steady, f64::min).max(0.0)
}

fn growth_on_device(sides: [Timed; 2], pairs: &[[f64; 2]]) -> f64 {
    let [before, after] = sides;
    let above_all = after.lengths.count_above(2.0 * before.lengths.longest_after_the_first() as f64);
    let has_grown = above_all >= RECURRING as u64 || is_one_sided(pairs) || regular_growth(pairs).is_some();
    if has_grown { growth_of_mean(sides) } else { 0.0 }
}

fn growth_on_host([before, after]: [Timed; 2], pairs: &[[f64; 2]]) -> f64 {
    let [fast_before, fast_after] = [before, after].map(|side| side.lengths.quantiles([0.02, 0.1, 0.25]));
    let of_fastest = nearer_to_zero(fast_after[0] - fast_before[0], fast_after[1] - fast_before[1]);
    // With few runs, even the fastest may have been delayed, and their whole scatter is the measure of that.
    let scatter = |side: Timed, fast: [f64; 3]| match side.durations.count {
        ..8 => (side.lengths.longest_after_the_first() as f64 - fast[0]).max(0.0),
        _ => fast[2] - fast[0],
    };
    let least =
        (LEAST_CHANGE + before.durations.quantile_error + after.durations.quantile_error) * fast_before[1];
    let [scatter_before, scatter_after] = [scatter(before, fast_before), scatter(after, fast_after)];
    // The earlier runs may scatter more only because the machine was busier then.
    let scatter = scatter_before.clamp(scatter_after, 2.0 * scatter_after);
    let faster_than_all =
        before.durations.count.saturating_sub(before.lengths.count_above(fast_after[0] - least));
    let is_no_chance =
        faster_than_all >= ENOUGH_FASTER.min(before.durations.count - 1) || of_fastest > 2.0 * scatter;
    // On a very busy machine only a few runs are undisturbed, and those lie close together.
    let [spread_before, spread_after] = [fast_before, fast_after].map(|fast| fast[1] - fast[0]);
    let has_floor_risen = before.durations.count.min(after.durations.count) >= ENOUGH_FOR_A_FLOOR
        && faster_than_all >= RECURRING as u64
        && spread_before <= least
        && of_fastest > 2.0 * least.max(spread_after);
    let is_clear = has_floor_risen || of_fastest > least.max(scatter) && is_no_chance;

    let mut factors: Vec<_> = pairs.iter().map(|[before, after]| after / before).collect();
    factors.sort_by(f64::total_cmp);
    let have_nearly_all_grown =
        factors.len() >= 2 * RECURRING && factors[factors.len() / 10] > 1.0 + LEAST_CHANGE;
    let of_all_sizes = (have_nearly_all_grown && is_clear)
        .then(|| (factors[factors.len() / 10] - 1.0) * before.steady_mean());

    let mean = growth_of_mean([before, after]);
    let stalls =
        after.lengths.count_above(2.0 * before.lengths.longest_after_the_first() as f64 + LONGEST_DELAY_NS);
    let of_tail = if stalls >= RECURRING as u64 { Some(mean) } else { regular_growth(pairs) };
    let of_parts = [of_all_sizes, of_tail].into_iter().flatten().map(|growth| growth.min(mean));
    of_parts.chain(is_clear.then_some(of_fastest)).fold(0.0, f64::max)
}

/// Whether many runs grew by far more than any shrank. Each exception to that takes as many more to outweigh it.
fn is_one_sided(pairs: &[[f64; 2]]) -> bool {
    let mut changes: Vec<_> = pairs.iter().map(|[before, after]| (after / before).ln()).collect();
    changes.sort_by(f64::total_cmp);
    changes.iter().take(pairs.len() / RECURRING).zip(1..).any(|(&shrinkage, weight)| {
        let least = LEAST_CHANGE.max(-2.0 * shrinkage);
        let grown = changes.len() - changes.partition_point(|&change| change <= least);
        // Where few runs stayed as they were, chance may have moved all the same way.
        grown >= weight * if 2 * grown <= changes.len() { RECURRING } else { 2 * RECURRING }
    })
}

/// The growth for each run, if the runs that grew most come at equal distances throughout, as noise does not.
fn regular_growth(pairs: &[[f64; 2]]) -> Option<f64> {
    let mut growths: Vec<_> = pairs.iter().map(|[before, after]| after - before).zip(0usize..).collect();
    growths.sort_by(|a, b| b.0.total_cmp(&a.0));
    (RECURRING_REGULARLY..=pairs.len().div_ceil(2)).find_map(|count| {
        let (least, next) = (growths[count - 1].0, growths.get(count)?.0);
        if least <= 2.0 * next.abs() {
            return None;
        }
        let mut places: Vec<_> = growths[..count].iter().map(|&(_, place)| place).collect();
        places.sort_unstable();
        let distance = places[1] - places[0];
        let is_regular = places.windows(2).all(|pair| pair[1] - pair[0] == distance);
        (is_regular && (count + 1) * distance > pairs.len()).then(|| least / distance as f64)
    })
}

fn of_averages(before: &Durations, after: &Durations) -> Option<f64> {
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
    // The median sees through one slow warm-up run; the mean sees a tail that the median does not.
    mean_moved.then_some(of_mean).or(median_moved.then_some(of_median))
}

/// From each early run against its counterpart: noise is what one common factor does not explain.
fn by_one_factor([before, after]: [&Durations; 2], pairs: &[[f64; 2]]) -> Option<f64> {
    let sum = |term: &dyn Fn([f64; 2]) -> f64| pairs.iter().copied().map(term).sum::<f64>();
    let total = sum(&|[before, _]| before);
    let factor = sum(&|[_, after]| after) / total;
    // A run that outweighs the others decides the factor, and so leaves no remainder to show its noise.
    let weighty_runs = total.powi(2) / sum(&|[before, _]| before.powi(2));
    let remainder = sum(&|[before, after]| (after - factor * before).powi(2));
    let error = (remainder * weighty_runs / (weighty_runs - 1.0)).sqrt() / total;
    let least = if weighty_runs >= ENOUGH_RUNS as f64 { LEAST_CHANGE } else { ALLOWED_WITHOUT_SCATTER };
    // It must not be the doing of one run, such as a warm-up.
    let odd_one = pairs.iter().max_by(|a, b| (a[1] - a[0]).abs().total_cmp(&(b[1] - b[0]).abs()))?;
    let factor_of_others = (factor * total - odd_one[1]) / (total - odd_one[0]);
    let has_moved = pairs.len() >= ENOUGH_PAIRS
        && (factor - 1.0).abs() > least.max(SURE * error)
        && (factor_of_others - 1.0).abs() > least
        && (factor_of_others - 1.0) / (factor - 1.0) > 0.5;
    // The later runs must bear it out.
    let of_mean = after.mean_ns - before.mean_ns;
    let agreement = of_mean / ((factor - 1.0) * before.mean_ns);
    (has_moved && error.is_finite() && (0.5..2.0).contains(&agreement)).then_some(of_mean)
}
