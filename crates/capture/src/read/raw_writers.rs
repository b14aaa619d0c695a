//! The processes that have raw records in a folder, and whether they can add more.

use super::index::{files, header_at};
use crate::format::{CHUNKS_SUFFIX, RING_MAGIC, RING_SUFFIX, slot_offset};
use rustix::fs::{FlockOperation, flock};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// The files of each process.
pub(crate) struct RawWriters(BTreeMap<u64, Vec<PathBuf>>);

/// The process whose number a raw file's name begins with.
pub(super) fn process_of(file: &Path) -> Option<u64> {
    u64::from_str_radix(file.file_name()?.to_str()?.split_once('-')?.0, 16).ok()
}

impl RawWriters {
    pub fn of(folder: &Path) -> Self {
        let mut writers = BTreeMap::<_, Vec<_>>::new();
        for file in files(folder, RING_SUFFIX).into_iter().chain(files(folder, CHUNKS_SUFFIX)) {
            if let Some(process) = process_of(&file) {
                writers.entry(process).or_default().push(file);
            }
        }
        Self(writers)
    }

    pub fn processes(&self) -> impl Iterator<Item = u64> {
        self.0.keys().copied()
    }

    /// A process keeps its raw rings until it ends or executes another program, so any of them tells.
    pub fn has_ended(&self, process: u64) -> bool {
        self.0[&process].iter().find_map(|file| is_abandoned(file)) == Some(true)
    }

    pub fn delete(&self, processes: &BTreeSet<u64>) {
        let files = self.0.iter().filter(|(process, _)| processes.contains(process));
        files.flat_map(|(_, files)| files).for_each(|file| _ = fs::remove_file(file));
    }
}

/// `None` unless the file is a ring that its writer has finished making.
fn is_abandoned(ring: &Path) -> Option<bool> {
    let file = File::open(ring).ok()?;
    let mut words = [0u32; 2];
    file.read_exact_at(bytemuck::cast_slice_mut(&mut words), 0).ok()?;
    match words {
        // Where the file system has no locks, the pid must do. A launcher resolves its own records.
        [RING_MAGIC, 0] => {
            let pid = Some(header_at(&file, slot_offset(0) as u64)?.pid).filter(|&pid| pid != 0)?;
            Some(pid == std::process::id() || !Path::new(&format!("/proc/{pid}")).exists())
        }
        [RING_MAGIC, _] => Some(flock(&file, FlockOperation::NonBlockingLockShared).is_ok()),
        _ => None,
    }
}
