//! The part of a capture that the user asks for.

use regex::Regex;

/// Which events a view shows. The default is all of them; the conditions add up.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Nanoseconds after the run began. Spans that reach into the period are cut to fit it.
    pub from: Option<u64>,
    /// Nanoseconds after the run began.
    pub to: Option<u64>,
    /// The numbers of steps, from 1. [`CaptureView`](super::CaptureView) knows no steps: whoever opens it turns
    /// them into `from` and `to` first.
    pub steps: Option<std::ops::RangeInclusive<u64>>,
    /// A glob. Keeps the ranges of that name, what their threads do within them, and the work that this launches.
    pub range: Option<String>,
    /// Keeps the processes of these ranks; all, if it is empty.
    pub ranks: Vec<u32>,
    /// Keeps the device work of the GPUs with these ordinals; of all, if it is empty. Threads are unaffected.
    pub devices: Vec<u32>,
    /// Keeps the spans, instants and measures in whose name it is found.
    pub regex: Option<Regex>,
    /// Gives names that differ only in a counter a group each, instead of one for all.
    pub ungrouped: bool,
    /// Calls a kernel by its function's own name, without scope, template arguments or parameters.
    pub truncate_kernels: bool,
    /// What to name exported files after, in place of the run's `-o`.
    pub output_name: Option<String>,
}

impl Selection {
    pub(super) fn has_rank(&self, rank: Option<u32>) -> bool {
        self.ranks.is_empty() || rank.is_some_and(|rank| self.ranks.contains(&rank))
    }
}
