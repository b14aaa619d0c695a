//! `rocprof-rs ctl`

use crate::{capture, console};
use anyhow::{Result, bail, ensure};
use rocprof_rs_capture::clock::Machine;
use rocprof_rs_capture::session::Session;
use rocprof_rs_host::remote::{self, Status};
use rocprof_rs_report::printable;
use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  rocprof-rs run -d out --paused -- ./server &
  rocprof-rs ctl start out; sleep 5; rocprof-rs ctl stop out
  rocprof-rs ctl flush out; rocprof-rs report out

Only the run's owner can control it, and only its ranks on this machine are reached.";

/// Start, stop or flush the recording of a running program
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    action: Action,
    /// The output directory of the run
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Action {
    /// Record from now on
    Start,
    /// Record no more; the program runs on
    Stop,
    /// Get all that has happened into the capture, for `report` and `export`
    Flush,
    /// Print whether it is recording
    Status,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        self.control().map_err(|error| match error.downcast_ref().map(io::Error::kind) {
            Some(ErrorKind::PermissionDenied) => {
                error.context("only the user who started a run can control it")
            }
            _ => error,
        })
    }

    fn control(self) -> Result<ExitCode> {
        let (sessions, directory) = (capture::sessions(&self.directory)?, self.directory.display());
        ensure!(!sessions.is_empty(), "{directory} holds no capture that can be read");
        if self.action == Action::Status {
            return print_status(&sessions);
        }
        // With no launcher, processes may start at any time.
        let is_open = |session: &&Session| !session.info.has_launcher || session.is_in_use();
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            sessions.iter().filter(is_open).partition(|session| is_here(session));
        let hosts =
            Vec::from_iter(BTreeSet::from_iter(elsewhere.iter().map(|session| &*session.machine.host)))
                .join(", ");
        match (here.is_empty(), elsewhere.is_empty()) {
            (true, true) if self.action != Action::Flush => bail!("the run in {directory} has ended"),
            (true, false) => bail!("the run in {directory} is on {hosts}: run this command there"),
            (false, false) => {
                console::warn(format!("the ranks on {hosts} are not reached: run this command there too"))
            }
            (_, true) => {}
        }
        let outcomes = here.into_iter().map(|session| match self.action {
            Action::Flush => remote::flush(session),
            action => remote::switch(session, action == Action::Start),
        });
        // One rank's failure must not keep the others from their turn.
        outcomes.fold(Ok(()), Result::and).map(|()| ExitCode::SUCCESS)
    }
}

fn is_here(session: &Session) -> bool {
    session.machine.host == Machine::this().host
}

fn print_status(sessions: &[Session]) -> Result<ExitCode> {
    let mut lines = String::new();
    for session in sessions {
        let state = match (is_here(session), session.is_in_use()) {
            (true, _) => describe(remote::status(session)?, session.info.has_launcher),
            (false, true) => format!("running on {}", printable(&session.machine.host)),
            (false, false) => "ended".into(),
        };
        let rank = session.info.rank.map(|rank| format!("rank {rank}: ")).unwrap_or_default();
        lines += &format!("{rank}{state}\n");
    }
    console::result(|stdout| stdout.write_all(lines.as_bytes())).map(|()| ExitCode::SUCCESS)
}

fn describe(status: Status, has_launcher: bool) -> String {
    let mut text = String::from(match status {
        Status { is_live: false, .. } if has_launcher => "ended",
        Status { is_paused: true, .. } => "paused",
        Status { is_outside_window: true, .. } => "waiting for a window",
        _ => "recording",
    });
    if !status.is_live && !has_launcher {
        text += "; no process is running";
    } else if status.is_live && status.processes_recording_alone > 0 {
        text +=
            &format!("; processes that have switched themselves on: {}", status.processes_recording_alone);
    }
    if status.dropped > 0 {
        text += &format!("; events dropped: {}", status.dropped);
    }
    text
}
