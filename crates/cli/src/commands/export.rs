//! `rocprof-rs export`

use crate::analysis::{Analysis, Exports};
use crate::capture;
use crate::output::flags::place;
use crate::output::placeholders::Placeholders;
use crate::selection::SelectionFlags;
use anyhow::{Context, Result};
use clap::ArgMatches;
use rocprof_rs_host::rank::Rank;
use rocprof_rs_report::view::Selection;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  rocprof-rs export out                            The trace and the summary, as after a run
  rocprof-rs export out -f csv                     Another format, from the same capture
  rocprof-rs export out -f csv -o job              As out/job_kernel_trace.csv and so on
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
    /// What to name the files after, in place of the run's -o; it may hold placeholders such as %rank%
    #[arg(short = 'o', long = "output-file", value_name = "NAME")]
    name: Option<OsString>,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Args {
    pub fn run(self, matches: &ArgMatches) -> Result<ExitCode> {
        let (directory, selection) = (&self.directory, self.selection.selection()?);
        let (config, host) = capture::load_plugins(&[directory], matches)?;
        let name = self.name.map(|name| fill(&name, directory)).transpose()?;
        let (destination, output_name) = place(self.destination.or(Some(directory.clone())), name)?;
        let destination = destination.as_ref().unwrap_or(directory);
        let selection = &Selection { output_name, ..selection };
        std::fs::create_dir_all(destination)
            .with_context(|| format!("cannot create {}", destination.display()))?;
        let exports = if config.no_output { Exports::TablesOnly } else { Exports::To(destination) };
        let outcome = Analysis { host, config: &config, directory, selection }.run(exports)?;
        outcome.summarise();
        Ok(outcome.exit_code())
    }
}

/// Fills in the placeholders of `-o` from the run that made the capture.
fn fill(name: &OsStr, directory: &Path) -> Result<PathBuf> {
    let info =
        capture::sessions(directory)?.into_iter().next().map(|session| session.info).unwrap_or_default();
    let rank = info.rank.zip(info.size).map(|(rank, size)| Rank { rank, size, job: String::new() });
    let placeholders = Placeholders { command: &info.command, pid: 0, rank: rank.as_ref() };
    Ok(placeholders.fill_for_any_machine(name)?.text.into())
}
