//! The list of the files that we exported to a directory. Every other file there is the user's.

use anyhow::{Context, Result};
use rocprof_rs_capture::session::CAPTURE_DIR;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Component, Path, PathBuf};

/// A path within the directory, and a size: a file that the user has changed since is theirs.
pub type Entry = (PathBuf, u64);

pub struct Ledger {
    directory: PathBuf,
    file: PathBuf,
    entries: BTreeSet<Entry>,
}

impl Ledger {
    pub fn open(directory: &Path) -> Self {
        let capture = directory.join(CAPTURE_DIR);
        let file = match super::run_file::exists(&capture) {
            true => capture.join("exports.jsonl"),
            false => directory.join(".rocprof-rs-exports"),
        };
        let text = fs::read(&file).unwrap_or_default();
        let entries = text.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        // A capture may come from anyone, and must not make us move files elsewhere.
        let entries = entries.filter(|(path, _): &Entry| stays_inside(path)).collect();
        Self { directory: directory.to_owned(), file, entries }
    }

    /// Whether the file at this path is one that we wrote.
    pub fn owns(&self, path: &Path) -> bool {
        let found = fs::symlink_metadata(self.directory.join(path));
        found.is_ok_and(|found| self.entries.contains(&(path.to_owned(), found.len())))
    }

    /// Whether the folder at this path has a file that we wrote.
    pub fn has_written_in(&self, folder: &Path) -> bool {
        let paths = self.entries.range((folder.to_owned(), 0)..).map(|(path, _)| path);
        paths.take_while(|path| path.starts_with(folder)).any(|path| path != folder && self.owns(path))
    }

    pub fn owned(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().map(|(path, _)| path.as_path()).filter(|path| self.owns(path))
    }

    /// Lists files that are about to appear.
    pub fn add(&self, entries: &[Entry]) -> Result<()> {
        let new = entries.iter().filter(|entry| !self.entries.contains(entry));
        let lines: String = new.filter_map(|entry| Some(serde_json::to_string(entry).ok()? + "\n")).collect();
        let file = File::options().create(true).append(true).open(&self.file);
        file.and_then(|mut file| file.write_all(lines.as_bytes()))
            .with_context(|| format!("cannot write {}", self.file.display()))
    }
}

pub fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
