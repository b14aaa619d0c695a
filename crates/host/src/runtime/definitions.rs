//! Gives names, tracks and frames their numbers, and stores each once.

use super::{emit, fork, lock};
use dashmap::DashMap;
use rocprof_rs_capture::format::{Definition, FieldBuf};
use rocprof_rs_plugin_api::{Frame, Key, Name, Stack, Track, TrackRole, TrackSpec};
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

pub struct Definitions {
    names: DashMap<Box<[u8]>, Name, foldhash::fast::RandomState>,
    next_name: AtomicU32,
    tracks: Mutex<HashMap<TrackIdentity, KnownTrack>>,
    labels: Mutex<HashMap<LabelTarget, Box<[u8]>>>,
    frames: Mutex<foldhash::HashMap<FrameIdentity, Stack>>,
}

type TrackIdentity = (TrackRole, Track, u64, Box<[u8]>);
type LabelTarget = (Key, u64);
type FrameIdentity = (Stack, u32, u64, [Box<str>; 3]);

struct KnownTrack {
    id: Track,
    /// Its latest name and fields, so that repeating them stores nothing.
    described_as: Option<(Box<[u8]>, FieldBuf)>,
}

impl Definitions {
    pub fn new() -> Self {
        let names = DashMap::with_hasher_and_shard_amount(Default::default(), 16);
        for (name, text) in Name::well_known() {
            names.insert(text.as_bytes().into(), name);
        }
        Self {
            names,
            next_name: AtomicU32::new(Name::FIRST_FREE),
            tracks: Mutex::default(),
            labels: Mutex::default(),
            frames: Mutex::default(),
        }
    }

    pub fn name(&self, text: &[u8]) -> Name {
        let _no_fork = fork::hold_off();
        if let Some(name) = self.names.get(text) {
            return *name;
        }
        *self.names.entry(text.into()).or_insert_with(|| {
            let id = Name(self.next_name.fetch_add(1, Relaxed));
            emit::recorder().define(&Definition::Name { id, text });
            id
        })
    }

    pub fn track(&self, spec: &TrackSpec) -> Track {
        let &TrackSpec { role, counts_cycles, parent, id: number, name, fields } = spec;
        let identifying_name = if role == TrackRole::LANE { name.as_slice() } else { &[] };
        let _no_fork = fork::hold_off();
        let mut tracks = lock(&self.tracks);
        let fresh = KnownTrack { id: Track(tracks.len() as u32 + 1), described_as: None };
        let track = tracks.entry((role, parent, number, identifying_name.into())).or_insert(fresh);
        let description = (name.as_slice().into(), FieldBuf::new(&fields));
        if track.described_as.as_ref() != Some(&description) {
            let (name, fields) = track.described_as.insert(description);
            let (id, fields) = (track.id, fields.iter());
            emit::recorder().define(&Definition::Track {
                id,
                role,
                counts_cycles,
                parent,
                number,
                name,
                fields,
            });
        }
        track.id
    }

    pub fn label(&self, key: Key, value: u64, name: &[u8]) {
        let _no_fork = fork::hold_off();
        if lock(&self.labels).insert((key, value), name.into()).is_none_or(|earlier| *earlier != *name) {
            emit::recorder().define(&Definition::Label { key, value, name });
        }
    }

    pub fn frame(&self, frame: &Frame) -> Stack {
        let &Frame { caller, line, offset, function, file, module } = frame;
        let texts = [function, file, module].map(|text| text.as_str());
        let _no_fork = fork::hold_off();
        let mut frames = lock(&self.frames);
        let id = Stack(frames.len() as u32 + 1);
        *frames.entry((caller, line, offset, texts.map(Into::into))).or_insert_with(|| {
            let [function, file, module] = texts.map(str::as_bytes);
            emit::recorder().define(&Definition::Frame { id, caller, line, offset, function, file, module });
            id
        })
    }

    /// Tracks and frames belong to one recording, import or resolution.
    pub fn forget_places(&self) {
        lock(&self.tracks).clear();
        lock(&self.labels).clear();
        lock(&self.frames).clear();
    }
}
