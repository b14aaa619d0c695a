//! The place in an open chunk where the next record goes.

use crate::format::{ChunkHeader, HEADER_BYTES};
use std::mem::offset_of;
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::{AtomicU32, Ordering::Release};

pub struct Cursor {
    payload: NonNull<u64>,
    used: usize,
    /// Never below `used`. Equal to it while the cursor is shut.
    limit: usize,
    /// The words that its chunk has room for; 0 without one.
    capacity: usize,
}

// SAFETY: it is the only way to write its chunk.
unsafe impl Send for Cursor {}

impl Cursor {
    /// A cursor in no chunk, which has no room.
    pub const NONE: Self = Self { payload: NonNull::dangling(), used: 0, limit: 0, capacity: 0 };

    /// Starts a chunk with `header`.
    ///
    /// # Safety
    /// `slot` must be an aligned, writable chunk of `slot_bytes` that nothing else writes for as long as the cursor
    /// exists.
    pub unsafe fn start(slot: *mut u8, slot_bytes: usize, header: ChunkHeader) -> Self {
        // SAFETY: the caller's promise.
        let payload = unsafe {
            slot.cast::<ChunkHeader>().write(header);
            NonNull::new_unchecked(slot.add(HEADER_BYTES).cast())
        };
        let capacity = (slot_bytes - HEADER_BYTES) / 8;
        Self { payload, used: 0, limit: capacity, capacity }
    }

    /// # Safety
    /// The cursor must be in a chunk, whose slot has grown to `slot_bytes`.
    pub unsafe fn lengthen(&mut self, slot_bytes: usize) {
        self.capacity = (slot_bytes - HEADER_BYTES) / 8;
        self.reopen();
    }

    /// The committed words, and the room after them.
    #[inline(always)]
    pub fn split(&mut self) -> (&[u64], &mut [u64]) {
        // SAFETY: `used <= limit`, and both lie within the chunk, or are 0.
        unsafe {
            let room = self.payload.add(self.used).as_ptr();
            (
                slice::from_raw_parts(self.payload.as_ptr(), self.used),
                slice::from_raw_parts_mut(room, self.limit - self.used),
            )
        }
    }

    /// Lets `encode` fill the start of the room, and makes the words that it reports part of the capture.
    #[inline(always)]
    pub fn append(&mut self, encode: impl FnOnce(&[u64], &mut [u64]) -> Option<usize>) -> bool {
        let (committed, room) = self.split();
        let room_words = room.len();
        let Some(words) = encode(committed, room).filter(|words| (1..=room_words).contains(words)) else {
            return false;
        };
        self.used += words;
        // SAFETY: there was room, so there is a chunk, whose header lies before its payload.
        let length = unsafe {
            let header = self.payload.cast::<u8>().sub(HEADER_BYTES);
            header.add(offset_of!(ChunkHeader, words)).cast::<AtomicU32>().as_ref()
        };
        length.store(self.used as u32, Release);
        true
    }

    /// Makes appends fail until [`reopen`](Self::reopen), which sends the writer down its slow path.
    pub fn shut(&mut self) {
        self.limit = self.used;
    }

    pub fn reopen(&mut self) {
        self.limit = self.capacity;
    }
}
