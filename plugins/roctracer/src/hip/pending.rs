//! The calls whose device records have yet to arrive, by the correlation id that HIP carries for us.
//!
//! HIP copies the id before it shows a call's arguments, so the id can hold nothing about the call itself.

use super::library::Handle;
use super::records::{BARRIER, COPY, DISPATCH};
use super::ring::Ring;
use super::signatures::Work;
use super::streams::Stream;
use crate::devices::Side;
use crate::lock;
use rocprof_rs_plugin_api::{Origin, now};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

/// Set in the id of work that is not to be recorded.
pub const DISCARDED: u64 = 1 << 63;
/// The id of such work that is not even followed.
pub const UNRECORDED: u64 = u64::MAX;
const LONGEST_DRAIN: Duration = Duration::from_millis(2);
const NANOSECONDS_BETWEEN_DRAINS: u64 = 100_000_000;
const MAX_RETIRED: usize = 8192;

#[derive(Clone)]
pub struct Launch {
    pub origin: Option<Origin>,
    pub work: Work,
    pub stream: Option<Arc<Stream>>,
    /// Of a copy: source and destination.
    pub sides: [Side; 2],
    pub bytes: u64,
    /// Of a launch through the module API.
    pub function: Handle,
    /// Whether an earlier record has named it.
    pub has_records: bool,
}

struct Entry {
    launch: Launch,
    /// Commands created, less records delivered. Records can come before the call has returned.
    balance: i32,
    has_returned: bool,
}

#[derive(Default)]
pub struct Pending {
    last_id: AtomicU64,
    entries: Ring<Entry>,
    /// Returned calls that await a record.
    awaited: AtomicU64,
    next_drain: AtomicU64,
    /// The latest calls that are no longer awaited, but may still get records.
    retired: Mutex<BTreeMap<u64, Launch>>,
}

impl Work {
    /// Whether each command of this operation gives exactly one record. One command can run a whole graph.
    fn counts(self, operation: u32) -> bool {
        match self {
            Work::Kernel => operation == DISPATCH,
            Work::Copy | Work::Fill => operation == COPY,
            Work::Graph => operation != DISPATCH,
            Work::Barrier => operation == BARRIER,
        }
    }
}

impl Pending {
    pub fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Relaxed) + 1
    }

    pub fn is_empty(&self) -> bool {
        self.awaited.load(Relaxed) == 0
    }

    /// Records trail a synchronisation by a moment. A program that launches again at once would keep timed
    /// work under way for ever, and so go on paying for it after recording has stopped.
    pub fn let_drain(&self) {
        if !self.is_empty() && self.next_drain.load(Relaxed) <= now() {
            self.next_drain.store(now() + NANOSECONDS_BETWEEN_DRAINS, Relaxed);
            let start = Instant::now();
            while !self.is_empty() && start.elapsed() < LONGEST_DRAIN {
                // Unlike a sleep, this is no point at which the program's thread can be cancelled.
                drop(Condvar::new().wait_timeout(lock(&Mutex::new(())), LONGEST_DRAIN / 40));
            }
        }
    }

    pub fn add(&self, id: u64, launch: Launch) {
        self.entries.insert(id, Entry { launch, balance: 0, has_returned: false });
    }

    pub fn call_returned(&self, id: u64, [dispatches, copies, barriers]: [u32; 3]) {
        let commands = [dispatches.min(1), copies, barriers]; // HIP asks about one dispatch several times
        self.entries.update(id, |place| {
            let Some(entry) = place else { return };
            let counted = (0..).zip(commands).filter(|&(operation, _)| entry.launch.work.counts(operation));
            entry.balance += counted.map(|(_, count)| count as i32).sum::<i32>();
            entry.has_returned = true;
            if entry.balance > 0 {
                self.awaited.fetch_add(1, Relaxed);
                entry.launch.stream.iter().for_each(|stream| stream.expect_records());
            } else {
                self.remove(id, place);
            }
        });
    }

    /// Calls `emit` with the launch that a record belongs to, and only then counts the record as delivered.
    pub fn deliver(&self, id: u64, operation: u32, emit: impl FnOnce(Option<&Launch>)) {
        let mut completes = false;
        let launch = self.entries.update(id, |place| {
            let Some(entry) = place else { return lock(&self.retired).get(&id).cloned() };
            entry.balance -= i32::from(entry.launch.work.counts(operation));
            completes = entry.has_returned && entry.balance <= 0;
            if completes {
                return self.remove(id, place);
            }
            let launch = entry.launch.clone();
            entry.launch.has_records = true;
            Some(launch)
        });
        emit(launch.as_ref());
        if completes {
            self.settle(launch.as_ref().and_then(|launch| launch.stream.as_deref()));
        }
    }

    fn settle(&self, stream: Option<&Stream>) {
        self.awaited.fetch_sub(1, Relaxed);
        stream.inspect(|stream| stream.records_arrived());
    }

    /// The records of a graph's side branches can come after its last marker.
    fn remove(&self, id: u64, place: &mut Option<Entry>) -> Option<Launch> {
        let launch = place.take()?.launch;
        if launch.work == Work::Graph {
            self.retire(id, launch.clone());
        }
        Some(launch)
    }

    fn retire(&self, id: u64, launch: Launch) {
        let mut retired = lock(&self.retired);
        retired.insert(id, launch);
        if retired.len() > MAX_RETIRED {
            retired.pop_first();
        }
    }

    /// Stops waiting for the returned calls whose stream `is_hopeless`.
    pub fn give_up(&self, is_hopeless: impl Fn(Option<&Stream>) -> bool) {
        for id in self.entries.keys() {
            self.entries.update(id, |place| {
                let gives_up =
                    |entry: &mut Entry| entry.has_returned && is_hopeless(entry.launch.stream.as_deref());
                if let Some(Entry { launch, .. }) = place.take_if(gives_up) {
                    self.settle(launch.stream.as_deref());
                    self.retire(id, launch);
                }
            });
        }
    }
}
