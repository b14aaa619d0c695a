//! The evidence for findings, gathered from the steady state as the sweep passes.
//!
//! A symptom costs what a GPU idles because of it. Each nanosecond of a gap goes to at most one symptom, and GPUs
//! that wait for each other share their gaps, so that the costs never add up to more than the run.

use super::devices::Gap;
use super::spans::RowId;
use super::threads::{Activity, Effect, Thread};
use foldhash::HashMap;
use rocprof_rs_plugin_api::view::Event;
use rocprof_rs_plugin_api::{Key, Kind, Value};
use std::hash::Hash;

/// A kernel shorter than this takes about as long as launching one.
pub const SHORT_KERNEL_NS: u64 = 20_000;
/// A copy smaller than this is dominated by its fixed cost.
pub const SMALL_COPY_BYTES: u64 = 64 << 10;
/// So many small copies in a row could be one. A few are a step's separate inputs.
const ROW_OF_COPIES: u64 = 16;
/// Up to this much of the program's own time before a launch counts as the cost of launching: a framework's
/// dispatch. More is work of its own.
pub const DISPATCH_NS: u64 = 100_000;
/// A kernel's first launch that takes longer than this is loading or compiling it.
const FIRST_USE_NS: u64 = 1_000_000;
const MOST_PLACES: usize = 1 << 16;

/// How often something happened, and the time that it cost.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub count: u64,
    pub ns: u64,
}

impl Cost {
    pub fn add(&mut self, count: u64, ns: u64) {
        self.count += count;
        self.ns = self.ns.saturating_add(ns);
    }
}

/// A call that waits, by its ranges.
pub type Wait = (u32, RowId);

/// What a GPU idled during the program's own work in one range.
#[derive(Default)]
pub struct HostWork {
    pub cost: Cost,
    /// The part that the GPU's work would have hidden but for a wait, and the latest such wait.
    pub hideable: Option<(Wait, u64)>,
}

/// Where a thread is in a cycle of allocating, launching and freeing.
#[derive(Clone, Copy, Default)]
struct Cycle {
    has_launched: bool,
    has_freed: bool,
}

#[derive(Clone, Default)]
pub struct Gpu {
    /// From its first steady work to its last.
    pub active_ns: u64,
    pub busy_ns: u64,
    busy_until: u64,
    /// By the device that it waited for.
    pub waited: HashMap<u32, Cost>,
    /// The lowest of the devices that it takes turns with, which keeps `charged_until` for all of them.
    pub team: u32,
    charged_until: u64,
    /// The small copies that were its latest work.
    row: Cost,
    row_bytes: u64,
    has_only_uploaded: bool,
}

#[derive(Default)]
pub struct Symptoms {
    pub gpus: Vec<Gpu>,
    /// Short kernels that were launched one by one, and their own time.
    pub short_kernels: Cost,
    /// The idle time that launching them caused.
    pub launch_idle_ns: u64,
    /// The idle time after each call that waits.
    pub waits: HashMap<Wait, Cost>,
    /// By range.
    pub host_work: HashMap<u32, HostWork>,
    pub small_copies: Cost,
    pub small_copy_bytes: u64,
    /// Allocations and frees, the idle time during them, and how often their loops turned.
    pub allocations: Cost,
    pub allocation_turns: u64,
    /// What kept the GPUs idle while kernels were launched for the first time.
    pub first_use_ns: u64,
    /// The idle time by what the launching thread did; `None` once it had launched.
    pub idle: HashMap<Option<Activity>, Cost>,
    cycles: Vec<Cycle>,
    /// The program's own time in the latest gap, by range.
    own_code: Vec<(u32, u64)>,
}

/// What a gap was made of, besides the program's own code.
#[derive(Default)]
struct Makeup {
    /// In calls that wait or submit, and in the queue.
    overhead_ns: u64,
    submitting_ns: u64,
    allocating_ns: u64,
    wait: Option<Wait>,
}

fn is_short_kernel(work: &Event) -> bool {
    work.kind == Kind::KERNEL && work.duration() < SHORT_KERNEL_NS && work.parts <= 1
}

fn small(copy: &Event) -> Option<u64> {
    copy.field(Key::BYTES)?.as_u64().filter(|&bytes| bytes < SMALL_COPY_BYTES)
}

fn small_copy(work: &Event) -> Option<u64> {
    (work.kind == Kind::COPY).then(|| small(work)).flatten()
}

fn place_in<K: Hash + Eq, V: Default>(places: &mut HashMap<K, V>, key: K) -> Option<&mut V> {
    (places.len() < MOST_PLACES || places.contains_key(&key)).then(|| places.entry(key).or_default())
}

impl Symptoms {
    pub fn new(threads: usize, devices: usize) -> Self {
        let gpus = (0..devices as u32).map(|team| Gpu { team, ..Gpu::default() }).collect();
        Self { gpus, cycles: vec![Cycle::default(); threads], ..Self::default() }
    }

    /// Takes the work after the gap that it ends.
    #[inline]
    pub fn add_work(&mut self, work: &Event, device: u32) {
        let gpu = &mut self.gpus[device as usize];
        let busy_ns = work.end.saturating_sub(work.begin.max(gpu.busy_until));
        gpu.busy_until = gpu.busy_until.max(work.end);
        gpu.busy_ns += busy_ns;
        gpu.active_ns += busy_ns;
        let Some(bytes) = small_copy(work) else {
            (gpu.row, gpu.row_bytes, gpu.has_only_uploaded) = Default::default();
            if is_short_kernel(work) {
                self.short_kernels.add(1, work.duration());
            }
            return;
        };
        gpu.has_only_uploaded =
            work.field(Key::DIRECTION).and_then(|to| to.as_str()) != Some("device_to_host");
        gpu.row.add(1, busy_ns);
        gpu.row_bytes += bytes;
        if gpu.row.count >= ROW_OF_COPIES {
            self.small_copies.add(if gpu.row.count == ROW_OF_COPIES { ROW_OF_COPIES } else { 1 }, gpu.row.ns);
            self.small_copy_bytes += gpu.row_bytes;
            (gpu.row.ns, gpu.row_bytes) = (0, 0);
        }
    }

    /// Takes the part of a gap in which its device waited for `other`.
    pub fn add_turn(&mut self, gap: &Gap, other: u32) {
        let gpu = &mut self.gpus[gap.device as usize];
        gpu.active_ns += gap.end - gap.begin;
        gpu.waited.entry(other).or_default().add(1, gap.end - gap.begin);
        let teams = [gpu.team, self.gpus[other as usize].team];
        if teams[0] != teams[1] {
            let members = self.gpus.iter_mut().filter(|gpu| teams.contains(&gpu.team));
            members.for_each(|gpu| gpu.team = teams[0].min(teams[1]));
        }
    }

    /// Takes any other part. The history of `thread`, which launched `work`, is complete.
    #[inline]
    pub fn add_gap(&mut self, gap: &Gap, work: &Event, thread: Option<&Thread>, is_first_use: bool) {
        self.gpus[gap.device as usize].active_ns += gap.end - gap.begin;
        let team = self.gpus[gap.device as usize].team;
        let charged_until = &mut self.gpus[team as usize].charged_until;
        let begin = gap.begin.max(*charged_until).min(gap.end);
        *charged_until = gap.end.max(*charged_until);
        let Some((thread, launch)) = thread.zip(work.launch) else { return };
        let Makeup { mut overhead_ns, submitting_ns, allocating_ns, wait } =
            self.take_apart(thread, begin, launch.end.clamp(begin, gap.end), gap.end);
        if is_first_use && submitting_ns > FIRST_USE_NS {
            self.first_use_ns += submitting_ns;
            overhead_ns -= submitting_ns;
        }
        let gpu = &mut self.gpus[gap.device as usize];
        // A wait for a small upload is part of that copy's cost.
        let wait = wait.filter(|_| !gpu.has_only_uploaded);
        if self.own_code.iter().map(|&(_, ns)| ns).sum::<u64>() <= DISPATCH_NS {
            overhead_ns += self.own_code.drain(..).map(|(_, ns)| ns).sum::<u64>();
        }
        let mut hideable_ns = gap.busy_before;
        for (path, ns) in self.own_code.drain(..) {
            let Some(host) = place_in(&mut self.host_work, path) else { continue };
            host.cost.add(1, ns);
            if let Some(wait) = wait {
                host.hideable = Some((wait, host.hideable.map_or(0, |(_, ns)| ns) + ns.min(hideable_ns)));
                hideable_ns = hideable_ns.saturating_sub(ns);
            }
        }
        if small_copy(work).is_some() {
            gpu.row.ns += overhead_ns;
        } else if let Some(wait) = wait {
            place_in(&mut self.waits, wait).into_iter().for_each(|cost| cost.add(1, overhead_ns));
        } else if allocating_ns > 0 {
            self.allocations.add(0, overhead_ns);
        } else if is_short_kernel(work) && gap.busy_before < SHORT_KERNEL_NS && !gpu.has_only_uploaded {
            self.launch_idle_ns = self.launch_idle_ns.saturating_add(overhead_ns);
        }
        self.allocations.add(0, allocating_ns);
    }

    #[inline]
    fn take_apart(&mut self, thread: &Thread, begin: u64, launched: u64, end: u64) -> Makeup {
        let mut makeup = Makeup { overhead_ns: end - launched, ..Makeup::default() };
        if launched < end {
            self.idle.entry(None).or_default().add(1, end - launched);
        }
        for (activity, ns) in thread.history.between(begin, launched) {
            place_in(&mut self.idle, Some(activity)).into_iter().for_each(|cost| cost.add(1, ns));
            match activity.call {
                Some((call, Effect::Waits)) => {
                    makeup.wait = Some((activity.path, call));
                    makeup.overhead_ns += ns;
                }
                Some((_, Effect::Submits)) => {
                    makeup.submitting_ns += ns;
                    makeup.overhead_ns += ns;
                }
                Some((_, Effect::Allocates)) => makeup.allocating_ns += ns,
                Some((_, Effect::Other)) => {}
                None => self.own_code.push((activity.path, ns)),
            }
        }
        self.own_code.sort_unstable();
        self.own_code.dedup_by(|next, kept| {
            kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
            next.0 == kept.0
        });
        makeup
    }

    /// Takes a call that lies in no other.
    #[inline]
    pub fn add_call(&mut self, call: &Event, thread: u32) {
        let cycle = &mut self.cycles[thread as usize];
        match call.kind {
            Kind::LAUNCH => cycle.has_launched = true,
            // Setting up allocates many buffers in a row, and tearing down frees them. A loop allocates again
            // after a launch or a free.
            Kind::ALLOCATION => {
                let frees = matches!(call.field(Key::BYTES), Some(Value::Signed(bytes)) if bytes < 0);
                if !frees && (cycle.has_launched || cycle.has_freed) {
                    self.allocation_turns += 1;
                    *cycle = Cycle::default();
                }
                cycle.has_freed |= frees;
                self.allocations.add(1, 0);
            }
            _ => {}
        }
    }
}
