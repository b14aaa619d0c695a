//! The calls whose device records have yet to arrive, by the correlation id that HIP carries for us.
//!
//! HIP copies the id before it shows a call's arguments, so the id can hold nothing about the call itself.

use super::library::Handle;
use super::records::{BARRIER, COPY, DISPATCH};
use super::signatures::Work;
use super::streams::Stream;
use crate::devices::Side;
use crate::lock;
use dashmap::DashMap;
use dashmap::mapref::entry::{Entry as Place, OccupiedEntry};
use rocprof_rs_plugin_api::Origin;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// The id of work that is started while nothing is recorded.
pub const UNRECORDED: u64 = u64::MAX;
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

pub struct Pending {
    last_id: AtomicU64,
    entries: DashMap<u64, Entry, foldhash::fast::RandomState>,
    /// Returned calls that await a record.
    awaited: AtomicU64,
    /// The latest calls that are no longer awaited, but may still get records.
    retired: Mutex<BTreeMap<u64, Launch>>,
}

impl Default for Pending {
    fn default() -> Self {
        // The default number of shards follows the cores, of which GPU servers have hundreds.
        let entries = DashMap::with_hasher_and_shard_amount(Default::default(), 16);
        Self { last_id: 0.into(), entries, awaited: 0.into(), retired: Mutex::default() }
    }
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

    pub fn add(&self, id: u64, launch: Launch) {
        self.entries.insert(id, Entry { launch, balance: 0, has_returned: false });
    }

    pub fn call_returned(&self, id: u64, commands: [u32; 3]) {
        let Place::Occupied(mut place) = self.entries.entry(id) else { return };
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
        let launch = match self.entries.entry(id) {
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
        self.entries.retain(|&id, entry| {
            let stream = entry.launch.stream.as_deref();
            let gives_up = entry.has_returned && is_hopeless(stream);
            if gives_up {
                self.retire(id, entry.launch.clone());
                self.settle(stream);
            }
            !gives_up
        });
    }
}
