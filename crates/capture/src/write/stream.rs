//! A stream: the chunks of one writer, in sequence.

use super::budget::{Account, Content, OVER_LIMIT};
use super::chunk_file::ChunkFile;
use super::cursor::Cursor;
use super::files::{FileName, Folder};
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

/// Where a process's streams go.
#[derive(Clone, Copy)]
pub struct Destination {
    /// The session's folder, or a private one in it.
    pub folder: &'static Folder,
    pub session: &'static Folder,
    pub control: &'static Page,
    pub process: u64,
    pub pid: u32,
    pub boot: u32,
}

impl Destination {
    pub fn account(self, has_priority: bool) -> Account<'static> {
        Account { session: self.session, control: self.control, has_priority }
    }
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
            ring: OwnRing::new(
                FileName::new(format_args!("{process:016x}-{number}{RING_SUFFIX}")),
                destination.control.budget.is_limited(),
                number == DEFINITIONS_STREAM,
            ),
            destination,
            number,
            most_slots,
            next_sequence: 0,
            has_dropped: false,
            refused_at: None,
            overflow: ChunkFile::of_stream(process, number),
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

    /// Adds what is known of an event that was [dropped](Self::count_drop), if it has a time of its own.
    pub fn describe_drop(&self, began: Option<u64>, is_kernel: bool) {
        let losses = &self.destination.control.loss_details;
        began.inspect(|&time| losses.drop_from(time));
        if is_kernel {
            losses.dropped_kernels.fetch_add(1, Relaxed);
        }
    }

    pub fn opened_at(&self) -> Option<Point> {
        self.ring.opened_at()
    }

    fn content(&self) -> Content {
        Content::of_stream(self.destination.folder.private_name().is_some(), self.number)
    }

    fn is_refused_outright(&self) -> bool {
        self.number != DEFINITIONS_STREAM && self.destination.control.budget.is_spent()
    }

    /// Makes the open chunk longer, if it is short and the size limit has room to spare.
    #[inline]
    pub fn lengthen_if_cheap(&mut self) -> bool {
        self.ring.is_short() && self.ring.opened_at().is_some() && !self.is_refused_outright() && {
            let longest = self.destination.control.budget.longest_chunk(self.content());
            self.ring.lengthen(self.destination, Content::SpareRing, longest).is_ok()
        }
    }

    /// For a record that does not fit a new chunk. If that cannot be made longer, it is sealed.
    pub fn lengthen(&mut self) -> bool {
        let outcome = self.ring.lengthen(self.destination, Content::Ring, CHUNK_BYTES);
        outcome.inspect_err(|&errno| self.note_refusal(errno)).is_ok()
    }

    fn note_refusal(&mut self, errno: Errno) {
        let control = self.destination.control;
        self.ring.seal();
        self.refused_at = Some(clock::ticks());
        control
            .losses
            .cause
            .store(if errno == OVER_LIMIT { 0 } else { errno.raw_os_error() as u64 }, Relaxed);
        if errno == OVER_LIMIT {
            control.budget.note_refusal();
        }
        self.extend_lossy_period();
    }

    fn extend_lossy_period(&self) {
        let (control, now) = (self.destination.control, clock::now());
        if self.content() == Content::Events {
            control.loss_details.drop_from(now);
            control.loss_details.dropped_until.fetch_max(now, Relaxed);
        }
    }

    /// Seals the open chunk and starts the next, if there is room for one.
    pub fn next_chunk(&mut self, first_launch: u64) -> Option<Point> {
        let Destination { control, process, pid, .. } = self.destination;
        // A short ring has no other slot to go on in, so its writer cannot wait for the launcher.
        if self.ring.seal()
            && !self.ring.is_short()
            && control.drain.is_asleep.load(SeqCst) != 0
            && control.drain.is_asleep.swap(0, SeqCst) != 0
        {
            control.drain.bell.ring();
        }
        if self.refused_at.is_some_and(|then| clock::ticks().wrapping_sub(then) < RETRY_TICKS) {
            return None;
        }
        let slot = self.make_room().inspect_err(|&errno| self.note_refusal(errno)).ok()?;
        if self.refused_at.take().is_some() {
            self.extend_lossy_period();
        }
        let point = Point::now();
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

    fn make_room(&mut self) -> Result<usize, Errno> {
        let control = self.destination.control;
        if self.is_refused_outright() {
            return Err(OVER_LIMIT);
        }
        if let Some(slot) = self.ring.free_slot() {
            return Ok(slot);
        }
        let grown = if self.ring.slots_grown() < self.most_slots {
            self.ring.grow(
                self.destination,
                if self.ring.slots_grown() == 0 { Content::Ring } else { Content::SpareRing },
            )
        } else {
            Err(Errno::NOSPC)
        };
        match grown {
            Ok(()) if self.ring.slots_grown() == 1 => drop(control.drain.rings_made.fetch_add(1, SeqCst)),
            Ok(()) => {}
            Err(errno) if self.ring.slots_grown() == 0 => return Err(errno),
            Err(_) => drop(self.evacuate().or_else(|errno| self.await_launcher(errno))?),
        }
        self.ring.free_slot().ok_or(Errno::NOSPC)
    }

    /// A process that has lost its way to the files, by a filter or a change of user or root, or for lack of a
    /// descriptor, has only the launcher to empty its ring. After one wait in vain it does not wait again.
    fn await_launcher(&self, errno: Errno) -> rustix::io::Result<bool> {
        let is_cut_off =
            [Errno::PERM, Errno::ACCESS, Errno::NOENT, Errno::ROFS, Errno::MFILE].contains(&errno);
        let (bell, began) = (&self.destination.control.drain.bell, Instant::now());
        let may_wait = is_cut_off && self.most_slots > 1 && self.refused_at.is_none();
        if may_wait && self.ring.is_short() {
            bell.ring();
        }
        while may_wait && self.ring.free_slot().is_none() && began.elapsed() < LONGEST_DRAIN_WAIT {
            bell.wait(bell.count(), DRAIN_POLL);
        }
        self.ring.free_slot().map(|_| true).ok_or(errno)
    }

    /// Gives the ring up to `slots` now, for a time when no file can be opened.
    pub fn reserve(&mut self, slots: usize) {
        while self.ring.slots_grown() < slots.min(self.most_slots) {
            let content = if self.ring.slots_grown() == 0 { Content::Ring } else { Content::SpareRing };
            let grown = match self.ring.is_short() && self.ring.slots_grown() == 1 {
                true => self.ring.lengthen(self.destination, content, CHUNK_BYTES),
                false => self.ring.grow(self.destination, content),
            };
            if grown.is_err() {
                break;
            }
        }
        self.destination.control.drain.rings_made.fetch_add(1, SeqCst);
    }

    fn evacuate(&mut self) -> rustix::io::Result<bool> {
        let account = self.destination.account(self.number == DEFINITIONS_STREAM);
        self.ring.evacuate(self.destination.folder, account, &mut self.overflow)
    }

    /// Stores a record that needs no time, in this chunk or the next.
    pub fn append(&mut self, encode: impl Fn(&mut [u64]) -> Option<usize>) -> bool {
        let attempt = |stream: &mut Self| stream.cursor().append(|_, room| encode(room));
        attempt(self)
            || (self.lengthen_if_cheap() && attempt(self))
            || (self.next_chunk(0).is_some()
                && loop {
                    if attempt(self) {
                        break true;
                    } else if !self.lengthen() {
                        break false;
                    }
                })
    }

    /// Moves everything out of the ring and deletes it. If the disk refuses, the ring stays and is read as it is.
    pub fn close(mut self) {
        self.ring.seal();
        loop {
            match self.evacuate() {
                Ok(true) => {}
                Ok(false) => return self.ring.delete(self.destination),
                Err(_) => return,
            }
        }
    }
}
