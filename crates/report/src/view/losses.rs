//! Adds up what the sessions had no room for, and finds the period that is whole.

use super::facts::{Facts, Lost};
use crate::analysis::sum;
use rocprof_rs_capture::losses::LossDetails;
use rocprof_rs_capture::read::SessionRecord;
use std::ops::Range;

impl Facts {
    /// Call it once the run's beginning and end are known.
    pub(super) fn add_losses(&mut self, sessions: &[&SessionRecord]) {
        let total = |count: fn(&LossDetails) -> u64| sum(sessions.iter().map(|record| count(&record.losses)));
        self.lost = Lost {
            dropped_kernels: total(|losses| losses.dropped_kernels),
            discarded_events: total(|losses| losses.discarded_events),
            discarded_kernels: total(|losses| losses.discarded_kernels),
            discarded_raw_records: total(|losses| losses.discarded_raw_records),
            discarded_processes: total(|losses| losses.discarded_processes),
        };
        let lossy: Vec<_> = sessions.iter().flat_map(|record| record.lossy_periods.clone()).collect();
        self.whole_period = (!lossy.is_empty()).then(|| longest_outside(lossy, self.run_begin..self.run_end));
    }
}

fn longest_outside(mut periods: Vec<Range<u64>>, run: Range<u64>) -> Range<u64> {
    periods.sort_by_key(|period| period.start);
    let (mut longest, mut since) = (run.start..run.start, run.start);
    for period in periods.into_iter().chain(std::iter::once(run.end..run.end)) {
        let until = period.start.min(run.end);
        if until.saturating_sub(since) > longest.end - longest.start {
            longest = since..until;
        }
        since = since.max(period.end);
    }
    longest
}

#[cfg(test)]
mod tests {
    use super::longest_outside;

    #[test]
    fn the_period_is_whole_for_every_session() {
        assert_eq!(longest_outside(vec![70..u64::MAX, 50..u64::MAX], 10..100), 10..50);
        assert_eq!(longest_outside(vec![0..60, 0..20], 10..100), 60..100);
        assert_eq!(longest_outside(vec![90..95, 20..30, 25..40], 10..100), 40..90);
        assert_eq!(longest_outside(vec![0..60, 50..u64::MAX], 10..100), 10..10);
    }
}
