//! What a plugin has stored in a session, and its resolver has yet to turn into events for good.
//!
//! Processes may join a session at any time, so it is resolved in numbered *parts*. A part takes the raw records
//! of processes that have ended, is never replaced, and lets those records be deleted. What is left gives a
//! *draft* of the next part, which is made anew when that changes. Of two commands that make the same part,
//! only one can give it its name, so no record is ever in two.

use crate::control::Control;
use crate::read::RawWriters;
use crate::session::{DRAFT_EXTENSION, Session, read_json};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const INPUT_FILE: &str = "input.json";

/// What one call of a resolver is given.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Input {
    /// The processes whose raw records it reads.
    pub processes: BTreeSet<u64>,
    /// Paths within the plugin's attachment folder, and sizes.
    attachments: BTreeSet<(String, u64)>,
    /// Whether all that wrote it have ended.
    pub is_final: bool,
}

impl Input {
    /// Attached files are never deleted, so a draft is enough for them, and can take in later ones.
    fn makes_a_part(&self) -> bool {
        self.is_final && !self.processes.is_empty()
    }
}

pub struct Backlog<'a> {
    session: &'a Session,
    plugin: &'a str,
    /// How many parts there are, and what they were given.
    parts: usize,
    taken: Input,
}

impl<'a> Backlog<'a> {
    /// Also deletes what the parts have made needless.
    pub fn open(session: &'a Session, plugin: &'a str) -> Result<Self> {
        let mut backlog = Self { session, plugin, parts: 0, taken: Input::default() };
        while backlog.part().exists() {
            let file = backlog.part().join(INPUT_FILE);
            let input: Input = read_json(&file)?.with_context(|| format!("{} is missing", file.display()))?;
            backlog.taken.processes.extend(input.processes);
            backlog.taken.attachments.extend(input.attachments);
            _ = fs::remove_dir_all(backlog.draft());
            backlog.parts += 1;
        }
        let raw = session.raw(plugin);
        RawWriters::of(&raw).delete(&backlog.taken.processes);
        // A process that is at work may have made the folder for its first file.
        if Control::is_live(&session.dir) == Some(false) {
            _ = fs::remove_dir(raw);
        }
        Ok(backlog)
    }

    fn part(&self) -> PathBuf {
        self.session.resolved(self.plugin, self.parts)
    }

    fn draft(&self) -> PathBuf {
        self.part().with_added_extension(DRAFT_EXTENSION)
    }

    /// The input of the next part, if any process has ended that left raw records.
    pub fn next_part(&self) -> Option<Input> {
        let writers = RawWriters::of(&self.session.raw(self.plugin));
        let is_live = Control::is_live(&self.session.dir);
        let untaken = writers.processes().filter(|process| !self.taken.processes.contains(process));
        let (processes, running): (_, BTreeSet<_>) =
            untaken.partition(|&process| is_live == Some(false) || writers.has_ended(process));
        let input = Input { processes, attachments: self.attachments(), is_final: true };
        // Nothing tells whose an attached file is, and it must stay with the records that need it.
        let must_wait = !input.attachments.is_empty() && (is_live == Some(true) || !running.is_empty());
        (input.makes_a_part() && !must_wait).then_some(input)
    }

    /// All that no part has, unless the draft is up to date.
    pub fn next_draft(&self, has_run_ended: bool) -> Option<Input> {
        let writers = RawWriters::of(&self.session.raw(self.plugin));
        let processes = &writers.processes().collect() - &self.taken.processes;
        let is_final = has_run_ended && processes.is_empty();
        let input = Input { processes, attachments: self.attachments(), is_final };
        let is_current = match read_json::<Input>(&self.draft().join(INPUT_FILE)) {
            Ok(Some(draft)) => draft.attachments == input.attachments && draft.is_final >= is_final,
            _ => input.attachments.is_empty(),
        };
        // Another user cannot see the raw records, and must not replace a draft that has them.
        let is_hidden = fs::read_dir(self.session.raw(self.plugin))
            .is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied);
        (!is_hidden && (!is_current || !input.processes.is_empty())).then_some(input)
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

    /// A folder with the attached files of `input` and no others: the plugin's own if that will do, or `spare`.
    pub fn attachments_of(&self, input: &Input, spare: &Path) -> Result<PathBuf> {
        let folder = self.session.attachments(self.plugin);
        if !input.makes_a_part() && self.taken.attachments.is_empty() {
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

    /// Makes `events`, the folder that the resolver wrote for `input`, the next part or its draft.
    pub fn commit(&self, input: &Input, events: &Path) -> Result<()> {
        fs::write(events.join(INPUT_FILE), serde_json::to_vec(input)?)?;
        let target = if input.makes_a_part() { self.part() } else { self.draft() };
        if !input.makes_a_part() {
            _ = fs::remove_dir_all(&target);
        }
        match fs::rename(events, &target) {
            // Another command has finished first.
            Err(_) if target.exists() => Ok(()),
            renamed => Ok(renamed?),
        }
    }
}

/// JSON cannot hold every file's name as it is.
fn escaped(path: &Path) -> String {
    path.as_os_str().as_encoded_bytes().escape_ascii().to_string()
}
