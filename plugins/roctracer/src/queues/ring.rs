//! An HSA queue, as the gate drives it. All calls go through the table, since another tool may be below.

use super::gate::Ring;
use super::packet::{INVALID, Packet};
use crate::runtime::{Functions, QueueHandle, Signal};
use std::sync::atomic::{AtomicU16, Ordering::Acquire};

/// ROCr 7.2 copies the packets that wait in an intercept queue to a buffer of this many, without a check.
const MOST_FOR_AN_INTERCEPT_QUEUE: u64 = 256;

/// `hsa_queue_t`.
#[repr(C)]
struct Layout {
    type_and_features: u64,
    packets: u64,
    doorbell: Signal,
    size: u32,
}

pub struct HsaRing {
    hsa: &'static Functions,
    /// The handle that was used last. One ring may have several.
    pub handle: QueueHandle,
    packets: u64,
    doorbell: Signal,
    size: u64,
    /// Whether it is an intercept queue, whose packets ROCr hands to a tool and then copies to the real one.
    pub is_intercepted: bool,
}

/// # Safety
/// `queue` must be alive.
#[inline]
pub unsafe fn doorbell_of(queue: QueueHandle) -> Signal {
    // SAFETY: the caller's promise.
    unsafe { (*(queue.0 as *const Layout)).doorbell }
}

impl HsaRing {
    /// # Safety
    /// The queue must be alive whenever the result is used.
    pub unsafe fn new(hsa: &'static Functions, handle: QueueHandle, is_intercepted: bool) -> Self {
        // SAFETY: the caller's promise.
        let &Layout { packets, doorbell, size, .. } = unsafe { &*(handle.0 as *const Layout) };
        Self { hsa, handle, packets, doorbell, size: size.max(1).into(), is_intercepted }
    }

    /// A queue's size is a power of two.
    #[inline]
    pub fn slot(&self, index: u64) -> *mut Packet {
        (self.packets as *mut Packet).wrapping_add((index & (self.size - 1)) as usize)
    }
}

impl Ring for HsaRing {
    #[inline]
    fn size(&self) -> u64 {
        self.size
    }

    #[inline]
    fn read_index(&self) -> u64 {
        // SAFETY: the promise of `new`.
        unsafe { (self.hsa.queue_load_read_index_scacquire)(self.handle) }
    }

    #[inline]
    fn write_index(&self) -> u64 {
        // SAFETY: the promise of `new`.
        unsafe { (self.hsa.queue_load_write_index_scacquire)(self.handle) }
    }

    #[inline]
    fn is_written(&self, index: u64) -> bool {
        // SAFETY: the slot lies in the ring, and producers store the header atomically and last.
        unsafe { AtomicU16::from_ptr(self.slot(index).cast()) }.load(Acquire) as u8 != INVALID
    }

    #[inline]
    fn set_write_index(&self, index: u64) {
        // SAFETY: the promise of `new`.
        unsafe { (self.hsa.queue_store_write_index_screlease)(self.handle, index) }
    }

    #[inline]
    fn ring(&self, last_packet: u64) {
        // SAFETY: the promise of `new`.
        unsafe { (self.hsa.signal_store_screlease)(self.doorbell, last_packet as i64) }
    }

    #[inline]
    fn batch_limit(&self) -> Option<u64> {
        self.is_intercepted.then_some(MOST_FOR_AN_INTERCEPT_QUEUE)
    }
}
