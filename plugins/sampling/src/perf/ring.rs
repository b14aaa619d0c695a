//! The reading end of a perf ring buffer.
//!
//! The kernel appends whole messages, each a multiple of eight bytes, and then moves the head. It leaves the
//! bytes from the tail to the head alone until we move the tail.

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::{PERF_RECORD_SAMPLE, perf_event_mmap_page};
use std::fs::File;
use std::mem::offset_of;
use std::sync::atomic::{AtomicU64, Ordering};

/// The page of control fields before the data.
const CONTROL_PAGE: usize = 4096;

pub struct Ring {
    memory: MmapRaw,
    size: usize,
    tail: u64,
}

impl Ring {
    /// `size` is a power of two.
    pub fn map(event: &File, size: usize) -> std::io::Result<Self> {
        Ok(Self { memory: MmapOptions::new().len(CONTROL_PAGE + size).map_raw(event)?, size, tail: 0 })
    }

    fn control(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the offset is that of an aligned field of the control page.
        unsafe { AtomicU64::from_ptr(self.memory.as_mut_ptr().add(offset).cast()) }
    }

    /// Up to `length` bytes of the oldest message, from `offset` in it; fewer where the ring wraps.
    fn bytes(&self, offset: usize, length: usize) -> &[u8] {
        let start = (self.tail as usize + offset) % self.size;
        // SAFETY: the range is inside the mapping, and callers stay between the tail and the head.
        unsafe {
            std::slice::from_raw_parts(
                self.memory.as_ptr().add(CONTROL_PAGE + start),
                length.min(self.size - start),
            )
        }
    }

    fn word(&self, offset: usize) -> u64 {
        self.bytes(offset, 8).try_into().map_or(0, u64::from_ne_bytes)
    }

    /// The type and the length of the oldest message.
    fn header(&self) -> Option<(u32, usize)> {
        let head = self.control(offset_of!(perf_event_mmap_page, data_head)).load(Ordering::Acquire);
        let header = (self.tail < head).then(|| self.word(0))?;
        Some((header as u32, (header >> 48) as usize))
    }

    /// The time of the oldest message: a sample has it after its thread, and the others end with it.
    pub fn next_time(&self) -> Option<u64> {
        let (kind, length) = self.header()?;
        Some(self.word(if kind == PERF_RECORD_SAMPLE { 16 } else { length - 8 }))
    }

    /// Shows the oldest message to `visit`, and frees its room.
    pub fn take<R>(&mut self, scratch: &mut Vec<u8>, visit: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let (_, length) = self.header()?;
        let mut message = self.bytes(0, length);
        if message.len() < length {
            scratch.clear();
            scratch.extend_from_slice(message);
            scratch.extend_from_slice(self.bytes(message.len(), length - message.len()));
            message = scratch;
        }
        let result = visit(message);
        self.tail += length as u64;
        self.control(offset_of!(perf_event_mmap_page, data_tail)).store(self.tail, Ordering::Release);
        Some(result)
    }
}
