//! The list of the files that we exported to a directory. Every other file there is the user's.

use anyhow::{Context, Result};
use rocprof_rs_capture::session::CAPTURE_DIR;
use serde::{Deserialize, Serialize};
use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Component, Path, PathBuf};

/// A path within the directory, a size and a checksum: a file that the user has changed since is theirs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Entry(pub PathBuf, pub u64, #[serde(default)] pub Option<u32>);

impl Entry {
    /// For the file at `source`, which is about to move to `path`.
    pub fn new(path: PathBuf, source: &Path) -> io::Result<Self> {
        Ok(Self(path, source.symlink_metadata()?.len(), checksum(source).ok()))
    }
}

fn checksum(path: &Path) -> io::Result<u32> {
    let (mut file, mut hasher) =
        (BufReader::with_capacity(1 << 17, File::open(path)?), crc32fast::Hasher::new());
    while let block @ [_, ..] = file.fill_buf()? {
        hasher.update(block);
        let length = block.len();
        file.consume(length);
    }
    Ok(hasher.finalize())
}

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
        let entries = entries.filter(|Entry(path, ..): &Entry| stays_inside(path)).collect();
        Self { directory: directory.to_owned(), file, entries }
    }

    /// The entries that have the path and the size of the file there.
    fn candidates(&self, path: &Path) -> impl Iterator<Item = &Entry> {
        let size = fs::symlink_metadata(self.directory.join(path)).map(|found| found.len());
        let between =
            |size| Entry(path.to_owned(), size, None)..=Entry(path.to_owned(), size, Some(u32::MAX));
        size.map(|size| self.entries.range(between(size))).into_iter().flatten()
    }

    /// Whether the file at this path is one that we wrote, by its size. That is enough to move it with its run.
    fn owns(&self, path: &Path) -> bool {
        self.candidates(path).next().is_some()
    }

    /// Whether it also has the content that we wrote.
    pub fn may_replace(&self, path: &Path) -> bool {
        let found = LazyCell::new(|| checksum(&self.directory.join(path)).ok());
        self.candidates(path).any(|Entry(.., listed)| listed.is_none() || *listed == *found)
    }

    /// Whether the folder at this path has a file that we wrote.
    pub fn has_written_in(&self, folder: &Path) -> bool {
        let paths = self.entries.range(Entry(folder.to_owned(), 0, None)..).map(|Entry(path, ..)| path);
        paths.take_while(|path| path.starts_with(folder)).any(|path| path != folder && self.owns(path))
    }

    pub fn owned(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().map(|Entry(path, ..)| path.as_path()).filter(|path| self.owns(path))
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
