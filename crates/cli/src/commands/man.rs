//! `rocprof-rs man`

use crate::console;
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  rocprof-rs man | man -l -
  rocprof-rs man -d ~/.local/share/man/man1";

/// Print the manual page, or write one for each command
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Write all pages into this folder
    #[arg(short, long, value_name = "DIR")]
    directory: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let command = crate::command().disable_help_subcommand(true);
        match self.directory {
            None => console::result(|stdout| clap_mangen::Man::new(command).render(stdout))?,
            Some(directory) => std::fs::create_dir_all(&directory)
                .and_then(|()| clap_mangen::generate_to(command, &directory))
                .with_context(|| format!("cannot write to {}", directory.display()))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
