//! Reading a capture: finished, cut short, damaged, or still being written.
//!
//! [`Capture::open`] finds the chunks and reads the definitions. A [`Loader`] then fetches one chunk at a time,
//! and [`Capture::records`] decodes it. No length in a file decides an allocation beyond one chunk.

mod completeness;
mod decode;
mod definitions;
mod index;
mod loader;
mod raw;
mod raw_writers;
mod timeline;

pub use decode::{BeginKind, Leaf, Record, Records, StoredEvent};
pub use definitions::{Definitions, Edge, FrameDef, Label, Note, OperationDef, TrackDef};
pub use index::Chunk;
pub(crate) use index::files;
pub use loader::Loader;
pub use raw::raw_records;
pub(crate) use raw_writers::{RawWriters, process_of};

use crate::control::Control;
use crate::format::{DEFINITIONS_STREAM, Identity, ProcessRole, Splitter, tag};
use crate::liveness::{Liveness, Site};
use crate::losses::LossDetails;
use crate::resolved::Resolved;
use crate::session::{Keep, NewerFormat, Session, SessionEnd};
use anyhow::{Result, ensure};
use completeness::Completeness;
use index::Index;
use std::ops::Range;
use std::path::Path;
use timeline::Timelines;

const OVER_LIMIT: &str = "the size limit was reached";

pub struct Capture {
    /// In order of rank, then of name.
    pub sessions: Vec<SessionRecord>,
    /// In order of session, then of start.
    pub processes: Vec<Process>,
    /// Damage that was found on opening. [`Loader::load`] may find more.
    pub problems: Vec<String>,
    timelines: Timelines,
}

pub struct SessionRecord {
    pub session: Session,
    /// With its times on the capture's timeline.
    pub end: Option<SessionEnd>,
    /// When the session was made, on the capture's timeline.
    pub created: u64,
    /// Whether a launcher or a profiled process is still at work.
    pub is_live: bool,
    /// How many events found no room.
    pub dropped: u64,
    /// Why, in words.
    pub drop_cause: String,
    /// Whether the size limit has discarded earlier events.
    pub has_evicted: bool,
    /// Its times are the session's own.
    pub losses: LossDetails,
    /// When some events are missing for lack of room, on the capture's timeline.
    pub lossy_periods: Vec<Range<u64>>,
}

impl SessionRecord {
    /// A span that was started before this time may have had its stop discarded.
    pub fn stops_known_from(&self) -> u64 {
        let has_doubt = self.losses.has_stray_stops != 0 && self.losses.discarded_until != 0;
        self.lossy_periods.first().filter(|_| has_doubt).map_or(0, |discarded| discarded.end)
    }
}

/// One process, or rather one program that it ran: after an `exec` it is another.
pub struct Process {
    /// An index into [`Capture::sessions`].
    pub session: usize,
    pub identity: Identity,
    /// When its host started, on the capture's timeline.
    pub started: u64,
    pub definitions: Definitions,
    /// In order of number.
    pub streams: Vec<Stream>,
}

/// The chunks of one writer, which served one thread at a time.
pub struct Stream {
    /// What [`OriginId::stream`](crate::format::OriginId::stream) gives for its launches.
    pub number: u32,
    /// In order.
    pub chunks: Vec<Chunk>,
}

impl Capture {
    /// Opens the capture in an output directory.
    pub fn open(output: &Path) -> Result<Self> {
        let mut capture =
            Self { sessions: vec![], processes: vec![], problems: vec![], timelines: Timelines::default() };
        let mut sessions = Vec::new();
        for dir in Session::list(output)? {
            sessions.push(match Session::open(&dir) {
                Ok(session) => session,
                Err(error) if error.is::<NewerFormat>() => return Err(error),
                Err(error) => {
                    capture.problems.push(format!("{error:#}"));
                    Session::at(dir, Default::default())
                }
            });
        }
        ensure!(!sessions.is_empty(), "{} holds no capture", output.display());
        sessions.sort_by_key(|session| session.info.rank);
        for session in sessions {
            capture.add_session(session);
        }
        capture.align();
        Ok(capture)
    }

    fn add_session(&mut self, session: Session) {
        let end = session.end().unwrap_or_else(|error| {
            self.problems.push(format!("{error:#}"));
            None
        });
        let liveness = session.liveness();
        let is_early_copy = liveness == Liveness::Unknown && session.site() == Site::Copy;
        let may_change = liveness != Liveness::Ended && !is_early_copy;
        let first = self.processes.len();
        self.add_folder(&session, &session.dir, |_| true, may_change);
        let mut resolved = Vec::new();
        for folder in session.resolved_folders() {
            let found =
                Resolved::read(&folder).inspect_err(|error| self.problems.push(format!("{error:#}"))).ok();
            let own = found.as_ref().and_then(|found| found.files.as_ref());
            self.add_folder(&session, &folder, |file| own.is_none_or(|own| own.has(&folder, file)), false);
            resolved.extend(found.map(|found| (folder, found)));
        }
        self.problems.extend(Completeness { session: &session, liveness, resolved: &resolved }.problems());
        let processes = &mut self.processes[first..];
        processes.sort_by_key(|process| (process.identity.machine.point.nanos, process.identity.pid));

        let has_gaps = |stream: &&Stream| {
            stream.chunks.last().is_some_and(|last| last.sequence() as usize >= stream.chunks.len())
        };
        let incomplete = processes.iter().flat_map(|process| &process.streams).filter(has_gaps).count();
        let evicts = session.info.limit.is_some_and(|limit| limit.keep == Keep::Latest);
        if incomplete > 0 && !evicts {
            let cause =
                if is_early_copy { ", since it was copied while it was recorded: copy it again" } else { "" };
            self.problems.push(format!(
                "{}: chunks are missing from {incomplete} streams{cause}",
                session.dir.display()
            ));
        }
        let mut losses = end.as_ref().map(|end| end.losses).unwrap_or_default().updated(&session.dir);
        let first_kept =
            processes.iter().flat_map(|process| &process.streams).map(|stream| &stream.chunks[0]);
        let restated: u64 =
            first_kept.filter(|chunk| evicts && chunk.is_first_kept).map(spans_still_open).sum();
        losses.discarded_events = losses.discarded_events.saturating_sub(restated);
        let stored = end.as_ref().map_or([0; 2], |end| [end.dropped, end.drop_cause]);
        let [dropped, cause] = Control::read_losses(&session.dir).unwrap_or_default().max(stored);
        let drop_cause = match cause {
            0 => OVER_LIMIT.to_owned(),
            errno => std::io::Error::from_raw_os_error(errno as i32).to_string(),
        };
        let (created, is_live, has_evicted) = (
            session.machine.point.nanos,
            liveness == Liveness::Alive,
            evicts && (incomplete > 0 || losses.has_discarded()),
        );
        self.sessions.push(SessionRecord {
            session,
            end,
            created,
            is_live,
            dropped,
            drop_cause,
            has_evicted,
            losses,
            lossy_periods: Vec::new(),
        });
    }

    fn add_folder(
        &mut self,
        session: &Session,
        folder: &Path,
        is_wanted: impl Fn(&Path) -> bool,
        may_change: bool,
    ) {
        for streams in Index::of(folder, is_wanted, may_change, &mut self.problems).into_processes() {
            self.add_process(session, streams);
        }
    }

    fn add_process(&mut self, session: &Session, mut streams: Vec<Stream>) {
        let pid = streams[0].chunks[0].header.pid;
        let definition_chunks =
            if streams[0].number == DEFINITIONS_STREAM { streams.remove(0).chunks } else { vec![] };
        let (identity, definitions) = Definitions::read(&definition_chunks, &mut self.problems);
        let mut identity = identity.unwrap_or_else(|| {
            self.problems.push(format!("the names of process {pid} are missing from the capture"));
            Identity { pid, machine: session.machine.clone(), rank: session.info.rank, ..Default::default() }
        });
        if identity.role == ProcessRole::Resolver {
            identity.machine = session.machine.clone();
        } else {
            let chunks = streams.iter().flat_map(|stream| &stream.chunks).chain(&definition_chunks);
            self.timelines
                .add(&identity.machine, chunks.map(Chunk::point).chain(definitions.points.iter().copied()));
        }
        self.processes.push(Process {
            session: self.sessions.len(),
            identity,
            started: 0,
            definitions,
            streams,
        });
    }

    /// Puts all machines on the first one's timeline.
    fn align(&mut self) {
        self.timelines.finish(self.sessions.iter().map(|record| &record.session.machine));
        for record in &mut self.sessions {
            let timeline = self.timelines.of(&record.session.machine);
            let SessionRecord { session, losses, .. } = record;
            let is_spent = session.info.limit.is_some_and(|limit| limit.keep == Keep::First)
                && record.drop_cause == OVER_LIMIT;
            let dropped_until = if is_spent { u64::MAX } else { timeline.shifted(losses.dropped_until) };
            let dropping = losses.dropped_from().map(|from| timeline.shifted(from)..dropped_until);
            let discarded =
                (losses.discarded_until != 0).then(|| 0..timeline.shifted(losses.discarded_until));
            record.lossy_periods = discarded.into_iter().chain(dropping).collect();
            let end = record.end.iter_mut().flat_map(|end| [&mut end.began, &mut end.ended]);
            end.chain([&mut record.created]).for_each(|time| *time = timeline.shifted(*time));
        }
        for process in &mut self.processes {
            let timeline = self.timelines.of(&process.identity.machine);
            process.started = timeline.shifted(process.identity.machine.point.nanos);
            process.definitions.edges.iter_mut().for_each(|edge| edge.time = timeline.shifted(edge.time));
            process.definitions.edges.sort_by_key(|edge| edge.time);
        }
    }

    /// Decodes `words`, which [`Loader::load`] gave for `chunk`, one of `process`'s.
    pub fn records<'a>(&'a self, process: &'a Process, chunk: &Chunk, words: &'a [u64]) -> Records<'a> {
        Records::new(chunk, words, &process.definitions, self.timelines.of(&process.identity.machine))
    }
}

/// How many spans a chunk gives back, whose beginnings were discarded.
fn spans_still_open(chunk: &Chunk) -> u64 {
    let mut words = Vec::new();
    _ = Loader::default().load(chunk, &mut words);
    Splitter::new(&words)
        .find(|(head, _)| head.tag() == tag::STILL_OPEN)
        .map_or(0, |(head, _)| head.time().into())
}
