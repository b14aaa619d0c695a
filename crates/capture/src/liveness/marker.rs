//! Marker files by which launchers, on any machines, tell who is still at work in a capture.
//!
//! `NAME.running` becomes `NAME.ended`. If it stays, its launcher lives or was killed. Where its lock cannot tell
//! which, the time at which it was last touched does.

use super::{Liveness, is_recent, of_lock};
use crate::clock;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

const RUNNING: &str = "running";
const ENDED: &str = "ended";
const HEARTBEAT: Duration = Duration::from_secs(10);

/// This launcher's marker, which is running until it is dropped.
pub struct Marker {
    path: PathBuf,
    file: Arc<File>,
}

impl Marker {
    /// Takes the name; `None` if a launcher has it or had it.
    pub fn take(folder: &Path, name: &str) -> io::Result<Option<Self>> {
        let path = folder.join(name).with_extension(RUNNING);
        let mut file = match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            file => file?,
        };
        if Self::has_ended(folder, name) {
            return fs::remove_file(&path).map(|()| None);
        }
        // Where locks do not work, the marker names no machine, and everyone goes by its time.
        if file.lock().is_ok() {
            _ = file.write_all(clock::boot_id().as_bytes());
        }
        let marker = Self { path, file: Arc::new(file) };
        let file = Arc::downgrade(&marker.file);
        std::thread::Builder::new().name("heartbeat".into()).spawn(move || {
            while file.upgrade().map(|file| file.set_modified(SystemTime::now())).is_some() {
                std::thread::sleep(HEARTBEAT);
            }
        })?;
        Ok(Some(marker))
    }

    /// Whether the launcher that took this name has left in good order.
    pub(crate) fn has_ended(folder: &Path, name: &str) -> bool {
        folder.join(name).with_extension(ENDED).exists()
    }

    /// Whether the launcher that took this name is still at work.
    pub fn is_alive(folder: &Path, name: &str) -> bool {
        let Ok(file) = File::open(folder.join(name).with_extension(RUNNING)) else { return false };
        let mut boot_id = String::new();
        _ = (&file).take(64).read_to_string(&mut boot_id);
        // A capture that was copied twice has both files.
        !Self::has_ended(folder, name)
            && match of_lock(&file, clock::boot_of(&boot_id)) {
                Liveness::Unknown => file.metadata().is_ok_and(|file| is_recent(&file)),
                known => known == Liveness::Alive,
            }
    }

    /// The names that have been taken in a folder.
    pub fn names(folder: &Path) -> Vec<String> {
        let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let markers =
            files.filter(|path| path.extension().is_some_and(|state| state == RUNNING || state == ENDED));
        let mut names: Vec<_> =
            markers.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())).collect();
        names.sort();
        names.dedup();
        names
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // On a full disk even this can fail; the lock's end then tells as much.
        _ = fs::rename(&self.path, self.path.with_extension(ENDED));
    }
}
