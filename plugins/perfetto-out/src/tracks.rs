//! Track descriptors. One is written when its track is first used, so that no empty row is shown.

use crate::proto::{Output, packet, track};
use foldhash::HashSet;
use rocprof_rs_plugin_api::view::{Catalog, NONE, ProcessInfo, TrackInfo};
use rocprof_rs_plugin_api::{Field, Key, TrackRole, Value};
use std::fmt::Write;

/// Above every real pid and thread id.
const FIRST_STAND_IN: u32 = 10_000_000;
/// Added to the rank of a row, so that a GPU shows its streams first.
const AFTER_QUEUES: u32 = 1 << 30;

pub struct Tracks<'a> {
    catalog: &'a Catalog<'a>,
    is_described: Vec<bool>,
    /// The pid or thread id of each such track. Perfetto tells processes and threads apart by these alone,
    /// so one that was reused, or that another machine has too, gets a stand-in.
    system_ids: Vec<u32>,
    has_several_hosts: bool,
    last_uuid: u64,
}

/// The uuid of one of the catalog's tracks.
pub fn uuid_of(track: u32) -> u64 {
    u64::from(track) + 1
}

impl<'a> Tracks<'a> {
    /// Describes all processes, in the catalog's order.
    pub fn new(catalog: &'a Catalog<'a>, out: &mut Output) -> Self {
        let mut tracks = Self {
            catalog,
            is_described: vec![false; catalog.tracks.len()],
            system_ids: system_ids(catalog),
            has_several_hosts: catalog.processes.windows(2).any(|pair| pair[0].host != pair[1].host),
            last_uuid: catalog.tracks.len() as u64,
        };
        if catalog.processes.len() > 1 {
            descriptor(out, 0, |out| out.number(track::PROCESS_ORDERING, track::PROCESSES_BY_RANK));
        }
        catalog.processes.iter().for_each(|process| tracks.describe(out, process.track));
        tracks
    }

    /// The pid and the thread id that the trace knows a track by.
    pub fn pid_and_tid(&self, track: u32) -> (u32, u32) {
        let info = &self.catalog.tracks[track as usize];
        let process = self.catalog.processes.get(info.process as usize);
        let pid = process.map_or(0, |process| self.system_ids[process.track as usize]);
        (pid, if info.role == TrackRole::THREAD { self.system_ids[track as usize] } else { pid })
    }

    /// Describes a track and those above it, unless that has been done.
    pub fn describe(&mut self, out: &mut Output, mut index: u32) {
        let mut pending = Vec::new();
        while index != NONE && !std::mem::replace(&mut self.is_described[index as usize], true) {
            pending.push(index);
            index = self.catalog.tracks[index as usize].parent;
        }
        for index in pending.into_iter().rev() {
            let info = &self.catalog.tracks[index as usize];
            descriptor(out, uuid_of(index), |out| match info.role {
                TrackRole::PROCESS => self.process(out, info),
                TrackRole::THREAD => self.thread(out, index),
                _ => self.row(out, index),
            });
        }
    }

    /// A track for the spans of `index` that cannot nest with its others. Perfetto shows all such tracks as one,
    /// and together with `index` unless that is a thread or a process.
    pub fn beside(&mut self, out: &mut Output, index: u32) -> u64 {
        let info = &self.catalog.tracks[index as usize];
        if matches!(info.role, TrackRole::PROCESS | TrackRole::THREAD) {
            return self.under(out, index, &format!("{} (overlapping)", info.name));
        }
        let uuid = self.new_uuid();
        descriptor(out, uuid, |out| self.row(out, index));
        uuid
    }

    pub fn under(&mut self, out: &mut Output, parent: u32, name: &str) -> u64 {
        self.child(out, parent, name, |_| {})
    }

    pub fn counter(&mut self, out: &mut Output, parent: u32, name: &str, unit: Option<&str>) -> u64 {
        self.child(out, parent, name, |out| {
            out.message(track::COUNTER, |out| match unit {
                Some("ns") => out.number(track::UNIT, track::NANOSECONDS),
                Some("bytes") => out.number(track::UNIT, track::BYTES),
                Some(unit) => out.text(track::UNIT_NAME, unit),
                None => {}
            });
        })
    }

    fn child(&mut self, out: &mut Output, parent: u32, name: &str, more: impl FnOnce(&mut Output)) -> u64 {
        let uuid = self.new_uuid();
        descriptor(out, uuid, |out| {
            out.number(track::PARENT_UUID, uuid_of(parent));
            out.text(track::NAME, name);
            out.number(track::ORDER_RANK, uuid + u64::from(AFTER_QUEUES));
            more(out);
        });
        uuid
    }

    fn new_uuid(&mut self) -> u64 {
        self.last_uuid += 1;
        self.last_uuid
    }

    fn process(&self, out: &mut Output, info: &TrackInfo) {
        let process = &self.catalog.processes[info.process as usize];
        let pid = self.system_ids[process.track as usize];
        out.number(track::ORDER_RANK, info.process);
        out.message(track::PROCESS, |out| {
            out.number(track::PID, pid);
            out.text(track::PROCESS_NAME, &self.process_name(process, pid));
            process.command.iter().for_each(|argument| out.text(track::COMMAND, argument));
        });
    }

    fn process_name(&self, process: &ProcessInfo, shown_pid: u32) -> String {
        let rank = process.rank.into_option().map(|rank| format!("rank {rank}: ")).unwrap_or_default();
        let host = if self.has_several_hosts { format!(" on {}", process.host) } else { String::new() };
        let pid = if shown_pid == process.pid { String::new() } else { format!(" (pid {})", process.pid) };
        format!("{rank}{}{host}{pid}", process.name)
    }

    fn thread(&self, out: &mut Output, index: u32) {
        let info = &self.catalog.tracks[index as usize];
        let (pid, tid) = self.pid_and_tid(index);
        out.message(track::THREAD, |out| {
            out.number(track::PID, pid);
            out.number(track::TID, tid);
            if u64::from(tid) == info.id || tid == pid {
                out.text(track::THREAD_NAME, &info.name);
            } else {
                out.text(track::THREAD_NAME, &format!("{} (tid {})", info.name, info.id));
            }
        });
    }

    fn row(&self, out: &mut Output, index: u32) {
        let info = &self.catalog.tracks[index as usize];
        if info.parent != NONE {
            out.number(track::PARENT_UUID, uuid_of(info.parent));
        }
        out.text(track::NAME, &self.row_name(info));
        out.number(track::CHILD_ORDERING, track::CHILDREN_BY_RANK);
        out.number(track::ORDER_RANK, index + if info.role == TrackRole::QUEUE { 0 } else { AFTER_QUEUES });
        // By default Perfetto would merge any two tracks that the program has given one name.
        out.number(track::MERGE_BEHAVIOR, track::MERGE_BY_KEY);
        out.number(track::MERGE_KEY, index);
        let description = self.description(info);
        if !description.is_empty() {
            out.text(track::DESCRIPTION, &description);
        }
    }

    /// Processes share a device, so what lies directly under it says whose it is.
    fn row_name(&self, info: &TrackInfo) -> String {
        let is_under_device = info.parent != NONE && info.parent == info.device;
        match self.catalog.processes.get(info.process as usize) {
            Some(process) if is_under_device && self.catalog.processes.len() > 1 => {
                match process.rank.into_option() {
                    Some(rank) => format!("{} (rank {rank})", info.name),
                    None => format!("{} (pid {})", info.name, process.pid),
                }
            }
            _ => info.name.to_string(),
        }
    }

    fn description(&self, info: &TrackInfo) -> String {
        let mut text = String::new();
        if info.counts_cycles {
            text.push_str("Timed in clock cycles: one is drawn as a nanosecond.\n");
        }
        for field in info.fields.iter().filter(|field| field.key != Key::NAME) {
            let _ = writeln!(text, "{}: {}", self.catalog.key_name(field.key), shown(field));
        }
        text
    }
}

fn shown(field: &Field) -> String {
    match field.value {
        Value::Unsigned(number) => number.to_string(),
        Value::Signed(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Address(address) => format!("{address:#x}"),
        Value::Bool(truth) => truth.to_string(),
        Value::Text(text) => text.to_string(),
        Value::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
    }
}

fn descriptor(out: &mut Output, uuid: u64, body: impl FnOnce(&mut Output)) {
    out.packet(|out| {
        out.message(packet::TRACK_DESCRIPTOR, |out| {
            out.number(track::UUID, uuid);
            body(out);
        });
    });
}

fn system_ids(catalog: &Catalog) -> Vec<u32> {
    let mut taken = HashSet::default();
    let mut stand_ins = FIRST_STAND_IN..;
    let mut claim = |id: u64| match u32::try_from(id) {
        Ok(id @ 1..FIRST_STAND_IN) if taken.insert(id) => id,
        _ => stand_ins.next().unwrap_or_default(),
    };
    let mut ids = vec![0; catalog.tracks.len()];
    for process in catalog.processes.iter() {
        ids[process.track as usize] = claim(process.pid.into());
    }
    for (index, info) in catalog.tracks.iter().enumerate().filter(|(_, info)| info.role == TrackRole::THREAD)
    {
        let process = &catalog.processes[info.process as usize];
        let is_main = info.id == u64::from(process.pid);
        ids[index] = if is_main { ids[process.track as usize] } else { claim(info.id) };
    }
    ids
}
