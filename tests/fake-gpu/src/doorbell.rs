//! The doorbells of compute queues. A producer stores the index of a packet that it has written, and the GPU
//! runs the queue up to the highest index that it has been given.
//!
//! A slot before that one may still be invalid, because another producer has reserved it. The queue then waits
//! there. The slot that a value names must hold a packet, though: hardware would trust the value and run past
//! the write index, so here the process is aborted.

use crate::clock;
use crate::processor::Ring;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// One for each queue. Queues are numbered across GPUs, so all GPUs share one mapping.
pub const COUNT: usize = 1024;
/// Where the runtime finds them in `/dev/kfd`.
pub const MAP_OFFSET: u64 = 1 << 56;
const BYTES: usize = COUNT * size_of::<u64>();
/// What a doorbell holds once its value has been taken.
const SILENT: u64 = u64::MAX;
/// Hardware sees every store, but polling misses one that a slower producer overwrites with a lower value. So
/// packets that were already written when a value was taken run even without one of their own, after this delay.
const OVERWRITTEN_VALUE_DELAY_NS: u64 = 20_000_000;

/// The driver's own mapping, which outlives those of the runtime.
#[derive(Default)]
pub struct Doorbells(OnceLock<&'static [AtomicU64; COUNT]>);

impl Doorbells {
    fn all(&self) -> &'static [AtomicU64; COUNT] {
        self.0.get_or_init(|| {
            let (access, flags) =
                (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
            // SAFETY: the mapping is new, as long as the array, and never removed.
            unsafe {
                let address = libc::mmap(null_mut(), BYTES, access, flags, -1, 0);
                assert_ne!(address, libc::MAP_FAILED, "fake-gpu: no memory for the doorbells");
                &*address.cast()
            }
        })
    }

    /// Maps the same memory for the runtime.
    ///
    /// # Safety
    /// As for `mmap` with this address and these flags.
    pub unsafe fn map_again(&self, at: *mut c_void, flags: c_int) -> *mut c_void {
        let fixed = if flags & libc::MAP_FIXED == 0 { 0 } else { libc::MREMAP_FIXED };
        let ours = self.all().as_ptr().cast_mut().cast();
        // SAFETY: with an old size of zero, a shared mapping stays where it is and gets a twin.
        unsafe { libc::mremap(ours, 0, BYTES, libc::MREMAP_MAYMOVE | fixed, at) }
    }

    pub fn assign(&self, queue: usize) -> Doorbell {
        let register = &self.all()[queue];
        register.store(SILENT, Relaxed);
        Doorbell { register, announced: 0, perhaps_announced: 0, last_heard: 0 }
    }
}

pub struct Doorbell {
    register: &'static AtomicU64,
    /// One more than the highest value so far.
    announced: u64,
    /// One more than the highest value that may have been overwritten.
    perhaps_announced: u64,
    last_heard: u64,
}

impl Doorbell {
    /// Takes the value, if there is a new one, and checks it against a ring of this many slots.
    pub fn listen(&mut self, ring: &Ring, slots: u64, is_valid: impl Fn(u64) -> bool) {
        if self.register.load(Relaxed) == SILENT {
            return;
        }
        let value = self.register.swap(SILENT, Acquire);
        if value == SILENT {
            return;
        }
        let (read, write) = (ring.read_index.load(Relaxed), ring.write_index.load(Acquire));
        let end = write.min(read + slots);
        if value >= end || (value >= read && !is_valid(value)) {
            eprintln!(
                "fake-gpu: a doorbell of GPU {} was rung with {value}, but that packet has not been published \
                 (read index {read}, write index {write}, {slots} slots)",
                ring.gpu
            );
            std::process::abort();
        }
        self.announced = self.announced.max(value + 1);
        let written = (self.announced.max(read)..end).rfind(|&index| is_valid(index));
        if let Some(index) = written {
            (self.perhaps_announced, self.last_heard) = (index + 1, clock::now());
        }
    }

    pub fn has_announced(&mut self, index: u64) -> bool {
        let is_in_doubt = (self.announced..self.perhaps_announced).contains(&index);
        if is_in_doubt && clock::now() > self.last_heard + OVERWRITTEN_VALUE_DELAY_NS {
            self.announced = self.perhaps_announced;
        }
        index < self.announced
    }
}
