//! What a process needs in its environment to be recorded. Nothing here allocates after the variables are made,
//! since the child of a `vfork` asks too.

use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The first library with a function gets its calls, so in this list our entries go before the user's.
pub const PRELOAD: &str = "LD_PRELOAD";

/// A variable that must be set, or a list that must hold some entries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    /// Its value where it has none.
    default: OsString,
    /// Each with the separator that goes before it.
    entries: Vec<(String, OsString)>,
    /// Where its libraries have second names, as `aliases.rs` explains.
    pub alias_folder: Option<String>,
}

impl Variable {
    pub fn new(name: &str, default: impl Into<OsString>) -> Self {
        Self { name: name.to_owned(), default: default.into(), entries: Vec::new(), alias_folder: None }
    }

    pub fn add_entry(&mut self, separator: &str, entry: OsString) {
        if !self.entries.iter().any(|(_, earlier)| key(earlier.as_bytes()) == key(entry.as_bytes())) {
            self.entries.push((separator.to_owned(), entry));
        }
    }

    /// The entries that are paths.
    pub fn libraries(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.entries.iter().map(|(_, entry)| entry.as_bytes()).filter(|entry| entry.starts_with(b"/"))
    }

    fn is_preload(&self) -> bool {
        self.name == PRELOAD
    }

    /// The loader takes spaces as well as colons.
    fn split<'a>(&'a self, list: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + Clone {
        let is_separator = |byte: &u8| {
            (self.is_preload() && *byte == b' ')
                || self.entries.iter().any(|(separator, _)| separator.as_bytes().contains(byte))
        };
        list.split(is_separator).filter(|entry| !entry.is_empty())
    }

    /// What `current` lacks, in pieces, with the separator that joins them to it. The values of the user's
    /// entries stay, where those are `key=value`.
    pub fn additions<'a>(&'a self, current: Option<&'a [u8]>) -> impl Iterator<Item = &'a [u8]> {
        let list = current.unwrap_or(self.default.as_bytes());
        let ours = self.entries.iter().map(|(_, entry)| entry.as_bytes());
        let must_lead = self.is_preload() && !self.split(list).take(self.entries.len()).eq(ours);
        let missing = self.entries.iter().filter(move |(_, entry)| {
            must_lead || !self.split(list).any(|present| key(present) == key(entry.as_bytes()))
        });
        let pieces = missing.flat_map(|(separator, entry)| [separator.as_bytes(), entry.as_bytes()]);
        let pieces = pieces.skip((must_lead || list.is_empty()).into());
        let joint = (must_lead && !list.is_empty()).then_some(&b":"[..]);
        current.is_none().then_some(list).into_iter().chain(pieces).chain(joint)
    }

    /// The pieces of the value that `current` should be.
    pub fn completed<'a>(&'a self, current: Option<&'a [u8]>) -> impl Iterator<Item = &'a [u8]> {
        let (before, after) = if self.is_preload() { (None, current) } else { (current, None) };
        before.into_iter().chain(self.additions(current)).chain(after)
    }

    /// Whether it lies under the folder of the first library. Only those get aliases, since any other may look for
    /// files beside the path that it was loaded by.
    pub fn is_bundled(&self, library: &[u8]) -> bool {
        let path = |library| Path::new(OsStr::from_bytes(library));
        self.libraries()
            .next()
            .and_then(|first| path(first).parent())
            .is_some_and(|bundle| path(library).starts_with(bundle))
    }

    fn is_alias(&self, entry: &[u8]) -> bool {
        self.alias_folder.as_ref().is_some_and(|folder| entry.starts_with(folder.as_bytes()))
    }

    pub fn has_aliases(&self, current: &[u8]) -> bool {
        self.split(current).any(|entry| self.is_alias(entry))
    }

    /// The pieces of a list that has our libraries once, by their aliases if `alias_folder` is given, and then
    /// the other entries of `current`.
    pub fn renamed<'a>(
        &'a self,
        current: &'a [u8],
        alias_folder: Option<&'a str>,
    ) -> impl Iterator<Item = &'a [u8]> {
        let named = move |library: &'a [u8]| match alias_folder.filter(|_| self.is_bundled(library)) {
            Some(folder) => [
                folder.as_bytes(),
                b"/$PLATFORM/",
                library.rsplit(|&byte| byte == b'/').next().unwrap_or_default(),
            ],
            None => [library, b"", b""],
        };
        let others = self.split(current).filter(|entry| !self.is_ours(entry)).map(|entry| [entry, b"", b""]);
        self.libraries()
            .map(named)
            .chain(others)
            .flat_map(|[first, second, third]| [b":", first, second, third])
            .skip(1)
    }

    fn is_ours(&self, entry: &[u8]) -> bool {
        self.is_alias(entry) || self.libraries().any(|library| library == entry)
    }

    /// The pieces of `current` without our libraries; `None` if it has none of them.
    pub fn without_libraries<'a>(&'a self, current: &'a [u8]) -> Option<impl Iterator<Item = &'a [u8]>> {
        let is_ours = |entry: &[u8]| self.is_ours(entry);
        let separator = self.entries.first()?.0.as_bytes();
        let others = self.split(current).filter(move |entry| !is_ours(entry));
        self.split(current).any(is_ours).then(|| others.flat_map(move |entry| [separator, entry]).skip(1))
    }
}

fn key(entry: &[u8]) -> &[u8] {
    match entry.iter().position(|&byte| byte == b'=') {
        Some(end) if !entry.starts_with(b"/") => &entry[..end],
        _ => entry,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn preload() -> Variable {
        let mut variable = Variable::new(PRELOAD, "");
        ["/host.so", "/plugin.so"].into_iter().for_each(|entry| variable.add_entry(":", entry.into()));
        variable
    }

    fn text<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> String {
        String::from_utf8(pieces.flatten().copied().collect()).unwrap()
    }

    #[test]
    fn our_libraries_are_preloaded_first() {
        for (current, completed) in [
            (None, "/host.so:/plugin.so"),
            (Some(""), "/host.so:/plugin.so"),
            (Some("a.so"), "/host.so:/plugin.so:a.so"),
            (Some("/host.so:/plugin.so a.so"), "/host.so:/plugin.so a.so"),
            (Some("a.so /host.so:/plugin.so"), "/host.so:/plugin.so:a.so /host.so:/plugin.so"),
        ] {
            assert_eq!(text(preload().completed(current.map(str::as_bytes))), completed);
        }
    }

    #[test]
    fn only_our_libraries_are_taken_out() {
        let without = |current: &str| preload().without_libraries(current.as_bytes()).map(text);
        assert_eq!(without("/host.so:/plugin.so:a.so /host.so b.so").as_deref(), Some("a.so:b.so"));
        assert_eq!(without("/host.so").as_deref(), Some(""));
        assert_eq!(without("a.so"), None);
    }
}
