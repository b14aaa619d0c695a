//! Whether anything still writes to a ring, a session or a capture. Nothing else decides that.
//!
//! Every writer locks a file for as long as it lives. A lock that is held shows that its writer is alive. A lock
//! that is free shows that it has ended only on the machine that took it, and only on that very file: some file
//! systems keep locks to each machine, and a copy has none. Anywhere else the answer is [`Liveness::Unknown`],
//! unless the session says that it is over. Only what has [ended](Liveness::Ended) may be deleted.

mod marker;
mod page_lock;

pub use marker::Marker;
pub use page_lock::PageLock;

use crate::clock::{self, Machine};
use crate::control;
use crate::format::{RING_MAGIC, RING_SUFFIX, RingStart};
use crate::read::files;
use crate::session::Session;
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

/// How long a writer that cannot be seen must have changed nothing, to pass for killed.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// In order, so that the greatest of several writers' is that of them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Liveness {
    Ended,
    Unknown,
    Alive,
}

/// Where a session is being looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    /// In the files that were recorded into, on the machine that did so.
    Home,
    /// In those files, from another machine or after a reboot.
    Elsewhere,
    /// In a copy, which a later copy may bring up to date.
    Copy,
}

/// Tells a file from a copy of it, on every machine that mounts it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct FileId {
    inode: u64,
    /// In nanoseconds of the wall clock, where the file system keeps it.
    born: Option<u64>,
}

impl FileId {
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        let born = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Some(Self { inode: file.ino(), born: born.map(|time| time.as_nanos() as u64) })
    }

    fn is_same_as(self, other: Self) -> bool {
        self.inode == other.inode && self.born.zip(other.born).is_none_or(|(own, other)| own == other)
    }
}

/// Of the writer that has locked `file` during `boot`.
fn of_lock(file: &File, boot: u32) -> Liveness {
    match flock(file, FlockOperation::NonBlockingLockShared) {
        Err(Errno::WOULDBLOCK) => Liveness::Alive,
        Ok(()) if boot == clock::this_boot() => Liveness::Ended,
        _ => Liveness::Unknown,
    }
}

fn is_recent(file: &Metadata) -> bool {
    file.modified().is_ok_and(|changed| changed.elapsed().unwrap_or_default() < LONGEST_SILENCE)
}

/// Whether this machine and pid namespace have such a process.
pub fn has_process(pid: u32) -> bool {
    Pid::from_raw(pid as i32).is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}

pub(crate) fn pid_namespace() -> u32 {
    rustix::fs::stat(c"/proc/self/ns/pid").map_or(0, |namespace| namespace.st_ino as u32)
}

/// Of a ring's writer, as seen at its session's [home](Site::Home). `None` if the ring is gone or not yet made.
pub(crate) fn of_ring(path: &Path) -> Option<Liveness> {
    let file = File::open(path).ok()?;
    let ring = RingStart::read(&file).ok().filter(|ring| ring.magic == RING_MAGIC)?;
    // A ring that names no machine is of the session's.
    let boot = if ring.boot == 0 { clock::this_boot() } else { ring.boot };
    Some(match ring.is_locked {
        // The file system has no locks, so the pid must do.
        0 if boot != clock::this_boot() || ring.pid_namespace != pid_namespace() => Liveness::Unknown,
        0 if has_process(ring.pid) => Liveness::Alive,
        0 => Liveness::Ended,
        _ => of_lock(&file, boot),
    })
}

impl Session {
    pub fn site(&self) -> Site {
        let found = FileId::of(&self.dir.join(control::FILE));
        match self.control_id {
            Some(made) if !found.is_some_and(|found| found.is_same_as(made)) => Site::Copy,
            _ if self.machine.boot() == clock::this_boot() => Site::Home,
            _ => Site::Elsewhere,
        }
    }

    /// Of all that record into it: its launcher until the program has ended, the program, and its descendants.
    pub fn liveness(&self) -> Liveness {
        let site = self.site();
        let processes = if site == Site::Copy { Liveness::Unknown } else { self.processes(site) };
        let is_closed = || self.contents().map(|contents| contents.is_closed);
        match processes {
            Liveness::Alive => Liveness::Alive,
            _ if !self.has_end() && self.has_live_launcher() => Liveness::Alive,
            Liveness::Unknown if site != Site::Home && is_closed() == Some(true) => Liveness::Ended,
            processes => processes,
        }
    }

    pub(crate) fn processes(&self, site: Site) -> Liveness {
        // Only its owner can open the page, but anyone a ring.
        if File::open(self.dir.join(control::FILE)).is_ok_and(|page| PageLock::is_held(&page)) {
            return Liveness::Alive;
        }
        if site != Site::Home {
            return Liveness::Unknown;
        }
        let folders = self.raw_folders().into_iter().chain([self.dir.clone()]);
        let rings = folders.flat_map(|folder| files(&folder, RING_SUFFIX));
        rings.filter_map(|ring| of_ring(&ring)).max().unwrap_or(Liveness::Ended)
    }

    /// The folder and the name of its launcher's marker.
    pub(crate) fn marker(&self) -> Option<(&Path, &str)> {
        self.dir.parent().zip(self.dir.file_stem()?.to_str())
    }

    /// A launcher stays after its program has ended, to resolve and export.
    pub fn has_live_launcher(&self) -> bool {
        self.site() != Site::Copy
            && self.marker().is_some_and(|(folder, name)| Marker::is_alive(folder, name))
    }

    /// Whether moving it could cut a writer off.
    pub fn is_in_use(&self) -> bool {
        match self.liveness() {
            Liveness::Unknown if self.site() == Site::Copy => false,
            // Its launcher saw descendants stay, and nothing on their machine has seen them go.
            Liveness::Unknown if self.has_end() && self.machine.host != Machine::this().host => true,
            Liveness::Unknown => {
                let mut entries = walkdir::WalkDir::new(&self.dir).into_iter().flatten();
                entries
                    .any(|entry| entry.path().metadata().is_ok_and(|file| file.is_file() && is_recent(&file)))
            }
            known => known == Liveness::Alive,
        }
    }
}
