//! Empties and deletes the rings of processes that have ended or executed another program.
//!
//! The launcher does so as it drains. Under a size limit a new process does too, since it needs the room and the
//! launcher may be behind or gone.

use super::budget::{Account, Content};
use super::chunk_file::ChunkFile;
use super::files::Folder;
use super::ring::Ring;
use crate::control::Page;
use crate::format::*;
use crate::liveness::{self, Liveness};
use crate::read::{files, process_of};
use crate::session::Session;
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Chunks go to `file`, except those that must stay apart from other processes'.
pub fn retire_all(session: &Folder, control: &Page, file: &mut ChunkFile) {
    let account = Account { session, control, has_priority: true };
    let mut buffer = vec![0; CHUNK_BYTES];
    // Raw records stay in their rings until they are resolved, unless the room is needed.
    let raw = control
        .budget
        .is_limited()
        .then(|| Session::at(session.path().into(), Default::default()).raw_folders());
    let raw: Vec<_> = raw.iter().flatten().map(|path| Folder::private(path)).collect();
    for folder in raw.iter().chain([session]) {
        // A flight recorder must discard a process's records before those that they refer to.
        let mut rings: Vec<_> =
            files(folder.path(), RING_SUFFIX).into_iter().filter_map(Orphan::find).collect();
        rings.sort_by_key(|orphan| (orphan.changed, orphan.process, !orphan.stream));
        let is_raw = folder.private_name().is_some();
        let is_referred_to = |orphan: &Orphan| {
            matches!(Content::of_stream(is_raw, orphan.stream), Content::Definitions | Content::Raw)
        };
        for orphan in rings.extract_if(.., |orphan| !is_referred_to(orphan)).collect::<Vec<_>>() {
            let own = &mut ChunkFile::of_stream(orphan.process, orphan.stream).resumed(folder);
            orphan.retire(folder, account, if is_raw { own } else { file }, &mut buffer);
        }
        let keeps_latest = control.budget.keeps_latest();
        let left = if keeps_latest { files(folder.path(), RING_SUFFIX) } else { Vec::new() };
        let mut left: Vec<_> =
            left.iter().filter(|ring| !rings.iter().any(|orphan| orphan.path == **ring)).collect();
        left.sort_by_key(|ring| process_of(ring));
        for orphan in &rings {
            if left.binary_search_by_key(&Some(orphan.process), |ring| process_of(ring)).is_ok() {
                continue;
            }
            let own = &mut ChunkFile::of_stream(orphan.process, orphan.stream).resumed(folder);
            let target = if is_raw || keeps_latest { &mut *own } else { &mut *file };
            if orphan.retire(folder, account, target, &mut buffer).is_some() && keeps_latest {
                own.make_discardable(folder, account);
            }
        }
    }
}

struct Orphan {
    path: PathBuf,
    process: u64,
    stream: u32,
    changed: (i64, i64),
}

impl Orphan {
    fn find(path: PathBuf) -> Option<Self> {
        liveness::of_ring(&path).filter(|&writer| writer == Liveness::Ended)?;
        let (process, stream) = (process_of(&path)?, stream_of(&path)?);
        let file = path.metadata().ok()?;
        Some(Self { path, process, stream, changed: (file.mtime(), file.mtime_nsec()) })
    }

    /// `None` if another is at it, or there is no room. The ring then stays, and is read as it is.
    fn retire(
        &self,
        folder: &Folder,
        account: Account,
        target: &mut ChunkFile,
        buffer: &mut [u8],
    ) -> Option<()> {
        let file = File::options().read(true).write(true).open(&self.path).ok()?;
        let is_taken = flock(&file, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK);
        let length = file.metadata().ok().filter(|file| file.nlink() > 0 && !is_taken)?.len();
        Ring::map(&file).and_then(|ring| ring.empty(|_| true, folder, account, target, buffer)).ok()?;
        fs::remove_file(&self.path).ok()?;
        account.control.budget.refund(Content::Ring, [0, length]);
        Some(())
    }
}

pub fn stream_of(ring: &Path) -> Option<u32> {
    ring.file_stem()?.to_str()?.split_once('-')?.1.parse().ok()
}
