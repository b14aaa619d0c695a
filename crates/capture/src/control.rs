//! The control page: the memory that a session's processes share on one machine.
//!
//! Only its owner can open it, which is what keeps others from controlling the run. No event depends on it.

use crate::liveness::PageLock;
use crate::losses::LossDetails;
use crate::mapping::{Mapping, Shared};
use crate::session::{Keep, SizeLimit};
use crate::write::{Budget, disk_use};
use anyhow::{Context, Result, ensure};
use rustix::thread::futex;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

pub(crate) const FILE: &str = "control";
const SIZE: usize = 8192;
const _: () = assert!(size_of::<Page>() <= SIZE);

/// A counter that processes can sleep on.
#[repr(transparent)]
#[derive(Default)]
pub struct Bell(AtomicU32);

impl Bell {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    pub fn count(&self) -> u32 {
        self.0.load(SeqCst)
    }

    pub fn ring(&self) {
        self.0.fetch_add(1, SeqCst);
        if crate::seccomp::allows(&[libc::SYS_futex]) {
            let _ = futex::wake(&self.0, futex::Flags::empty(), i32::MAX as u32);
        }
    }

    /// Sleeps until the count is no longer `seen`, for at most `patience`. It may return early.
    pub fn wait(&self, seen: u32, patience: Duration) {
        if crate::seccomp::allows(&[libc::SYS_futex]) {
            let _ = futex::wait(&self.0, futex::Flags::empty(), seen, patience.try_into().ok().as_ref());
        }
    }
}

/// What was lost. It is first in the page, where the reader finds it without mapping the file.
#[repr(C, align(64))]
#[derive(Default)]
pub struct Losses {
    /// Events that found no room.
    pub dropped: AtomicU64,
    /// The `errno` of the latest refusal; 0 for the size limit.
    pub cause: AtomicU64,
}

/// How writers reach the launcher's drain.
#[repr(C, align(64))]
#[derive(Default)]
pub(crate) struct DrainSignals {
    pub bell: Bell,
    pub is_asleep: AtomicU32,
    pub rings_made: AtomicU32,
}

/// What the host shares, on a cache line that emitting only reads.
#[repr(C, align(64))]
#[derive(Default)]
pub struct Switchboard {
    pub switches: AtomicU32,
    /// When `ctl` last changed them, in nanoseconds of `CLOCK_BOOTTIME`.
    pub switched_at: AtomicU64,
    /// Rung after each change on this board.
    pub changed: Bell,
    pub flushes_asked: AtomicU32,
    /// Rung after each flush.
    pub flushed: Bell,
    /// Each clock's reading, by id, when the program executed; 0 until then.
    pub origins: [AtomicU64; 8],
}

/// A process that answers requests.
#[repr(C)]
#[derive(Default)]
pub struct Follower {
    pub pid: AtomicU32,
    pub flushes_done: AtomicU32,
}

#[repr(C)]
#[derive(Default)]
pub struct Page {
    pub losses: Losses,
    pub(crate) budget: Budget,
    pub(crate) drain: DrainSignals,
    pub board: Switchboard,
    followers: [[Follower; 16]; 32],
    pub loss_details: LossDetails<AtomicU64>,
}

impl Page {
    /// A page of this process alone, for a job that may write `room` bytes, or any amount.
    pub fn private(room: Option<u64>) -> &'static Self {
        let page: &Self = Box::leak(Box::default());
        room.inspect(|&bytes| page.budget.set(SizeLimit { bytes, keep: Keep::First }, 0));
        page
    }

    /// The seats of followers; a free one has pid 0.
    pub fn followers(&self) -> &[Follower] {
        self.followers.as_flattened()
    }
}

// SAFETY: all of its fields are atomic integers.
unsafe impl Shared for Page {}

/// A mapped control page. While any exists, its session counts as live.
pub struct Control(Mapping);

impl Control {
    pub(crate) fn create(session: &Path) -> Result<()> {
        let path = session.join(FILE);
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path);
        // Writing the zeros reserves the blocks, so a full disk cannot fault a later store.
        file.and_then(|mut file| file.write_all(&[0; SIZE]))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Call it once the session has its own files.
    pub(crate) fn set_limit(session: &Path, limit: SizeLimit) -> Result<()> {
        Self::open(session).map(|control| control.page().budget.set_for_session(limit, disk_use(session)))
    }

    pub fn open(session: &Path) -> Result<Self> {
        Ok(Self::open_with_lock(session)?.0)
    }

    /// Once the lock is released, this page no longer makes the session live.
    pub fn open_with_lock(session: &Path) -> Result<(Self, PageLock)> {
        let path = session.join(FILE);
        let context = || format!("cannot open {}", path.display());
        let file = OpenOptions::new().read(true).write(true).open(&path).with_context(context)?;
        ensure!(file.metadata()?.len() >= SIZE as u64, "{} is damaged", path.display());
        PageLock::take(&file);
        Ok((Self(Mapping::new(&file, SIZE).with_context(context)?), PageLock(file)))
    }

    pub fn page(&self) -> &Page {
        self.0.get(0)
    }

    /// Keeps the page mapped until the process ends.
    pub fn leak(self) -> &'static Page {
        Box::leak(Box::new(self)).page()
    }

    /// The number of dropped events and their cause, if the page can be read.
    pub(crate) fn read_losses(session: &Path) -> Option<[u64; 2]> {
        let mut losses = [0; 2];
        File::open(session.join(FILE)).ok()?.read_exact_at(bytemuck::cast_slice_mut(&mut losses), 0).ok()?;
        Some(losses)
    }
}
