//! How each GPU's clock stands to the host's, as far as causality tells.
//!
//! Work cannot begin before it was submitted, nor end after it was seen to have ended. Each piece thus bounds
//! the offset that must be added to its GPU's times. The offset nearest to zero that all bounds allow goes into
//! the capture, and the view applies it to all work of that GPU.

use super::Times;
use super::operations::Untimed;
use crate::runtime::devices::Device;
use rocprof_rs_plugin_api::{Field, Key};

/// No clock jumps further than this from one piece of work to the next, besides what it can drift.
const LONGEST_JUMP_NS: i64 = 50_000_000;
/// One part in this many: twice what the system's clock may be slewed by.
const FASTEST_DRIFT: i64 = 1000;

/// The host's times between which some work ran.
#[derive(Clone, Copy)]
pub struct Observed {
    pub submitted: u64,
    pub seen_finished: u64,
}

#[derive(Clone, Copy)]
struct Bounds {
    least: i64,
    most: i64,
    /// When the first work was submitted.
    since: u64,
}

#[derive(Default)]
struct Clock {
    bounds: Option<Bounds>,
    /// How many more times have agreed with the bounds than have not.
    support: u32,
    /// The offset and drift that the capture has.
    stored: (i64, i64),
}

/// By node.
#[derive(Default)]
pub struct Clocks(Vec<Clock>);

impl Clock {
    #[inline]
    fn check(&mut self, [begin, end]: Times, observed: Observed) -> Result<Times, Untimed> {
        let least = observed.submitted.wrapping_sub(begin) as i64;
        let most = observed.seen_finished.wrapping_sub(end) as i64;
        let known = self.bounds.unwrap_or(Bounds { least, most, since: observed.submitted });
        let (least, most) = (least.max(known.least), most.min(known.most));
        let tolerance =
            LONGEST_JUMP_NS + observed.seen_finished.saturating_sub(known.since) as i64 / FASTEST_DRIFT;
        if begin == 0 || end < begin {
            return Err(Untimed::ImpossibleTimes);
        }
        if least.saturating_sub(most) > tolerance {
            // If most times disagree, it was the first that was wild.
            self.support = self.support.saturating_sub(1);
            self.bounds.take_if(|_| self.support == 0);
            return Err(Untimed::ImpossibleTimes);
        }
        self.support = self.support.saturating_add(1);
        self.bounds = Some(Bounds { least, most, ..known });
        Ok([begin, end])
    }

    /// The offset, and by how much it fails the upper bound. Where the bounds cross, no work precedes its launch.
    fn estimate(&self) -> (i64, i64) {
        let Some(Bounds { least, most, .. }) = self.bounds else { return (0, 0) };
        (most.min(0).max(least), least.saturating_sub(most).max(0))
    }

    /// What to store, if the capture is out of date. A margin keeps a drifting clock from filling it.
    fn update(&mut self) -> Option<(i64, i64)> {
        let (offset, drift) = self.estimate();
        let is_covered = drift > 0 && offset <= self.stored.0 && drift <= self.stored.1;
        (!is_covered && (offset, drift) != self.stored).then(|| {
            self.stored = (offset + drift / 64, drift + drift / 64);
            self.stored
        })
    }
}

impl Clocks {
    /// Passes the times on if they are possible.
    #[inline]
    pub fn check(&mut self, gpu: &Device, times: Times, observed: Observed) -> Result<Times, Untimed> {
        let node = gpu.node as usize;
        if self.0.len() <= node {
            self.0.resize_with(node + 1, Clock::default);
        }
        self.0[node].check(times, observed)
    }

    pub fn store(&mut self, gpu: &Device) {
        if let Some((offset, drift)) = self.0.get_mut(gpu.node as usize).and_then(Clock::update) {
            gpu.add_fields(&[Field::new(Key::CLOCK_OFFSET, offset), Field::new(Key::CLOCK_DRIFT, drift)]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 1 << 50;

    /// Work that begins 5 µs after its submission and is seen 7 µs after its end, on a clock that is off by `skew`.
    fn run(clock: &mut Clock, at: u64, skew: i64) -> Result<Times, Untimed> {
        let times = [at + 5_000, at + 105_000].map(|time| (START + time).wrapping_add_signed(skew));
        clock.check(times, Observed { submitted: START + at, seen_finished: START + at + 112_000 })
    }

    #[test]
    fn the_offset_is_the_least_that_restores_causality() {
        for (skew, offset) in [(0, 0), (-5_000, 0), (-5_512, 512), (7_000, 0), (3_007_000, -3_000_000)] {
            let mut clock = Clock::default();
            run(&mut clock, 0, skew).unwrap();
            assert_eq!(clock.estimate(), (offset, 0), "{skew}");
        }
    }

    #[test]
    fn a_clock_that_drifts_is_said_to_and_no_work_precedes_its_launch() {
        let mut clock = Clock::default();
        run(&mut clock, 0, 0).unwrap();
        run(&mut clock, 10_000_000_000, -13_000).unwrap();
        assert_eq!(clock.estimate(), (8_000, 1_000));
    }

    #[test]
    fn a_wild_first_time_does_not_make_all_others_impossible() {
        let mut clock = Clock::default();
        run(&mut clock, 0, -1_000_000_000).unwrap();
        assert_eq!([1, 2].map(|step| run(&mut clock, step * 200_000, 0).is_ok()), [false, true]);
        assert_eq!(clock.estimate(), (0, 0));
    }

    #[test]
    fn a_wild_time_is_refused_and_moves_no_other_work() {
        let mut clock = Clock::default();
        (0..3).for_each(|_| _ = run(&mut clock, 0, 0).unwrap());
        for skew in [-1_000_000_000, 1_000_000_000] {
            assert_eq!(run(&mut clock, 200_000, skew), Err(Untimed::ImpossibleTimes));
        }
        assert_eq!(clock.estimate(), (0, 0));
    }
}
