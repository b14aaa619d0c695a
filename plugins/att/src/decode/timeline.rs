//! The sequence of states that a wave goes through.

use std::ops::Range;

use super::{Segment, State};

pub struct Timeline {
    /// The segments that have not been handed over yet.
    pub segments: Vec<Segment>,
    /// When the first of them begins.
    start: i64,
    /// The state that the wave has been in from `since` on, which has no segment yet.
    pub state: State,
    pub since: i64,
}

impl Timeline {
    pub fn new(begin: i64) -> Self {
        Self { segments: Vec::new(), start: begin, state: State::Idle, since: begin }
    }

    /// Closes the current state at `time`, unless that has passed, and opens `state`.
    #[inline]
    pub fn enter(&mut self, state: State, time: i64) {
        if time > self.since {
            let duration = time - self.since;
            match self.segments.last_mut() {
                Some(last) if last.state == self.state => {
                    last.duration = last.duration.saturating_add(duration)
                }
                _ => self.segments.push(Segment { state: self.state, duration }),
            }
            self.since = time;
        }
        self.state = state;
    }

    /// Adds a wait as a segment of its own, even after another wait, as gfx9's timelines have it.
    pub fn wait_separately(&mut self, wait: Range<i64>) {
        self.enter(State::Executing, wait.start);
        self.segments.push(Segment { state: State::Waiting, duration: wait.end - wait.start });
        self.since = wait.end;
    }

    /// Forgets what was recorded from `time` on.
    pub fn rewind(&mut self, time: i64) {
        while self.since > time
            && let Some(last) = self.segments.last_mut()
        {
            let removed = last.duration.min(self.since - time);
            last.duration -= removed;
            self.since -= removed;
            if last.duration == 0 {
                self.segments.pop();
            }
        }
    }

    /// Marks as waiting each of `waits`, which are in order, that lies within one segment.
    pub fn insert_waits(&mut self, waits: &[Range<i64>]) {
        let mut old = std::mem::take(&mut self.segments).into_iter();
        let mut end = self.start;
        for wait in waits {
            while end <= wait.start
                && let Some(segment) = old.next()
            {
                end = end.saturating_add(segment.duration);
                self.segments.push(segment);
            }
            if let Some(around) = self.segments.last_mut()
                && around.duration >= end - wait.start
                && end >= wait.end
            {
                around.duration -= end - wait.start;
                let rest = Segment { state: around.state, duration: end - wait.end };
                self.segments
                    .extend([Segment { state: State::Waiting, duration: wait.end - wait.start }, rest]);
            }
        }
        self.segments.extend(old);
    }

    pub fn discard(&mut self, count: usize) {
        self.start =
            self.segments.drain(..count).fold(self.start, |time, gone| time.saturating_add(gone.duration));
    }
}
