//! What a plugin has stored in a session, and its resolver has yet to turn into events for good.
//!
//! Processes may join a session at any time, so it is resolved in numbered *parts*. A part takes the raw records
//! of processes that have ended. What is left gives a *draft* of the next part, which is made anew when that
//! changes. Of two commands that make the same part, only one can give it its name, so no record is ever in two.
//! Only the session's home makes parts, so those of a copy never disagree with the original's.
//!
//! Raw records are deleted once their part is complete. While it lacks something, such as a binary's symbols,
//! each reader tries again, and keeps the better result.

use crate::format::CHUNKS_SUFFIX;
use crate::listing::Listing;
use crate::liveness::{Liveness, Site};
use crate::read::{RawWriters, files};
pub use crate::resolved::Input;
use crate::resolved::{DRAFT_EXTENSION, INPUT_FILE, Resolved};
use crate::session::Session;
use crate::write::disk_use;
use anyhow::Result;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Room for the markers and lists beside a session.
const LAUNCHER_FILES: u64 = 32 << 10;

/// One call of a resolver that is due.
pub struct Task {
    pub input: Input,
    target: PathBuf,
    /// What an earlier call on the same input lacked.
    to_beat: Option<BTreeSet<String>>,
    replaces: bool,
}

impl Task {
    /// Whether the capture has a result for it already, so that a failure costs nothing.
    pub fn is_retry(&self) -> bool {
        self.to_beat.is_some()
    }

    fn again(input: Input, target: PathBuf, earlier: Option<Resolved>) -> Self {
        let to_beat = earlier.filter(|earlier| earlier.is_whole(&target)).map(|earlier| earlier.lacks);
        Self { input, target, to_beat, replaces: true }
    }

    /// Stores `events`, the folder that the resolver wrote, unless the earlier result is as good.
    pub fn commit(&self, events: &Path, lacks: BTreeSet<String>, dropped: u64) -> Result<()> {
        if self.to_beat.as_ref().is_some_and(|earlier| lacks.len() >= earlier.len()) {
            return Ok(());
        }
        let own = Listing::of(events, files(events, ""));
        let resolved = Resolved { input: self.input.clone(), files: Some(own), lacks, dropped };
        fs::write(events.join(INPUT_FILE), serde_json::to_vec(&resolved)?)?;
        match fs::rename(events, &self.target) {
            Err(_) if self.target.exists() && self.replaces => self.replace_with(events),
            // Another command has finished first.
            Err(_) if self.target.exists() => Ok(()),
            renamed => Ok(renamed?),
        }
    }

    /// Readers go by the list of files, so the new events take the place of the old with one rename.
    fn replace_with(&self, events: &Path) -> Result<()> {
        let old = match Resolved::read(&self.target).ok().and_then(|old| old.files) {
            Some(own) => {
                files(&self.target, "").into_iter().filter(|file| own.has(&self.target, file)).collect()
            }
            None => files(&self.target, CHUNKS_SUFFIX),
        };
        let mut new = files(events, "");
        new.sort_by_key(|file| file.ends_with(INPUT_FILE));
        for file in new {
            fs::rename(&file, self.target.join(file.strip_prefix(events)?))?;
        }
        old.into_iter().for_each(|file| _ = fs::remove_file(file));
        Ok(())
    }
}

pub struct Backlog<'a> {
    session: &'a Session,
    plugin: &'a str,
    parts: Vec<Resolved>,
    /// What the parts were given.
    taken: Input,
}

impl<'a> Backlog<'a> {
    /// Also deletes what the parts have made needless.
    pub fn open(session: &'a Session, plugin: &'a str) -> Result<Self> {
        let mut backlog = Self { session, plugin, parts: Vec::new(), taken: Input::default() };
        let mut exhausted = BTreeSet::new();
        while backlog.part().exists() {
            let part = Resolved::read(&backlog.part())?;
            backlog.taken.processes.extend(&part.input.processes);
            backlog.taken.attachments.extend(part.input.attachments.iter().cloned());
            if part.is_complete(&backlog.part()) {
                exhausted.extend(&part.input.processes);
            }
            _ = fs::remove_dir_all(backlog.draft());
            backlog.parts.push(part);
        }
        backlog.writers().delete(&exhausted);
        // A process that is at work may have made the folder for its first file.
        if session.raw(plugin).exists() && session.liveness() == Liveness::Ended {
            _ = fs::remove_dir(session.raw(plugin));
        }
        Ok(backlog)
    }

    fn part(&self) -> PathBuf {
        self.session.resolved(self.plugin, self.parts.len())
    }

    fn draft(&self) -> PathBuf {
        self.part().with_added_extension(DRAFT_EXTENSION)
    }

    fn writers(&self) -> RawWriters {
        RawWriters::of(&self.session.raw(self.plugin))
    }

    /// What a launcher stores is about all of its processes, so they wait for it.
    fn has_run_ended(&self) -> bool {
        self.session.has_end() || !self.session.has_live_launcher()
    }

    /// The parts that are not complete, and whose raw records are all there.
    pub fn incomplete_parts(&self) -> Vec<Task> {
        let writers = self.writers();
        let folders = (0..).map(|number| self.session.resolved(self.plugin, number));
        let can_improve = |(part, folder): &(&Resolved, PathBuf)| {
            !part.is_complete(folder) && writers.checksum(&part.input.processes) == part.input.raw_checksum
        };
        let parts = self.parts.iter().zip(folders).filter(can_improve);
        parts.map(|(part, folder)| Task::again(part.input.clone(), folder, Some(part.clone()))).collect()
    }

    /// The next part, if any process has ended that left raw records.
    pub fn next_part(&self) -> Option<Task> {
        if self.session.site() != Site::Home || !self.has_run_ended() {
            return None;
        }
        // In this order, so that a process that joins meanwhile does not pass for ended.
        let (writers, is_over) = (self.writers(), self.session.liveness() == Liveness::Ended);
        let untaken = writers.processes().filter(|process| !self.taken.processes.contains(process));
        let processes: BTreeSet<_> =
            untaken.filter(|&process| is_over || writers.has_ended(process)).collect();
        let attachments = self.attachments();
        // Nothing tells whose an attached file is, and it must stay with the records that need it.
        if processes.is_empty() || (!attachments.is_empty() && !is_over) {
            return None;
        }
        let raw_checksum = self.writers().checksum(&processes);
        let input = Input { processes, attachments, is_final: true, raw_checksum };
        Some(Task { input, target: self.part(), to_beat: None, replaces: false })
    }

    /// All that no part has, unless the draft is up to date. Attached files are never deleted, so a draft is
    /// enough for them, and can take in later ones.
    pub fn next_draft(&self) -> Option<Task> {
        // Another user cannot see the raw records, and must not replace a draft that has them.
        if RawWriters::are_hidden(&self.session.raw(self.plugin)) {
            return None;
        }
        let writers = self.writers();
        let processes = &writers.processes().collect() - &self.taken.processes;
        let (is_final, raw_checksum) =
            (self.has_run_ended() && processes.is_empty(), writers.checksum(&processes));
        let input = Input { processes, attachments: self.attachments(), is_final, raw_checksum };
        let is_empty = input.processes.is_empty() && input.attachments.is_empty();
        match Resolved::read(&self.draft()) {
            Ok(draft) if self.is_as_new(&draft.input, &input) => (!draft.is_complete(&self.draft())
                && !is_empty)
                .then(|| Task::again(input, self.draft(), Some(draft))),
            _ if is_empty => {
                _ = fs::remove_dir_all(self.draft());
                None
            }
            _ => Some(Task::again(input, self.draft(), None)),
        }
    }

    fn is_as_new(&self, draft: &Input, input: &Input) -> bool {
        let is_same = (&draft.processes, &draft.attachments, draft.raw_checksum)
            == (&input.processes, &input.attachments, input.raw_checksum);
        // A copy that another user made has the draft, but not the raw records that it came from.
        let is_all_that_is_left = input.processes.is_empty()
            && !draft.processes.is_empty()
            && draft.processes.is_disjoint(&self.taken.processes);
        (is_same && draft.is_final >= input.is_final) || is_all_that_is_left
    }

    fn attachments(&self) -> BTreeSet<(String, u64)> {
        let folder = self.session.attachments(self.plugin);
        let entries = walkdir::WalkDir::new(&folder).into_iter().flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir()).filter_map(|file| {
            let path = file.path().strip_prefix(&folder).ok()?;
            Some((escaped(path), file.metadata().ok()?.len()))
        });
        &files.collect() - &self.taken.attachments
    }

    /// How many bytes the size limit leaves for the task's events.
    pub fn room_for(&self, task: &Task) -> Option<u64> {
        let limit = self.session.info.limit?.bytes;
        let taken = disk_use(&self.session.dir).saturating_sub(
            disk_use(&task.target) + disk_use(&self.draft()) * u64::from(task.target != self.draft()),
        );
        Some(limit.saturating_sub(taken + LAUNCHER_FILES))
    }

    /// A folder with the attached files of `input` and no others: the plugin's own if that will do, or `spare`.
    pub fn attachments_of(&self, input: &Input, spare: &Path) -> Result<PathBuf> {
        let folder = self.session.attachments(self.plugin);
        let is_part = input.is_final && !input.processes.is_empty();
        if !is_part && self.taken.attachments.is_empty() {
            return Ok(folder);
        }
        for file in walkdir::WalkDir::new(&folder).into_iter().flatten() {
            let path = file.path().strip_prefix(&folder)?;
            let name = escaped(path);
            if input.attachments.range((name.clone(), 0)..=(name, u64::MAX)).next().is_some() {
                let link = spare.join(path);
                fs::create_dir_all(link.parent().unwrap_or(spare))?;
                fs::hard_link(file.path(), &link).or_else(|_| fs::copy(file.path(), &link).map(drop))?;
            }
        }
        Ok(spare.to_owned())
    }
}

/// JSON cannot hold every file's name as it is.
fn escaped(path: &Path) -> String {
    path.as_os_str().as_encoded_bytes().escape_ascii().to_string()
}
