//! The `rocprof-rs` command.

mod bundle;
mod commands;
mod settings;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};
use std::process::ExitCode;

/// A profiler for AMD ROCm programs
#[derive(Parser)]
#[command(name = "rocprof-rs", version, arg_required_else_help = true)]
struct Cli {
    /// Print only warnings and errors: no summary and no progress
    #[arg(short, long, global = true)]
    quiet: bool,
    #[command(subcommand)]
    command: commands::Command,
}

/// The whole command line, as `--help`, the completions and the man page show it.
fn command() -> clap::Command {
    Cli::command()
}

fn execute(matches: &ArgMatches) -> anyhow::Result<ExitCode> {
    let cli = Cli::from_arg_matches(matches)?;
    cli.command.execute()
}

fn main() -> ExitCode {
    execute(&command().get_matches()).unwrap_or_else(|error| {
        eprintln!("rocprof-rs: error: {error:#}");
        ExitCode::from(2)
    })
}
