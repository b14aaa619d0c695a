//! `rocprof-rs run`

use crate::analysis::{Analysis, Exports};
use crate::capture::export_command;
use crate::launch::child::{Held, Running};
use crate::launch::program::{CannotRun, Program};
use crate::launch::{self, interrupt, signals};
use crate::output::claim::{self, Claim, Turn};
use crate::output::flags::{OutputFlags, Subject};
use crate::output::placeholders::Placeholders;
use crate::selection::Numbers;
use crate::{console, settings};
use anyhow::{Result, ensure};
use clap::ArgMatches;
use rocprof_rs_capture::clock;
use rocprof_rs_capture::session::{Session, SessionEnd};
use rocprof_rs_host::config::Config;
use rocprof_rs_host::rank::Rank;
use rocprof_rs_host::{Host, Recording, secrets};
use rocprof_rs_plugin_api::Severity;
use rocprof_rs_report::view::Selection;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};

const EXAMPLES: &str = "\
Examples:
  rocprof-rs run -d out -- ./app --size 1024     Trace it, write out/trace.pftrace, print a summary
  rocprof-rs run -P 30:2 -- python train.py      Wait 30 seconds, then record for 2
  rocprof-rs run -d out --paused -- ./server     Record nothing until `rocprof-rs ctl start out`
  mpirun -n 6 rocprof-rs run -d out -- ./app     One trace and one summary for all ranks

The program keeps its input, output and signals, and rocprof-rs exits as the program did,
or with 1 if the program succeeded and an export failed.";

/// Profile a program, then write its trace and print a summary
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "rocprof-rs run [OPTIONS] -- <PROGRAM> [ARG]...")]
pub struct Args {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    /// In a parallel job, record only these ranks, such as 0,4-7
    #[arg(long, alias = "profile-mpi-ranks", value_name = "LIST")]
    ranks: Option<Numbers>,
    #[command(flatten)]
    output: OutputFlags,
}

impl Args {
    pub fn run(self, matches: &ArgMatches) -> Result<ExitCode> {
        launch::leave_enclosing_run()?;
        let mut config = settings::resolve(matches, &[])?;
        let program = Program::find(self.command)?;
        let rank = launch::job::own_rank();
        let ranks = self.ranks.map(|ranks| within_job(ranks.0, rank.as_ref())).transpose()?;
        if rank.as_ref().zip(ranks.as_ref()).is_some_and(|(rank, ranks)| !ranks.contains(&rank.rank)) {
            return Err(CannotRun::new(&program, &program.exec(&Vec::new())).into());
        }

        let held = Held::new(&program)?;
        let host = launch::load_plugins(&config)?;
        launch::preflight(host, &mut config, program.command())?;
        let command = secrets::command_line(program.command(), config.plan.whole_command);
        let placeholders = Placeholders { command: &command, pid: held.pid(), rank: rank.as_ref() };
        let subject =
            Subject { placeholders, plan: &config.plan, ranks, has_launcher: true, is_import: false };
        let (claim, session) = self.output.open_session(subject)?;

        let launcher = Launcher { host, config, session };
        let status = match launcher.start(&program, held, &claim) {
            Ok(started) => launcher.attend(started, claim),
            Err(error) => {
                claim.withdraw();
                return Err(error);
            }
        };
        match status.signal() {
            Some(signal) => signals::die_by(signal),
            None => Ok(ExitCode::from(status.code().unwrap_or_default() as u8)),
        }
    }
}

/// Without a job around the launcher, the list is for the job that the program starts.
fn within_job(mut ranks: Vec<u32>, rank: Option<&Rank>) -> Result<Vec<u32>> {
    if let Some(Rank { size, .. }) = rank {
        ranks.retain(|rank| rank < size);
        ensure!(!ranks.is_empty(), "--ranks names none of this job's ranks, which are 0 to {}", size - 1);
    }
    Ok(ranks)
}

struct Launcher {
    host: &'static Host,
    config: Config,
    session: Session,
}

struct Started {
    child: Running,
    recording: Recording,
    began: u64,
}

impl Launcher {
    fn start(&self, program: &Program, held: Held, claim: &Claim) -> Result<Started> {
        let (mut environment, heritage) = launch::environment(&self.config, &self.session)?;
        let start = program.admit(&heritage, held.pid());
        launch::adapt(&mut environment, &start);
        // A long run should not end before the user hears of it.
        let untraced =
            start.obstacle.map(|obstacle| format!("the program runs untraced: {}", obstacle.explanation()));
        let mut warnings = self.config.warnings.iter().chain(&untraced).peekable();
        if warnings.peek().is_some() && claim.is_first_to("warn") {
            warnings.for_each(console::warn);
        }
        let recording = self.host.record(&self.session, &self.config.plan, held.pid())?;
        recording.program_starts();
        let began = clock::now();
        Ok(Started { child: held.release(&environment)?, recording, began })
    }

    /// Waits for the program and then does what is left. A failure of ours changes only a status of 0.
    fn attend(&self, Started { child, recording, began }: Started, claim: Claim) -> ExitStatus {
        let mut stop =
            Stop { directory: claim.directory.clone(), is_shared: claim.is_shared(), was_asked: false };
        let pid = child.pid();
        let status = child.wait(|signal| {
            if interrupt::TERMINATIONS.contains(&signal) && !signals::is_ignored(signal) {
                stop.is_first_request();
            }
        });
        let end = SessionEnd {
            pid,
            exit_code: status.code(),
            signal: status.signal(),
            began,
            ended: clock::now(),
            ..SessionEnd::default()
        };
        recording.finish();
        if let Err(error) = self.session.finish(&end) {
            console::warn(format!("{error:#}"));
        }

        interrupt::watch(format!("interrupted; {}", how_to_export(&claim.directory)), move || {
            stop.is_first_request()
        });
        let concluded = catch_unwind(AssertUnwindSafe(|| self.conclude(claim)));
        if let Ok(Err(error)) = &concluded {
            console::say(Severity::Error, format!("{error:#}"));
        }
        self.session.close_if_ended();
        self.host.take_messages().into_iter().for_each(|(severity, text)| console::say(severity, text));
        let has_failed = !matches!(concluded, Ok(Ok(true)));
        if status.success() && has_failed { ExitStatus::from_raw(libc::W_EXITCODE(1, 0)) } else { status }
    }

    /// Returns whether all that was asked for has been written.
    fn conclude(&self, claim: Claim) -> Result<bool> {
        let directory = &claim.directory.clone();
        if self.config.no_output {
            if claim.is_first_to("advise") {
                console::tell(how_to_export(directory));
            }
            return Ok(true);
        }
        // Each rank resolves its own session, on the machine that has the program's files.
        let resolved = self.host.resolve(&self.session);
        if let Err(error) = &resolved {
            console::say(Severity::Error, format!("{error:#}"));
        }
        match claim.leave() {
            Turn::Export(_marker) => {
                let selection = &Selection::default();
                let analysis = Analysis { host: self.host, config: &self.config, directory, selection };
                let outcome = analysis.run(Exports::To(directory))?;
                outcome.summarise();
                if outcome.has_failed {
                    console::warn(format!(
                        "the capture is intact; to try again, run: {}",
                        export_command(directory)
                    ));
                    return Ok(false);
                }
            }
            Turn::Early if claim::is_first_to(directory, "mention-absence") => console::tell(format!(
                "some ranks have not begun; the last to end will export, or else run: {}",
                export_command(directory)
            )),
            Turn::Early | Turn::Nothing => {}
        }
        Ok(resolved.is_ok())
    }
}

/// A scheduler's request to stop, which SIGKILL may follow within a second.
struct Stop {
    directory: PathBuf,
    is_shared: bool,
    was_asked: bool,
}

impl Stop {
    /// On the first request, tells the user what to do if we do not get to export.
    fn is_first_request(&mut self) -> bool {
        let is_first = !std::mem::replace(&mut self.was_asked, true);
        if is_first && (!self.is_shared || claim::is_first_to(&self.directory, "mention-stop")) {
            console::warn(format!(
                "asked to stop; if no summary follows, run: {}",
                export_command(&self.directory)
            ));
        }
        is_first
    }
}

fn how_to_export(directory: &Path) -> String {
    format!("the capture is intact; for its trace and summary, run: {}", export_command(directory))
}
