//! Exports are written in a hidden folder, and appear in the output directory only once they are whole.

use super::ledger::Ledger;
use super::presence::{self, Presence};
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tempfile::TempDir;
use walkdir::WalkDir;

const PREFIX: &str = ".rocprof-rs-partial-";
const WRITER: &str = "writer";
const FILES: &str = "files";

/// The folders that have been made. Files are published under this lock, so a signal never comes between two.
static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn folders() -> MutexGuard<'static, Vec<PathBuf>> {
    FOLDERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Deletes all unpublished files, and keeps any more from being published. The process must end next.
pub fn abandon_all() {
    let folders = folders();
    for folder in folders.iter() {
        // Its exporter may be adding files meanwhile.
        _ = (0..3).find(|_| fs::remove_dir_all(folder).is_ok());
    }
    std::mem::forget(folders);
}

/// Deletes what exports that were killed have left.
pub fn sweep(directory: &Path) {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().as_bytes().starts_with(PREFIX.as_bytes())) {
        let folder = entry.path();
        if folder.join(FILES).exists() && !presence::is_alive(&folder, WRITER) {
            _ = fs::remove_dir_all(folder);
        }
    }
}

/// The folder of one exporter. It is deleted when dropped.
pub struct Staging {
    _writer: Option<Presence>,
    folder: TempDir,
    directory: PathBuf,
}

/// A file that could not have its name, because a file of the user's has it.
pub struct Renamed {
    pub wanted: PathBuf,
    pub given: PathBuf,
}

impl Staging {
    pub fn new(directory: &Path) -> Result<Self> {
        let mut folders = folders();
        let mut create = || {
            let folder = TempDir::with_prefix_in(PREFIX, directory)?;
            folders.push(folder.path().to_owned());
            let writer = Presence::enter(folder.path(), WRITER)?;
            fs::create_dir(folder.path().join(FILES))?;
            std::io::Result::Ok(Self { _writer: writer, folder, directory: directory.to_owned() })
        };
        create().with_context(|| format!("cannot write in {}", directory.display()))
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join(FILES)
    }

    /// Our earlier files that fit `pattern`, a path with one `*`, and that publishing will not replace.
    pub fn leftovers(&self, pattern: &str) -> Vec<String> {
        let Some((start, end)) = pattern.split_once('*') else { return Vec::new() };
        let ledger = Ledger::open(&self.directory);
        let kept = ledger.owned().filter(|path| !self.path().join(path).exists()).filter_map(Path::to_str);
        let mut paths: Vec<_> =
            kept.filter(|path| path.starts_with(start) && path.ends_with(end)).map(String::from).collect();
        paths.dedup();
        paths
    }

    /// Moves the files to the output directory, where they replace only our own.
    pub fn publish(self) -> Result<Vec<Renamed>> {
        let _no_interruption = folders();
        let (root, ledger) = (self.path(), Ledger::open(&self.directory));
        let (mut wanted, mut entries) = (Vec::new(), Vec::new());
        for file in WalkDir::new(&root) {
            let file = file?;
            if !file.file_type().is_dir() {
                let path = file.path().strip_prefix(&root)?;
                entries.push((self.free_name(path, &ledger), file.metadata()?.len()));
                wanted.push(path.to_owned());
            }
        }
        if !entries.is_empty() {
            ledger.add(&entries)?;
        }
        let mut renamed = Vec::new();
        for (wanted, (given, _)) in wanted.into_iter().zip(entries) {
            let target = self.directory.join(&given);
            super::move_file(&root.join(&wanted), &target)
                .with_context(|| format!("cannot write {}", target.display()))?;
            renamed.extend((wanted != given).then_some(Renamed { wanted, given }));
        }
        Ok(renamed)
    }

    /// `trace.pftrace`, or else `trace-2.pftrace` and so on.
    fn free_name(&self, wanted: &Path, ledger: &Ledger) -> PathBuf {
        let is_free =
            |path: &Path| self.directory.join(path).symlink_metadata().is_err() || ledger.owns(path);
        let mut path = wanted.to_owned();
        for number in (2..).map(|number: u64| format!("-{number}")) {
            if is_free(&path) {
                break;
            }
            let stem = wanted.file_stem().unwrap_or_default();
            path = wanted.with_file_name(OsString::from_iter([stem, number.as_ref()]));
            path.add_extension(wanted.extension().unwrap_or_default());
        }
        path
    }
}
