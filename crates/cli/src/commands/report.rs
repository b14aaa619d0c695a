//! `rocprof-rs report`

use crate::analysis::{Analysis, Exports};
use crate::selection::SelectionFlags;
use crate::{capture, console};
use anyhow::{Context, Result};
use clap::ArgMatches;
use rocprof_rs_report::Screen;
use std::path::PathBuf;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  rocprof-rs report out                      Where the time went
  rocprof-rs report out --range 'step *'     Only what happened inside those ranges
  rocprof-rs report out --json > out.json    Every figure, for scripts
  rocprof-rs report out --html out.html      A page with charts, to share";

/// Print where the time of a run went
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The output directory of a run, which may still be going
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    selection: SelectionFlags,
}

/// How `report` and `diff` print their result.
#[derive(clap::Args)]
pub struct Layout {
    /// Print everything as JSON
    #[arg(long)]
    pub json: bool,
    /// How many rows each table has; 0 for all
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub top: usize,
    /// Also write a page with charts, which needs no other file and no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Layout {
    /// Writes the page, if one was asked for.
    pub fn write_page(&self, page: impl FnOnce() -> String) -> Result<()> {
        let Some(path) = &self.html else { return Ok(()) };
        std::fs::write(path, page()).with_context(|| format!("cannot write {}", path.display()))
    }
}

impl Args {
    pub fn run(self, matches: &ArgMatches) -> Result<ExitCode> {
        let (directory, selection) = (&self.directory, &self.selection.selection()?);
        let (config, host) = capture::load_plugins(&[directory], matches)?;
        let exports = if self.layout.html.is_some() { Exports::TablesAndCharts } else { Exports::TablesOnly };
        let outcome = Analysis { host, config: &config, directory, selection }.run(exports)?;
        self.layout.write_page(|| outcome.report.html())?;
        console::result(|stdout| match self.layout.json {
            true => outcome.report.write_json(stdout),
            false => stdout.write_all(outcome.report.full(&Screen::stdout(), self.layout.top).as_bytes()),
        })?;
        Ok(outcome.exit_code())
    }
}
