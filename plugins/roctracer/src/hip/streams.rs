//! The program's streams, and the rules for touching one from another thread.
//!
//! A stream is known by its handle. The queue number in a device record will not do: HIP renumbers its
//! queues whenever a stream is destroyed.

use super::library::{Found, Handle, LEGACY_STREAM, Library, NULL_STREAM, PER_THREAD_STREAM};
use crate::lock;
use foldhash::{HashMap, HashSet};
use rocprof_rs_plugin_api::{Field, Key, Track, TrackSpec, Value};
use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, RwLock};
use std::time::Duration;

/// A query returns in microseconds, unless the GPU hangs with a full queue.
const LONGEST_QUERY: Duration = Duration::from_secs(5);

pub struct Stream {
    handle: Handle,
    /// 0 for a null stream; the others count up in order of creation.
    index: u64,
    /// The program's ordinal.
    device: c_int,
    /// Calls that have awaited records, and those of them that no longer do.
    expected: AtomicU64,
    arrived: AtomicU64,
    /// What `expected` was when we last synchronised it.
    synchronized_at: AtomicU64,
    is_destroyed: AtomicBool,
    /// When its latest kernel or copy ended.
    pub last_end: AtomicU64,
    /// The node that its last work ran on, above its track there; 0 before that.
    node_and_track: AtomicU64,
}

impl Stream {
    pub fn expect_records(&self) {
        self.expected.fetch_add(1, Relaxed);
    }

    pub fn records_arrived(&self) {
        self.arrived.fetch_add(1, SeqCst);
    }

    /// Grows as records arrive; `None` if none is awaited.
    pub fn progress(&self) -> Option<u64> {
        Some(self.arrived.load(SeqCst)).filter(|&arrived| arrived < self.expected.load(SeqCst))
    }

    /// How far `progress` has to come for the calls that have returned so far.
    pub fn goal(&self) -> u64 {
        self.expected.load(SeqCst)
    }

    /// A copy runs on the device that owns the memory, which need not be the stream's.
    pub fn track(&self, node: u32, device_track: impl FnOnce() -> Track) -> Track {
        let known = self.node_and_track.load(Relaxed);
        if known != 0 && (known >> 32) as u32 == node {
            return Track(known as u32);
        }
        let name = match self.handle {
            NULL_STREAM => "Null stream".to_owned(),
            PER_THREAD_STREAM => format!("Stream {} (per-thread)", self.index),
            _ => format!("Stream {}", self.index),
        };
        let fields = [
            Field { key: Key::STREAM, value: Value::Address(self.handle) },
            Field::new(Key::STREAM_INDEX, self.index),
        ];
        let track = TrackSpec::queue(device_track(), self.index).named(&name).with_fields(&fields).define();
        self.node_and_track.store(u64::from(node) << 32 | u64::from(track.0), Relaxed);
        track
    }
}

/// A handle, and for the two that stand for several streams the device and the thread.
type Identity = (Handle, c_int, libc::pthread_t);

type Recent = RefCell<Option<(Identity, Arc<Stream>)>>;

// Without a destructor, since destructors launch work too.
thread_local!(static LAST_USED: ManuallyDrop<Recent> = const { ManuallyDrop::new(RefCell::new(None)) });

/// What a query from our own thread must not run into.
#[derive(Default)]
struct Gate {
    is_querying: bool,
    /// The streams on which a graph capture began. Others join a capture unannounced.
    captures: HashSet<(Handle, libc::pthread_t)>,
}

#[derive(Default)]
pub struct Streams {
    live: RwLock<HashMap<Identity, Arc<Stream>>>,
    /// Destroyed streams whose records are still awaited.
    departed: Mutex<Vec<Arc<Stream>>>,
    last_index: AtomicU64,
    gate: Mutex<Gate>,
    query_ended: Condvar,
}

/// The thread, if `handle` means another stream on each.
fn owner(handle: Handle) -> libc::pthread_t {
    // SAFETY: `pthread_self` has no preconditions.
    if handle == PER_THREAD_STREAM { unsafe { libc::pthread_self() } } else { 0 }
}

impl Streams {
    pub fn get(&self, handle: Handle, hip: &Library) -> Arc<Stream> {
        let identity = match handle {
            NULL_STREAM | LEGACY_STREAM => (NULL_STREAM, hip.current_device(), 0),
            PER_THREAD_STREAM => (handle, hip.current_device(), owner(handle)),
            _ => (handle, 0, 0),
        };
        LAST_USED.with(|last| match &mut *last.borrow_mut() {
            Some((known, stream)) if *known == identity && !stream.is_destroyed.load(Relaxed) => {
                stream.clone()
            }
            last => {
                let known = self.live.read().ok().and_then(|live| live.get(&identity).cloned());
                let stream = known.unwrap_or_else(|| self.add(identity, hip.current_device()));
                last.insert((identity, stream)).1.clone()
            }
        })
    }

    pub fn created(&self, handle: Handle, device: c_int) {
        self.add((handle, 0, 0), device);
    }

    fn add(&self, identity @ (handle, ..): Identity, device: c_int) -> Arc<Stream> {
        let new = || Stream {
            handle,
            index: if handle == NULL_STREAM { 0 } else { self.last_index.fetch_add(1, Relaxed) + 1 },
            device,
            expected: 0.into(),
            arrived: 0.into(),
            synchronized_at: 0.into(),
            is_destroyed: false.into(),
            last_end: 0.into(),
            node_and_track: 0.into(),
        };
        let mut live = self.live.write().unwrap_or_else(std::sync::PoisonError::into_inner);
        live.entry(identity).or_insert_with(|| Arc::new(new())).clone()
    }

    pub fn destroy(&self, handle: Handle) {
        self.end_capture(handle);
        self.forget(|stream| stream.handle == handle && handle > PER_THREAD_STREAM);
    }

    pub fn destroy_all_on(&self, device: c_int) {
        self.forget(|stream| stream.device == device);
    }

    /// For when calls have gone by unseen: any handle may be stale.
    pub fn forget_all(&self) {
        lock(&self.gate).captures.clear();
        self.forget(|_| true);
    }

    fn forget(&self, is_gone: impl Fn(&Stream) -> bool) {
        if let Ok(mut live) = self.live.write() {
            let gone = live.extract_if(|_, stream| is_gone(stream)).map(|(_, stream)| stream);
            let gone = gone.inspect(|stream| stream.is_destroyed.store(true, SeqCst));
            lock(&self.departed).extend(gone.filter(|stream| stream.progress().is_some()));
        }
        self.wait_for_query(lock(&self.gate));
    }

    pub fn begin_capture(&self, handle: Handle) {
        let mut gate = lock(&self.gate);
        gate.captures.insert((handle, owner(handle)));
        self.wait_for_query(gate);
    }

    pub fn end_capture(&self, handle: Handle) {
        lock(&self.gate).captures.remove(&(handle, owner(handle)));
    }

    fn wait_for_query(&self, gate: MutexGuard<Gate>) {
        drop(self.query_ended.wait_timeout_while(gate, LONGEST_QUERY, |gate| gate.is_querying));
    }

    /// Asking about a device that the program has not used would create a queue on it.
    pub fn has_used(&self, device: c_int) -> bool {
        self.live.read().is_ok_and(|live| live.values().any(|stream| stream.device == device))
    }

    /// The streams whose records are awaited.
    pub fn awaited(&self) -> Vec<Arc<Stream>> {
        let is_awaited = |stream: &Arc<Stream>| stream.progress().is_some();
        let mut streams: Vec<_> = self
            .live
            .read()
            .iter()
            .flat_map(|live| live.values())
            .filter(|s| is_awaited(s))
            .cloned()
            .collect();
        let mut departed = lock(&self.departed);
        departed.retain(is_awaited);
        streams.extend(departed.iter().cloned());
        streams
    }

    /// Only while `is_querying` is set.
    fn is_null_stream_held_up(&self, device: c_int, hip: &Library) -> bool {
        let live: Vec<_> = self.live.read().iter().flat_map(|live| live.values().cloned()).collect();
        live.iter().filter(|stream| stream.device == device).any(|stream| match stream.handle {
            NULL_STREAM => false,
            PER_THREAD_STREAM => stream.progress().is_some(),
            // SAFETY: a call that destroys the stream marks it so, and then waits for `is_querying`.
            handle => !stream.is_destroyed.load(SeqCst) && unsafe { hip.holds_up_null_stream(handle) },
        })
    }

    /// Makes HIP deliver the stream's records. For one thread only, in relaxed capture mode.
    pub fn nudge(&self, stream: &Stream, hip: &Library) -> Found {
        {
            let mut gate = lock(&self.gate);
            if stream.is_destroyed.load(SeqCst)
                || stream.handle == PER_THREAD_STREAM
                || !gate.captures.is_empty()
            {
                return Found::OutOfReach;
            }
            gate.is_querying = true;
        }
        hip.set_device(stream.device);
        // SAFETY: a call that destroys the stream waits for `is_querying`.
        let found = unsafe { hip.nudge(stream.handle.max(LEGACY_STREAM)) };
        let goal = stream.goal();
        if found == Found::Done
            && stream.progress().is_some()
            && stream.synchronized_at.load(Relaxed) != goal
            && (stream.handle != NULL_STREAM || !self.is_null_stream_held_up(stream.device, hip))
        {
            stream.synchronized_at.store(goal, Relaxed);
            // SAFETY: as above.
            unsafe { hip.synchronize_stream(stream.handle) };
        }
        lock(&self.gate).is_querying = false;
        self.query_ended.notify_all();
        found
    }
}
