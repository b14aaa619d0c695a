//! Finds out what a session lacks as a whole: files that were not copied, and raw records that gave no events.

use super::{RawWriters, process_of};
use crate::liveness::{Liveness, Marker};
use crate::resolved::{DRAFT_EXTENSION, Resolved, plugin_of};
use crate::session::{RAW_PREFIX, Session};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MOST_NAMED_FILES: usize = 3;

pub(super) struct Completeness<'a> {
    pub session: &'a Session,
    pub liveness: Liveness,
    pub resolved: &'a [(PathBuf, Resolved)],
}

impl Completeness<'_> {
    /// A sentence for each.
    pub fn problems(&self) -> Vec<String> {
        let of_raw = self.session.raw_folders().into_iter().filter_map(|folder| self.unresolved(&folder));
        let cut =
            self.resolved.iter().filter(|(_, resolved)| resolved.dropped > 0).map(|(folder, resolved)| {
                let plugin = plugin_of(folder).unwrap_or_default();
                format!(
                    "{plugin}: the size limit left no room for the last {} of its events.",
                    resolved.dropped
                )
            });
        self.missing_files().into_iter().chain(of_raw).chain(cut).collect()
    }

    /// The folders that have events from the raw file or folder at `path`, which begins with the plugin's folder.
    fn made_from<'a>(&'a self, path: &'a str, process: u64) -> impl Iterator<Item = &'a PathBuf> {
        let plugin = path.strip_prefix(RAW_PREFIX).and_then(|rest| rest.split('/').next());
        let folders =
            self.resolved.iter().filter(move |(_, resolved)| resolved.input.processes.contains(&process));
        folders.map(|(folder, _)| folder).filter(move |folder| plugin_of(folder) == plugin)
    }

    fn is_in_a_part(&self, raw_file: &str) -> bool {
        let is_part = |folder: &PathBuf| folder.extension().is_none_or(|end| end != DRAFT_EXTENSION);
        process_of(raw_file.as_ref()).is_some_and(|process| self.made_from(raw_file, process).any(is_part))
    }

    fn missing_files(&self) -> Option<String> {
        let (session, mut missing) = (self.session, Vec::new());
        let has_launcher_left =
            session.marker().is_some_and(|(folder, name)| Marker::has_ended(folder, name));
        if session.info.has_launcher && has_launcher_left && !session.has_end() {
            missing.push("end.json".to_owned());
        }
        let files = session.contents().unwrap_or_default().files;
        missing.extend(files.lacking(&session.dir).filter(|file| !self.is_in_a_part(file)).map(String::from));
        for (folder, resolved) in self.resolved {
            let name = folder.file_name().unwrap_or_default().display();
            missing.extend(
                resolved
                    .files
                    .iter()
                    .flat_map(|own| own.lacking(folder))
                    .map(|file| format!("{name}/{file}")),
            );
        }
        if missing.is_empty() {
            return None;
        }
        let more = missing.split_off(missing.len().min(MOST_NAMED_FILES)).len();
        let more = if more > 0 { format!(" and {more} more files") } else { String::new() };
        Some(format!(
            "The capture is incomplete, as if it was copied only in part: {} lacks all or some of {}{more}.",
            session.dir.display(),
            missing.join(", ")
        ))
    }

    fn unresolved(&self, folder: &Path) -> Option<String> {
        let name = folder.file_name()?.to_str()?;
        let plugin = name.strip_prefix(RAW_PREFIX)?;
        if RawWriters::are_hidden(folder) {
            let contents = self.session.contents().filter(|contents| contents.is_closed).unwrap_or_default();
            let mut listed =
                contents.files.0.keys().filter(|file| Path::new(file).starts_with(name)).peekable();
            let is_resolved = listed.peek().is_some() && listed.all(|file| self.is_in_a_part(file));
            let owner = folder.metadata().ok()?.uid();
            return (!is_resolved).then(|| {
                format!(
                    "{plugin}: its raw records are private to user {owner}, so the events that they hold are missing \
                     until that user has run `rocprof-rs report` on this capture."
                )
            });
        }
        // A running program always has some that are new.
        let is_left = self.liveness != Liveness::Alive
            && RawWriters::of(folder)
                .processes()
                .any(|process| self.made_from(name, process).next().is_none());
        is_left.then(|| {
            let cause = match self.session.has_live_launcher() {
                true => "the run is still resolving them",
                false => "the plugin is not installed or not selected here, or has failed",
            };
            format!("{plugin}: the events in its raw records are missing, since {cause}.")
        })
    }
}
