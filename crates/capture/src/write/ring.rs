//! A ring file: a few chunks that one writer fills and the launcher empties.

use super::budget::{Account, Content, OVER_LIMIT};
use super::chunk_file::{ChunkFile, Stored};
use super::cursor::Cursor;
use super::files::{FileName, Folder, append};
use super::handoff::Slot;
use super::stream::Destination;
use crate::clock::Point;
use crate::format::*;
use crate::liveness;
use crate::mapping::Mapping;
use rustix::fs::{self, FlockOperation, IFlags, OFlags};
use rustix::io::Result;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// Written over every part of a ring before it is used. That reserves the blocks, so that a full disk gives
/// an error here and not SIGBUS later.
fn zeros() -> &'static [u8] {
    // As a mutable static, the zeros take no room in the library's file or in memory.
    static mut ZEROS: [u8; CHUNK_BYTES] = [0; CHUNK_BYTES];
    // SAFETY: nothing ever writes to it.
    unsafe { std::slice::from_raw_parts((&raw const ZEROS).cast(), CHUNK_BYTES) }
}

/// Either side's view of a ring file.
pub struct Ring(Mapping);

impl Ring {
    pub fn map(file: impl rustix::fd::AsFd) -> Result<Self> {
        Mapping::new(file, RING_BYTES).map(Self)
    }

    pub fn header(&self) -> &RingHeader {
        self.0.get(0)
    }

    pub fn slot(&self, slot: usize) -> Slot<'_> {
        Slot(&self.header().slots[slot])
    }

    /// The slots that hold a chunk, oldest first.
    pub fn filled(&self) -> impl Iterator<Item = (SlotState, usize)> + use<> {
        let mut slots: [_; RING_SLOTS] = std::array::from_fn(|slot| (self.slot(slot).state(), slot));
        slots.sort_unstable();
        slots.into_iter().filter(|(state, _)| *state != SlotState::FREE)
    }

    fn stamp(&self, slot: usize) -> &AtomicU32 {
        self.0.get(stamp_offset(slot, self.header().slot_bytes.load(Relaxed) as usize))
    }

    fn chunk_header(&self, slot: usize) -> ChunkHeader {
        let mut header: ChunkHeader = bytemuck::Zeroable::zeroed();
        self.0.copy_to(slot_offset(slot), bytemuck::bytes_of_mut(&mut header));
        header
    }

    /// For anyone but the writer: moves the chunks that are due to `target`, and returns whether there were any.
    pub fn empty(
        &self,
        is_due: fn(SlotState) -> bool,
        folder: &Folder,
        account: Account,
        target: &mut ChunkFile,
        buffer: &mut [u8],
    ) -> Result<bool> {
        let mut moved = false;
        for (state, slot) in self.filled().filter(|&(state, _)| is_due(state)) {
            if let Some((header, payload)) = self.copy(slot, state, buffer) {
                self.free(slot, state, target.store(folder, account, header, payload)?, account);
                moved = true;
            }
        }
        Ok(moved)
    }

    fn free(&self, slot: usize, state: SlotState, stored: Stored, account: Account) {
        if !self.slot(slot).free(state) {
            stored.withdraw(account);
        }
    }

    /// A copy of the chunk that `state` names, unless the writer has taken the slot back.
    fn copy<'a>(
        &self,
        slot: usize,
        state: SlotState,
        buffer: &'a mut [u8],
    ) -> Option<(ChunkHeader, &'a [u8])> {
        self.slot(slot).copy(state, || {
            let header = Some(self.chunk_header(slot)).filter(ChunkHeader::is_plausible)?;
            let payload = &mut buffer[..header.words as usize * 8];
            self.0.copy_to(slot_offset(slot) + HEADER_BYTES, payload);
            Some((header, &*payload))
        })?
    }
}

/// The writer's side of a ring.
pub struct OwnRing {
    pub cursor: Cursor,
    ring: Option<Ring>,
    name: FileName,
    slots_grown: usize,
    /// Below a whole chunk only while there is at most one slot.
    slot_bytes: usize,
    has_priority: bool,
    open_slot: Option<usize>,
}

impl OwnRing {
    /// A ring whose file is made when it first grows.
    pub fn new(name: FileName, starts_short: bool, has_priority: bool) -> Self {
        let slot_bytes = if starts_short { SHORTEST_SLOT - STAMP_ROOM } else { CHUNK_BYTES };
        Self {
            cursor: Cursor::NONE,
            ring: None,
            name,
            slots_grown: 0,
            slot_bytes,
            has_priority,
            open_slot: None,
        }
    }

    pub fn slots_grown(&self) -> usize {
        self.slots_grown
    }

    fn create(&self, Destination { folder, boot, pid, .. }: Destination) -> Result<Ring> {
        let file = folder.open_file(&self.name, OFlags::CREATE | OFlags::EXCL)?;
        // On Btrfs, rewriting a block would need a new one. Other file systems refuse the flag.
        let _ = fs::ioctl_getflags(&file).and_then(|flags| fs::ioctl_setflags(&file, flags | IFlags::NOCOW));
        let is_locked = fs::flock(&file, FlockOperation::NonBlockingLockExclusive).is_ok();
        let ring = append(&file, 0, [&zeros()[..RING_HEADER_BYTES + STAMP_ROOM], &[]])
            .and_then(|_| Ring::map(&file));
        let ring = ring.inspect_err(|_| _ = folder.remove(&self.name))?;
        ring.header().is_locked.store(is_locked.into(), Relaxed);
        ring.header().boot.store(boot, Relaxed);
        ring.header().pid.store(pid, Relaxed);
        ring.header().pid_namespace.store(if is_locked { 0 } else { liveness::pid_namespace() }, Relaxed);
        ring.header().slot_bytes.store(self.slot_bytes as u32, Relaxed);
        ring.header().magic.store(RING_MAGIC, Release);
        Ok(ring)
    }

    fn file_length(&self) -> u64 {
        (RING_HEADER_BYTES + self.slots_grown * self.slot_bytes + STAMP_ROOM) as u64
    }

    fn extend(&self, destination: Destination, content: Content, bytes: usize) -> Result<u64> {
        let length = self.file_length();
        destination.account(self.has_priority).spend(content, [length, length + bytes as u64], || {
            append(
                &destination.folder.open_file(&self.name, OFlags::empty())?,
                length,
                [&zeros()[..bytes], &[]],
            )
        })
    }

    pub fn is_short(&self) -> bool {
        self.slot_bytes < CHUNK_BYTES
    }

    /// Adds a free slot to the file. A short ring can have only one.
    pub fn grow(&mut self, destination: Destination, content: Content) -> Result<()> {
        if self.ring.is_none() {
            let (account, lengths) = (destination.account(self.has_priority), [0, self.file_length()]);
            self.ring = Some(account.spend(content, lengths, || self.create(destination))?);
        }
        if self.is_short() && self.slots_grown > 0 {
            return Err(OVER_LIMIT);
        }
        self.extend(destination, content, self.slot_bytes)?;
        // Most threads never fill their first chunk; one that has will fill the next.
        if let Some(ring) = self.ring.as_ref().filter(|_| self.slots_grown > 0) {
            ring.0.prefault(slot_offset(self.slots_grown), CHUNK_BYTES);
        }
        self.slots_grown += 1;
        Ok(())
    }

    /// Doubles a short ring's slot, along with the chunk that is open in it, up to `longest` bytes.
    pub fn lengthen(&mut self, destination: Destination, content: Content, longest: usize) -> Result<()> {
        let doubled = 2 * (self.slot_bytes + STAMP_ROOM);
        let Some(ring) = self.ring.as_ref().filter(|_| self.slots_grown == 1 && doubled <= longest) else {
            return Err(OVER_LIMIT);
        };
        let slot_bytes = if doubled < CHUNK_BYTES { doubled - STAMP_ROOM } else { CHUNK_BYTES };
        self.extend(destination, content, slot_bytes - self.slot_bytes)?;
        let stamp = ring.stamp(0).load(Relaxed);
        ring.header().slot_bytes.store(slot_bytes as u32, Relaxed);
        ring.stamp(0).store(stamp, Release);
        self.slot_bytes = slot_bytes;
        if self.open_slot.is_some() {
            // SAFETY: the cursor is in the one slot, which the file now covers.
            unsafe { self.cursor.lengthen(slot_bytes) };
        }
        Ok(())
    }

    /// The point at which the open chunk was opened.
    pub fn opened_at(&self) -> Option<Point> {
        let header = self.ring.as_ref()?.chunk_header(self.open_slot?);
        Some(Point { ticks: header.ticks, nanos: header.nanos })
    }

    /// Hands the open chunk over, and returns whether there was one.
    pub fn seal(&mut self) -> bool {
        self.cursor = Cursor::NONE;
        let sealed = self.ring.as_ref().zip(self.open_slot.take());
        sealed.inspect(|&(ring, slot)| ring.slot(slot).seal()).is_some()
    }

    /// The lowest free slot, which is the likeliest to be in the cache.
    pub fn free_slot(&self) -> Option<usize> {
        let ring = self.ring.as_ref()?;
        (0..self.slots_grown).find(|&slot| ring.slot(slot).state() == SlotState::FREE)
    }

    /// Moves the oldest sealed chunk to `target`, and frees its slot. Returns whether there was one.
    pub fn evacuate(&mut self, folder: &Folder, account: Account, target: &mut ChunkFile) -> Result<bool> {
        let Some(ring) = &self.ring else { return Ok(false) };
        let Some((state, slot)) = ring.filled().find(|(state, _)| state.is_sealed()) else {
            return Ok(false);
        };
        let header = ring.chunk_header(slot);
        let length = (header.words as usize).min(PAYLOAD_WORDS) * 8;
        // SAFETY: `at` checks the bounds. Only this writer changes a chunk, and its cursor has left this one.
        let payload = unsafe {
            std::slice::from_raw_parts(ring.0.at(slot_offset(slot) + HEADER_BYTES, length), length)
        };
        ring.free(slot, state, target.store(folder, account, header, payload)?, account);
        Ok(true)
    }

    /// Starts a chunk in a free slot.
    pub fn open(&mut self, slot: usize, mut header: ChunkHeader) {
        self.seal();
        let Some(ring) = self.ring.as_ref().filter(|_| slot < self.slots_grown) else { return };
        ring.stamp(slot).store(header.sequence.wrapping_add(1), Relaxed);
        header.header_checksum = slot.checked_sub(1).map_or(0, |before| ring.stamp(before).load(Relaxed));
        // SAFETY: the file covers the slot, and the cursor is replaced before the slot is sealed or unmapped.
        let start = || unsafe {
            Cursor::start(ring.0.at(slot_offset(slot), self.slot_bytes), self.slot_bytes, header)
        };
        self.cursor = ring.slot(slot).open(header.sequence, start);
        self.open_slot = Some(slot);
    }

    pub fn delete(&self, destination: Destination) {
        if let Ok(length) = destination.folder.remove(&self.name) {
            destination.control.budget.refund(Content::Ring, [0, length]);
        }
    }
}
