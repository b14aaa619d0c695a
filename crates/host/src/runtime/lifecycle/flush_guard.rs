//! The flush guard: a flush waits for the callbacks that were running when it began, and never runs inside one.
//!
//! Guards are counted in two generations. A flush begins a new one and waits for the old to drain, so callbacks
//! that keep coming cannot starve it, and they never wait for it.

use crate::runtime::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst, fence};
use crate::runtime::sync::{Bell, thread_local, wait_until};
use std::cell::Cell;
use std::time::Duration;

/// After this the flush goes ahead anyway: a callback that is stuck must not cost the records.
const PATIENCE: Duration = Duration::from_secs(1);

thread_local! {
    /// How many guards this thread holds, and the generation that counts them.
    #[allow(clippy::missing_const_for_thread_local, reason = "loom's macro takes no const block")]
    static HELD: Cell<(u32, usize)> = Cell::new((0, 0));
}

#[derive(Default)]
pub struct FlushGuards {
    generation: AtomicUsize,
    threads: [AtomicU32; 2],
    waiters: AtomicU32,
    drained: Bell,
}

impl FlushGuards {
    pub fn is_held_here(&self) -> bool {
        HELD.with(Cell::get).0 > 0
    }

    pub fn enter(&self) {
        let (depth, mut generation) = HELD.with(Cell::get);
        if depth == 0 {
            generation = self.generation.load(SeqCst) % 2;
            self.threads[generation].fetch_add(1, SeqCst);
            fence(SeqCst);
        }
        HELD.with(|held| held.set((depth + 1, generation)));
    }

    pub fn leave(&self) {
        let (depth, generation) = HELD.with(Cell::get);
        HELD.with(|held| held.set((depth.saturating_sub(1), generation)));
        if depth == 1 && self.threads[generation].fetch_sub(1, SeqCst) == 1 {
            fence(SeqCst);
            if self.waiters.load(SeqCst) > 0 {
                self.drained.ring();
            }
        }
    }

    /// Runs `flush`, itself under a guard; or not at all if this thread holds one.
    pub fn flush<R>(&self, flush: impl FnOnce() -> R) -> Option<R> {
        if self.is_held_here() {
            return None;
        }
        self.waiters.fetch_add(1, SeqCst);
        fence(SeqCst);
        // A guard may have read the generation before an earlier flush changed it, so both have to drain.
        let first = self.generation.load(SeqCst) + 1;
        let _ = [first, first + 1].into_iter().all(|old| {
            self.generation.store(old + 1, SeqCst);
            wait_until(&self.drained, PATIENCE, || self.threads[old % 2].load(SeqCst) == 0)
        });
        self.waiters.fetch_sub(1, SeqCst);
        self.enter();
        let result = flush();
        self.leave();
        Some(result)
    }

    /// In the child of a fork.
    pub fn forget_other_threads(&self) {
        let (depth, own) = HELD.with(Cell::get);
        for (generation, threads) in self.threads.iter().enumerate() {
            threads.store((depth > 0 && generation == own).into(), SeqCst);
        }
    }
}
