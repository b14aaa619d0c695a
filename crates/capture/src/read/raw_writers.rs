//! The processes that have raw records in a folder, and whether they can add more.

use super::index::files;
use crate::format::{CHUNKS_SUFFIX, RING_SUFFIX};
use crate::listing::Entry;
use crate::liveness::{self, Liveness};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// The files of each process.
pub(crate) struct RawWriters(BTreeMap<u64, Vec<PathBuf>>);

/// The process whose number a file's name begins with.
pub(crate) fn process_of(file: &Path) -> Option<u64> {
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

    /// Whether the folder is another user's.
    pub fn are_hidden(folder: &Path) -> bool {
        fs::read_dir(folder).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
    }

    pub fn processes(&self) -> impl Iterator<Item = u64> {
        self.0.keys().copied()
    }

    /// A process keeps its raw rings until it ends or executes another program.
    pub fn has_ended(&self, process: u64) -> bool {
        let mut rings = self.0[&process].iter().filter(|file| file.to_string_lossy().ends_with(RING_SUFFIX));
        rings.all(|ring| liveness::of_ring(ring) == Some(Liveness::Ended))
    }

    fn files_of(&self, processes: &BTreeSet<u64>) -> impl Iterator<Item = &PathBuf> {
        processes.iter().filter_map(|process| self.0.get(process)).flatten()
    }

    /// A number that changes when the processes' records do.
    pub fn checksum(&self, processes: &BTreeSet<u64>) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        for entry in self.files_of(processes).filter_map(|file| Entry::of(file).ok()) {
            hasher.update(&entry.bytes.to_le_bytes());
            hasher.update(&entry.checksum.unwrap_or(0).to_le_bytes());
        }
        hasher.finalize()
    }

    pub fn delete(&self, processes: &BTreeSet<u64>) {
        self.files_of(processes).for_each(|file| _ = fs::remove_file(file));
    }
}
