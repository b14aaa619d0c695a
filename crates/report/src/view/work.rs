//! Device work: which events are work, and how much of it each launch has.

use super::counts::Counts;
use super::item::Item;
use rocprof_rs_plugin_api::{Kind, Shape};

/// For each launch, the events that name it as their origin.
#[derive(Default)]
pub struct Work {
    /// Those that are shown, on the timeline.
    pub parts: Counts,
    /// Those that belong there but are not shown.
    pub hidden: Counts,
    /// The others that are shown, such as measures.
    pub others: Counts,
    /// How many should be on the timeline, with the lowest bit flipped so that the usual one needs no entry.
    expected: Counts,
    /// How many were said to have been submitted.
    pub submitted: Counts,
    /// The launches that wait for its work.
    pub waiters: Counts,
    /// The references from the shown work of graphs that it was captured into.
    pub captured: Counts,
}

impl Work {
    pub fn merge(&mut self, other: Self) {
        self.parts.merge(other.parts);
        self.hidden.merge(other.hidden);
        self.others.merge(other.others);
        self.expected.merge(other.expected);
        self.submitted.merge(other.submitted);
        self.waiters.merge(other.waiters);
        self.captured.merge(other.captured);
    }

    pub fn expect(&mut self, origin: u64, records: u32) {
        if records != 1 {
            self.expected.add(origin, records ^ 1);
        }
    }

    /// How many of a launch's records have not arrived.
    #[inline]
    pub fn missing(&self, origin: u64) -> u32 {
        match (self.expected.get(origin) ^ 1)
            .max(self.submitted.get(origin))
            .saturating_sub(self.parts.get(origin))
        {
            0 => 0,
            not_shown => not_shown.saturating_sub(self.hidden.get(origin)),
        }
    }
}

/// Whether an event with an origin is a piece of that launch's work.
pub fn is_part(kind: Kind, item: &Item) -> bool {
    matches!(item.shape, Shape::SPAN | Shape::INSTANT) && kind != Kind::REPLAY
}

pub fn is_kernel(kind: Kind) -> bool {
    matches!(kind, Kind::KERNEL | Kind::COMMUNICATION)
}

pub fn keeps_device_busy(kind: Kind) -> bool {
    is_kernel(kind) || matches!(kind, Kind::COPY | Kind::FILL)
}
