//! Compute queues: rings of 64-byte AQL packets. The packets of one queue run one after another.

use crate::clock::{self, NS_PER_TICK};
use crate::doorbell::Doorbell;
use crate::driver::driver;
use crate::kernels::{Dispatch, Kernels, Timing};
use crate::processor::{Ring, Step};
use crate::settings::{Overlap, SETTINGS};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicU16, AtomicU32, AtomicU64};

const PACKET_BYTES: u64 = 64;
const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const KERNEL: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
const VENDOR_PM4: u8 = 1;
const VENDOR_BARRIER_VALUE: u8 = 2;
const VENDOR_EXTENDED_DISPATCH: u8 = 3;
/// In `amd_queue_t` the read index is at byte 128, and the properties at 180.
const PROPERTIES_AFTER_READ_INDEX: usize = 52;
const PROPERTY_PROFILING: u32 = 1 << 3;

#[repr(C)]
struct Signal {
    kind: i64,
    value: AtomicI64,
    mailbox: u64,
    event_id: u32,
    start: AtomicU64,
    end: AtomicU64,
}

#[repr(C)]
struct Packet {
    header: AtomicU16,
    vendor_format: u8,
    body: [u64; 6],
    completion: *const Signal,
}

#[repr(C)]
struct Barrier {
    header: u64,
    signals: [Option<&'static Signal>; 5],
}

#[repr(C)]
struct ValueBarrier {
    header: u64,
    signal: Option<&'static Signal>,
    value: i64,
    mask: i64,
    condition: u32,
}

impl Barrier {
    fn is_open(&self, needs_all: bool) -> bool {
        let done = self.signals.iter().flatten().map(|signal| signal.value.load(Acquire) == 0);
        done.clone().all(|done| done) || (!needs_all && done.clone().any(|done| done))
    }
}

impl ValueBarrier {
    fn is_open(&self) -> bool {
        self.signal.is_none_or(|signal| {
            let (have, want) = (signal.value.load(Acquire) & self.mask, self.value);
            [have == want, have != want, have < want, have >= want][self.condition as usize & 3]
        })
    }
}

#[derive(Clone, Copy)]
struct Running {
    start: u64,
    length: u64,
    is_kernel: bool,
    has_zero_times: bool,
}

pub struct State {
    doorbell: Doorbell,
    running: Option<Running>,
    /// The times reported for the last packet, if it was a kernel and another packet queued behind it.
    kernel_ahead: Option<(u64, u64)>,
    kernels_run: u64,
}

impl State {
    pub fn new(doorbell: Doorbell) -> Self {
        Self { doorbell, running: None, kernel_ahead: None, kernels_run: 0 }
    }

    /// # Safety
    /// The queue must not have been destroyed.
    pub unsafe fn step(&mut self, ring: &Ring, kernels: &mut Kernels) -> Step {
        let index = ring.read_index.load(Relaxed);
        let slot = |index: u64| (ring.address + index * PACKET_BYTES % ring.bytes) as *const Packet;
        // SAFETY: every slot of the ring has a header.
        let is_valid = |index| unsafe { (*slot(index)).header.load(Acquire) } as u8 != INVALID;
        self.doorbell.listen(ring, ring.bytes / PACKET_BYTES, is_valid);
        if !self.doorbell.has_announced(index) {
            return Step::Waiting;
        }
        let packet = slot(index);
        // SAFETY: the packet lies in the ring.
        self.running = self.running.or_else(|| unsafe { begin(ring.gpu, packet, kernels) });
        let Some(running) = self.running else { return Step::Waiting };
        let end = running.start.saturating_add(running.length);
        if clock::now() < end {
            return Step::BusyUntil(end);
        }
        self.running = None;
        let times = self.reported_times(running);
        let has_successor = ring.write_index.load(Acquire) > index + 1;
        self.kernel_ahead = (running.is_kernel && has_successor).then_some(times);
        let stamp = |ns| if running.has_zero_times { 0 } else { clock::work_ticks(ring.gpu, ns) };
        // SAFETY: the packet has begun, so the runtime has finished writing it.
        unsafe { retire(ring, packet, (stamp(times.0), stamp(times.1))) };
        Step::Advanced
    }

    fn reported_times(&mut self, running: Running) -> (u64, u64) {
        self.kernels_run += u64::from(running.is_kernel);
        let start = match (self.kernel_ahead.filter(|_| running.is_kernel), SETTINGS.overlap) {
            (Some((_, end)), Overlap::Tie) => end,
            (Some((_, end)), Overlap::Partial) => end - 50,
            (Some((start, _)), Overlap::Whole) if self.kernels_run.is_multiple_of(2) => start,
            _ => running.start,
        };
        (start, start + running.length)
    }
}

/// Starts the packet, unless it has not been written yet or is a closed barrier.
unsafe fn begin(gpu: u32, packet: *const Packet, kernels: &mut Kernels) -> Option<Running> {
    // SAFETY: the write index moves before the packet is written, so only the header is read until it is
    // valid. It then says which layout the packet has.
    unsafe {
        let packet_type = (*packet).header.load(Acquire) as u8;
        let can_start = match packet_type {
            INVALID => false,
            BARRIER_AND | BARRIER_OR => (*packet.cast::<Barrier>()).is_open(packet_type == BARRIER_AND),
            VENDOR if (*packet).vendor_format == VENDOR_BARRIER_VALUE => {
                (*packet.cast::<ValueBarrier>()).is_open()
            }
            VENDOR if (*packet).vendor_format == VENDOR_PM4 => {
                kernels.forget(); // the loader follows each load of code with such a cache flush
                true
            }
            _ => true,
        };
        can_start.then(|| {
            let start = clock::now();
            let is_extended = packet_type == VENDOR && (*packet).vendor_format == VENDOR_EXTENDED_DISPATCH;
            let is_kernel = packet_type == KERNEL || is_extended;
            let timing = if is_kernel {
                let dispatch = *packet.cast::<Dispatch>();
                kernels.run(gpu, &if is_extended { dispatch.with_grid_from_clusters() } else { dispatch })
            } else {
                Timing::default()
            };
            Running { start, length: timing.ns.max(NS_PER_TICK), is_kernel, has_zero_times: timing.is_zeroed }
        })
    }
}

unsafe fn retire(ring: &Ring, packet: *const Packet, (start_tick, end_tick): (u64, u64)) {
    // SAFETY: the packet is not read once the read index has moved, nor the signal once it is decremented.
    unsafe {
        let completion = (*packet).completion;
        let properties = ring.read_index.as_ptr().byte_add(PROPERTIES_AFTER_READ_INDEX);
        let is_profiling = AtomicU32::from_ptr(properties.cast()).load(Acquire) & PROPERTY_PROFILING != 0;
        (*packet).header.store(INVALID.into(), Release);
        ring.read_index.fetch_add(1, Release);
        let Some(signal) = completion.as_ref() else { return };
        if is_profiling {
            signal.start.store(start_tick, Relaxed);
            signal.end.store(end_tick, Relaxed);
        }
        let event = (signal.mailbox != 0).then_some(signal.event_id);
        signal.value.fetch_sub(1, SeqCst);
        if let Some(event) = event {
            let _ = driver().events.set(event); // fails if the signal has been destroyed meanwhile
        }
    }
}
