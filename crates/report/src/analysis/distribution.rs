//! Statistics and quantiles of durations, in bounded memory.
//!
//! A distribution keeps its values while they are few, and a histogram with logarithmic buckets after that.
//! All distributions of a report grow out of one [`Budget`]. Once that is spent they get coarser, not larger.

use rocprof_rs_plugin_api::Statistics;
use serde::Serialize;

const EXACT_VALUES: usize = 1024;
/// What a distribution may hold without asking the budget.
const FREE_SLOTS: usize = 16;
const MANTISSA_BITS: u32 = 52;
/// 128 buckets for each power of two, so that a bucket's middle is within 0.4% of all its values.
const FINEST_SHIFT: u32 = MANTISSA_BITS - 7;

/// Memory that may still be taken, in bytes.
pub struct Budget(pub usize);

impl Budget {
    pub fn take(&mut self, bytes: usize) -> bool {
        self.0.checked_sub(bytes).map(|left| self.0 = left).is_some()
    }
}

/// The figures of some durations.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Durations {
    pub count: u64,
    pub total_ns: u64,
    pub mean_ns: f64,
    pub min_ns: u64,
    pub p25_ns: u64,
    pub median_ns: u64,
    pub p75_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
    pub stddev_ns: f64,
    /// The greatest relative error of the quantiles; 0 if they are exact.
    pub quantile_error: f64,
}

/// The lengths of the runs of one name, by which two captures are compared. Empty with fewer than three.
#[derive(Clone, Debug, Default)]
pub struct Lengths {
    /// The first ones, in their order.
    pub earliest: Box<[u64]>,
    /// If those are not all: ascending lengths, each with the number of runs that are about so long.
    histogram: Box<[(u64, u64)]>,
}

impl Lengths {
    fn ascending(&self) -> Vec<(u64, u64)> {
        if !self.histogram.is_empty() {
            return self.histogram.to_vec();
        }
        let mut lengths: Vec<_> = self.earliest.iter().map(|&length| (length, 1)).collect();
        lengths.sort_unstable();
        lengths
    }

    pub fn quantiles<const N: usize>(&self, quantiles: [f64; N]) -> [f64; N] {
        let lengths = self.ascending();
        let count: u64 = lengths.iter().map(|&(_, count)| count).sum();
        quantiles.map(|quantile| {
            let mut seen = 0;
            let found = lengths.iter().find(|&&(_, more)| {
                seen += more;
                seen as f64 > quantile * count as f64
            });
            found.map_or(0.0, |&(length, _)| length as f64)
        })
    }

    pub fn count_above(&self, limit: f64) -> u64 {
        self.ascending()
            .into_iter()
            .filter(|&(length, _)| length as f64 > limit)
            .map(|(_, count)| count)
            .sum()
    }

    pub fn longest_after_the_first(&self) -> u64 {
        let first = self.earliest.first().map_or(0.0, |&first| first as f64);
        match self.ascending()[..] {
            // A bucket's middle is only near its values.
            [.., (second, _), (longest, 1)] if first >= 0.99 * longest as f64 => second,
            [.., (longest, _)] => longest,
            [] => 0,
        }
    }
}

#[derive(Clone, Default)]
pub struct Distribution {
    statistics: Statistics,
    /// The values in their order while `shift` is 0, and then the counts of the buckets from `first` on.
    slots: Vec<u64>,
    /// The values that came before the histogram.
    earliest: Box<[u64]>,
    begins_with_maximum: bool,
    first: u32,
    /// A value's bucket is its bits as a float, shifted right by this.
    shift: u32,
}

/// A signed number converts in one instruction, and no true duration reaches the sign.
#[inline(always)]
fn float(value: u64) -> f64 {
    value.min(i64::MAX as u64) as i64 as f64
}

#[inline(always)]
fn bucket(value: u64, shift: u32) -> u32 {
    (float(value).max(1.0).to_bits() >> shift) as u32
}

fn lower_edge(bucket: u32, shift: u32) -> f64 {
    f64::from_bits(u64::from(bucket) << shift)
}

impl Distribution {
    pub fn count(&self) -> u64 {
        self.statistics.count()
    }

    #[inline(always)]
    pub fn add(&mut self, value: u64, budget: &mut Budget) {
        if self.shift != 0
            && let Some(count) =
                self.slots.get_mut(bucket(value, self.shift).wrapping_sub(self.first) as usize)
        {
            *count += 1;
        } else {
            self.store(value, budget);
        }
        self.statistics.add(float(value));
    }

    #[inline(never)]
    fn store(&mut self, value: u64, budget: &mut Budget) {
        if self.shift == 0 {
            // One or two values are the minimum and the maximum: most of a million names allocate nothing.
            match self.count() {
                0 => return,
                1 => return self.begins_with_maximum = value < self.extremes()[0],
                2 => {
                    self.slots.extend(self.extremes());
                    self.slots.rotate_left(self.begins_with_maximum.into());
                }
                _ => {}
            }
            let held = self.slots.len();
            if held < self.slots.capacity()
                || held < FREE_SLOTS
                || held < EXACT_VALUES && budget.take(held * size_of::<u64>())
            {
                return self.slots.push(value);
            }
        }
        self.rebuild_with(value, budget);
    }

    fn extremes(&self) -> [u64; 2] {
        [self.statistics.min(), self.statistics.max()].map(|extreme| extreme.unwrap_or(0.0) as u64)
    }

    /// Makes a histogram of what there is and `value`, as fine as the budget allows.
    #[cold]
    fn rebuild_with(&mut self, value: u64, budget: &mut Budget) {
        let [min, max] = self.extremes();
        // Room to spare, or a rising series would rebuild for every bucket.
        let (low, high) =
            (min.min(value) - min.min(value) / 4, max.max(value).saturating_add(max.max(value) / 4));
        let length = |shift| (bucket(high, shift) - bucket(low, shift)) as usize + 1;
        let held = self.slots.len().max(FREE_SLOTS);
        let mut shift = self.shift.max(FINEST_SHIFT);
        while !budget.take(length(shift).saturating_sub(held) * size_of::<u64>()) {
            shift += 1;
        }
        let first = bucket(low, shift);
        let mut counts = vec![0; length(shift)];
        counts[(bucket(value, shift) - first) as usize] += 1;
        for (index, &slot) in self.slots.iter().enumerate() {
            match self.shift {
                0 => counts[(bucket(slot, shift) - first) as usize] += 1,
                _ if slot == 0 => {}
                old => counts[(((self.first + index as u32) >> (shift - old)) - first) as usize] += slot,
            }
        }
        let earlier = std::mem::replace(&mut self.slots, counts);
        if self.shift == 0 && budget.take(size_of_val(&earlier[..])) {
            self.earliest = earlier.into();
        }
        (self.first, self.shift) = (first, shift);
    }

    /// A copy that is charged to the budget, as far as that lasts.
    pub fn copy(&self, budget: &mut Budget) -> Self {
        budget.0 = budget.0.saturating_sub(size_of_val(&self.slots[..]) + size_of_val(&self.earliest[..]));
        self.clone()
    }

    pub fn lengths(&self) -> Lengths {
        if self.shift == 0 {
            return Lengths { earliest: self.slots[..].into(), histogram: Box::default() };
        }
        let middle =
            |bucket| lower_edge(bucket, self.shift).midpoint(lower_edge(bucket + 1, self.shift)) as u64;
        let used = self.slots.iter().zip(self.first..).filter(|&(&count, _)| count > 0);
        Lengths {
            earliest: self.earliest.clone(),
            histogram: used.map(|(&count, bucket)| (middle(bucket), count)).collect(),
        }
    }

    /// The value that has `rank` smaller ones before it, and the relative error of that.
    fn at_rank(&self, rank: u64) -> (f64, f64) {
        let [min, max] = self.extremes().map(|extreme| extreme as f64);
        if rank == 0 || rank + 1 >= self.count() {
            return (if rank == 0 { min } else { max }, 0.0);
        }
        if self.shift == 0 {
            return (self.slots[rank as usize] as f64, 0.0);
        }
        let mut seen = 0;
        let before = self.slots.iter().take_while(|&&count| {
            seen += count;
            seen <= rank
        });
        let bucket = self.first + before.count() as u32;
        let low = lower_edge(bucket, self.shift).ceil().clamp(min, max);
        let high = (lower_edge(bucket + 1, self.shift).ceil() - 1.0).clamp(low, max);
        ((low + high) / 2.0, (high - low) / 2.0 / low.max(1.0))
    }

    pub fn finish(mut self) -> Durations {
        if self.shift == 0 {
            self.slots.sort_unstable();
        }
        let mut quantile_error = 0f64;
        // Between two values a quantile is interpolated, as NumPy and pandas do.
        let [p25_ns, median_ns, p75_ns, p99_ns] = [0.25, 0.5, 0.75, 0.99].map(|quantile| {
            let position = quantile * self.count().saturating_sub(1) as f64;
            let [below, above] = [position.floor(), position.ceil()].map(|rank| self.at_rank(rank as u64));
            quantile_error = quantile_error.max(below.1).max(above.1);
            (below.0 + (above.0 - below.0) * position.fract()).round() as u64
        });
        let [min_ns, max_ns] = self.extremes();
        Durations {
            count: self.count(),
            total_ns: self.statistics.sum() as u64,
            mean_ns: self.statistics.mean().unwrap_or(0.0),
            min_ns,
            p25_ns,
            median_ns,
            p75_ns,
            p99_ns,
            max_ns,
            stddev_ns: self.statistics.standard_deviation(),
            quantile_error,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl IntoIterator<Item = u64>, budget: usize) -> (Durations, usize) {
        let (mut distribution, mut budget) = (Distribution::default(), Budget(budget));
        values.into_iter().for_each(|value| distribution.add(value, &mut budget));
        let slots = distribution.slots.capacity();
        (distribution.finish(), slots)
    }

    fn scattered(count: u64) -> Vec<u64> {
        (0..count).map(|index| (index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 44).pow(2) >> 8).collect()
    }

    fn assert_within_stated_error(mut values: Vec<u64>, figures: Durations) {
        values.sort_unstable();
        for (quantile, estimate) in [(0.5, figures.median_ns), (0.99, figures.p99_ns)] {
            let truth = values[(quantile * (values.len() - 1) as f64) as usize] as f64;
            assert!(
                (estimate as f64 - truth).abs() <= truth * figures.quantile_error,
                "{truth}: {figures:?}"
            );
        }
    }

    #[test]
    fn few_values_are_exact() {
        for (values, median) in
            [(vec![7], 7), (vec![30, 10], 20), (vec![30, 10, 11], 11), (vec![0, 0, 9, 0], 0)]
        {
            assert_eq!(of(values, 1 << 20).0.median_ns, median);
        }
        let (figures, _) = of((0..=1000).rev().map(|value| value * 1001), 1 << 20);
        assert_eq!((figures.median_ns, figures.p99_ns, figures.quantile_error), (500_500, 990_990, 0.0));
    }

    #[test]
    fn many_equal_values_are_exact() {
        let (figures, _) = of([123_457; 5000], 1 << 20);
        assert_eq!((figures.median_ns, figures.p99_ns, figures.quantile_error), (123_457, 123_457, 0.0));
    }

    #[test]
    fn many_values_are_within_half_a_percent() {
        let (figures, slots) = of(scattered(200_001), 1 << 20);
        assert!(figures.quantile_error <= 0.004 && slots < 5000, "{figures:?} in {slots} slots");
        assert_within_stated_error(scattered(200_001), figures);
    }

    #[test]
    fn without_budget_it_stays_small_and_says_how_coarse_it_is() {
        let (figures, slots) = of(scattered(50_001), 0);
        assert!(slots <= FREE_SLOTS);
        assert_within_stated_error(scattered(50_001), figures);
    }

    #[test]
    fn extreme_values_fit() {
        let (figures, _) = of([0, u64::MAX, 1].into_iter().cycle().take(6000), 1 << 20);
        assert_eq!((figures.min_ns, figures.max_ns, figures.count), (0, 1 << 63, 6000));
    }
}
