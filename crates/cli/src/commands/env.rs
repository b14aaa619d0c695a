//! `rocprof-rs env`

use crate::output::flags::{OutputFlags, Subject};
use crate::output::placeholders::Placeholders;
use crate::{capture, console, launch, settings};
use anyhow::Result;
use clap::ArgMatches;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  (eval \"$(rocprof-rs env -d out)\"; ./app); rocprof-rs export out
  rocprof-rs env -d /data/out --plain > profile.env      For docker run --env-file

The variables hold for this machine's paths and for one capture, which this command starts.";

/// Print the environment in which any program records a capture, with no launcher
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print NAME=VALUE lines with no quoting, in place of shell commands
    #[arg(long)]
    plain: bool,
    #[command(flatten)]
    output: OutputFlags,
}

impl Args {
    pub fn run(self, matches: &ArgMatches) -> Result<ExitCode> {
        launch::leave_enclosing_run()?;
        let mut config = settings::resolve(matches, &[])?;
        config.warnings.iter().for_each(console::warn);
        let host = launch::load_plugins(&config)?;
        launch::preflight(host, &mut config, &[])?;
        host.take_messages().into_iter().for_each(|(severity, text)| console::say(severity, text));

        let rank = launch::job::own_rank();
        let placeholders = Placeholders { command: &[], pid: std::process::id(), rank: rank.as_ref() };
        let subject =
            Subject { placeholders, plan: &config.plan, ranks: None, has_launcher: false, is_import: false };
        let (claim, session) = self.output.open_session(subject)?;
        let mut lines = Vec::new();
        for (name, value) in launch::environment(&config, &session)?.0 {
            let (name, value) = (name.as_bytes(), value.as_bytes());
            lines.extend(match self.plain {
                true => [name, b"=", value, b"\n"].concat(),
                false => [&b"export "[..], name, b"=", &shlex::bytes::try_quote(value)?, b"\n"].concat(),
            });
        }
        console::result(|stdout| stdout.write_all(&lines))?;
        if claim.is_first_to("advise") {
            console::tell(format!("afterwards, run: {}", capture::export_command(&claim.directory)));
        }
        Ok(ExitCode::SUCCESS)
    }
}
