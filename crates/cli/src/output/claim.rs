//! How launchers get a place in an output directory, and which of them exports.

use super::placeholders::local_time;
use super::retire::{agree, retire};
use super::run_file::{self, RunFile};
use crate::{capture, console};
use anyhow::{Context, Result, bail, ensure};
use rocprof_rs_capture::liveness::Marker;
use rocprof_rs_capture::session::{CAPTURE_DIR, Session};
use rocprof_rs_host::rank::Rank;
use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A rank that has not come by then is taken to record somewhere else, or nowhere.
const LATEST_ARRIVAL: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_millis(10);
const MOST_TRIES: usize = 1000;
const RANK_PREFIX: &str = "rank-";
const ONLY_SESSION: &str = "main";
const EXPORT_PREFIX: &str = "export-";

/// A launcher, as those that it shares a directory with see it.
pub struct Seat {
    /// Its marker's name, which is the stem of its session's.
    name: String,
    rank: Option<u32>,
    run: RunFile,
}

/// A launcher's place in a directory. The directory counts as in use for as long as this lives.
pub struct Claim {
    pub directory: PathBuf,
    seat: Seat,
    marker: Marker,
}

/// What is left for a launcher to do once its own session is complete.
pub enum Turn {
    /// It is the last. The directory stays in use until the marker is dropped.
    Export(Marker),
    /// It is the last so far, but more ranks may yet start.
    Early,
    Nothing,
}

impl Seat {
    /// For a rank that shares its directory with others, `launchers` in all.
    pub fn new(rank: Option<&Rank>, launchers: u32) -> Self {
        let made = run_file::wall_time();
        let job = match rank {
            Some(rank) if launchers > 1 => rank.job.clone(),
            _ => format!("{made:x}-{}", std::process::id()),
        };
        let rank = rank.map(|rank| rank.rank);
        let name = rank.map_or(ONLY_SESSION.into(), |rank| format!("{RANK_PREFIX}{rank:05}"));
        Self { name, rank, run: RunFile { made, job, launchers } }
    }

    fn is_alone(&self) -> bool {
        self.run.launchers == 1
    }

    /// A name for a new directory, on which all ranks agree.
    fn new_name(&self, prefix: &str) -> String {
        match self.is_alone() {
            true => format!("{prefix}-{}", local_time("%Y%m%d-%H%M%S")),
            false => format!("{prefix}-{}", self.run.job),
        }
    }

    /// Takes the directory that the user named. Earlier output makes way, unless its run is still going.
    pub fn claim(self, directory: &Path) -> Result<Claim> {
        let capture = directory.join(CAPTURE_DIR);
        for _ in 0..MOST_TRIES {
            let other = match self.enter(directory)? {
                Ok(marker) => return Ok(Claim { directory: directory.to_owned(), seat: self, marker }),
                Err(other) => other,
            };
            let is_busy = || u64::from(self.finds_busy(directory, &other));
            let is_busy = match self.is_alone() {
                true => Some(is_busy()),
                false => {
                    agree(&capture, &other, &self.run.job, is_busy).with_context(|| unwritable(directory))?
                }
            };
            if is_busy == Some(1) {
                let beside = directory.join(self.new_name("run"));
                let claim = self.claim_new(&beside)?;
                let (wanted, given) = (directory.display(), claim.directory.display());
                if claim.is_first_to("mention-move") {
                    console::warn(format!(
                        "another run is still using {wanted}, so this one goes to {given}"
                    ));
                }
                return Ok(claim);
            }
            let moved = is_busy.map(|_| retire(directory, &other)).transpose();
            match moved
                .with_context(|| format!("cannot move the earlier output in {}", directory.display()))?
            {
                Some(Some(previous)) => {
                    console::tell(format!("moved the earlier output to {}", previous.display()))
                }
                _ => std::thread::sleep(RETRY_AFTER),
            }
        }
        bail!(
            "the earlier capture in {} does not make way; move it, or choose another directory",
            directory.display()
        )
    }

    /// Takes a new directory in the working directory. `tag` is the program's name.
    pub fn claim_default(self, tag: &str) -> Result<Claim> {
        let plain = tag.chars().filter(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(*letter));
        let tag: String = plain.take(64).collect();
        // The ranks of one job may run different programs.
        let prefix = if self.is_alone() && !tag.is_empty() {
            format!("rocprof-rs-{tag}")
        } else {
            "rocprof-rs".into()
        };
        let name = self.new_name(&prefix);
        self.claim_new(name.as_ref())
    }

    /// Takes `base`, or else `base-2` and so on.
    fn claim_new(self, base: &Path) -> Result<Claim> {
        let mut directory = base.to_owned();
        for number in (2..).map(|number: u64| format!("-{number}")) {
            if !(self.is_alone() && directory.exists())
                && let Ok(marker) = self.enter(&directory)?
            {
                return Ok(Claim { directory, seat: self, marker });
            }
            directory = OsString::from_iter([base.as_os_str(), number.as_ref()]).into();
        }
        unreachable!("the numbers do not end")
    }

    /// Joins this job's capture, making it if there is none; or gives the run that is in the way.
    fn enter(&self, directory: &Path) -> Result<Result<Marker, RunFile>> {
        let capture = directory.join(CAPTURE_DIR);
        let context = || unwritable(directory);
        ensure!(!directory.is_file(), "{}: it is a file", context());
        fs::create_dir_all(directory).with_context(context)?;
        for tries in 0..MOST_TRIES {
            match RunFile::read(&capture).with_context(context)? {
                Some(run) if !self.belongs_to(&run, &capture) => return Ok(Err(run)),
                Some(run) => match Marker::take(&capture, &self.name) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    entered => return Ok(entered.with_context(context)?.ok_or(run)),
                },
                // By now, a capture that others were moving or making would have settled.
                None if tries > 10 && capture.exists() && !run_file::exists(&capture) => break,
                None => {
                    std::thread::sleep(RETRY_AFTER * u32::from(tries > 0));
                    self.run.install(directory).with_context(context)?;
                }
            }
        }
        bail!(
            "{} exists, and rocprof-rs did not make it; choose another directory with -d",
            capture.display()
        )
    }

    /// Two jobs may have the same id, but a capture that has all its ranks is not waiting for this one.
    fn belongs_to(&self, run: &RunFile, capture: &Path) -> bool {
        (&run.job, run.launchers) == (&self.run.job, self.run.launchers)
            && sessions(&Marker::names(capture)).count() < run.launchers as usize
    }

    fn finds_busy(&self, directory: &Path, other: &RunFile) -> bool {
        let capture = directory.join(CAPTURE_DIR);
        let names = Marker::names(&capture);
        // One job may profile twice, and its fast ranks come back before its slow ones have begun.
        let expected = if other.job == self.run.job { other.launchers } else { 1 };
        (other.age() < LATEST_ARRIVAL && sessions(&names).count() < expected as usize)
            || names.iter().any(|name| Marker::is_alive(&capture, name))
            || capture::sessions(directory).is_ok_and(|sessions| sessions.iter().any(Session::is_in_use))
    }
}

fn unwritable(directory: &Path) -> String {
    format!("cannot write to the output directory {}", directory.display())
}

fn sessions(names: &[String]) -> impl Iterator<Item = &String> {
    names.iter().filter(|name| name.starts_with(RANK_PREFIX) || *name == ONLY_SESSION)
}

/// Whether no launcher of the run in `directory` has done this before.
pub fn is_first_to(directory: &Path, action: &str) -> bool {
    !matches!(Marker::take(&directory.join(CAPTURE_DIR), action), Ok(None))
}

impl Claim {
    /// No other run has it. A daemon of an earlier run still knows its path, and must find nothing there.
    pub fn session_name(&self) -> String {
        format!("{}.{:x}", self.seat.name, self.seat.run.made)
    }

    pub fn is_shared(&self) -> bool {
        !self.seat.is_alone()
    }

    /// Whether no other rank has done this, such as printing a message that they all have.
    pub fn is_first_to(&self, action: &str) -> bool {
        !self.is_shared() || is_first_to(&self.directory, action)
    }

    /// Takes back all that a run that could not start has made.
    pub fn withdraw(self) {
        if !self.is_shared() {
            _ = fs::remove_dir_all(self.directory.join(CAPTURE_DIR));
            _ = fs::remove_dir(&self.directory);
        }
    }

    /// Marks this launcher's session as complete. Nobody waits for a rank that is dead or has not begun.
    pub fn leave(self) -> Turn {
        let Self { directory, seat, marker } = self;
        if seat.is_alone() {
            return Turn::Export(marker);
        }
        // Of two that end together, at least one sees that the other has.
        drop(marker);
        let capture = directory.join(CAPTURE_DIR);
        let names = Marker::names(&capture);
        if sessions(&names).any(|name| Marker::is_alive(&capture, name)) {
            return Turn::Nothing;
        }
        let arrived = sessions(&names).count();
        let is_private = arrived == 1 && seat.rank.is_some_and(|rank| is_named_after(&directory, rank));
        if arrived < seat.run.launchers as usize && seat.run.age() < LATEST_ARRIVAL && !is_private {
            return Turn::Early;
        }
        let ours = format!("{EXPORT_PREFIX}{arrived}");
        let Ok(Some(turn)) = Marker::take(&capture, &ours) else { return Turn::Nothing };
        // An export that lacks this rank must not finish after ours.
        let is_earlier = |name: &&String| {
            name.strip_prefix(EXPORT_PREFIX)
                .and_then(|count| count.parse().ok())
                .is_some_and(|count: usize| count < arrived)
        };
        while names.iter().filter(is_earlier).any(|name| Marker::is_alive(&capture, name)) {
            std::thread::sleep(RETRY_AFTER * 10);
        }
        Turn::Export(turn)
    }
}

/// Wrapper scripts often give each rank a directory of its own, as in `-d out_$SLURM_PROCID`.
fn is_named_after(directory: &Path, rank: u32) -> bool {
    let name = directory.file_name().unwrap_or_default().to_string_lossy();
    name.split(|letter: char| !letter.is_ascii_digit()).any(|digits| digits.parse() == Ok(rank))
}
