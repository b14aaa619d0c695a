//! What each thread is doing as the sweep passes.

use super::history::History;
use super::spans::RowId;
use rocprof_rs_plugin_api::view::{Event, NONE};

/// What a call does for the purposes of blame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    Waits,
    /// It hands work to a device.
    Submits,
    Allocates,
    Other,
}

/// The ranges that a thread is in, and its outermost call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Activity {
    pub path: u32,
    pub call: Option<(RowId, Effect)>,
}

impl std::hash::Hash for Activity {
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u64(u64::from(self.path) << 32 | u64::from(self.call.map_or(NONE, |(id, _)| id.row)));
    }
}

impl Activity {
    pub const NOTHING: Self = Self { path: NONE, call: None };
}

#[derive(Default)]
pub struct Thread {
    /// The spans that are open, each with its end.
    open: Vec<(u64, Activity)>,
    /// The history is complete up to here.
    now: u64,
    pub history: History<Activity>,
    /// A nanosecond for each sample, with the frame of its function.
    pub samples: History<(Activity, u32)>,
    /// The end of the latest call that lies in no other.
    in_call_until: u64,
    blocked_until: u64,
}

impl Thread {
    #[inline]
    fn activity(&self) -> Activity {
        self.open.last().map_or(Activity::NOTHING, |&(_, activity)| activity)
    }

    #[inline]
    fn record_until(&mut self, time: u64, activity: Activity, cuts: &[u64]) {
        self.history.push(self.now, time, activity, cuts);
        self.now = self.now.max(time);
    }

    /// Completes the history up to `time`. No span of this thread may begin earlier from now on.
    #[inline]
    pub fn advance(&mut self, time: u64, cuts: &[u64]) {
        while let Some((end, activity)) = self.open.pop_if(|&mut (end, _)| end <= time) {
            self.record_until(end, activity, cuts);
        }
        self.record_until(time, self.activity(), cuts);
    }

    #[inline]
    pub fn enter(&mut self, span: &Event, call: Option<(RowId, Effect)>, cuts: &[u64]) {
        self.advance(span.begin, cuts);
        let activity = Activity { path: span.path, call: self.activity().call.or(call) };
        // A detached range may outlast those that were open before it, and then takes over from them.
        while self.open.pop_if(|&mut (end, _)| end <= span.end).is_some() {}
        self.open.push((span.end, activity));
    }

    pub fn sample(&mut self, time: u64, function: u32, cuts: &[u64]) {
        self.advance(time, cuts);
        self.samples.push(time, time.saturating_add(1), (self.activity(), function), cuts);
    }

    /// Notes a call, and says whether it lies in no other.
    #[inline]
    pub fn is_outermost(&mut self, call: &Event) -> bool {
        let is_outermost = call.begin >= self.in_call_until;
        self.in_call_until = self.in_call_until.max(call.end);
        is_outermost
    }

    /// Notes a call that waits, and returns the part of its time that no call around it has counted.
    #[inline]
    pub fn block(&mut self, call: &Event) -> u64 {
        let new = call.end.saturating_sub(call.begin.max(self.blocked_until));
        self.blocked_until = self.blocked_until.max(call.end);
        new
    }
}
