//! The figures behind a page's charts, in a size that does not depend on the capture's.

use super::flames::{Flame, Flames};
use crate::analysis::{Ranks, Steps, is_memory_counter};
use crate::render::shorten::elide;
use crate::text::printable;
use crate::view::Facts;
use anyhow::Result;
use rocprof_rs_plugin_api::view::{Catalog, Event, NONE, Source};
use rocprof_rs_plugin_api::{Kind, Shape};
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// The run is cut into so many slices for all GPUs together, and no more than the second for one.
const SLICES: (usize, usize) = (1 << 17, 1 << 15);
const MOST_GPUS: usize = 64;
const MEMORY_SLICES: usize = 1024;
const MOST_RANK_CELLS: usize = 512;

#[derive(Clone, Debug)]
pub struct Charts {
    pub(super) timeline: Timeline,
    pub(super) flames: Vec<Flame>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Timeline {
    /// Since the run began.
    begin_ns: u64,
    length_ns: u64,
    gpus: Vec<Gpu>,
    gpus_left_out: usize,
}

#[derive(Clone, Debug, Serialize)]
struct Gpu {
    name: String,
    /// For each slice. It is empty if some work is left out, since the rest would pass for idle time.
    busy_percent: Vec<u8>,
    /// The most that was held in each slice; empty if nothing ever was.
    memory_kib: Vec<u64>,
}

struct Lane {
    busy_ns: Vec<u64>,
    busy_until: u64,
    /// By a counter's track.
    held: BTreeMap<u32, u64>,
    memory: Vec<u64>,
}

/// The selected period, in equal slices.
#[derive(Clone, Copy)]
struct Slices {
    begin: u64,
    length: u64,
    count: usize,
}

impl Slices {
    fn at(&self, time: u64) -> usize {
        let place =
            u128::from(time.saturating_sub(self.begin)) * self.count as u128 / u128::from(self.length);
        place.min(self.count as u128 - 1) as usize
    }

    fn start_of(&self, slice: usize) -> u64 {
        self.begin + (slice as u128 * u128::from(self.length)).div_ceil(self.count as u128) as u64
    }
}

impl Lane {
    fn add_work(&mut self, work: &Event, slices: Slices) {
        let begin = work.begin.max(self.busy_until);
        self.busy_until = self.busy_until.max(work.end);
        for slice in slices.at(begin)..=slices.at(work.end) {
            let (from, to) = (begin.max(slices.start_of(slice)), work.end.min(slices.start_of(slice + 1)));
            self.busy_ns[slice] += to.saturating_sub(from);
        }
    }

    fn hold_until(&mut self, slice: usize) {
        let held = crate::analysis::sum(self.held.values().copied());
        self.memory.resize(self.memory.len().max(slice + 1), held);
        self.memory[slice] = self.memory[slice].max(held);
    }
}

impl Charts {
    /// Scans `source` once.
    pub fn of(source: &dyn Source, facts: &Facts) -> Result<Self> {
        let catalog = source.catalog();
        let mut devices: Vec<_> = catalog.tracks.iter().map(|track| (track.process, track.device)).collect();
        devices.retain(|&(process, device)| process != NONE && device != NONE);
        devices.sort_unstable();
        let mut order = Vec::new();
        devices.iter().for_each(|&(_, device)| order.extend((!order.contains(&device)).then_some(device)));
        let gpus_left_out = order.len().saturating_sub(MOST_GPUS);
        order.truncate(MOST_GPUS);

        let (begin, length) = (catalog.begin, catalog.end.saturating_sub(catalog.begin).max(1));
        let slices = Slices { begin, length, count: (SLICES.0 / order.len().max(1)).min(SLICES.1) };
        let coarse = Slices { count: MEMORY_SLICES, ..slices };
        let lane = || Lane {
            busy_ns: vec![0; slices.count],
            busy_until: 0,
            held: BTreeMap::new(),
            memory: Vec::new(),
        };
        let mut lanes: BTreeMap<_, _> = order.iter().map(|&device| (device, lane())).collect();
        let mut flames = Flames::default();
        source.scan(&mut |batch| {
            flames.begin(batch);
            for event in batch.events.iter() {
                let track = &catalog.tracks[event.track as usize];
                if track.counts_cycles {
                    continue;
                }
                flames.add(batch, event);
                let Some(lane) = lanes.get_mut(&track.device) else { continue };
                match (event.shape, event.kind) {
                    (Shape::SPAN, Kind::KERNEL | Kind::COMMUNICATION | Kind::COPY | Kind::FILL) => {
                        lane.add_work(event, slices);
                    }
                    (Shape::COUNTER, _) if is_memory_counter(event, catalog) => {
                        lane.hold_until(coarse.at(event.begin));
                        lane.held.insert(event.track, event.value as u64);
                        lane.hold_until(coarse.at(event.begin));
                    }
                    _ => {}
                }
            }
            true
        })?;

        let gpu = |&device: &u32| {
            let mut lane = lanes.remove(&device)?;
            if !lane.held.is_empty() {
                lane.hold_until(MEMORY_SLICES - 1);
            }
            // The least work must show.
            let percent =
                |&ns: &u64| (100.0 * ns as f64 * slices.count as f64 / length as f64).ceil().min(100.0) as u8;
            let is_shown = lane.busy_until > 0 && !facts.hides_work_of(device);
            Some(Gpu {
                name: name_of(catalog, device, &devices),
                busy_percent: lane.busy_ns.iter().filter(|_| is_shown).map(percent).collect(),
                memory_kib: lane.memory.iter().map(|bytes| bytes.div_ceil(1024).min(1 << 40)).collect(),
            })
        };
        let gpus = order.iter().filter_map(gpu).collect();
        let timeline = Timeline {
            begin_ns: begin.saturating_sub(facts.run_begin),
            length_ns: length,
            gpus,
            gpus_left_out,
        };
        Ok(Self { timeline, flames: flames.finish(catalog) })
    }
}

/// A name as a chart shows it.
pub fn label(name: &str) -> String {
    const WIDTH: usize = 100;
    elide(&printable(name), WIDTH).chars().take(WIDTH).collect()
}

fn name_of(catalog: &Catalog, device: u32, users: &[(u32, u32)]) -> String {
    let mut users = users.iter().filter(|user| user.1 == device);
    let rank = users.find_map(|user| catalog.processes[user.0 as usize].rank.into_option());
    label(&crate::render::gpu_name(&catalog.tracks[device as usize].name, rank.as_slice()))
}

pub fn step_series(side: &str, steps: &Steps) -> Value {
    json!({ "side": side, "ns": steps.series_ns, "stride": steps.series_stride, "median_ns": steps.median_ns, "warm_up": steps.warm_up_count })
}

/// The times of each rank. Of very many, neighbours share a cell, which shows the greatest.
pub fn heat_map(ranks: &Ranks) -> Value {
    let cells = || ranks.each.chunks(ranks.each.len().div_ceil(MOST_RANK_CELLS));
    let names = cells().map(|cell| match cell {
        [first, .., last] => format!("{}-{}", first.rank, last.rank),
        _ => cell[0].rank.to_string(),
    });
    let times = ranks.figures.iter().filter(|figure| figure.name.ends_with("_ns") && figure.spread.max > 0);
    let rows = times.map(|figure| {
        let values = cells().map(|cell| cell.iter().map(figure.of_rank).max());
        json!({ "name": figure.title, "median_ns": figure.spread.median, "ns": Vec::from_iter(values) })
    });
    json!({ "names": Vec::from_iter(names), "rows": Vec::from_iter(rows) })
}
