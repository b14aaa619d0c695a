//! The calls whose device records have yet to arrive, by the correlation id that HIP carries for us.
//!
//! HIP copies the id before it shows a call's arguments, so the id can hold nothing about the call itself.

use super::library::Handle;
use super::records::{BARRIER, COPY, DISPATCH};
use super::signatures::Work;
use super::streams::Stream;
use crate::devices::Side;
use crate::lock;
use foldhash::HashMap;
use rocprof_rs_plugin_api::{Origin, now};
use std::collections::BTreeMap;
use std::collections::hash_map::{Entry as Place, OccupiedEntry};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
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
}

struct Entry {
    launch: Launch,
    /// Commands created, less records delivered. Records can come before the call has returned.
    balance: i64,
    has_returned: bool,
}

#[derive(Default)]
pub struct Pending {
    last_id: AtomicU64,
    /// Under plain locks: `dashmap`'s can need the loader's, which a constructor that waits for the GPU holds.
    shards: [Mutex<HashMap<u64, Entry>>; 8],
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
    /// Runs of ids share a shard, so that launching and delivering are seldom in the same one.
    fn shard(&self, id: u64) -> MutexGuard<'_, HashMap<u64, Entry>> {
        lock(&self.shards[id as usize / 64 % self.shards.len()])
    }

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
                std::thread::sleep(LONGEST_DRAIN / 40);
            }
        }
    }

    pub fn add(&self, id: u64, launch: Launch) {
        self.shard(id).insert(id, Entry { launch, balance: 0, has_returned: false });
    }

    pub fn call_returned(&self, id: u64, [dispatches, copies, barriers]: [u32; 3]) {
        let commands = [dispatches.min(1), copies, barriers]; // HIP asks about one dispatch several times
        let mut shard = self.shard(id);
        let Place::Occupied(mut place) = shard.entry(id) else { return };
        let entry = place.get_mut();
        let counted = (0..).zip(commands).filter(|&(operation, _)| entry.launch.work.counts(operation));
        entry.balance += counted.map(|(_, count)| i64::from(count)).sum::<i64>();
        entry.has_returned = true;
        if entry.balance > 0 {
            self.awaited.fetch_add(1, Relaxed);
            entry.launch.stream.iter().for_each(|stream| stream.expect_records());
        } else {
            self.remove(place);
        }
    }

    /// Calls `emit` with the launch that a record belongs to, and only then counts the record as delivered.
    pub fn deliver(&self, id: u64, operation: u32, emit: impl FnOnce(Option<&Launch>)) {
        let mut completes = false;
        let launch = match self.shard(id).entry(id) {
            Place::Occupied(mut place) => {
                let entry = place.get_mut();
                entry.balance -= i64::from(entry.launch.work.counts(operation));
                completes = entry.has_returned && entry.balance <= 0;
                Some(if completes { self.remove(place) } else { entry.launch.clone() })
            }
            Place::Vacant(_) => lock(&self.retired).get(&id).cloned(),
        };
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
    fn remove(&self, place: OccupiedEntry<u64, Entry>) -> Launch {
        if place.get().launch.work == Work::Graph {
            self.retire(*place.key(), place.get().launch.clone());
        }
        place.remove().launch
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
        let mut keep = |&id: &u64, entry: &mut Entry| {
            let stream = entry.launch.stream.as_deref();
            let gives_up = entry.has_returned && is_hopeless(stream);
            if gives_up {
                self.retire(id, entry.launch.clone());
                self.settle(stream);
            }
            !gives_up
        };
        self.shards.iter().for_each(|shard| lock(shard).retain(&mut keep));
    }
}
