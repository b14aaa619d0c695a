//! Running statistics, shared by trackers, reports and exporters.

use abi_stable::StableAbi;

/// Count, sum, extremes, mean and deviation of a series of values, in constant memory.
///
/// The deviation uses Welford's method, which stays accurate when the values are large and close.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub struct Statistics {
    count: u64,
    sum: f64,
    min: f64,
    max: f64,
    mean: f64,
    squared_deviations: f64,
}

impl Default for Statistics {
    fn default() -> Self {
        Self {
            count: 0,
            sum: 0.0,
            min: f64::INFINITY,
            max: f64::NEG_INFINITY,
            mean: 0.0,
            squared_deviations: 0.0,
        }
    }
}

impl Statistics {
    /// Takes one more value into account.
    #[inline]
    pub fn add(&mut self, value: f64) {
        self.count += 1;
        self.sum += value;
        self.min = if value < self.min { value } else { self.min };
        self.max = if value > self.max { value } else { self.max };
        let from_old_mean = value - self.mean;
        // Multiplying keeps the slow division out of the chain from one mean to the next.
        self.mean += from_old_mean * (1.0 / self.count as f64);
        self.squared_deviations += from_old_mean * (value - self.mean);
    }

    /// Takes all the values of `other` into account, as from another thread or process.
    pub fn merge(&mut self, other: &Self) {
        if other.count == 0 {
            return;
        }
        let count = self.count + other.count;
        let distance = other.mean - self.mean;
        let other_share = other.count as f64 / count as f64;
        self.squared_deviations +=
            other.squared_deviations + distance * distance * self.count as f64 * other_share;
        self.mean += distance * other_share;
        self.count = count;
        self.sum += other.sum;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
    }

    /// How many values there were.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their sum.
    pub fn sum(&self) -> f64 {
        self.sum
    }

    /// The smallest, if there was one.
    pub fn min(&self) -> Option<f64> {
        (self.count > 0).then_some(self.min)
    }

    /// The largest, if there was one.
    pub fn max(&self) -> Option<f64> {
        (self.count > 0).then_some(self.max)
    }

    /// Their mean, if there was one.
    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }

    /// The sample standard deviation; 0 below two values.
    pub fn standard_deviation(&self) -> f64 {
        if self.count < 2 { 0.0 } else { (self.squared_deviations / (self.count - 1) as f64).sqrt() }
    }
}

impl FromIterator<f64> for Statistics {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut statistics = Self::default();
        values.into_iter().for_each(|value| statistics.add(value));
        statistics
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deviation_survives_a_large_offset() {
        let statistics: Statistics = [4.0, 7.0, 13.0, 16.0].map(|value| value + 1e15).into_iter().collect();
        assert!((statistics.standard_deviation() - 30f64.sqrt()).abs() < 1e-6);
    }

    #[test]
    fn merging_nothing_keeps_the_minimum() {
        let mut statistics: Statistics = [5.0, 9.0].into_iter().collect();
        statistics.merge(&Statistics::default());
        assert_eq!((statistics.min(), statistics.max(), statistics.count()), (Some(5.0), Some(9.0), 2));
    }

    #[test]
    fn no_values_have_no_mean() {
        let statistics = Statistics::default();
        assert_eq!((statistics.mean(), statistics.min(), statistics.standard_deviation()), (None, None, 0.0));
    }

    #[test]
    fn merging_equals_adding() {
        let values = [3.0, -1.0, 8.0, 2.5, 40.0];
        let whole: Statistics = values.into_iter().collect();
        for cut in 0..=values.len() {
            let mut merged: Statistics = values[..cut].iter().copied().collect();
            merged.merge(&values[cut..].iter().copied().collect());
            assert_eq!((merged.sum(), merged.min(), merged.max()), (52.5, Some(-1.0), Some(40.0)));
            assert!((merged.standard_deviation() - whole.standard_deviation()).abs() < 1e-12);
        }
    }
}
