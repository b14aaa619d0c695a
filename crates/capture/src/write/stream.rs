//! A stream: the chunks of one writer, in sequence.

use super::cursor::Cursor;
use super::files::{ChunkFile, FileName, Folder};
use super::ring::OwnRing;
use crate::clock::{self, Point};
use crate::control::Page;
use crate::format::*;
use rustix::io::Errno;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

/// After a refusal the disk is left alone for this many ticks, some milliseconds, so that dropping is cheap.
const RETRY_TICKS: u64 = 1 << 24;

const DRAIN_POLL: Duration = Duration::from_micros(50);
const LONGEST_DRAIN_WAIT: Duration = Duration::from_secs(2);

/// Beyond any refund: once the size limit has dropped an event, no later chunk is one of the first.
const SPENT: u64 = u64::MAX;

/// Where a process's streams go.
#[derive(Clone, Copy)]
pub struct Destination {
    pub folder: &'static Folder,
    pub control: &'static Page,
    pub process: u64,
    pub pid: u32,
    pub boot: u32,
}

pub struct Stream {
    ring: OwnRing,
    destination: Destination,
    number: u32,
    most_slots: usize,
    next_sequence: u32,
    has_dropped: bool,
    refused_at: Option<u64>,
    overflow: ChunkFile,
}

impl Stream {
    /// No file is made until the first chunk is.
    pub fn new(destination: Destination, number: u32, most_slots: usize) -> Self {
        let process = destination.process;
        Self {
            ring: OwnRing::new(FileName::new(format_args!("{process:016x}-{number}{RING_SUFFIX}"))),
            destination,
            number,
            most_slots,
            next_sequence: 0,
            has_dropped: false,
            refused_at: None,
            overflow: ChunkFile::new(format_args!("{process:016x}-{number}")),
        }
    }

    #[inline(always)]
    pub fn cursor(&mut self) -> &mut Cursor {
        &mut self.ring.cursor
    }

    #[inline(always)]
    pub fn number(&self) -> u32 {
        self.number
    }

    /// Notes that `events` found no room, and with them perhaps the ends of spans.
    pub fn count_drop(&mut self, events: u64) {
        self.has_dropped = true;
        self.destination.control.losses.dropped.fetch_add(events, Relaxed);
    }

    /// Seals the open chunk and starts the next, if there is room for one.
    pub fn next_chunk(&mut self, first_launch: u64) -> Option<Point> {
        let Destination { control, process, pid, .. } = self.destination;
        if self.ring.seal()
            && control.drain.is_asleep.load(SeqCst) != 0
            && control.drain.is_asleep.swap(0, SeqCst) != 0
        {
            control.drain.bell.ring();
        }
        if self.refused_at.is_some_and(|then| clock::ticks().wrapping_sub(then) < RETRY_TICKS) {
            return None;
        }
        let slot = self.make_room().inspect_err(|cause| {
            control.losses.cause.store(cause.map_or(0, |errno| errno.raw_os_error() as u64), Relaxed);
        });
        self.refused_at = slot.is_err().then(clock::ticks);
        let (slot, point) = (slot.ok()?, Point::now());
        let header = ChunkHeader {
            magic: CHUNK_MAGIC,
            process,
            stream: self.number,
            pid,
            sequence: self.next_sequence,
            follows_drops: std::mem::take(&mut self.has_dropped).into(),
            ticks: point.ticks,
            nanos: point.nanos,
            first_launch,
            ..bytemuck::Zeroable::zeroed()
        };
        self.ring.open(slot, header);
        self.next_sequence = self.next_sequence.wrapping_add(1);
        Some(point)
    }

    /// A free slot. An error without a number is the size limit.
    fn make_room(&mut self) -> Result<usize, Option<Errno>> {
        let Destination { control, .. } = self.destination;
        let limit = control.budget.keep_first.load(Relaxed);
        if limit != 0 && self.number != DEFINITIONS_STREAM {
            let charge = |used| Some(if used < limit { used + CHUNK_BYTES as u64 } else { SPENT });
            if control.budget.used.fetch_update(Relaxed, Relaxed, charge).is_ok_and(|used| used >= limit) {
                return Err(None);
            }
        }
        if let Some(slot) = self.ring.free_slot() {
            return Ok(slot);
        }
        let grown = if self.ring.slots_grown() < self.most_slots {
            self.ring.grow(self.destination)
        } else {
            Err(Errno::NOSPC)
        };
        match grown {
            Ok(()) if self.ring.slots_grown() == 1 => drop(control.drain.rings_made.fetch_add(1, SeqCst)),
            Ok(()) => {}
            Err(errno) if self.ring.slots_grown() == 0 => return Err(Some(errno)),
            Err(_) => drop(self.evacuate().or_else(|errno| self.await_launcher(errno))?),
        }
        self.ring.free_slot().ok_or(Some(Errno::NOSPC))
    }

    /// A process that has lost its way to the files, by a filter or a change of user or root, or for lack of a
    /// descriptor, has only the launcher to empty its ring. After one wait in vain it does not wait again.
    fn await_launcher(&self, errno: Errno) -> rustix::io::Result<bool> {
        let is_cut_off =
            [Errno::PERM, Errno::ACCESS, Errno::NOENT, Errno::ROFS, Errno::MFILE].contains(&errno);
        let (bell, began) = (&self.destination.control.drain.bell, Instant::now());
        let may_wait = is_cut_off && self.most_slots > 1 && self.refused_at.is_none();
        while may_wait && self.ring.free_slot().is_none() && began.elapsed() < LONGEST_DRAIN_WAIT {
            bell.wait(bell.count(), DRAIN_POLL);
        }
        self.ring.free_slot().map(|_| true).ok_or(errno)
    }

    /// Gives the ring up to `slots` now, for a time when no file can be opened.
    pub fn reserve(&mut self, slots: usize) {
        while self.ring.slots_grown() < slots.min(self.most_slots) && self.ring.grow(self.destination).is_ok()
        {
        }
        self.destination.control.drain.rings_made.fetch_add(1, SeqCst);
    }

    fn evacuate(&mut self) -> rustix::io::Result<bool> {
        let Destination { folder, control, .. } = self.destination;
        self.ring.evacuate(|header, payload| self.overflow.store(folder, control, header, payload))
    }

    /// Moves everything out of the ring and deletes it. If the disk refuses, the ring stays and is read as it is.
    pub fn close(mut self) {
        self.ring.seal();
        loop {
            match self.evacuate() {
                Ok(true) => {}
                Ok(false) => return self.ring.delete(self.destination.folder),
                Err(_) => return,
            }
        }
    }
}
