//! The evidence for findings, gathered as the sweep passes.

use super::devices::Gap;
use super::idle::Makeup;
use super::spans::RowId;
use foldhash::HashMap;
use rocprof_rs_plugin_api::view::Event;
use rocprof_rs_plugin_api::{Key, Kind, Value};

/// A kernel shorter than this takes about as long as launching one.
pub const SHORT_KERNEL_NS: u64 = 20_000;
/// A copy smaller than this is dominated by its fixed cost.
pub const SMALL_COPY_BYTES: u64 = 64 << 10;
/// Up to this much of the program's own time before a launch counts as the cost of launching: a framework's
/// dispatch. More is work of its own.
pub const DISPATCH_NS: u64 = 100_000;
const MOST_WAITS: usize = 1 << 16;

/// How often something happened, and the time that it cost.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub count: u64,
    pub ns: u64,
}

impl Cost {
    fn add(&mut self, count: u64, ns: u64) {
        self.count += count;
        self.ns = self.ns.saturating_add(ns);
    }
}

/// Where a thread is in a cycle of allocating, launching and freeing.
#[derive(Clone, Copy, Default)]
struct Cycle {
    has_launched: bool,
    has_freed: bool,
    has_turned: bool,
    /// The allocation calls since the last turn. They count once another turn shows that they are in a loop.
    pending: Cost,
}

#[derive(Default)]
pub struct Symptoms {
    /// Short kernels that were launched one by one, and their own time.
    pub short_kernels: Cost,
    /// The idle time that launching them caused.
    pub launch_idle_ns: u64,
    /// The idle time after each call that waits, by its ranges.
    pub waits: HashMap<(u32, RowId), Cost>,
    pub small_copies: Cost,
    pub small_copy_bytes: u64,
    /// Allocations and frees in loops, and how often those loops turned.
    pub allocations: Cost,
    pub allocation_turns: u64,
    cycles: Vec<Cycle>,
}

fn is_short_kernel(work: &Event) -> bool {
    work.kind == Kind::KERNEL && work.duration() < SHORT_KERNEL_NS && work.parts <= 1
}

fn small(bytes: Option<u64>) -> Option<u64> {
    bytes.filter(|&bytes| bytes < SMALL_COPY_BYTES)
}

impl Symptoms {
    pub fn new(threads: usize) -> Self {
        Self { cycles: vec![Cycle::default(); threads], ..Self::default() }
    }

    #[inline]
    pub fn add_work(&mut self, work: &Event, bytes: Option<u64>) {
        if is_short_kernel(work) {
            self.short_kernels.add(1, work.duration());
        } else if let (Kind::COPY, Some(bytes)) = (work.kind, small(bytes)) {
            self.add_small_copy(work, bytes);
        }
    }

    fn add_small_copy(&mut self, copy: &Event, bytes: u64) {
        self.small_copies.add(1, copy.duration());
        self.small_copy_bytes += bytes;
    }

    /// Charges a gap to at most one symptom, so that the times at stake do not overlap.
    #[inline]
    pub fn add_gap(&mut self, gap: &Gap, makeup: &Makeup, work: &Event, bytes: Option<u64>) {
        let dispatch_ns = if makeup.host_ns <= DISPATCH_NS { makeup.host_ns } else { 0 };
        if work.kind == Kind::COPY && small(bytes).is_some() {
            self.small_copies.add(0, makeup.overhead_ns + dispatch_ns);
        } else if let Some(wait) = makeup.wait {
            // Without the wait, the host's work could have overlapped the device's, but no more than that.
            let ns = makeup.overhead_ns + makeup.host_ns.min(gap.busy_before).max(dispatch_ns);
            if self.waits.len() < MOST_WAITS || self.waits.contains_key(&wait) {
                self.waits.entry(wait).or_default().add(1, ns);
            }
        } else if is_short_kernel(work) && gap.busy_before < SHORT_KERNEL_NS {
            self.launch_idle_ns = self.launch_idle_ns.saturating_add(makeup.overhead_ns + dispatch_ns);
        }
    }

    /// Takes a call that lies in no other.
    #[inline]
    pub fn add_call(&mut self, call: &Event, thread: u32) {
        match call.kind {
            Kind::LAUNCH => self.cycles[thread as usize].has_launched = true,
            Kind::ALLOCATION => self.add_allocation(call, thread),
            // The runtime does some small copies on the CPU, and those have no device record.
            Kind::TRANSFER if call.parts == 0 && call.field(Key::DIRECTION).is_some() => {
                if let Some(bytes) = small(call.field(Key::BYTES).and_then(|bytes| bytes.as_u64())) {
                    self.add_small_copy(call, bytes);
                }
            }
            _ => {}
        }
    }

    /// Setting up allocates many buffers in a row, and tearing down frees them. A loop allocates again after
    /// a launch or a free.
    fn add_allocation(&mut self, call: &Event, thread: u32) {
        let cycle = &mut self.cycles[thread as usize];
        let frees = matches!(call.field(Key::BYTES), Some(Value::Signed(bytes)) if bytes < 0);
        if !frees && (cycle.has_launched || cycle.has_freed) {
            if cycle.has_turned {
                self.allocations.add(cycle.pending.count, cycle.pending.ns);
            }
            self.allocation_turns += 1;
            *cycle = Cycle { has_turned: true, ..Cycle::default() };
        }
        cycle.has_freed |= frees;
        cycle.pending.add(1, call.duration());
    }
}
