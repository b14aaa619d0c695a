//! The folders of events that resolvers gave.

use crate::listing::Listing;
use crate::session::{Session, read_json};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub(crate) const INPUT_FILE: &str = "input.json";
pub(crate) const DRAFT_EXTENSION: &str = "draft";
const PREFIX: &str = "resolved-";

/// What one call of a resolver is given.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Input {
    /// The processes whose raw records it reads.
    pub processes: BTreeSet<u64>,
    /// Paths within the plugin's attachment folder, and sizes.
    pub(crate) attachments: BTreeSet<(String, u64)>,
    /// Whether all that wrote it have ended.
    pub is_final: bool,
    /// Changes when the raw records do.
    #[serde(default)]
    pub(crate) raw_checksum: u32,
}

/// What a folder of resolved events says of itself.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Resolved {
    #[serde(flatten)]
    pub input: Input,
    /// Its own files. Where one copy was laid over another, the folder has more.
    #[serde(default)]
    pub files: Option<Listing>,
    /// What the resolver did not find, and would give more with.
    #[serde(default)]
    pub lacks: BTreeSet<String>,
    /// How many of its events the size limit had no room for.
    #[serde(default)]
    pub dropped: u64,
}

impl Resolved {
    pub fn read(folder: &Path) -> Result<Self> {
        let file = folder.join(INPUT_FILE);
        read_json(&file)?.with_context(|| format!("{} is missing", file.display()))
    }

    pub fn is_whole(&self, folder: &Path) -> bool {
        self.files.as_ref().is_none_or(|files| files.lacking(folder).next().is_none())
    }

    /// Whether its input has nothing more to give.
    pub fn is_complete(&self, folder: &Path) -> bool {
        self.lacks.is_empty() && self.is_whole(folder)
    }
}

impl Session {
    /// The folder of one [part](crate::backlog) of the events that a plugin's resolver gave.
    pub(crate) fn resolved(&self, plugin: &str, part: usize) -> PathBuf {
        self.dir.join(format!("{PREFIX}{plugin}.{part}"))
    }

    pub(crate) fn resolved_folders(&self) -> Vec<PathBuf> {
        let mut folders = self.folders(PREFIX);
        // A part takes the place of its draft.
        folders.dedup_by(|later, part| *later == part.with_added_extension(DRAFT_EXTENSION));
        folders
    }
}

/// The plugin whose resolver gave the folder.
pub(crate) fn plugin_of(folder: &Path) -> Option<&str> {
    folder.file_name()?.to_str()?.strip_prefix(PREFIX)?.split('.').next()
}
