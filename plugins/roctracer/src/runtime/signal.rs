//! HSA's signals, whose handles are the addresses of an `amd_signal_t`.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicI64, AtomicU64};

#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signal(pub u64);

#[repr(C)]
struct Layout {
    kind: i64,
    value: AtomicI64,
    event: [u64; 2],
    ticks: [AtomicU64; 2],
}

/// The signal must be alive for each of these.
impl Signal {
    pub const NONE: Self = Self(0);

    /// The functions that store to a signal.
    pub const STORES: [&str; 4] = [
        "hsa_signal_store_relaxed",
        "hsa_signal_store_screlease",
        "hsa_signal_silent_store_relaxed",
        "hsa_signal_silent_store_screlease",
    ];

    unsafe fn layout<'a>(self) -> &'a Layout {
        // SAFETY: the caller's promise. The layout is part of the hardware's interface.
        unsafe { &*(self.0 as *const Layout) }
    }

    #[inline]
    pub unsafe fn value(self) -> i64 {
        // SAFETY: the caller's promise.
        unsafe { self.layout() }.value.load(Acquire)
    }

    /// When its last packet began and ended, on the GPU's clock.
    #[inline]
    pub unsafe fn ticks(self) -> [u64; 2] {
        // SAFETY: the caller's promise.
        unsafe { self.layout() }.ticks.each_ref().map(|ticks| ticks.load(Acquire))
    }

    /// Only for a signal of ours.
    #[inline]
    pub unsafe fn clear_ticks(self) {
        // SAFETY: the caller's promise.
        unsafe { self.layout() }.ticks.iter().for_each(|ticks| ticks.store(0, Relaxed));
    }
}
