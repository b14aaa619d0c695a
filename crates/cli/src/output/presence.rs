//! Marker files by which launchers, on any machines, tell who is still at work in a capture.
//!
//! `NAME.running` becomes `NAME.ended`. If it stays, its launcher lives or was killed: on the same machine a
//! lock tells which, and on another the time at which it was last touched.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

const RUNNING: &str = "running";
const ENDED: &str = "ended";
const HEARTBEAT: Duration = Duration::from_secs(10);
const DEAD_AFTER: Duration = Duration::from_secs(60);

/// This launcher's marker, which is running until it is dropped.
pub struct Presence {
    path: PathBuf,
    file: Arc<File>,
}

impl Presence {
    /// Takes the name; `None` if a launcher has it or had it.
    pub fn enter(capture: &Path, name: &str) -> io::Result<Option<Self>> {
        let path = capture.join(name).with_extension(RUNNING);
        let mut file = match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            file => file?,
        };
        if path.with_extension(ENDED).exists() {
            return fs::remove_file(&path).map(|()| None);
        }
        // Where locks do not work, the marker names no machine, and everyone goes by its time.
        if file.lock().is_ok() {
            _ = file.write_all(&this_boot());
        }
        let presence = Self { path, file: Arc::new(file) };
        let file = Arc::downgrade(&presence.file);
        std::thread::Builder::new().name("heartbeat".into()).spawn(move || {
            while file.upgrade().map(|file| file.set_modified(SystemTime::now())).is_some() {
                std::thread::sleep(HEARTBEAT);
            }
        })?;
        Ok(Some(presence))
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        // On a full disk even this can fail; the lock's end then tells as much.
        _ = fs::rename(&self.path, self.path.with_extension(ENDED));
    }
}

fn this_boot() -> Vec<u8> {
    fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// Whether the launcher that took this name is still at work.
pub fn is_alive(capture: &Path, name: &str) -> bool {
    let Ok(mut file) = File::open(capture.join(name).with_extension(RUNNING)) else { return false };
    let mut boot = Vec::new();
    if (&mut file).take(64).read_to_end(&mut boot).is_ok_and(|length| length > 0) && boot == this_boot() {
        return matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    }
    let touched = file.metadata().and_then(|file| file.modified());
    touched.is_ok_and(|touched| touched.elapsed().unwrap_or_default() < DEAD_AFTER)
}

/// The names that have been taken in a capture.
pub fn names(capture: &Path) -> Vec<String> {
    let files = fs::read_dir(capture).into_iter().flatten().flatten().map(|entry| entry.path());
    let markers =
        files.filter(|path| path.extension().is_some_and(|state| state == RUNNING || state == ENDED));
    let mut names: Vec<_> = markers.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())).collect();
    names.sort();
    names.dedup();
    names
}
