//! The program's allocations, and the domain `device_memory`: a counter of the bytes in use on each GPU.

use crate::runtime::devices::Device;
use crate::sync::lock;
use foldhash::HashMap;
use rocprof_rs_plugin_api::{Field, Key, Kind, Operation, Track, TrackSpec, now};
use std::sync::Mutex;

#[derive(Default)]
struct Ledger {
    /// By address: the size, and the GPU if the counter follows it.
    allocations: HashMap<u64, (u64, Option<&'static Device>)>,
    /// By node: the bytes in use, and their track.
    in_use: HashMap<u32, (u64, Track)>,
}

pub struct Memory {
    counter: Operation,
    ledger: Mutex<Ledger>,
}

impl Memory {
    pub fn new() -> Self {
        let unit = [Field::new(Key::UNIT, "bytes")];
        let counter = Operation::with_fields("device_memory", "Device memory in use", Kind::COUNTER, &unit);
        Self { counter, ledger: Mutex::default() }
    }

    pub fn allocate(&self, address: u64, bytes: u64, gpu: Option<&'static Device>) {
        // A pool hands an address out again if we missed its release.
        self.free(address);
        lock(&self.ledger).allocations.insert(address, (bytes, gpu));
        gpu.inspect(|gpu| self.count(gpu, |in_use| in_use.saturating_add(bytes)));
    }

    /// Returns the allocation's size, if it is known.
    pub fn free(&self, address: u64) -> Option<u64> {
        let (bytes, gpu) = lock(&self.ledger).allocations.remove(&address)?;
        gpu.inspect(|gpu| self.count(gpu, |in_use| in_use.saturating_sub(bytes)));
        Some(bytes)
    }

    pub fn reset(&self, gpu: &Device) {
        lock(&self.ledger)
            .allocations
            .retain(|_, (_, owner)| owner.is_none_or(|owner| owner.node != gpu.node));
        self.count(gpu, |_| 0);
    }

    /// States the current values, which may have changed while nothing was recorded.
    pub fn restate(&self) {
        let (time, values): (_, Vec<_>) = {
            let ledger = lock(&self.ledger);
            (now(), ledger.in_use.values().copied().collect())
        };
        values
            .into_iter()
            .for_each(|(bytes, track)| self.counter.event().on(track).at(time).counter(bytes as f64));
    }

    fn count(&self, gpu: &Device, change: impl FnOnce(u64) -> u64) {
        // The time is read under the lock, so that the values of several threads are in order.
        let (time, bytes, track) = {
            let in_use = &mut lock(&self.ledger).in_use;
            let (bytes, track) =
                in_use.entry(gpu.node).or_insert_with(|| (0, TrackSpec::lane(gpu.track, "Memory").define()));
            *bytes = change(*bytes);
            (now(), *bytes, *track)
        };
        self.counter.event().on(track).at(time).counter(bytes as f64);
    }
}
