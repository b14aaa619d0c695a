//! A view whose events a test writes down, with times in microseconds.

use rocprof_rs_plugin_api::view::{
    Batch, Catalog, Event, LaunchInfo, NONE, OperationInfo, PathNode, ProcessInfo, Source, StatisticsRow,
    TrackInfo,
};
use rocprof_rs_plugin_api::{Field, Frame, Key, Kind, Name, Result, Shape, Stack, TrackRole};
use rocprof_rs_report::view::Facts;
use rocprof_rs_report::{Charts, Report};
use std::ops::Range;

pub const US: u64 = 1000;
/// A kind that the report has never heard of.
pub const FOREIGN: Kind = Kind(200);

/// A rank with one thread, and a device with two queues.
#[derive(Clone, Copy)]
pub struct Rank {
    pub thread: u32,
    pub queues: [u32; 2],
}

/// A call that launched something.
#[derive(Clone, Copy)]
pub struct Launched(&'static LaunchInfo<'static>, u32);

impl Launched {
    /// For the piece of its work that has this number.
    pub fn part(self, part: u32) -> Self {
        Self(Box::leak(Box::new(LaunchInfo { part, ..self.0.clone() })), self.1)
    }
}

#[derive(Default)]
pub struct Script {
    processes: Vec<ProcessInfo<'static>>,
    tracks: Vec<TrackInfo<'static>>,
    operations: Vec<OperationInfo<'static>>,
    frames: Vec<Frame<'static>>,
    groups: Vec<String>,
    paths: Vec<PathNode>,
    events: Vec<Event<'static>>,
    /// The path of the range that is being written.
    path: Option<u32>,
    pub facts: Facts,
}

fn index_of<T>(list: &mut Vec<T>, is_it: impl Fn(&T) -> bool, new: T) -> u32 {
    let index = list.iter().position(is_it).unwrap_or(list.len());
    list.extend((index == list.len()).then_some(new));
    index as u32
}

impl Script {
    pub fn alone() -> (Self, Rank) {
        let mut script = Self::default();
        let rank = script.rank(None);
        (script, rank)
    }

    pub fn rank(&mut self, rank: Option<u32>) -> Rank {
        let (process, first) = (self.processes.len() as u32, self.tracks.len() as u32);
        let (host, name, output_name) = ("node".into(), "app".into(), "".into());
        let (command, fields) = Default::default();
        let rank = rank.into();
        self.processes.push(ProcessInfo {
            pid: 100 + process,
            rank,
            track: first,
            host,
            name,
            command,
            output_name,
            fields,
        });
        let device = first + 2;
        self.track(TrackRole::PROCESS, NONE, process, NONE);
        let thread = self.track(TrackRole::THREAD, first, process, NONE);
        self.track(TrackRole::DEVICE, NONE, NONE, device);
        Rank { thread, queues: [(); 2].map(|()| self.track(TrackRole::QUEUE, device, process, device)) }
    }

    pub fn second_gpu(&mut self, rank: Rank) -> Rank {
        let (process, device) = (self.tracks[rank.thread as usize].process, self.tracks.len() as u32);
        self.track(TrackRole::DEVICE, NONE, NONE, device);
        Rank { queues: [(); 2].map(|()| self.track(TrackRole::QUEUE, device, process, device)), ..rank }
    }

    pub fn second_thread(&mut self, rank: Rank) -> Rank {
        let TrackInfo { parent, process, .. } = self.tracks[rank.thread as usize];
        Rank { thread: self.track(TrackRole::THREAD, parent, process, NONE), ..rank }
    }

    fn track(&mut self, role: TrackRole, parent: u32, process: u32, device: u32) -> u32 {
        let (id, name) =
            (self.tracks.len() as u64, if role == TrackRole::DEVICE { "GPU 0" } else { "" }.into());
        self.tracks.push(TrackInfo {
            role,
            counts_cycles: false,
            parent,
            process,
            device,
            id,
            name,
            fields: Default::default(),
        });
        id as u32
    }

    /// Any event. Its operation is named after its kind.
    pub fn event(&mut self, track: u32, kind: Kind, name: &str, time: Range<u64>) -> &mut Event<'static> {
        let operation = OperationInfo {
            kind,
            domain: "toy_api".into(),
            name: "operation".into(),
            fields: Default::default(),
        };
        self.events.push(Event {
            begin: time.start * US,
            end: time.end * US,
            id: self.events.len() as u64 + 1,
            value: 0.0,
            name: (&*name.to_owned().leak()).into(),
            fields: Default::default(),
            launch: None,
            name_id: NONE,
            group: NONE,
            path: self.path.unwrap_or(NONE),
            track,
            operation: index_of(&mut self.operations, |other| other.kind == kind, operation),
            parts: 0,
            stack: Stack::ROOT,
            kind,
            shape: Shape::SPAN,
            is_unfinished: false,
            is_detached: false,
        });
        self.events.last_mut().unwrap()
    }

    /// A range, grouped by its first word, and what happens in it.
    pub fn range(&mut self, rank: Rank, name: &str, time: Range<u64>, inside: impl FnOnce(&mut Self)) {
        let word = name.split(' ').next().unwrap();
        let group = index_of(&mut self.groups, |other| other == word, word.into());
        let (around, parent) = (self.path, self.path.unwrap_or(NONE));
        let is_it = |node: &PathNode| (node.parent, node.group) == (parent, group);
        self.path = Some(index_of(&mut self.paths, is_it, PathNode { parent, group }));
        self.event(rank.thread, Kind::RANGE, name, time).group = group;
        inside(self);
        self.path = around;
    }

    pub fn call(&mut self, rank: Rank, kind: Kind, name: &str, time: Range<u64>) -> Launched {
        let call = self.event(rank.thread, kind, name, time);
        call.parts = u32::from(matches!(kind, Kind::LAUNCH | Kind::TRANSFER));
        let Event { begin, end, track, operation, fields, path, .. } = *call;
        Launched(
            Box::leak(Box::new(LaunchInfo { begin, end, track, operation, part: 0, is_shown: true, fields })),
            path,
        )
    }

    pub fn work(
        &mut self,
        from: Launched,
        queue: u32,
        kind: Kind,
        name: &str,
        time: Range<u64>,
    ) -> &mut Event<'static> {
        let work = self.event(queue, kind, name, time);
        (work.launch, work.path, work.parts) = (Some(from.0), from.1, 1);
        work
    }

    /// A launch call that takes 5 µs from `launch`, and its kernel.
    pub fn kernel(&mut self, rank: Rank, name: &str, launch: u64, time: Range<u64>) {
        let launched = self.call(rank, Kind::LAUNCH, "launch", launch..launch + 5);
        self.work(launched, rank.queues[0], Kind::KERNEL, name, time);
    }

    pub fn copy(&mut self, rank: Rank, bytes: u64, launch: u64, time: Range<u64>) {
        let launched = self.call(rank, Kind::TRANSFER, "transfer", launch..launch + 5);
        self.work(launched, rank.queues[0], Kind::COPY, "upload", time).fields = sized(bytes as i64).into();
    }

    /// A sample of a millisecond, with the outermost function first.
    pub fn sample(&mut self, rank: Rank, time: u64, functions: &[&'static str]) {
        self.frames.resize(self.frames.len().max(1), Frame::default());
        let stack = functions.iter().fold(Stack::ROOT, |caller, &function| {
            let frame = Frame { caller, function: function.into(), ..Frame::default() };
            Stack(index_of(
                &mut self.frames,
                |other| (other.caller, other.function) == (caller, frame.function),
                frame,
            ))
        });
        let sample = self.event(rank.thread, Kind::SAMPLE, "", time..time);
        (sample.shape, sample.stack, sample.value) = (Shape::SAMPLE, stack, 1e6);
    }

    /// Leaves out all calls, as tracing only kernels and ranges does.
    pub fn forget_calls(&mut self) {
        self.events.retain(|event| matches!(event.kind, Kind::KERNEL | Kind::RANGE));
    }

    pub fn report(mut self) -> Report {
        self.events.sort_by_key(|event| event.begin);
        self.facts.events = self.events.len() as u64;
        let mut words = vec!["".into(); Name::FIRST_FREE as usize];
        Name::well_known().for_each(|(name, text)| words[name.0 as usize] = text.into());
        words[FOREIGN.0 as usize] = "disk".into();
        let catalog = Catalog {
            end: self.events.iter().map(|event| event.end).max().unwrap_or(0),
            processes: self.processes[..].into(),
            tracks: self.tracks[..].into(),
            operations: self.operations[..].into(),
            frames: self.frames[..].into(),
            words: words[..].into(),
            ..Catalog::default()
        };
        let played = Played { script: &self, catalog };
        let mut report = Report::build(&played, &self.facts).unwrap();
        report.charts = Some(Charts::of(&played, &self.facts).unwrap());
        report
    }
}

pub fn sized(bytes: i64) -> &'static [Field<'static>] {
    vec![Field::new(Key::BYTES, bytes)].leak()
}

struct Played<'a> {
    script: &'a Script,
    catalog: Catalog<'a>,
}

impl Source for Played<'_> {
    fn catalog(&self) -> &Catalog<'_> {
        &self.catalog
    }

    fn scan(&self, visit: &mut dyn FnMut(&Batch) -> bool) -> Result<()> {
        let groups: Vec<_> = self.script.groups.iter().map(|name| name.as_str().into()).collect();
        for events in self.script.events.chunks(7) {
            let goes_on = visit(&Batch {
                events: events.into(),
                groups: groups[..].into(),
                paths: self.script.paths[..].into(),
            });
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    fn statistics(&self) -> Result<Vec<StatisticsRow>> {
        unreachable!("a report needs scans and nothing else")
    }
}
