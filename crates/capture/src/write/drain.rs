//! The launcher's half of writing: it empties the session's rings, so that their threads need not.

use super::budget::Account;
use super::chunk_file::ChunkFile;
use super::files::Folder;
use super::orphans::{self, stream_of};
use super::ring::Ring;
use crate::control::Page;
use crate::format::*;
use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// While chunks keep coming, polling spares their writers the system call that wakes us.
const POLL: Duration = Duration::from_micros(50);
const BUSY_SPELL: Duration = Duration::from_millis(1);
const TIDY_INTERVAL: Duration = Duration::from_millis(500);
/// How long to leave a disk alone that has refused.
const RETRY: Duration = Duration::from_millis(50);

pub struct Drain {
    folder: Folder,
    control: &'static Page,
    rings: HashMap<PathBuf, Ring>,
    rings_seen: u32,
    file: ChunkFile,
    buffer: Vec<u8>,
}

impl Drain {
    /// A session has at most one.
    pub fn new(session: &Path, control: &'static Page) -> Self {
        Self {
            folder: Folder::new(session),
            control,
            rings: HashMap::new(),
            rings_seen: 0,
            file: ChunkFile::new(format_args!("drained")),
            buffer: vec![0; CHUNK_BYTES],
        }
    }

    /// Works until `stop` is set and [`wake`](Self::wake) called.
    pub fn run(mut self, stop: &AtomicBool) {
        let signals = &self.control.drain;
        let (mut last_chunk, mut last_tidy) = (Instant::now() - BUSY_SPELL, Instant::now());
        while !stop.load(SeqCst) {
            let rung = signals.bell.count();
            let is_busy = last_chunk.elapsed() < BUSY_SPELL;
            signals.is_asleep.store((!is_busy).into(), SeqCst);
            match self.move_sealed_chunks() {
                Ok(true) => last_chunk = Instant::now(),
                Ok(false) if stop.load(SeqCst) => break,
                Ok(false) => signals.bell.wait(rung, if is_busy { POLL } else { TIDY_INTERVAL }),
                Err(_) => std::thread::sleep(RETRY),
            }
            if last_tidy.elapsed() >= TIDY_INTERVAL {
                self.retire_orphans();
                last_tidy = Instant::now();
            }
        }
        signals.is_asleep.store(0, SeqCst);
        self.retire_orphans();
    }

    pub fn wake(control: &Page) {
        control.drain.bell.ring();
    }

    fn find_rings(&mut self) {
        let made = self.control.drain.rings_made.load(SeqCst);
        if std::mem::replace(&mut self.rings_seen, made) == made {
            return;
        }
        for path in fs::read_dir(self.folder.path()).into_iter().flatten().flatten().map(|entry| entry.path())
        {
            if path.as_os_str().as_encoded_bytes().ends_with(RING_SUFFIX.as_bytes())
                && !self.rings.contains_key(&path)
                // A flight recorder keeps each process's definitions apart, to discard them after its events.
                && !(self.control.budget.keeps_latest() && stream_of(&path) == Some(DEFINITIONS_STREAM))
            {
                let file = open(&path)
                    .filter(|file| file.metadata().is_ok_and(|meta| meta.len() >= RING_HEADER_BYTES as u64));
                self.rings.extend(file.and_then(|file| Ring::map(file).ok()).map(|ring| (path, ring)));
            }
        }
    }

    fn move_sealed_chunks(&mut self) -> rustix::io::Result<bool> {
        self.find_rings();
        let Self { folder, control, rings, file, buffer, .. } = self;
        let account = Account { session: folder, control, has_priority: false };
        rings.values().try_fold(false, |moved, ring| {
            Ok(ring.empty(SlotState::is_sealed, folder, account, file, buffer)? | moved)
        })
    }

    fn retire_orphans(&mut self) {
        orphans::retire_all(&self.folder, self.control, &mut self.file);
        self.rings.retain(|path, _| path.exists());
    }
}

fn open(path: &Path) -> Option<File> {
    File::options().read(true).write(true).open(path).ok()
}
