//! Merges the writers' tracks: a GPU is one track for its machine, and a pid that a launcher names is the
//! process that had it.

use super::Selection;
use super::text::escape;
use super::writer::{Targets, Writer, is_program};
use bumpalo::Bump;
use foldhash::HashMap;
use rocprof_rs_capture::read::{Capture, Process, TrackDef};
use rocprof_rs_plugin_api::view::{NONE, ProcessInfo, TrackInfo};
use rocprof_rs_plugin_api::{Field, Key, Track, TrackRole};
use std::collections::{BTreeMap, BTreeSet};

/// Who gave a track its name. A name yields only to one of the same or a later origin.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Naming {
    None,
    Observer,
    System,
    Collector,
    Label,
}

#[derive(PartialEq, Eq, Hash)]
struct Identity<'c> {
    role: TrackRole,
    parent: u32,
    process: u32,
    id: u64,
    /// Of a track that has no parent.
    host: &'c str,
    /// Of a lane.
    name: &'c [u8],
}

pub struct Tracks<'a, 'c> {
    arena: &'a Bump,
    capture: &'c Capture,
    output_name: Option<String>,
    processes: Vec<ProcessInfo<'a>>,
    tracks: Vec<TrackInfo<'a>>,
    namings: Vec<Naming>,
    ids: HashMap<Identity<'c>, u32>,
    /// The process tracks of a session's pid.
    pids: HashMap<(usize, u64), Targets>,
    /// The catalog's process for each of the capture's, or [`NONE`].
    own_processes: Vec<u32>,
    hosts_of_devices: BTreeMap<u32, &'c str>,
}

pub fn rank_of(capture: &Capture, process: &Process) -> Option<u32> {
    process.identity.rank.or(capture.sessions[process.session].session.info.rank)
}

impl<'a, 'c> Tracks<'a, 'c> {
    /// Finds the selected processes: those that have events, and those that a launcher or resolver names.
    pub fn new(arena: &'a Bump, capture: &'c Capture, selection: &Selection) -> Self {
        let mut tracks = Self {
            arena,
            capture,
            output_name: selection.output_name.clone(),
            processes: Vec::new(),
            tracks: Vec::new(),
            namings: Vec::new(),
            ids: HashMap::default(),
            pids: HashMap::default(),
            own_processes: vec![NONE; capture.processes.len()],
            hosts_of_devices: BTreeMap::new(),
        };
        let mut named = BTreeMap::new();
        for (source, writer) in capture.processes.iter().enumerate() {
            let processes =
                writer.definitions.tracks.values().filter(|track| track.role == TrackRole::PROCESS);
            named.extend(processes.map(|track| ((writer.session, track.id), source)));
        }
        // Each with the writer that tells of it, and whether it is that writer.
        let mut found = Vec::new();
        let mut wrote = BTreeSet::new();
        for (source, program) in capture.processes.iter().enumerate().filter(|(_, writer)| is_program(writer))
        {
            let pid = (program.session, program.identity.pid.into());
            if !program.streams.is_empty() || named.contains_key(&pid) {
                found.push((rank_of(capture, program), program.started, pid, source, true));
                wrote.insert(pid);
            }
        }
        for (pid, source) in named.into_iter().filter(|(pid, _)| !wrote.contains(pid)) {
            found.push((capture.sessions[pid.0].session.info.rank, u64::MAX, pid, source, false));
        }
        found.sort();
        for (rank, started, pid, source, is_writer) in found {
            let track = match selection.has_rank(rank) {
                true if is_writer => tracks.own_process(source),
                true => tracks.add_process(source, pid.1 as u32, rank),
                false => NONE,
            };
            tracks.pids.entry(pid).or_default().push((started, track));
        }
        tracks.pids.values_mut().for_each(|targets| targets.sort());
        tracks
    }

    fn text(&self, text: &str) -> &'a str {
        self.arena.alloc_str(text)
    }

    fn add_process(&mut self, source: usize, pid: u32, rank: Option<u32>) -> u32 {
        let writer = &self.capture.processes[source];
        let of_run = &self.capture.sessions[writer.session].session.info.output_name;
        let mut output_name = self.output_name.clone().or_else(|| of_run.clone()).unwrap_or_default();
        for (key, value) in [("%pid%", pid), ("%rank%", rank.unwrap_or(0)), ("%nid%", rank.unwrap_or(pid))] {
            output_name = output_name.replace(key, &value.to_string());
        }
        let output_name = output_name.replace("%hostname%", &writer.identity.machine.host.replace('/', "_"));
        let process = self.processes.len() as u32;
        let identity =
            Identity { role: TrackRole::PROCESS, parent: NONE, process, id: pid.into(), host: "", name: b"" };
        let track = self.track(identity, false);
        self.processes.push(ProcessInfo {
            pid,
            rank: rank.into(),
            track,
            host: self.text(&writer.identity.machine.host).into(),
            name: "".into(),
            command: Default::default(),
            output_name: self.text(&output_name).into(),
            fields: Default::default(),
        });
        track
    }

    /// The process track of a writer. A launcher gets one only if it has events of its own.
    fn own_process(&mut self, source: usize) -> u32 {
        if self.own_processes[source] == NONE {
            let writer = &self.capture.processes[source];
            let track = self.add_process(source, writer.identity.pid, rank_of(self.capture, writer));
            self.name(track, writer.identity.name.as_bytes(), Naming::System);
            let command = writer.identity.command.iter().map(|argument| self.text(argument).into());
            let command = &*self.arena.alloc_slice_fill_iter(command);
            self.own_processes[source] = self.tracks[track as usize].process;
            self.processes[self.own_processes[source] as usize].command = command.into();
        }
        self.processes[self.own_processes[source] as usize].track
    }

    fn track(&mut self, identity: Identity<'c>, counts_cycles: bool) -> u32 {
        let Identity { role, parent, process, id, .. } = identity;
        *self.ids.entry(identity).or_insert_with(|| {
            let index = self.tracks.len() as u32;
            let above = self.tracks.get(parent as usize).map_or(NONE, |parent| parent.device);
            let device = if role == TrackRole::DEVICE { index } else { above };
            let (name, fields) = Default::default();
            self.tracks.push(TrackInfo { role, counts_cycles, parent, process, device, id, name, fields });
            self.namings.push(Naming::None);
            index
        })
    }

    fn name(&mut self, track: u32, name: &[u8], naming: Naming) {
        let known = self.namings[track as usize];
        // Processes share a device, and the first of them names it, as it gives it its ordinal.
        let is_taken = naming == known && self.tracks[track as usize].role == TrackRole::DEVICE;
        if !name.is_empty() && naming >= known && !is_taken {
            self.tracks[track as usize].name = self.text(&escape(name)).into();
            self.namings[track as usize] = naming;
        }
    }

    /// Adds a writer's tracks, and tells it their numbers.
    pub fn add(&mut self, writer: &mut Writer) {
        let source = &self.capture.processes[writer.source];
        writer.process = self.own_processes[writer.source];
        let labels: HashMap<_, _> =
            source.definitions.labels.iter().map(|label| ((label.key, label.value), &label.name)).collect();
        for (&id, stored) in &source.definitions.tracks {
            let targets = self.targets(writer, stored);
            let fields = writer.kept_fields(self.arena, &stored.fields);
            let label = stored
                .fields
                .iter()
                .filter_map(|field| labels.get(&(field.key, field.value.as_u64()?)))
                .last();
            for &(_, track) in targets.iter().filter(|&&(_, track)| track != NONE) {
                self.name(
                    track,
                    &stored.name,
                    if is_program(source) { Naming::Collector } else { Naming::Observer },
                );
                label.into_iter().for_each(|label| self.name(track, label, Naming::Label));
                self.add_fields(track, fields);
            }
            writer.tracks.insert(id, targets);
            writer.has_cycles |= stored.counts_cycles;
        }
    }

    fn targets(&mut self, writer: &Writer, stored: &'c TrackDef) -> Targets {
        let source = &self.capture.processes[writer.source];
        let (role, id, host) = (stored.role, stored.id, source.identity.machine.host.as_str());
        let own = self.processes.get(writer.process as usize).map(|process| process.track);
        let top = Identity { role, parent: NONE, process: NONE, id, host, name: b"" };
        match role {
            TrackRole::PROCESS => {
                let own = own.filter(|_| id == u64::from(source.identity.pid)).map(|track| vec![(0, track)]);
                return own.or_else(|| self.pids.get(&(source.session, id)).cloned()).unwrap_or_default();
            }
            TrackRole::DEVICE | TrackRole::NODE => {
                let track = self.track(top, false);
                self.add_fields(track, &[Field::new(Key::HOST, self.text(host))]);
                self.hosts_of_devices.extend((role == TrackRole::DEVICE).then_some((track, host)));
                return vec![(0, track)];
            }
            _ => {}
        }
        let name = if role == TrackRole::LANE { &*stored.name } else { b"" };
        let mut targets =
            match (writer.tracks.get(&stored.parent.0).filter(|_| stored.parent != Track::CURRENT), own) {
                (Some(parents), _) => parents.clone(),
                (None, Some(own)) => vec![(0, own)],
                (None, None) if role == TrackRole::THREAD => vec![(0, self.own_process(writer.source))],
                (None, None) => return vec![(0, self.track(Identity { name, ..top }, stored.counts_cycles))],
            };
        for (_, track) in targets.iter_mut().filter(|(_, parent)| *parent != NONE) {
            let above = self.tracks[*track as usize].process;
            let process = if above == NONE { writer.process } else { above };
            // A thread is nothing without its process.
            let role = if role == TrackRole::THREAD && above == NONE { TrackRole::LANE } else { role };
            *track = self
                .track(Identity { role, parent: *track, process, id, host: "", name }, stored.counts_cycles);
        }
        targets
    }

    /// Of a key's values, the last of the first writer that has one counts.
    fn add_fields(&mut self, track: u32, fields: &[Field<'a>]) {
        let known = self.tracks[track as usize].fields.as_slice();
        let mut keys: foldhash::HashSet<_> = known.iter().map(|field| field.key).collect();
        let new: Vec<_> = fields.iter().rev().filter(|field| keys.insert(field.key)).collect();
        if !new.is_empty() {
            let all: Vec<_> = known.iter().chain(new.into_iter().rev()).copied().collect();
            self.tracks[track as usize].fields = (&*self.arena.alloc_slice_copy(&all)).into();
        }
    }

    /// Adds a thread that wrote events on its own track.
    pub fn add_thread(&mut self, writer: &mut Writer, tid: u32, name: &[u8]) {
        let parent = self.own_process(writer.source);
        writer.process = self.own_processes[writer.source];
        let identity = Identity {
            role: TrackRole::THREAD,
            parent,
            process: writer.process,
            id: tid.into(),
            host: "",
            name: b"",
        };
        let track = self.track(identity, false);
        self.name(track, name, Naming::System);
        writer.threads.insert(tid, track);
    }

    pub fn so_far(&self) -> &[TrackInfo<'a>] {
        &self.tracks
    }

    pub fn finish(mut self) -> (Vec<ProcessInfo<'a>>, Vec<TrackInfo<'a>>) {
        for index in (0..self.tracks.len()).filter(|&index| self.namings[index] == Naming::None) {
            self.tracks[index].name = self.text(&default_name(&self.tracks[index])).into();
        }
        self.tell_devices_apart();
        for process in &mut self.processes {
            let track = &self.tracks[process.track as usize];
            (process.name, process.fields) = (track.name, track.fields);
        }
        (self.processes, self.tracks)
    }

    /// Eight ranks that each see a "GPU 0" have eight GPUs.
    fn tell_devices_apart(&mut self) {
        let mut namesakes = HashMap::<_, u32>::default();
        for &device in self.hosts_of_devices.keys() {
            *namesakes.entry(self.tracks[device as usize].name).or_default() += 1;
        }
        let has_several_hosts = self.hosts_of_devices.values().collect::<BTreeSet<_>>().len() > 1;
        for (&device, host) in &self.hosts_of_devices {
            let track = &self.tracks[device as usize];
            let address = bus_address(track.id);
            let place = match (has_several_hosts, namesakes[&track.name] > 1) {
                (true, _) => format!("{host}, {address}"),
                (false, true) => address,
                (false, false) => continue,
            };
            self.tracks[device as usize].name = self.text(&format!("{} ({place})", track.name)).into();
        }
    }
}

pub fn ordinal_of(device: &TrackInfo) -> Option<u64> {
    Field::find(&device.fields, Key::DEVICE_ORDINAL)?.as_u64()
}

fn bus_address(id: u64) -> String {
    format!("{:04x}:{:02x}:{:02x}.{}", id >> 32, id >> 8 & 0xff, id >> 3 & 31, id & 7)
}

fn default_name(track: &TrackInfo) -> String {
    let noun = match track.role {
        TrackRole::DEVICE => {
            return format!(
                "GPU {}",
                ordinal_of(track).map_or_else(|| bus_address(track.id), |n| n.to_string())
            );
        }
        TrackRole::PROCESS => "Process",
        TrackRole::THREAD => "Thread",
        TrackRole::QUEUE => "Queue",
        TrackRole::NODE => "Node",
        _ => "Track",
    };
    format!("{noun} {}", track.id)
}
