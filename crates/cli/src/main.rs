//! The `rocprof-rs` command.

mod analysis;
mod bundle;
mod capture;
mod checklist;
mod clashes;
mod commands;
mod console;
mod launch;
mod output;
mod selection;
mod settings;
mod trial;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};
use launch::program::CannotRun;
use rocprof_rs_plugin_api::Severity;
use std::process::ExitCode;

/// The status for bad input, as for a bad flag.
const FAILURE: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  rocprof-rs run -d out -- ./app     Trace a program, write out/trace.pftrace, print a summary
  rocprof-rs report out              Where the time went
  rocprof-rs export out -f csv       Another format, from the same capture
  rocprof-rs diff before after       What got slower or faster";

/// A profiler for AMD ROCm programs
#[derive(Parser)]
#[command(name = "rocprof-rs", version, arg_required_else_help = true, after_help = EXAMPLES)]
// Scripts for rocprofv3 append a flag to override an earlier one.
#[command(args_override_self = true)]
struct Cli {
    /// Print only warnings and errors: no summary and no progress
    #[arg(short, long, global = true)]
    quiet: bool,
    #[command(subcommand)]
    command: commands::Command,
}

/// The whole command line, as `--help`, the completions and the man page show it.
fn command() -> clap::Command {
    commands::with_settings(Cli::command())
}

fn execute(matches: &ArgMatches) -> anyhow::Result<ExitCode> {
    let cli = Cli::from_arg_matches(matches)?;
    console::set_quiet(cli.quiet);
    cli.command.execute(matches.subcommand().map_or(matches, |(_, own)| own))
}

fn main() -> ExitCode {
    launch::signals::adjust();
    execute(&command().get_matches()).unwrap_or_else(|error| {
        console::say(Severity::Error, format!("{error:#}"));
        error.downcast_ref().map_or(FAILURE, CannotRun::exit_code).into()
    })
}
