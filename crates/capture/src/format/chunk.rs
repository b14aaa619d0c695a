//! Chunks, and the ring files that they are filled in.

use crate::mapping::Shared;
use bytemuck::{Pod, Zeroable};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, AtomicU64};

pub const CHUNK_MAGIC: [u8; 4] = *b"RPc1";
pub const CHUNK_BYTES: usize = 128 << 10;
/// Under a size limit a ring begins with one slot this long, stamp included, and doubles it as it fills.
pub const SHORTEST_SLOT: usize = 8 << 10;
pub const HEADER_BYTES: usize = size_of::<ChunkHeader>();
pub const PAYLOAD_WORDS: usize = (CHUNK_BYTES - HEADER_BYTES) / 8;
/// The stream of a process that holds its definitions.
pub const DEFINITIONS_STREAM: u32 = 0;

pub const RING_SUFFIX: &str = ".ring";
pub const CHUNKS_SUFFIX: &str = ".chunks";

/// What precedes a chunk's records. A chunk can be read without any other but the definitions.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ChunkHeader {
    pub magic: [u8; 4],
    /// CRC-32 of the rest of the header. Like the payload's, it is set when the chunk leaves its ring.
    pub header_checksum: u32,
    /// Unique among the processes of a session, unlike the pid.
    pub process: u64,
    pub stream: u32,
    pub pid: u32,
    pub sequence: u32,
    /// Nonzero if records were dropped just before this chunk.
    pub follows_drops: u32,
    /// When the chunk was opened, on both clocks.
    pub ticks: u64,
    pub nanos: u64,
    /// The number of the stream's first launch from here on.
    pub first_launch: u64,
    /// The length of the payload. In a ring, raising it is what commits a record.
    pub words: u32,
    pub payload_checksum: u32,
}

impl ChunkHeader {
    fn checksum(&self) -> u32 {
        crc32fast::hash(&bytemuck::bytes_of(self)[8..])
    }

    pub fn is_plausible(&self) -> bool {
        self.magic == CHUNK_MAGIC && self.words as usize <= PAYLOAD_WORDS
    }

    pub fn is_intact(&self) -> bool {
        self.is_plausible() && self.header_checksum == self.checksum()
    }

    pub fn with_checksums(mut self, payload: &[u8]) -> Self {
        self.payload_checksum = crc32fast::hash(payload);
        self.header_checksum = self.checksum();
        self
    }
}

pub const RING_MAGIC: u32 = u32::from_le_bytes(*b"RPr1");
/// With the header, a ring stays under 1 MiB.
pub const RING_SLOTS: usize = 7;
pub const RING_HEADER_BYTES: usize = 4096;
pub const RING_BYTES: usize = slot_offset(RING_SLOTS) + STAMP_ROOM;

pub const fn slot_offset(slot: usize) -> usize {
    RING_HEADER_BYTES + slot * CHUNK_BYTES
}

/// The start of a ring file. Its slots follow, as far as the file has grown.
#[repr(C)]
pub struct RingHeader {
    /// Set last.
    pub magic: AtomicU32,
    /// Nonzero if the writer holds a `flock` on the file for as long as it lives.
    pub is_locked: AtomicU32,
    /// Each a [`SlotState`].
    pub slots: [AtomicU64; RING_SLOTS],
    /// The writer's [machine](crate::clock::Machine::boot).
    pub boot: AtomicU32,
    /// Without a lock, these tell whether the writer lives.
    pub pid: AtomicU32,
    pub pid_namespace: AtomicU32,
    /// How many bytes of each slot are in use. A [stamp](stamp_offset) follows them, unless this is 0.
    pub slot_bytes: AtomicU32,
}

/// A [`RingHeader`] as it was at one moment.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(crate) struct RingStart {
    pub magic: u32,
    pub is_locked: u32,
    pub slots: [u64; RING_SLOTS],
    pub boot: u32,
    pub pid: u32,
    pub pid_namespace: u32,
    pub slot_bytes: u32,
}

const _: () = assert!(size_of::<RingStart>() == size_of::<RingHeader>());

impl RingStart {
    pub fn read(ring: &File) -> std::io::Result<Self> {
        let mut start = Self::zeroed();
        ring.read_exact_at(bytemuck::bytes_of_mut(&mut start), 0).map(|()| start)
    }
}

/// How far a ring's file reaches past its last slot.
pub const STAMP_ROOM: usize = 8;

/// Where a slot's stamp is: one more than the sequence number of the chunk that was last opened in it.
///
/// A tool that copies a running ring reads the stamp after the chunk, so if they agree, the slot was not reused
/// meanwhile. Before another slot, the stamp takes the place of that chunk's header checksum.
pub const fn stamp_offset(slot: usize, slot_bytes: usize) -> usize {
    slot_offset(slot) + slot_bytes + std::mem::offset_of!(ChunkHeader, header_checksum)
}

// SAFETY: all of its fields are atomic integers.
unsafe impl Shared for RingHeader {}

/// What a slot holds. A state names its chunk, so one that reads the same twice has not been reused between.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SlotState(pub u64);

impl SlotState {
    pub const FREE: Self = Self(0);

    pub fn open(sequence: u32) -> Self {
        Self(u64::from(sequence) << 2 | 1)
    }

    pub fn sealed(self) -> Self {
        Self(self.0 | 2)
    }

    pub fn is_sealed(self) -> bool {
        self.0 & 2 != 0
    }
}
