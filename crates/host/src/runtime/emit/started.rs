//! Which started spans are recorded, so that the stops of all others cost next to nothing.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// It may take an unrecorded span for a recorded one, whose stop the reader then ignores; never the reverse.
/// Ids mostly count up, so the highest that was recorded rules out all spans begun since recording stopped.
pub struct StartedSpans {
    /// One more than the highest id, rounded up so that busy threads seldom write it.
    bound: AtomicU64,
}

impl StartedSpans {
    pub const fn new() -> Self {
        Self { bound: AtomicU64::new(0) }
    }

    #[inline]
    pub fn insert(&self, id: u64) {
        if !self.may_contain(id) {
            self.bound.fetch_max((id | 255).saturating_add(1), Relaxed);
        }
    }

    #[inline]
    pub fn may_contain(&self, id: u64) -> bool {
        id.min(u64::MAX - 1) < self.bound.load(Relaxed)
    }
}
