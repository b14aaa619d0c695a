//! One of the program's streams, and its track.

use crate::runtime::devices::Device;
use rocprof_rs_plugin_api::{Field, Key, Origin, Track, TrackSpec, Value};
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Where the numbers of the tracks start that are no stream's. Those of streams stay far below.
const FIRST_QUEUE_INDEX: u64 = 1 << 31;

/// It is never freed: work may outlive the program's stream, and its track lasts as long as the process anyway.
pub struct Stream {
    handle: u64,
    /// 0 for a null stream; the others count up in order of creation.
    index: u64,
    is_per_thread: bool,
    pub gpu: Option<&'static Device>,
    /// The node that its last work ran on, above its track there; 0 before that.
    node_and_track: AtomicU64,
    /// The latest launch that gave it work.
    pub last_work: OriginCell,
    /// A wait for an event that HIP has yet to submit a barrier for.
    pub deferred_wait: OriginCell,
}

#[derive(Default)]
pub struct OriginCell(AtomicU64);

impl OriginCell {
    #[inline]
    pub fn get(&self) -> Option<Origin> {
        NonZeroU64::new(self.0.load(Relaxed)).map(Origin)
    }

    #[inline]
    pub fn set(&self, origin: Option<Origin>) {
        self.0.store(origin.map_or(0, |origin| origin.0.get()), Relaxed);
    }

    pub fn take(&self) -> Option<Origin> {
        NonZeroU64::new(self.0.swap(0, Relaxed)).map(Origin)
    }
}

impl Stream {
    pub fn new(handle: u64, index: u64, is_per_thread: bool, gpu: Option<&'static Device>) -> &'static Self {
        let (node_and_track, last_work, deferred_wait) = Default::default();
        Box::leak(Box::new(Self {
            handle,
            index,
            is_per_thread,
            gpu,
            node_and_track,
            last_work,
            deferred_wait,
        }))
    }

    /// A wait that has had no barrier by now never will: its work had ended already.
    #[inline]
    pub fn add_work(&self, launch: Option<Origin>) {
        self.last_work.set(launch);
        self.deferred_wait.set(None);
    }

    /// A copy runs on the device that owns the memory, which need not be the stream's.
    #[inline]
    pub fn track(&self, gpu: &Device) -> Track {
        match self.node_and_track.load(Relaxed) {
            known if known != 0 && (known >> 32) as u32 == gpu.node => Track(known as u32),
            _ => self.define_track(gpu),
        }
    }

    #[cold]
    fn define_track(&self, gpu: &Device) -> Track {
        let name = match self.index {
            0 => "Null stream".to_owned(),
            index if self.is_per_thread => format!("Stream {index} (per-thread)"),
            index => format!("Stream {index}"),
        };
        let fields = [
            Field { key: Key::STREAM, value: Value::Address(self.handle) },
            Field::new(Key::STREAM_INDEX, self.index),
        ];
        let track = TrackSpec::queue(gpu.track, self.index).named(&name).with_fields(&fields).define();
        self.node_and_track.store(u64::from(gpu.node) << 32 | u64::from(track.0), Relaxed);
        track
    }
}

/// The track of a hardware queue, for work that has no stream.
pub fn queue_track(gpu: &Device, number: u32) -> Track {
    TrackSpec::queue(gpu.track, FIRST_QUEUE_INDEX + u64::from(number))
        .named(&format!("Queue {number}"))
        .define()
}

/// The track of HSA's own copies.
pub fn copy_track(gpu: &Device) -> Track {
    TrackSpec::queue(gpu.track, u32::MAX.into()).named("HSA copies").define()
}

pub fn replay_track(gpu: &Device) -> Track {
    TrackSpec::queue(gpu.track, (u32::MAX - 1).into()).named("Graph replays").define()
}
