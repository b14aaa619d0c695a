//! Each GPU's memory: its peak, what was alive then, what was never freed, and what could not be had.
//!
//! A counter says how much a process holds on a GPU. The allocation call during which it rises by the same size
//! says which allocation that is, and in which ranges.

use super::sum;
use crate::view::Facts;
use foldhash::HashMap;
use rocprof_rs_plugin_api::Key;
use rocprof_rs_plugin_api::view::{Catalog, Event, NONE};
use serde::Serialize;
use std::cmp::Reverse;

/// The domain of the counters, each on a track under its GPU.
const DOMAIN: &str = "device_memory";
const LISTED: usize = 20;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Memory {
    pub failed_count: u64,
    /// The first ones.
    pub failed: Vec<FailedAllocation>,
    pub gpus: Vec<GpuMemory>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FailedAllocation {
    pub call: String,
    pub bytes: u64,
    /// Since the run began.
    pub begin_ns: u64,
    pub ranges: Vec<String>,
    pub rank: Option<u32>,
    /// What its process held on all GPUs then.
    pub held_bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct GpuMemory {
    pub name: String,
    /// The ranks that held some of it.
    pub ranks: Vec<u32>,
    pub peak_bytes: u64,
    /// Since the run began.
    pub peak_at_ns: u64,
    /// The greatest first.
    pub at_peak: Vec<Allocations>,
    /// What was still held when the selected part ended.
    pub unfreed_bytes: u64,
    pub unfreed: Vec<Allocations>,
}

/// Allocations of one size that were made in the same ranges.
#[derive(Clone, Debug, Serialize)]
pub struct Allocations {
    pub ranges: Vec<String>,
    /// Of each.
    pub bytes: u64,
    pub count: u64,
}

#[derive(Clone, Copy)]
struct Allocation {
    bytes: u64,
    path: u32,
    made: u64,
}

#[derive(Default)]
struct Gpu {
    held: u64,
    peak: (u64, u64),
    /// By process and address.
    alive: HashMap<(u32, u64), Allocation>,
    /// Those that were alive at the peak, and are no longer.
    freed_since_peak: Vec<Allocation>,
}

impl Gpu {
    fn free(&mut self, key: (u32, u64)) {
        self.freed_since_peak.extend(self.alive.remove(&key).filter(|each| each.made <= self.peak.1));
    }
}

struct Call {
    end: u64,
    process: u32,
    address: u64,
    bytes: u64,
    path: u32,
}

#[derive(Default)]
pub struct Holdings {
    /// By the track of the device.
    gpus: HashMap<u32, Gpu>,
    /// By a counter's track, its latest value.
    counters: HashMap<u32, u64>,
    /// The allocation calls that have not returned.
    calls: Vec<Call>,
    failed_count: u64,
    failed: Vec<(u32, FailedAllocation)>,
}

/// Whether a counter's event says how much memory a process holds on a GPU.
pub fn is_memory_counter(counter: &Event, catalog: &Catalog) -> bool {
    catalog.operations[counter.operation as usize].domain == DOMAIN
        && catalog.tracks[counter.track as usize].device != NONE
}

impl Holdings {
    pub fn add_call(&mut self, call: &Event, catalog: &Catalog) {
        let process = catalog.tracks[call.track as usize].process;
        let number = |key| call.field(key).and_then(|value| value.as_u64());
        if let Some(bytes) = number(Key::REQUESTED_BYTES) {
            return self.add_failure(call, bytes, process, catalog);
        }
        let Some(address) = number(Key::ADDRESS) else { return };
        match number(Key::BYTES) {
            Some(bytes) => {
                self.calls.retain(|other| other.end >= call.begin);
                self.calls.push(Call { end: call.end, process, address, bytes, path: call.path });
            }
            // The size of what is freed is negative.
            None => self.gpus.values_mut().for_each(|gpu| gpu.free((process, address))),
        }
    }

    fn add_failure(&mut self, call: &Event, bytes: u64, process: u32, catalog: &Catalog) {
        self.failed_count += 1;
        if self.failed.len() < LISTED {
            let own =
                self.counters.iter().filter(|&(&track, _)| catalog.tracks[track as usize].process == process);
            let failure = FailedAllocation {
                call: call.name.into(),
                bytes,
                begin_ns: call.begin,
                ranges: Vec::new(),
                rank: catalog.processes.get(process as usize).and_then(|process| process.rank.into()),
                held_bytes: sum(own.map(|(_, &bytes)| bytes)),
            };
            self.failed.push((call.path, failure));
        }
    }

    pub fn add_counter(&mut self, counter: &Event, catalog: &Catalog) {
        if !is_memory_counter(counter, catalog) {
            return;
        }
        let (track, time, value) =
            (&catalog.tracks[counter.track as usize], counter.begin, counter.value as u64);
        let (gpu, earlier) =
            (self.gpus.entry(track.device).or_default(), self.counters.insert(counter.track, value));
        let change = value.wrapping_sub(earlier.unwrap_or(0)) as i64;
        gpu.held = gpu.held.wrapping_add_signed(change);
        // The first value of a recording includes what was allocated before it began.
        let is_its_cause = |call: &Call| {
            let fits = call.bytes as i64 == change || earlier.is_none() && call.bytes < value;
            call.process == track.process && call.end >= time && fits
        };
        if let Some(place) = self.calls.iter().position(is_its_cause) {
            let Call { process, address, bytes, path, .. } = self.calls.swap_remove(place);
            gpu.free((process, address));
            gpu.alive.insert((process, address), Allocation { bytes, path, made: time });
        } else if value == 0 {
            // A reset frees everything at once.
            let own: Vec<_> = gpu.alive.keys().copied().filter(|key| key.0 == track.process).collect();
            own.into_iter().for_each(|key| gpu.free(key));
        }
        if gpu.held > gpu.peak.0 {
            gpu.peak = (gpu.held, time);
            gpu.freed_since_peak.clear();
        }
    }

    /// `ranges` names those of a path.
    pub fn finish(self, catalog: &Catalog, facts: &Facts, ranges: impl Fn(u32) -> Vec<String>) -> Memory {
        let run_begin = facts.run_begin;
        // An allocation whose release was not seen would pass for one that is alive.
        let has_resumed =
            facts.edges.iter().skip_while(|edge| edge.is_recording).any(|edge| edge.is_recording);
        let lacks_calls =
            facts.omits.calls || facts.omits.calls_outside_ranges || facts.dropped > 0 || has_resumed;
        let listed = if lacks_calls { 0 } else { LISTED };
        let grouped = |allocations: &mut dyn Iterator<Item = &Allocation>| {
            let mut counts = HashMap::<_, u64>::default();
            allocations.for_each(|each| *counts.entry((each.bytes, each.path)).or_default() += 1);
            let mut groups: Vec<_> = counts.into_iter().collect();
            groups.sort_by_key(|&((bytes, path), count)| (Reverse(bytes.saturating_mul(count)), bytes, path));
            let row = |((bytes, path), count)| Allocations { ranges: ranges(path), bytes, count };
            groups.into_iter().take(listed).map(row).collect()
        };
        let mut ranks = HashMap::<u32, Vec<u32>>::default();
        for track in self.counters.keys().map(|&track| &catalog.tracks[track as usize]) {
            let rank =
                catalog.processes.get(track.process as usize).and_then(|process| process.rank.into_option());
            ranks.entry(track.device).or_default().extend(rank);
        }
        let mut gpus = Vec::new();
        for (device, gpu) in self.gpus.iter().filter(|(_, gpu)| gpu.peak.0 > 0) {
            let mut ranks = ranks.remove(device).unwrap_or_default();
            ranks.sort_unstable();
            ranks.dedup();
            let still_alive = gpu.alive.values().filter(|each| each.made <= gpu.peak.1);
            gpus.push(GpuMemory {
                name: catalog.tracks[*device as usize].name.into(),
                ranks,
                peak_bytes: gpu.peak.0,
                peak_at_ns: gpu.peak.1.saturating_sub(run_begin),
                at_peak: grouped(&mut still_alive.chain(&gpu.freed_since_peak)),
                unfreed_bytes: gpu.held,
                unfreed: grouped(&mut gpu.alive.values()),
            });
        }
        gpus.sort_by_key(|gpu| (Reverse(gpu.peak_bytes), gpu.ranks.clone(), gpu.name.clone()));
        let failure = |(path, failure): (u32, FailedAllocation)| FailedAllocation {
            ranges: ranges(path),
            begin_ns: failure.begin_ns.saturating_sub(run_begin),
            ..failure
        };
        Memory {
            failed_count: self.failed_count,
            failed: self.failed.into_iter().map(failure).collect(),
            gpus,
        }
    }
}
