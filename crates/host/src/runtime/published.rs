//! A list that threads read without locks while others replace it.

use crossbeam_epoch::{Atomic, Owned, pin};
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// It is never freed: its owners live until the process ends.
pub struct Published<T>(Atomic<Vec<T>>);

impl<T> Default for Published<T> {
    fn default() -> Self {
        Self(Atomic::null())
    }
}

impl<T: Clone + Send + Sync + 'static> Published<T> {
    /// `read` sees one version of the list throughout, and may itself change the list.
    pub fn read<R>(&self, read: impl FnOnce(&[T]) -> R) -> R {
        let guard = pin();
        // SAFETY: a replaced list is destroyed only after every guard that could have seen it.
        read(unsafe { self.0.load(Acquire, &guard).as_ref() }.map_or(&[], Vec::as_slice))
    }

    /// Publishes a changed copy. `change` runs again if another thread got there first.
    pub fn update<R>(&self, mut change: impl FnMut(&mut Vec<T>) -> R) -> R {
        let guard = pin();
        loop {
            let old = self.0.load(Acquire, &guard);
            // SAFETY: as in `read`.
            let mut list = unsafe { old.as_ref() }.cloned().unwrap_or_default();
            let result = change(&mut list);
            if self.0.compare_exchange(old, Owned::new(list), AcqRel, Acquire, &guard).is_ok() {
                if !old.is_null() {
                    // SAFETY: this thread unlinked it, so no new reader can reach it and no one else destroys it.
                    unsafe { guard.defer_destroy(old) };
                }
                return result;
            }
        }
    }
}
