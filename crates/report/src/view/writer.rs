//! A writer is a process that wrote to the capture: a profiled one, a launcher or a resolver.
//! Each numbers its own definitions; this is where its numbers lead in the catalog.

use super::index::ChunkIndex;
use super::text::escape;
use bumpalo::Bump;
use foldhash::HashMap;
use rocprof_rs_capture::format::{FieldBuf, Fields, ProcessRole};
use rocprof_rs_capture::read::{Capture, Chunk, Process};
use rocprof_rs_plugin_api::view::NONE;
use rocprof_rs_plugin_api::{Field, Key, Kind, Name, Stack, Track, Value};
use std::borrow::Cow;

/// One of the catalog's operations.
#[derive(Clone, Copy)]
pub struct OperationRef {
    pub index: u32,
    pub kind: Kind,
    /// Its name, as an index into the catalog's words.
    pub name: u32,
    /// A number that only the operations of its domain have.
    pub domain: u32,
    /// The catalog's operation of the tracker that gets the length of each of its spans, or [`NONE`].
    pub tracker: u32,
}

impl OperationRef {
    /// Stands in for a definition that damage has taken.
    pub const UNKNOWN: Self =
        Self { index: 0, kind: Kind::CALL, name: Name::FIRST_FREE, domain: NONE, tracker: NONE };

    /// Whether the program names its events, and so may put counters in the names.
    pub fn is_named_by_program(self) -> bool {
        matches!(self.kind, Kind::RANGE | Kind::MARK)
    }
}

/// The catalog's tracks that one of a writer's stands for, each from a time on. There are several where a
/// launcher names a pid that ran one program after another. [`NONE`] is a track that is not selected.
pub type Targets = Vec<(u64, u32)>;

#[derive(Default)]
pub struct Writer {
    /// An index into the capture's processes.
    pub source: usize,
    pub session: usize,
    pub is_program: bool,
    /// The catalog's process that it is, or [`NONE`].
    pub process: u32,
    pub words: HashMap<u32, u32>,
    pub operations: Vec<OperationRef>,
    pub tracks: HashMap<u32, Targets>,
    /// Whether any of its tracks counts cycles.
    pub has_cycles: bool,
    /// By its number of a track, what to add to the times of the spans there. Most writers have none.
    pub clock_offsets: HashMap<u32, i64>,
    pub stacks: HashMap<u32, Stack>,
    /// Its own threads' tracks, by thread id. They are known once it has been indexed.
    pub threads: HashMap<u32, u32>,
}

pub fn is_program(process: &Process) -> bool {
    process.identity.role == ProcessRole::Program
}

impl Writer {
    pub fn chunk<'c>(&self, capture: &'c Capture, index: &ChunkIndex) -> &'c Chunk {
        &capture.processes[self.source].streams[index.stream].chunks[index.chunk]
    }

    /// The index among the catalog's words of a name, kind or key.
    #[inline(always)]
    pub fn word(&self, id: u32) -> Option<u32> {
        if id < Name::FIRST_FREE { Some(id).filter(|&id| id != 0) } else { self.words.get(&id).copied() }
    }

    #[inline(always)]
    pub fn operation(&self, id: u16) -> OperationRef {
        self.operations.get(usize::from(id)).copied().unwrap_or(OperationRef::UNKNOWN)
    }

    /// `None` if the definition is missing.
    #[inline]
    pub fn track_at(&self, track: Track, time: u64) -> Option<u32> {
        self.tracks.get(&track.0).map(|targets| target_at(targets, time))
    }

    pub fn stack(&self, stack: Stack) -> Stack {
        self.stacks.get(&stack.0).copied().unwrap_or(Stack::ROOT)
    }

    #[inline(always)]
    pub fn key(&self, stored: Key) -> Key {
        Key(self.word(stored.0).unwrap_or(OperationRef::UNKNOWN.name))
    }

    /// A stored field as the view gives it.
    #[inline(always)]
    pub fn field<'a>(&self, arena: &'a Bump, stored: Field<'a>) -> Field<'a> {
        let key = self.key(stored.key);
        match stored.value {
            Value::Bytes(bytes) => Field::new(key, text(arena, bytes.as_slice())),
            value => Field { key, value },
        }
    }

    /// The same for the fields of a definition.
    pub fn kept_fields<'a>(&self, arena: &'a Bump, stored: &FieldBuf) -> &'a [Field<'a>] {
        let fields: Vec<_> =
            Fields(arena.alloc_slice_copy(&stored.0)).map(|field| self.field(arena, field)).collect();
        arena.alloc_slice_copy(&fields)
    }
}

fn text<'a>(arena: &'a Bump, bytes: &'a [u8]) -> &'a str {
    match escape(bytes) {
        Cow::Borrowed(text) => text,
        Cow::Owned(text) => arena.alloc_str(&text),
    }
}

#[inline]
pub fn target_at(targets: &[(u64, u32)], time: u64) -> u32 {
    let later = targets.partition_point(|&(from, _)| from <= time);
    targets.get(later.saturating_sub(1)).map_or(NONE, |&(_, track)| track)
}
