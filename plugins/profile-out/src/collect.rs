//! Adds up the view's samples and device work, in one scan.

use crate::profile::{Level, Profile, ROOT, Subject, Total};
use foldhash::HashMap;
use rocprof_rs_plugin_api::view::{Batch, Event, NONE, View};
use rocprof_rs_plugin_api::{Kind, Result, Shape};

const DEVICE_WORK: [Kind; 4] = [Kind::KERNEL, Kind::COMMUNICATION, Kind::COPY, Kind::FILL];

/// The count and the nanoseconds for each stack and track.
#[derive(Default)]
struct Totals(HashMap<(u32, u32), (u64, u64)>);

impl Totals {
    fn add(&mut self, stack: u32, track: u32, nanoseconds: u64) {
        let total = self.0.entry((stack, track)).or_default();
        *total = (total.0 + 1, total.1.saturating_add(nanoseconds));
    }

    fn sorted(self) -> Vec<Total> {
        let total = |((stack, track), (count, nanoseconds))| Total { stack, track, count, nanoseconds };
        let mut totals: Vec<_> =
            self.0.into_iter().map(total).filter(|total| total.nanoseconds > 0).collect();
        totals.sort_unstable_by_key(|total| (total.stack, total.track));
        totals
    }
}

/// The ranges that device work was launched in, with that work as leaves.
struct WorkTree {
    levels: Vec<Level<'static>>,
    /// For each path of the view, its level and the last batch that its name was taken from.
    ranges: HashMap<u32, (u32, u64)>,
    /// By name, then by the level of the range.
    work: HashMap<String, HashMap<u32, u32>>,
    batch_number: u64,
}

impl WorkTree {
    fn add_level(levels: &mut Vec<Level>, parent: u32, name: &str) -> u32 {
        levels.push(Level { parent, name: name.to_owned().into(), ..Default::default() });
        levels.len() as u32 - 1
    }

    /// A range's name turns from `step 1` into `step *` during the scan, so each batch is asked anew.
    fn range(&mut self, path: u32, batch: &Batch) -> u32 {
        let current =
            |path| self.ranges.get(&path).filter(|range| range.1 == self.batch_number).map(|range| range.0);
        let (mut stale, mut outer) = (Vec::new(), path);
        while outer != NONE && current(outer).is_none() {
            stale.push(outer);
            outer = batch.paths[outer as usize].parent;
        }
        let parent = current(outer).unwrap_or(ROOT);
        stale.into_iter().rev().fold(parent, |parent, path| {
            let name = batch.groups[batch.paths[path as usize].group as usize].as_str();
            let range = self
                .ranges
                .entry(path)
                .or_insert_with(|| (Self::add_level(&mut self.levels, parent, name), 0));
            range.1 = self.batch_number;
            name.clone_into(self.levels[range.0 as usize].name.to_mut());
            range.0
        })
    }

    fn stack_of(&mut self, event: &Event, batch: &Batch) -> u32 {
        let (range, name) = (self.range(event.path, batch), event.name.as_str());
        if let Some(&known) = self.work.get(name).and_then(|by_range| by_range.get(&range)) {
            return known;
        }
        let level = Self::add_level(&mut self.levels, range, name);
        self.work.entry(name.into()).or_default().insert(range, level);
        level
    }
}

/// The profiles of the CPU and of the GPU.
pub fn profiles(view: View<'_>) -> Result<(Profile<'_>, Profile<'_>)> {
    let catalog = view.catalog();
    let (mut cpu, mut gpu) = (Totals::default(), Totals::default());
    let (ranges, work) = Default::default();
    let mut tree = WorkTree { levels: vec![Level::default()], ranges, work, batch_number: 0 };
    view.scan(|batch| {
        tree.batch_number += 1;
        for event in batch.events.iter() {
            if event.shape == Shape::SAMPLE && (event.stack.0 as usize) < catalog.frames.len() {
                cpu.add(event.stack.0, event.track, event.value as u64);
            } else if event.shape == Shape::SPAN && DEVICE_WORK.contains(&event.kind) {
                gpu.add(tree.stack_of(event, batch), event.track, event.duration());
            }
        }
        Ok(())
    })?;
    let frames = catalog.frames.as_slice().iter().map(|frame| Level {
        parent: frame.caller.0,
        name: frame.function.as_str().into(),
        file: frame.file.as_str(),
        line: frame.line,
        module: frame.module.as_str(),
        offset: frame.offset,
    });
    Ok((
        Profile { subject: Subject::Cpu, catalog, levels: frames.collect(), totals: cpu.sorted() },
        Profile { subject: Subject::Gpu, catalog, levels: tree.levels, totals: gpu.sorted() },
    ))
}
