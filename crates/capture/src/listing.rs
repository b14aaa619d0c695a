//! A list of a folder's files, by which a reader finds out that some were not copied, or only in part.

use crate::format::RING_SUFFIX;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// By path within the folder.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Listing(pub BTreeMap<String, Entry>);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// The file has at least so many.
    pub bytes: u64,
    /// Of a ring, whose size says nothing about its content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<u32>,
}

impl Entry {
    pub fn of(file: &Path) -> std::io::Result<Self> {
        let metadata = file.metadata()?;
        let is_ring =
            metadata.is_file() && file.as_os_str().as_encoded_bytes().ends_with(RING_SUFFIX.as_bytes());
        let checksum = if is_ring { Some(crc32fast::hash(&fs::read(file)?)) } else { None };
        Ok(Self { bytes: metadata.len(), checksum })
    }
}

impl Listing {
    pub fn of(folder: &Path, files: impl IntoIterator<Item = PathBuf>) -> Self {
        let entry =
            |file: PathBuf| Some((file.strip_prefix(folder).ok()?.to_str()?.into(), Entry::of(&file).ok()?));
        Self(files.into_iter().filter_map(entry).collect())
    }

    pub fn has(&self, folder: &Path, file: &Path) -> bool {
        file.strip_prefix(folder).ok().and_then(Path::to_str).is_some_and(|name| self.0.contains_key(name))
    }

    /// The files that are absent or incomplete. One that may not be read is neither.
    pub fn lacking<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a str> {
        let lacks = |name: &String, listed: &Entry| match Entry::of(&folder.join(name)) {
            Ok(found) => {
                found.bytes < listed.bytes || listed.checksum.is_some_and(|sum| found.checksum != Some(sum))
            }
            Err(error) => error.kind() != ErrorKind::PermissionDenied,
        };
        self.0.iter().filter(move |(name, listed)| lacks(name, listed)).map(|(name, _)| name.as_str())
    }
}
