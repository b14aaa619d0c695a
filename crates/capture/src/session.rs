//! A session: the folder that one launcher, and the processes under it, record into.

use crate::clock::Machine;
use crate::control::{self, Control};
use crate::format::{CHUNKS_SUFFIX, RING_SUFFIX};
use crate::listing::Listing;
use crate::liveness::{FileId, Liveness, Site};
use crate::losses::LossDetails;
use crate::read::files;
use crate::write::remove_links;
use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};

/// The version of the format that this code writes.
pub const FORMAT_VERSION: u32 = 1;
/// The folder of an output directory that holds the sessions.
pub const CAPTURE_DIR: &str = "capture";

const INFO_FILE: &str = "session.json";
const END_FILE: &str = "end.json";
const ATTACHMENTS_DIR: &str = "files";
pub(crate) const RAW_PREFIX: &str = "raw-";

/// Which events to keep once a session has reached its size limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Keep {
    First,
    Latest,
}

/// A bound on all that one session stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SizeLimit {
    pub bytes: u64,
    pub keep: Keep,
}

/// What a launcher knows before its program starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionInfo {
    /// The command line, with secrets already masked.
    pub command: Vec<String>,
    /// What all launchers of one parallel job have in common.
    pub job: Option<String>,
    pub rank: Option<u32>,
    /// How many ranks the job has.
    pub size: Option<u32>,
    /// The ranks that were asked to record, if not all.
    pub recorded_ranks: Option<Vec<u32>>,
    /// The value of `-o`, with its placeholders filled in, except for `%pid%`, `%rank%` and `%nid%`.
    pub output_name: Option<String>,
    /// The names of the selected plugins. A capture never holds a plugin's path.
    pub plugins: Vec<String>,
    /// Whether a launcher stays beside the program, and so will write a [`SessionEnd`].
    pub has_launcher: bool,
    /// Whether it was made from another tool's files, and no program ran.
    pub is_import: bool,
    /// Whether recording begins switched off, because of a window or `--paused`.
    pub starts_off: bool,
    /// Whether a window follows ranges, so that a process without edges records while any other does.
    pub has_range_windows: bool,
    pub limit: Option<SizeLimit>,
}

/// How a session's program ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionEnd {
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    /// The program's pid.
    pub pid: u32,
    /// When the program executed and when it ended, in nanoseconds of `CLOCK_BOOTTIME`.
    pub began: u64,
    pub ended: u64,
    /// [`Session::finish`] fills these in from the control page, which other users cannot read.
    pub dropped: u64,
    pub drop_cause: u64,
    pub losses: LossDetails,
}

/// What a session held when its program had ended.
#[derive(Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Contents {
    /// Whether no process was left that could add to it.
    pub is_closed: bool,
    pub files: Listing,
}

impl Default for Contents {
    fn default() -> Self {
        Self { is_closed: true, files: Listing::default() }
    }
}

#[derive(Serialize)]
struct StoredEnd<'a> {
    #[serde(flatten)]
    end: &'a SessionEnd,
    #[serde(flatten)]
    contents: Contents,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(default)]
    machine: Machine,
    #[serde(default)]
    control_id: Option<FileId>,
    #[serde(flatten)]
    info: SessionInfo,
}

/// A session's folder.
#[derive(Clone, Debug)]
pub struct Session {
    pub dir: PathBuf,
    pub info: SessionInfo,
    /// Where it was made.
    pub machine: Machine,
    /// The control file that it was made with.
    pub(crate) control_id: Option<FileId>,
}

impl Session {
    /// A session of which only the folder is known.
    pub fn at(dir: PathBuf, machine: Machine) -> Self {
        Self { dir, info: SessionInfo::default(), machine, control_id: None }
    }

    /// Makes the session `name` under the output directory. It fails if that session exists.
    pub fn create(output: &Path, name: &str, info: SessionInfo) -> Result<Self> {
        let parent = std::path::absolute(output)?.join(CAPTURE_DIR);
        let dir = parent.join(name);
        fs::create_dir_all(&parent)
            .and_then(|()| fs::create_dir(&dir))
            .with_context(|| format!("cannot create {}", dir.display()))?;
        let machine = Machine::this();
        Control::create(&dir)?;
        let control_id = FileId::of(&dir.join(control::FILE));
        write_json(
            &dir.join(INFO_FILE),
            &Stored { format: FORMAT_VERSION, machine: machine.clone(), control_id, info: info.clone() },
        )?;
        if !info.is_import {
            crate::programs::Table::create(&dir)?;
        }
        if info.has_launcher {
            // Reserves the block that `finish` will need, when the disk may be full.
            fs::write(partial(&dir.join(END_FILE)), [b' '; 256])
                .with_context(|| format!("cannot write in {}", dir.display()))?;
        }
        info.limit.map_or(Ok(()), |limit| Control::set_limit(&dir, limit))?;
        Ok(Self { dir, info, machine, control_id })
    }

    /// The folders of all sessions under the output directory, by name.
    pub fn list(output: &Path) -> Result<Vec<PathBuf>> {
        let entries = fs::read_dir(output.join(CAPTURE_DIR))
            .with_context(|| format!("{} holds no capture", output.display()))?;
        let mut dirs: Vec<_> =
            entries.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
        dirs.sort();
        Ok(dirs)
    }

    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join(INFO_FILE);
        let stored: serde_json::Value =
            read_json(&path)?.with_context(|| format!("{} is missing", path.display()))?;
        // First, since a later version may have changed everything else.
        if let Some(format) = stored["format"].as_u64().filter(|&format| format > FORMAT_VERSION.into()) {
            bail!(NewerFormat(format));
        }
        let stored = Stored::deserialize(stored).with_context(|| format!("{} is damaged", path.display()))?;
        Ok(Self {
            dir: dir.to_owned(),
            info: stored.info,
            machine: stored.machine,
            control_id: stored.control_id,
        })
    }

    /// Records how the program ended, and which files the session has.
    pub fn finish(&self, end: &SessionEnd) -> Result<()> {
        self.write_end(end, Listing::default())
    }

    /// Once the descendants that outlived the program have gone, says so for other machines and for copies.
    pub fn close_if_ended(&self) {
        if let Some(Contents { is_closed: false, files }) = self.contents()
            && self.site() == Site::Home
            && self.liveness() == Liveness::Ended
            && let Ok(Some(end)) = self.end()
        {
            // The reader may not be allowed to write.
            _ = self.write_end(&end, files);
        }
    }

    fn write_end(&self, end: &SessionEnd, earlier: Listing) -> Result<()> {
        let [dropped, drop_cause] = Control::read_losses(&self.dir).unwrap_or([end.dropped, end.drop_cause]);
        let end = &SessionEnd { dropped, drop_cause, losses: end.losses.updated(&self.dir), ..end.clone() };
        let is_closed = self.processes(Site::Home) == Liveness::Ended;
        if is_closed {
            remove_links(&self.dir);
        }
        let mut files = self.lasting_files(is_closed);
        // What has been lost since must stay on the list.
        files.0.extend(earlier.lacking(&self.dir).map(|name| (name.to_owned(), earlier.0[name])));
        let write = |files| {
            write_json(&self.dir.join(END_FILE), &StoredEnd { end, contents: Contents { is_closed, files } })
        };
        // A full disk has only the block that was reserved.
        write(files).or_else(|_| write(Listing::default()))
    }

    /// The files that stay, or that only a resolver's part takes the place of.
    fn lasting_files(&self, is_closed: bool) -> Listing {
        // Descendants go on changing rings and attached files, and under a limit they delete any file.
        if !is_closed && self.info.limit.is_some() {
            return Listing::default();
        }
        let suffixes: &[_] = if is_closed { &[CHUNKS_SUFFIX, RING_SUFFIX] } else { &[CHUNKS_SUFFIX] };
        let folders = self.raw_folders().into_iter().chain([self.dir.clone()]);
        let records =
            folders.flat_map(|folder| suffixes.iter().flat_map(move |suffix| files(&folder, suffix)));
        let attached = walkdir::WalkDir::new(self.dir.join(ATTACHMENTS_DIR)).into_iter().flatten();
        let attached = attached.filter(|entry| is_closed && entry.file_type().is_file());
        Listing::of(
            &self.dir,
            records
                .chain(attached.map(walkdir::DirEntry::into_path))
                .chain([self.dir.join(crate::programs::FILE)]),
        )
    }

    pub fn has_end(&self) -> bool {
        self.dir.join(END_FILE).exists()
    }

    pub(crate) fn contents(&self) -> Option<Contents> {
        read_json(&self.dir.join(END_FILE)).ok()?
    }

    /// How the program ended; `None` while it runs, or if its launcher was killed.
    pub fn end(&self) -> Result<Option<SessionEnd>> {
        read_json(&self.dir.join(END_FILE))
    }

    /// The folder of a plugin's attached files, which may not exist.
    pub fn attachments(&self, plugin: &str) -> PathBuf {
        self.dir.join(ATTACHMENTS_DIR).join(plugin)
    }

    /// The folder of a plugin's raw records, which exists until they are resolved.
    pub fn raw(&self, plugin: &str) -> PathBuf {
        self.dir.join(format!("{RAW_PREFIX}{plugin}"))
    }

    pub(crate) fn raw_folders(&self) -> Vec<PathBuf> {
        self.folders(RAW_PREFIX)
    }

    /// Those whose names begin with `prefix`, in order.
    pub(crate) fn folders(&self, prefix: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        let named =
            entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
        let mut folders: Vec<_> = named.map(|entry| entry.path()).collect();
        folders.sort();
        folders
    }
}

/// The error for a capture that a later release wrote.
#[derive(Debug)]
pub struct NewerFormat(pub u64);

impl std::fmt::Display for NewerFormat {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            formatter,
            "the capture has format version {}, and this rocprof-rs reads up to version {FORMAT_VERSION}: upgrade it",
            self.0
        )
    }
}

impl std::error::Error for NewerFormat {}

fn partial(path: &Path) -> PathBuf {
    path.with_extension("partial")
}

/// Other machines may look at any moment, so the file appears whole or not at all.
fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let partial = partial(path);
    File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(&partial)
        .and_then(|mut file| {
            let text = serde_json::to_vec_pretty(value)?;
            file.write_all(&text).and_then(|()| file.set_len(text.len() as u64))
        })
        .and_then(|()| fs::rename(&partial, path))
        .with_context(|| format!("cannot write {}", path.display()))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        file => {
            let file = file.with_context(|| format!("cannot read {}", path.display()))?;
            serde_json::from_reader(BufReader::new(file))
                .with_context(|| format!("{} is damaged", path.display()))
        }
    }
}
