//! Data trackers: series of values whose statistics appear in the summary.

use crate::{Field, Key, Kind, Name, Operation, Origin};

/// A labelled series of values.
///
/// Each value goes to the capture, so it survives a crash. The summary merges all threads and processes
/// and gives the [`Statistics`](crate::Statistics) of each name.
#[derive(Clone, Copy)]
pub struct Tracker {
    operation: Operation,
}

impl Tracker {
    /// The tracker `label`, whose values are in `unit`.
    pub fn new(label: &str, description: &str, unit: &str) -> Self {
        let fields = [Field::new(Key::DESCRIPTION, description), Field::new(Key::UNIT, unit)];
        Self { operation: Operation::with_fields("", label, Kind::TRACKER, &fields) }
    }

    /// Adds one value under `name`, for the thread of `origin` or else for this one.
    #[inline]
    pub fn record(&self, name: Name, value: f64, origin: Option<Origin>) {
        let event = self.operation.event().name(name);
        match origin {
            Some(origin) => event.origin(origin).measure(value),
            None => event.measure(value),
        }
    }

    /// Begins a value under `name` that is built up in steps.
    pub fn lap(&self, name: &str) -> Lap {
        Lap { tracker: *self, name: name.to_owned(), value: 0.0, mark: 0.0, secondary: Vec::new() }
    }
}

/// One value of a [`Tracker`] in the making. It starts at 0.
#[must_use = "a lap counts only once it is finished"]
pub struct Lap {
    tracker: Tracker,
    name: String,
    value: f64,
    mark: f64,
    secondary: Vec<(String, f64)>,
}

impl Lap {
    /// Replaces the value.
    pub fn store(&mut self, value: f64) {
        self.value = value;
    }

    /// Replaces the value with `combine(old, value)`.
    pub fn store_with(&mut self, combine: impl FnOnce(f64, f64) -> f64, value: f64) {
        self.value = combine(self.value, value);
    }

    /// Adds to the value.
    pub fn accumulate(&mut self, value: f64) {
        self.value += value;
    }

    /// Remembers a first reading.
    pub fn mark_begin(&mut self, reading: f64) {
        self.mark = reading;
    }

    /// Stores the difference from the first reading.
    pub fn mark_end(&mut self, reading: f64) {
        self.value = reading - self.mark;
    }

    /// Attaches a value that is reported as `<lap's name>/<name>`.
    pub fn add_secondary(&mut self, name: &str, value: f64) {
        self.secondary.push((format!("{}/{name}", self.name), value));
    }

    /// The value so far.
    pub fn value(&self) -> f64 {
        self.value
    }

    /// Records the value and its secondaries.
    pub fn finish(self) {
        for (name, value) in [&(self.name, self.value)].into_iter().chain(&self.secondary) {
            self.tracker.operation.event().text(name).measure(*value);
        }
    }
}
