//! From `-d` and `-o` to a new session.

use super::claim::{Claim, Seat};
use super::ledger::stays_inside;
use super::placeholders::Placeholders;
use anyhow::{Context, Result, ensure};
use rocprof_rs_capture::session::{Session, SessionInfo};
use rocprof_rs_host::plan::Plan;
use rocprof_rs_host::window::Window;
use std::ffi::OsString;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// Where the capture and the exports go; it may hold placeholders such as %hostname% [default: a new directory]
    #[arg(short, long = "output-directory", value_name = "DIR")]
    directory: Option<OsString>,
    /// What to name exported files after; it may hold placeholders such as %rank%
    #[arg(short = 'o', long = "output-file", value_name = "NAME")]
    name: Option<OsString>,
}

/// What a new session is to record.
pub struct Subject<'a> {
    pub placeholders: Placeholders<'a>,
    pub plan: &'a Plan,
    /// The ranks that record, if not all.
    pub ranks: Option<Vec<u32>>,
    pub has_launcher: bool,
    pub is_import: bool,
}

impl OutputFlags {
    pub fn open_session(&self, subject: Subject) -> Result<(Claim, Session)> {
        let Subject { placeholders, plan, mut ranks, has_launcher, is_import } = subject;
        let rank = placeholders.rank;
        let fill =
            |template: &Option<OsString>| template.as_ref().map(|text| placeholders.fill(text)).transpose();
        let (directory, name) = (fill(&self.directory)?, fill(&self.name)?);
        if let Some(rank) = rank.filter(|_| directory.as_ref().is_some_and(|directory| directory.is_personal))
        {
            ranks = Some(vec![rank.rank]);
        }
        let (directory, _) =
            place(directory.map(|path| path.text.into()), name.map(|path| path.text.into()))?;
        let name = self.name.as_ref().map(|name| placeholders.fill_for_any_process(name)).transpose()?;
        let (_, output_name) = place(None, name.map(|path| path.text.into()))?;

        let launchers = rank.map_or(1, |rank| ranks.as_ref().map_or(rank.size, |ranks| ranks.len() as u32));
        let seat = Seat::new(rank, launchers);
        let claim = match directory {
            Some(directory) => seat.claim(&directory)?,
            None => seat.claim_default(&placeholders.tag())?,
        };
        let info = SessionInfo {
            command: placeholders.command.to_vec(),
            job: rank.map(|rank| rank.job.clone()),
            rank: rank.map(|rank| rank.rank),
            size: rank.map(|rank| rank.size),
            recorded_ranks: ranks,
            output_name,
            plugins: plan.plugins.iter().map(|plugin| plugin.name.clone()).collect(),
            has_launcher,
            is_import,
            starts_off: plan.paused || !plan.windows.is_empty(),
            has_range_windows: plan.windows.iter().any(|window| matches!(window, Window::Range(_))),
            limit: plan.limit,
        };
        match Session::create(&claim.directory, &claim.session_name(), info) {
            Ok(session) => Ok((claim, session)),
            Err(error) => {
                claim.withdraw();
                Err(error)
            }
        }
    }
}

/// Exports stay in the output directory, so a name that leads elsewhere takes the directory with it.
pub fn place(directory: Option<PathBuf>, name: Option<PathBuf>) -> Result<(Option<PathBuf>, Option<String>)> {
    ensure!(directory.as_ref().is_none_or(|path| !path.as_os_str().is_empty()), "the value of -d is empty");
    let Some(path) = name else { return Ok((directory, None)) };
    let file_name =
        path.file_name().with_context(|| format!("the value of -o, {path:?}, is not a file's name"))?;
    let (directory, name) = match path.parent().filter(|folder| !stays_inside(folder)) {
        Some(folder) => (Some(directory.unwrap_or_default().join(folder)), file_name),
        None => (directory, path.as_os_str()),
    };
    let name = name.to_str().with_context(|| format!("the value of -o, {path:?}, is not UTF-8"))?;
    Ok((directory, Some(name.to_owned())))
}
