//! A process's part of a capture: its identity, its definitions, and the numbering of its streams.

use super::budget::Content;
use super::chunk_file::ChunkFile;
use super::files::Folder;
use super::orphans;
use super::stream::{Destination, Stream};
use crate::control::Page;
use crate::format::*;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, TryLockError};

/// How often an edge tries for the lock. Only a signal handler that interrupts its holder uses them all.
const EDGE_ATTEMPTS: usize = 10_000;

/// Definitions wait in memory until the first event, so a process that records nothing leaves no file.
pub struct Recorder {
    pub(super) destination: Destination,
    /// Under a flight recorder, each operation's domain; otherwise empty.
    domains: Box<[AtomicU8]>,
    /// As it was when the process started.
    identity: Identity,
    /// Kept after they are written, for the child of a fork. They have a lock of their own, which a child can
    /// take though the fork has left a thread behind that was writing them out.
    records: RwLock<Vec<(Reach, &'static [u64])>>,
    definitions: Mutex<Log>,
    streams_made: AtomicU32,
    /// Something has been recorded, so definitions are due on disk.
    is_open: AtomicBool,
    /// A thread that could not get the lock asks its holder to write.
    write_is_owed: AtomicBool,
}

struct Log {
    written: usize,
    stream: Option<Stream>,
}

/// Which later recorders of this process inherit a definition.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Reach {
    None,
    ForkedChild,
    All,
}

impl Recorder {
    /// A recorder that writes into `folder`, an absolute path. It lives until the process ends.
    pub fn new(folder: &Path, control: &'static Page, identity: Identity) -> &'static Self {
        Self::with_records(Box::leak(Box::new(Folder::new(folder))), control, identity, Vec::new())
    }

    /// The recorder for the child of a fork, in which all numbers stay valid.
    pub fn for_child(&self, identity: Identity) -> &'static Self {
        let Destination { folder, control, .. } = self.destination;
        Self::with_records(folder, control, identity, self.inherited(Reach::ForkedChild))
    }

    /// A recorder for another folder, in which this one's names and operations stay valid.
    pub fn redirected(&self, folder: &Path, control: &'static Page, identity: Identity) -> &'static Self {
        Self::with_records(
            Box::leak(Box::new(Folder::new(folder))),
            control,
            identity,
            self.inherited(Reach::All),
        )
    }

    fn inherited(&self, least: Reach) -> Vec<(Reach, &'static [u64])> {
        // The host keeps forks away from `define`, unless a signal handler forks.
        let records = self.records.try_read();
        records.iter().flat_map(|records| &**records).filter(|(reach, _)| *reach >= least).copied().collect()
    }

    fn with_records(
        folder: &'static Folder,
        control: &'static Page,
        identity: Identity,
        mut records: Vec<(Reach, &'static [u64])>,
    ) -> &'static Self {
        let process = RandomState::new().hash_one((identity.pid, crate::clock::now()));
        let destination = Destination {
            folder,
            session: folder,
            control,
            process,
            pid: identity.pid,
            boot: identity.machine.boot(),
        };
        records.insert(0, (Reach::None, Definition::Process(identity.clone()).encode().leak()));
        let stream = Some(Stream::new(destination, DEFINITIONS_STREAM, 2));
        let operations = if control.budget.keeps_latest() { MOST_OPERATIONS } else { 0 };
        let domains: Box<[_]> = (0..operations).map(|_| AtomicU8::new(0)).collect();
        records.iter().for_each(|(_, record)| note_domain(&domains, record));
        if control.budget.is_crowded() && crate::seccomp::fatal_calls().0.iter().all(|&calls| calls == 0) {
            orphans::retire_all(folder, control, &mut ChunkFile::new(format_args!("drained-{process:016x}")));
        }
        Box::leak(Box::new(Self {
            destination,
            identity,
            domains,
            records: RwLock::new(records),
            definitions: Mutex::new(Log { written: 0, stream }),
            streams_made: AtomicU32::new(DEFINITIONS_STREAM),
            is_open: AtomicBool::new(false),
            write_is_owed: AtomicBool::new(false),
        }))
    }

    fn lock(&self) -> MutexGuard<'_, Log> {
        self.definitions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn try_lock(&self) -> Option<MutexGuard<'_, Log>> {
        match self.definitions.try_lock() {
            Ok(log) => Some(log),
            Err(TryLockError::Poisoned(log)) => Some(log.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// Adds a definition. It allocates and locks, so it is not for signal handlers.
    pub fn define(&self, definition: &Definition) {
        let reach = match definition {
            Definition::Name { .. } | Definition::Operation { .. } => Reach::All,
            Definition::Track { .. } | Definition::Label { .. } | Definition::Frame { .. } => {
                Reach::ForkedChild
            }
            _ => Reach::None,
        };
        let record = definition.encode().leak();
        note_domain(&self.domains, record);
        self.records.write().unwrap_or_else(PoisonError::into_inner).push((reach, record));
        if reach == Reach::None || self.is_open.load(SeqCst) {
            self.open();
        }
    }

    /// The rank that the process started with.
    pub fn first_rank(&self) -> Option<u32> {
        self.identity.rank
    }

    /// Defines the process anew, with this rank or else its first. It allocates and locks.
    pub fn set_rank(&self, rank: Option<u32>) {
        let identity = Identity { rank: rank.or(self.identity.rank), ..self.identity.clone() };
        let record = Definition::Process(identity).encode().leak();
        self.records.write().unwrap_or_else(PoisonError::into_inner).push((Reach::None, record));
        if self.is_open.load(SeqCst) {
            self.open();
        }
    }

    /// Records that recording was switched at `time`.
    pub fn edge(&self, time: u64, is_on: bool, scope: EdgeScope) {
        self.is_open.store(true, SeqCst);
        for _ in 0..EDGE_ATTEMPTS {
            if let Some(mut log) = self.try_lock() {
                self.write_pending(&mut log);
                log.stream.as_mut().map(|stream| write(stream, &Definition::encode_edge(time, is_on, scope)));
                break;
            }
            if crate::seccomp::allows(&[libc::SYS_sched_yield]) {
                std::thread::yield_now();
            }
        }
        self.open();
    }

    /// Puts the waiting definitions on disk, or has the thread that holds their lock do so.
    pub fn open(&self) {
        self.is_open.store(true, SeqCst);
        self.write_is_owed.store(true, SeqCst);
        while self.write_is_owed.load(SeqCst) {
            let Some(mut log) = self.try_lock() else { return };
            self.write_is_owed.store(false, SeqCst);
            self.write_pending(&mut log);
        }
    }

    fn write_pending(&self, Log { written, stream }: &mut Log) {
        // Whoever is adding a record writes them all afterwards.
        let (Some(stream), Ok(records)) = (stream, self.records.try_read()) else { return };
        *written += records[*written..].iter().take_while(|(_, record)| write(stream, record)).count();
    }

    /// Ends the stream of definitions, and tidies its ring away.
    pub fn close(&self) {
        self.lock().stream.take().into_iter().for_each(Stream::close);
    }

    /// In the child of a fork: lets go of the parent's ring.
    pub fn abandon(&self) {
        drop(self.try_lock().and_then(|mut log| log.stream.take()));
    }

    /// Counts an event that had no writer, for lack of memory.
    pub fn count_unwritten_event(&self) {
        let losses = &self.destination.control.losses;
        losses.dropped.fetch_add(1, SeqCst);
        losses.cause.store(libc::ENOMEM as u64, SeqCst);
    }

    pub(super) fn new_stream(&self) -> Stream {
        self.open();
        Stream::new(self.destination, self.next_stream_number(), RING_SLOTS)
    }

    pub(super) fn next_stream_number(&self) -> u32 {
        self.streams_made.fetch_add(1, SeqCst) + 1
    }

    pub(super) fn domain_of(&self, operation: u16) -> u8 {
        self.domains.get(usize::from(operation)).map_or(0, |domain| domain.load(Relaxed))
    }

    /// Pays for a plugin's attached file, and returns whether the size limit has room for it.
    pub fn reserve_attachment(&self, bytes: u64) -> bool {
        self.destination.account(false).charge(Content::Attachment, [0, bytes]).is_ok()
    }

    /// A stream that stands in until a writer has something to record.
    pub(super) fn unused_stream(&self) -> Stream {
        Stream::new(self.destination, DEFINITIONS_STREAM, 0)
    }
}

fn write(stream: &mut Stream, record: &[u64]) -> bool {
    stream.append(|room| {
        room.get_mut(..record.len())?.copy_from_slice(record);
        Some(record.len())
    })
}

fn note_domain(domains: &[AtomicU8], record: &[u64]) {
    if !domains.is_empty()
        && let Some(Definition::Operation { id, domain_id, .. }) =
            Definition::decode(Head(record[0]).operation(), Fields(&record[1..]))
    {
        domains.get(usize::from(id)).inspect(|domain| domain.store(domain_id, Relaxed));
    }
}
