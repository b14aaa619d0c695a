//! What a thread did lately, in bounded memory.
//!
//! Nobody knows which thread will end a device's idle gap, so all threads keep a history. It is only ever
//! asked about periods that begin at a *cut*, a time at which some device fell idle. What lies before the
//! first cut is dropped, and between two cuts the order does not matter, so equal stretches are merged.

use foldhash::HashMap;
use std::hash::Hash;

const SHORTEST_LIMIT: usize = 512;
/// So many of the latest stretches stay as they are, because a period ends shortly before the present.
const KEPT_IN_ORDER: usize = 64;

#[derive(Clone, Copy)]
struct Stretch<K> {
    begin: u64,
    end: u64,
    what: K,
}

/// Stretches of time that follow each other.
pub struct History<K> {
    stretches: Vec<Stretch<K>>,
    limit: usize,
}

impl<K> Default for History<K> {
    fn default() -> Self {
        Self { stretches: Vec::new(), limit: SHORTEST_LIMIT }
    }
}

impl<K: Copy + Eq + Hash> History<K> {
    /// `cuts` is ascending. Later cuts must not lie before `end`.
    #[inline]
    pub fn push(&mut self, begin: u64, end: u64, what: K, cuts: &[u64]) {
        if begin < end && cuts.first().is_some_and(|&first| first < end) {
            self.stretches.push(Stretch { begin, end, what });
            if self.stretches.len() >= self.limit {
                self.compact(cuts);
            }
        }
    }

    /// What happened from the cut `begin` until `end`, and for how long.
    #[inline]
    pub fn between(&self, begin: u64, end: u64) -> impl Iterator<Item = (K, u64)> {
        let latest = self.stretches.iter().rev().take_while(move |stretch| stretch.end > begin);
        latest
            .map(move |stretch| (stretch.what, stretch.end.min(end).saturating_sub(stretch.begin.max(begin))))
            .filter(|&(_, length)| length > 0)
    }

    #[cold]
    fn compact(&mut self, cuts: &[u64]) {
        let dead = self.stretches.partition_point(|stretch| stretch.end <= cuts[0]);
        self.stretches.drain(..dead);
        if self.stretches.len() > self.limit / 2 {
            let latest = self.stretches.split_off(self.stretches.len() - KEPT_IN_ORDER);
            self.stretches = merged(&self.stretches, cuts);
            self.stretches.extend(latest);
        }
        self.limit = SHORTEST_LIMIT.max(4 * self.stretches.len());
    }
}

fn merged<K: Copy + Eq + Hash>(stretches: &[Stretch<K>], cuts: &[u64]) -> Vec<Stretch<K>> {
    let (mut result, mut places) = (Vec::<Stretch<K>>::new(), HashMap::default());
    for (index, &from) in cuts.iter().enumerate() {
        let until = cuts.get(index + 1).copied().unwrap_or(u64::MAX);
        let within = &stretches[stretches.partition_point(|stretch| stretch.end <= from)..];
        let first = result.len();
        places.clear();
        // `end` holds the length at first.
        for stretch in within.iter().take_while(|stretch| stretch.begin < until) {
            let place = *places.entry(stretch.what).or_insert(result.len());
            if place == result.len() {
                result.push(Stretch { begin: 0, end: 0, what: stretch.what });
            }
            result[place].end += stretch.end.min(until) - stretch.begin.max(from);
        }
        let mut time = within.first().map_or(from, |stretch| stretch.begin.max(from));
        for stretch in &mut result[first..] {
            (stretch.begin, stretch.end) = (time, time + stretch.end);
            time = stretch.end;
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_from_each_cut_survive_merging() {
        let cuts = [1_003, 250_007, 250_007, 900_001];
        let mut history = History::default();
        let what = |time: u64| (time / 10 % 3) as usize;
        (0..1_000_000).step_by(10).for_each(|time| history.push(time, time + 10, what(time), &cuts));
        assert!(history.stretches.len() < SHORTEST_LIMIT);
        for cut in cuts {
            let (mut found, mut expected) = ([0; 3], [0; 3]);
            history.between(cut, 999_905).for_each(|(what, length)| found[what] += length);
            (cut..999_905).for_each(|time| expected[what(time)] += 1);
            assert_eq!(found, expected, "from {cut}");
        }
    }
}
