//! `rocprof-rs export`

use crate::analysis::{Analysis, Exports};
use crate::capture;
use crate::selection::SelectionFlags;
use anyhow::{Context, Result};
use clap::ArgMatches;
use std::path::PathBuf;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  rocprof-rs export out                            The trace and the summary, as after a run
  rocprof-rs export out -f csv                     Another format, from the same capture
  rocprof-rs export out --from 10 --to 12 -d cut   Two seconds of a trace that is too big to open";

/// Write a capture's trace or other formats, and print its summary
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The output directory of a run, which may still be going
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Write the files here instead
    #[arg(short, long = "output-directory", value_name = "DIR")]
    destination: Option<PathBuf>,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Args {
    pub fn run(self, matches: &ArgMatches) -> Result<ExitCode> {
        let (directory, selection) = (&self.directory, &self.selection.selection()?);
        let (config, host) = capture::load_plugins(&[directory], matches)?;
        let destination = self.destination.as_ref().unwrap_or(directory);
        std::fs::create_dir_all(destination)
            .with_context(|| format!("cannot create {}", destination.display()))?;
        let exports = if config.no_output { Exports::TablesOnly } else { Exports::To(destination) };
        let outcome = Analysis { host, config: &config, directory, selection }.run(exports)?;
        outcome.summarise();
        Ok(outcome.exit_code())
    }
}
