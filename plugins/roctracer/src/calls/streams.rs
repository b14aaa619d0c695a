//! The program's streams by their handles, and the work that each of its events stands for.

use super::library::{Handle, LEGACY_STREAM, Library, NULL_STREAM, PER_THREAD_STREAM};
use crate::runtime::devices::Device;
use crate::sync::lock;
use crate::work::caller::this_thread;
use crate::work::stream::Stream;
use foldhash::HashMap;
use rocprof_rs_plugin_api::Origin;
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

/// A handle, and for the two that stand for several streams the device and the thread.
type Identity = (Handle, c_int, libc::pthread_t);

/// The GPUs by the program's ordinals.
type Gpus<'a> = &'a [Option<&'static Device>];

thread_local!(static LAST_USED: Cell<Option<(u64, Identity, &'static Stream)>> = const { Cell::new(None) });

#[derive(Default)]
struct Known {
    live: HashMap<Identity, &'static Stream>,
    last_index: u64,
}

#[derive(Default)]
pub struct Streams {
    known: Mutex<Known>,
    /// Changes whenever a handle may have become another stream's.
    generation: AtomicU64,
    /// The launch that came last on the stream of each event, when the event was recorded.
    events: Mutex<HashMap<Handle, Origin>>,
}

impl Streams {
    #[inline]
    pub fn get(&self, handle: Handle, hip: &Library, gpus: Gpus) -> &'static Stream {
        let identity = match handle {
            NULL_STREAM | LEGACY_STREAM => (NULL_STREAM, hip.current_device(), 0),
            PER_THREAD_STREAM => (handle, hip.current_device(), this_thread()),
            _ => (handle, 0, 0),
        };
        let generation = self.generation.load(Acquire);
        match LAST_USED.get() {
            Some((then, known, stream)) if (then, known) == (generation, identity) => stream,
            _ => {
                let stream = self.find_or_add(identity, hip, gpus);
                LAST_USED.set(Some((generation, identity, stream)));
                stream
            }
        }
    }

    fn find_or_add(&self, identity @ (handle, ..): Identity, hip: &Library, gpus: Gpus) -> &'static Stream {
        let Known { live, last_index } = &mut *lock(&self.known);
        live.entry(identity).or_insert_with(|| {
            *last_index += u64::from(handle != NULL_STREAM);
            let index = if handle == NULL_STREAM { 0 } else { *last_index };
            let gpu = gpus.get(hip.current_device() as usize).copied().flatten();
            Stream::new(handle, index, handle == PER_THREAD_STREAM, gpu)
        })
    }

    pub fn destroy(&self, handle: Handle) {
        if handle > PER_THREAD_STREAM {
            self.forget(|live| _ = live.remove(&(handle, 0, 0)));
        }
    }

    pub fn destroy_all_on(&self, gpu: &Device) {
        self.forget(|live| live.retain(|_, stream| stream.gpu.is_none_or(|other| other.node != gpu.node)));
    }

    /// For when calls have gone by unseen: any handle may be stale.
    pub fn forget_all(&self) {
        self.forget(HashMap::clear);
        lock(&self.events).clear();
    }

    fn forget(&self, change: impl FnOnce(&mut HashMap<Identity, &'static Stream>)) {
        change(&mut lock(&self.known).live);
        self.generation.fetch_add(1, Release);
    }

    /// For when launches have gone by unrecorded: what came last on a stream is no longer known.
    pub fn forget_launches(&self) {
        for stream in lock(&self.known).live.values() {
            stream.last_work.set(None);
            stream.deferred_wait.set(None);
        }
        lock(&self.events).clear();
    }

    pub fn set_work_of_event(&self, event: Handle, work: Option<Origin>) {
        match work {
            Some(work) => lock(&self.events).insert(event, work),
            None => lock(&self.events).remove(&event),
        };
    }

    pub fn work_of_event(&self, event: Handle) -> Option<Origin> {
        lock(&self.events).get(&event).copied()
    }
}
