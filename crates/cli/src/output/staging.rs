//! Exports are written in a hidden folder, and appear in the output directory only once they are whole.

use super::ledger::{Entry, Ledger};
use anyhow::{Context, Result};
use rocprof_rs_capture::liveness::Marker;
use std::collections::BTreeSet;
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
        if folder.join(FILES).exists() && !Marker::is_alive(&folder, WRITER) {
            _ = fs::remove_dir_all(folder);
        }
    }
}

/// The folder of one exporter. It is deleted when dropped.
pub struct Staging {
    _writer: Option<Marker>,
    folder: TempDir,
    directory: PathBuf,
}

/// A file or folder that could not have its name, because one of the user's has it.
pub struct Renamed {
    pub wanted: PathBuf,
    pub given: PathBuf,
}

impl Renamed {
    /// What has become of `path`, if it is this or lies in it.
    pub fn apply(&self, path: &Path) -> Option<PathBuf> {
        Some(self.given.iter().chain(path.strip_prefix(&self.wanted).ok()?).collect())
    }
}

pub struct Published {
    /// A folder comes before the files in it.
    pub renamed: Vec<Renamed>,
    /// Our files of earlier exports that were not replaced.
    pub earlier: BTreeSet<PathBuf>,
}

impl Staging {
    pub fn new(directory: &Path) -> Result<Self> {
        let mut folders = folders();
        let mut create = || {
            let folder = TempDir::with_prefix_in(PREFIX, directory)?;
            folders.push(folder.path().to_owned());
            let writer = Marker::take(folder.path(), WRITER)?;
            fs::create_dir(folder.path().join(FILES))?;
            std::io::Result::Ok(Self { _writer: writer, folder, directory: directory.to_owned() })
        };
        create().with_context(|| format!("cannot write in {}", directory.display()))
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join(FILES)
    }

    /// Moves the files to the output directory, where they replace only our own, and join only our own folders
    /// and those that lead to one of the user's `output_names`.
    pub fn publish(self, output_names: &[&str]) -> Result<Published> {
        let _no_interruption = folders();
        let (root, ledger) = (self.path(), Ledger::open(&self.directory));
        let (mut renamed, mut sources, mut entries) = (Vec::new(), Vec::new(), Vec::new());
        let mut top = Renamed { wanted: PathBuf::new(), given: PathBuf::new() };
        for file in WalkDir::new(&root).min_depth(1).sort_by_file_name() {
            let file = file?;
            let path = file.path().strip_prefix(&root)?;
            let (wanted, given) = if !file.file_type().is_dir() {
                let wanted = top.apply(path).unwrap_or(path.to_owned());
                let given = self.free_file(&wanted, &ledger);
                entries.push(Entry::new(given.clone(), file.path())?);
                sources.push(file.path().to_owned());
                (wanted, given)
            } else if file.depth() == 1 {
                let is_named = |name: &&str| {
                    Path::new(name.trim_start_matches("./")).parent().is_some_and(|own| own.starts_with(path))
                };
                let given = if output_names.iter().any(is_named) {
                    path.into()
                } else {
                    self.free_folder(path, &ledger)
                };
                top = Renamed { wanted: path.into(), given };
                (top.wanted.clone(), top.given.clone())
            } else {
                continue;
            };
            renamed.extend((wanted != given).then_some(Renamed { wanted, given }));
        }
        let mut earlier: BTreeSet<_> = ledger.owned().map(Path::to_owned).collect();
        if !entries.is_empty() {
            ledger.add(&entries)?;
        }
        for (source, Entry(given, ..)) in sources.into_iter().zip(entries) {
            let target = self.directory.join(&given);
            super::move_file(&source, &target)
                .with_context(|| format!("cannot write {}", target.display()))?;
            earlier.remove(&given);
        }
        Ok(Published { renamed, earlier })
    }

    /// `trace.pftrace`, or else `trace-2.pftrace` and so on.
    fn free_file(&self, wanted: &Path, ledger: &Ledger) -> PathBuf {
        let stem = wanted.with_file_name(wanted.file_stem().unwrap_or_default());
        let mut names =
            numbered(&stem).map(|name| name.with_added_extension(wanted.extension().unwrap_or_default()));
        names.find(|name| self.is_unused(name) || ledger.may_replace(name)).expect("the numbers do not end")
    }

    /// `gpu`, or else `gpu-2` and so on.
    fn free_folder(&self, wanted: &Path, ledger: &Ledger) -> PathBuf {
        let is_empty =
            |name: &Path| fs::read_dir(self.directory.join(name)).is_ok_and(|mut all| all.next().is_none());
        let mut names = numbered(wanted).filter(|name| name == wanted || !self.path().join(name).exists());
        let is_ours =
            |name: &Path| ledger.has_written_in(name) || super::retire::has_used(&self.directory, name);
        names
            .find(|name| self.is_unused(name) || is_empty(name) || is_ours(name))
            .expect("the numbers do not end")
    }

    fn is_unused(&self, name: &Path) -> bool {
        self.directory.join(name).symlink_metadata().is_err()
    }
}

fn numbered(name: &Path) -> impl Iterator<Item = PathBuf> {
    let others =
        (2u64..).map(|number| OsString::from_iter([name.as_os_str(), format!("-{number}").as_ref()]).into());
    std::iter::once(name.to_owned()).chain(others)
}
