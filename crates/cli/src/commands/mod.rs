//! The commands, one to a file.

mod completions;
mod config;
mod ctl;
mod diff;
mod doctor;
mod env;
mod export;
mod import;
mod man;
mod plugin;
mod report;
mod run;

use crate::settings::{Scope, is_of_a_plugin, with_flags};
use anyhow::Result;
use clap::ArgMatches;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    Run(run::Args),
    Report(report::Args),
    Export(export::Args),
    Diff(diff::Args),
    Ctl(ctl::Args),
    Env(env::Args),
    Import(import::Args),
    Plugin(plugin::Args),
    Config(config::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
    Man(man::Args),
}

/// Gives the commands that take a configuration its flags, and those of the installed plugins.
pub fn with_settings(cli: clap::Command) -> clap::Command {
    let refuse = |_: &str| Err::<String, _>("this command writes no files; `export` does");
    // Plugins' flags are mostly about recording and about files, so they would only crowd the help.
    let tidy = |arg: clap::Arg| match arg {
        arg if arg.get_id() == "formats" => arg.hide(true).value_parser(refuse),
        arg if is_of_a_plugin(&arg) => arg.hide(true),
        arg => arg,
    };
    cli.mut_subcommands(|command| match (command.get_name(), scope_of(command.get_name())) {
        ("report" | "diff", Some(scope)) => with_flags(command, scope).mut_args(tidy),
        (_, Some(scope)) => with_flags(command, scope),
        ("config", None) => command.mut_subcommand("show", |show| with_flags(show, Scope::Record)),
        _ => command,
    })
}

pub fn scope_of(command: &str) -> Option<Scope> {
    match command {
        "run" | "env" => Some(Scope::Record),
        "export" | "import" | "report" | "diff" => Some(Scope::Export),
        _ => None,
    }
}

impl Command {
    /// `matches` are the command's own.
    pub fn execute(self, matches: &ArgMatches) -> Result<ExitCode> {
        match self {
            Self::Run(command) => command.run(matches),
            Self::Report(command) => command.run(matches),
            Self::Export(command) => command.run(matches),
            Self::Diff(command) => command.run(matches),
            Self::Ctl(command) => command.run(),
            Self::Env(command) => command.run(matches),
            Self::Import(command) => command.run(matches),
            Self::Plugin(command) => command.run(),
            Self::Config(command) => command.run(matches),
            Self::Doctor(command) => command.run(),
            Self::Completions(command) => command.run(),
            Self::Man(command) => command.run(),
        }
    }
}
