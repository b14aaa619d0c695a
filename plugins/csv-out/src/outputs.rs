//! The sets of files, one for each process or name given with `-o`.
//!
//! A thousand ranks have more files than may be open at once, so rows gather in memory and a file is open
//! only while they are appended to it.

use crate::row::{Row, header};
use crate::traces::{self, Entry, Layout, Sheet, Site};
use crate::{agents, statistics};
use foldhash::HashMap;
use rocprof_rs_plugin_api::anyhow::Context;
use rocprof_rs_plugin_api::view::{Batch, Catalog, Event, ProcessInfo};
use rocprof_rs_plugin_api::{Export, Kind, Result, Severity, Shape, Statistics};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;

/// A file is written to once this much is waiting, which still fits the processor's cache.
const ONE_BUFFER: usize = 256 << 10;
const ALL_BUFFERS: usize = 32 << 20;
/// About a million names. PyTorch gives every call of an operator a name of its own.
const ROOM_FOR_NAMES: usize = 128 << 20;
/// More sets than these are announced in one line.
const SETS_ANNOUNCED: usize = 3;

#[derive(Default)]
struct Trace {
    pending: Vec<u8>,
    rows: u64,
    /// The number and the durations of each name. Only kernels and statistics need them.
    names: HashMap<Box<str>, (u64, Statistics)>,
}

struct FileSet<'a> {
    /// What its files' names begin with.
    prefix: String,
    host: &'a str,
    /// One for each sheet.
    traces: Vec<Trace>,
}

pub struct Outputs<'a> {
    catalog: &'a Catalog<'a>,
    has_statistics: bool,
    sites: Vec<Site>,
    /// The first is that of allocations, which are calls as well.
    sheets: Vec<Sheet>,
    /// For each operation, its sheet and the first cell of its rows.
    routes: Vec<Option<(usize, String)>>,
    sets: Vec<FileSet<'a>>,
    set_of_process: Vec<usize>,
    /// The capacity of all buffers.
    buffered: usize,
    room_for_names: usize,
}

/// rocprofv3's default for `-o` is `%hostname%/%pid%`.
fn prefix(process: &ProcessInfo) -> String {
    match process.output_name.as_str() {
        "" => format!("{}/{}", traces::file_name(&process.host), process.pid),
        name => name.into(),
    }
}

fn append(job: &Export, prefix: &str, name: &str, content: &[u8]) -> Result<()> {
    let name = format!("{prefix}_{name}.csv");
    let file = File::options().create(true).append(true).open(job.path(&name)?);
    file.and_then(|mut file| file.write_all(content)).with_context(|| format!("cannot write {name:?}"))
}

impl Trace {
    fn flush(&mut self, job: &Export, prefix: &str, sheet: &Sheet) -> Result<()> {
        if !self.pending.is_empty() {
            append(job, prefix, &format!("{}_trace", sheet.stem), &self.pending)?;
            self.pending.clear();
        }
        Ok(())
    }

    /// Adds the event to the statistics of `name`, and returns that name's number. A new name takes from `room`;
    /// once that is spent, `fallback` stands in for it.
    #[inline]
    fn count(&mut self, event: &Event, name: &str, fallback: Option<&str>, room: &mut usize) -> u64 {
        let next = self.names.len() as u64 + 1;
        let (number, statistics) = match self.names.get_mut(name) {
            Some(known) => known,
            None if *room == 0
                && let Some(fallback) = fallback =>
            {
                return self.count(event, fallback, None, room);
            }
            None => {
                *room = room.saturating_sub(name.len() + size_of::<(Box<str>, u64, Statistics)>());
                self.names.entry(name.into()).or_insert((next, Statistics::default()))
            }
        };
        statistics.add(event.duration() as f64);
        *number
    }
}

impl<'a> Outputs<'a> {
    pub fn new(catalog: &'a Catalog<'a>, has_statistics: bool) -> Self {
        let mut sheets = vec![Sheet::allocations()];
        let route = |operation| {
            let (sheet, first_cell) = Sheet::of(catalog, operation)?;
            let index = sheets.iter().position(|other| *other == sheet).unwrap_or(sheets.len());
            sheets.extend((index == sheets.len()).then_some(sheet));
            Some((index, first_cell))
        };
        let routes = catalog.operations.iter().map(route).collect();
        let (mut sets, mut by_prefix) = (Vec::new(), BTreeMap::new());
        let set_of = |process: &'a ProcessInfo| {
            *by_prefix.entry(prefix(process)).or_insert_with_key(|prefix| {
                let traces = sheets.iter().map(|_| Trace::default()).collect();
                sets.push(FileSet { prefix: prefix.clone(), host: &process.host, traces });
                sets.len() - 1
            })
        };
        let set_of_process = catalog.processes.iter().map(set_of).collect();
        Self {
            catalog,
            has_statistics,
            sites: Site::all(catalog),
            sheets,
            routes,
            sets,
            set_of_process,
            buffered: 0,
            room_for_names: ROOM_FOR_NAMES,
        }
    }

    pub fn add(&mut self, batch: &Batch, job: &Export) -> Result<()> {
        for event in batch.events.iter().filter(|event| matches!(event.shape, Shape::SPAN | Shape::INSTANT)) {
            let track = &self.catalog.tracks[event.track as usize];
            let Some((sheet, first_cell)) = &self.routes[event.operation as usize] else { continue };
            if track.counts_cycles {
                continue;
            }
            // A device's own track has no process, and its events go with the first.
            let set = self.set_of_process.get(track.process as usize).copied().unwrap_or(0);
            let Some(set) = self.sets.get_mut(set) else { continue };
            let as_allocation = (event.kind == Kind::ALLOCATION).then_some((0, "MEMORY_ALLOCATION"));
            for (sheet, first_cell) in [(*sheet, first_cell.as_str())].into_iter().chain(as_allocation) {
                let (trace, sheet) = (&mut set.traces[sheet], &self.sheets[sheet]);
                let Some(name) = traces::name(sheet.layout, event) else { continue };
                let capacity = trace.pending.capacity();
                if trace.rows == 0 {
                    trace.pending = header(sheet.headings());
                }
                trace.rows += 1;
                let is_counted = self.has_statistics || sheet.layout == Layout::Kernels;
                let is_marker = matches!(event.kind, Kind::RANGE | Kind::MARK);
                let group =
                    batch.groups.get(event.group as usize).filter(|_| is_marker).map(|group| group.as_str());
                let name_number =
                    if is_counted { trace.count(event, name, group, &mut self.room_for_names) } else { 0 };
                let entry = Entry {
                    event,
                    sites: &self.sites,
                    first_cell,
                    name,
                    row_number: trace.rows,
                    name_number,
                };
                entry.write(sheet.layout, &mut Row(&mut trace.pending));
                self.buffered += trace.pending.capacity() - capacity;
                if trace.pending.len() >= ONE_BUFFER {
                    trace.flush(job, &set.prefix, sheet)?;
                }
            }
        }
        if self.buffered >= ALL_BUFFERS { self.flush(job) } else { Ok(()) }
    }

    fn flush(&mut self, job: &Export) -> Result<()> {
        for set in &mut self.sets {
            for (trace, sheet) in set.traces.iter_mut().zip(&self.sheets) {
                trace.flush(job, &set.prefix, sheet)?;
                trace.pending = Vec::new();
            }
        }
        self.buffered = 0;
        Ok(())
    }

    pub fn finish(mut self, job: &mut Export) -> Result<()> {
        self.flush(job)?;
        self.sets.retain(|set| set.traces.iter().any(|trace| trace.rows > 0));
        let agents = agents::files(self.catalog);
        for set in &self.sets {
            if let Some(file) = agents.get(set.host) {
                append(job, &set.prefix, "agent_info", file)?;
            }
            if self.has_statistics {
                self.write_statistics(set, job)?;
            }
        }
        if self.has_statistics && self.room_for_names == 0 {
            let note = "There are too many distinct ranges for a row of statistics each, so the later ones are \
                grouped as in the report. The trace files have every name.";
            job.note(Severity::Info, note);
        }
        let advice = if self.has_statistics { "traces and statistics, as CSV" } else { "traces, as CSV" };
        match &self.sets[..] {
            [] => {
                job.note(Severity::Info, "No CSV files were written: there are no calls, ranges or GPU work.")
            }
            [first, rest @ ..] if rest.len() >= SETS_ANNOUNCED => {
                job.announce(
                    format!("{}_*.csv", first.prefix),
                    format!("{advice}; and {} more sets", rest.len()),
                );
            }
            sets => sets.iter().for_each(|set| job.announce(format!("{}_*.csv", set.prefix), advice)),
        }
        Ok(())
    }

    fn write_statistics(&self, set: &FileSet, job: &Export) -> Result<()> {
        let mut domains = Vec::new();
        for (trace, sheet) in set.traces.iter().zip(&self.sheets).filter(|(trace, _)| trace.rows > 0) {
            let rows: Vec<_> =
                trace.names.iter().map(|(name, (_, statistics))| (&**name, statistics)).collect();
            domains.push((sheet.domain(), statistics::merged(rows.iter().map(|row| row.1))));
            append(job, &set.prefix, &format!("{}_stats", sheet.stem), &statistics::file(rows))?;
        }
        let rows = domains.iter().map(|(name, statistics)| (name.as_str(), statistics)).collect();
        append(job, &set.prefix, "domain_stats", &statistics::file(rows))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rocprof_rs_plugin_api::Stack;

    #[test]
    fn without_room_new_names_join_their_group_and_old_ones_keep_their_row() {
        let event = Event {
            begin: 10,
            end: 15,
            id: 1,
            value: 0.0,
            name: "".into(),
            fields: Default::default(),
            launch: None,
            name_id: 0,
            group: 0,
            path: 0,
            track: 0,
            operation: 0,
            parts: 0,
            stack: Stack::ROOT,
            kind: Kind::RANGE,
            shape: Shape::SPAN,
            is_unfinished: false,
            is_detached: false,
        };
        let (mut trace, mut room) = (Trace::default(), 1);
        for name in ["step 1", "step 2", "step 3", "step 1", "step 4"] {
            trace.count(&event, name, Some("step *"), &mut room);
        }
        let sums: BTreeMap<_, _> =
            trace.names.iter().map(|(name, (_, values))| (&**name, values.sum())).collect();
        assert_eq!(sums, [("step 1", 10.0), ("step *", 15.0)].into());
    }
}
