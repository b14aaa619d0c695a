//! How a slot passes between its writer and the launcher, without either waiting. Loom checks this file.
//!
//! Only the writer opens and seals a slot. The launcher copies a sealed chunk, checks that the slot's state is
//! unchanged, stores the copy, and only then frees the slot, unless the writer has taken it meanwhile. A writer
//! with no free slot stores the oldest chunk itself. At worst a chunk is stored twice.

use super::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use super::atomic::{AtomicU64, fence};
use crate::format::SlotState;

#[derive(Clone, Copy)]
pub struct Slot<'a>(pub &'a AtomicU64);

impl Slot<'_> {
    pub fn state(self) -> SlotState {
        SlotState(self.0.load(SeqCst))
    }

    /// For the writer, on a free slot: lets `start` begin a chunk in it.
    pub fn open<R>(self, sequence: u32, start: impl FnOnce() -> R) -> R {
        // A copy that sees anything of the new chunk must also see that the old one has gone.
        fence(Release);
        let started = start();
        self.0.store(SlotState::open(sequence).0, SeqCst);
        started
    }

    pub fn seal(self) {
        self.0.store(self.state().sealed().0, SeqCst);
    }

    /// For the launcher: what `copy` gives, if it was the chunk that `state` names throughout.
    pub fn copy<R>(self, state: SlotState, copy: impl FnOnce() -> R) -> Option<R> {
        let copied = copy();
        fence(Acquire);
        (self.state() == state).then_some(copied)
    }

    /// For either side, once the chunk that `state` names is stored. Returns whether this side was first.
    pub fn free(self, state: SlotState) -> bool {
        self.0.compare_exchange(state.0, SlotState::FREE.0, SeqCst, Relaxed).is_ok()
    }
}
