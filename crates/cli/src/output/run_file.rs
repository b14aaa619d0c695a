//! `capture/run.json`, which says whose capture it is. A capture appears with this file in it.

use rocprof_rs_capture::session::CAPTURE_DIR;
use serde::{Deserialize, Serialize};
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

const NAME: &str = "run.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunFile {
    /// When the capture was made, in nanoseconds of the wall clock. It also tells captures apart.
    pub made: u64,
    /// What all launchers that record into it have in common.
    pub job: String,
    /// How many they should be.
    pub launchers: u32,
}

pub fn exists(capture: &Path) -> bool {
    capture.join(NAME).exists()
}

pub fn wall_time() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

impl RunFile {
    /// A damaged file still marks the capture as one of ours.
    pub fn read(capture: &Path) -> io::Result<Option<Self>> {
        match fs::read(capture.join(NAME)) {
            Ok(text) => Ok(Some(serde_json::from_slice(&text).unwrap_or_default())),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Makes the directory's capture, unless something has that name.
    pub fn install(&self, directory: &Path) -> io::Result<()> {
        let mut builder = tempfile::Builder::new();
        let folder =
            builder.prefix(".capture-").permissions(Permissions::from_mode(0o777)).tempdir_in(directory)?;
        fs::write(folder.path().join(NAME), serde_json::to_vec_pretty(self)?)?;
        let capture = directory.join(CAPTURE_DIR);
        match fs::rename(folder.path(), &capture) {
            Ok(()) => _ = folder.keep(),
            Err(error)
                if capture.symlink_metadata().is_err() && error.kind() != ErrorKind::DirectoryNotEmpty =>
            {
                return Err(error);
            }
            Err(_) => {}
        }
        Ok(())
    }

    pub fn age(&self) -> Duration {
        Duration::from_nanos(wall_time().saturating_sub(self.made))
    }
}
