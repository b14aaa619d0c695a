//! What a process needs in its environment to be recorded.

use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

/// A variable that must be set, or a list that must hold some entries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    /// Its value where it has none.
    default: OsString,
    /// Each with the separator that goes before it.
    entries: Vec<(String, OsString)>,
}

impl Variable {
    pub fn new(name: &str, default: impl Into<OsString>) -> Self {
        Self { name: name.to_owned(), default: default.into(), entries: Vec::new() }
    }

    pub fn add_entry(&mut self, separator: &str, entry: OsString) {
        if !self.entries.iter().any(|(_, earlier)| key(earlier.as_bytes()) == key(entry.as_bytes())) {
            self.entries.push((separator.to_owned(), entry));
        }
    }

    /// What to append to `current`, in pieces. The user's entries stay first, and so do the values of those
    /// that are `key=value`. It does not allocate, since the child of a `vfork` asks too.
    pub fn additions<'a>(&'a self, current: Option<&'a [u8]>) -> impl Iterator<Item = &'a [u8]> {
        let list = current.unwrap_or(self.default.as_bytes());
        let missing = self.entries.iter().filter(move |(separator, entry)| {
            let mut present = list.split(|byte| separator.as_bytes().contains(byte));
            !present.any(|present| key(present) == key(entry.as_bytes()))
        });
        let pieces = missing.flat_map(|(separator, entry)| [separator.as_bytes(), entry.as_bytes()]);
        current.is_none().then_some(list).into_iter().chain(pieces.skip(list.is_empty().into()))
    }
}

fn key(entry: &[u8]) -> &[u8] {
    match entry.iter().position(|&byte| byte == b'=') {
        Some(end) if !entry.starts_with(b"/") => &entry[..end],
        _ => entry,
    }
}
