//! From a machine's ticks to nanoseconds on the capture's one timeline.

use crate::clock::{Machine, Point};
use std::collections::HashMap;

/// Points closer than this would give a noisy rate.
const SHORTEST_SEGMENT_NANOS: u64 = 20_000_000;
/// A rate that differs from the usual by more than this spans a suspend, or is damage.
const MOST_DRIFT: f64 = 0.01;

/// Nanoseconds a tick, with 32 bits of fraction.
pub type Rate = i64;

#[derive(Default)]
pub struct Timeline {
    wall_offset: i64,
    shift: i64,
    points: Vec<Point>,
    /// From each time on, the rate that holds.
    rates: Vec<(u64, Rate)>,
}

impl Timeline {
    #[inline]
    pub fn shifted(&self, nanos: u64) -> u64 {
        nanos.saturating_add_signed(self.shift)
    }

    /// Time adjustment changes the rate slowly, so each stretch of the run has its own.
    pub fn rate_at(&self, nanos: u64) -> Rate {
        let later = self.rates.partition_point(|&(from, _)| from <= nanos);
        self.rates.get(later.saturating_sub(1)).map_or(1 << 32, |&(_, rate)| rate)
    }

    fn fit(&mut self) {
        let mut points = std::mem::take(&mut self.points);
        points.sort_by_key(|point| point.nanos);
        let Some(&last) = points.last() else { return };
        points.dedup_by(|next, kept| {
            next.nanos - kept.nanos < SHORTEST_SEGMENT_NANOS
                || last.nanos - next.nanos < SHORTEST_SEGMENT_NANOS
        });
        points.push(last);
        let rate = |pair: &[Point]| {
            (pair[1].nanos - pair[0].nanos) as f64 / (pair[1].ticks as f64 - pair[0].ticks as f64)
        };
        let rates: Vec<_> = points.windows(2).map(|pair| (pair[0].nanos, rate(pair))).collect();
        let mut plausible: Vec<f64> =
            rates.iter().map(|&(_, rate)| rate).filter(|rate| (0.01..100.0).contains(rate)).collect();
        plausible.sort_by(f64::total_cmp);
        // A suspend only ever lengthens the nanoseconds, so of two middle values the lower is the safer.
        let Some(&usual) = plausible.get(plausible.len().saturating_sub(1) / 2) else { return };
        let settle = |rate: f64| if (rate / usual - 1.0).abs() <= MOST_DRIFT { rate } else { usual };
        self.rates = rates
            .into_iter()
            .map(|(from, rate)| (from, (settle(rate) * 2f64.powi(32)).round() as Rate))
            .collect();
    }
}

/// A timeline for each clock of the capture.
#[derive(Default)]
pub struct Timelines {
    by_clock: HashMap<u64, Timeline>,
    unknown: Timeline,
}

impl Timelines {
    pub fn add(&mut self, machine: &Machine, points: impl Iterator<Item = Point>) {
        let fresh = || Timeline { wall_offset: machine.wall_offset, ..Default::default() };
        let known = points.chain([machine.point]).filter(|point| *point != Point::default());
        self.by_clock.entry(machine.clock_id).or_insert_with(fresh).points.extend(known);
    }

    /// The first of the sessions' machines keeps its times; the others follow it by the time of day.
    pub fn finish<'a>(&mut self, sessions: impl Iterator<Item = &'a Machine>) {
        let mut reference = None;
        for machine in sessions {
            self.add(machine, std::iter::empty());
            reference = reference.or(Some(self.of(machine).wall_offset).filter(|&offset| offset != 0));
        }
        for timeline in self.by_clock.values_mut() {
            let is_known = timeline.wall_offset != 0;
            timeline.shift = reference
                .filter(|_| is_known)
                .map_or(0, |offset| timeline.wall_offset.saturating_sub(offset));
            timeline.fit();
        }
    }

    pub fn of(&self, machine: &Machine) -> &Timeline {
        self.by_clock.get(&machine.clock_id).unwrap_or(&self.unknown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(points: &[(u64, u64)]) -> Timeline {
        let points = points.iter().map(|&(ticks, nanos)| Point { ticks, nanos }).collect();
        let mut timeline = Timeline { points, ..Default::default() };
        timeline.fit();
        timeline
    }

    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn each_stretch_has_its_own_rate() {
        let timeline = fitted(&[(0, SECOND), (2 * SECOND, 2 * SECOND), (4 * SECOND, 3 * SECOND + 500_000)]);
        assert_eq!(timeline.rate_at(SECOND + 5), 1 << 31);
        assert_eq!(timeline.rate_at(9 * SECOND), (0.50025 * 2f64.powi(32)).round() as Rate);
    }

    #[test]
    fn a_suspend_does_not_stretch_time() {
        let timeline = fitted(&[
            (0, SECOND),
            (2 * SECOND, 2 * SECOND),
            (1000, 60 * SECOND),
            (2 * SECOND + 1000, 61 * SECOND),
        ]);
        assert_eq!(timeline.rate_at(2 * SECOND), 1 << 31);
    }
}
