//! `rocprof-rs diff`

use super::report::Layout;
use crate::analysis::{Analysis, Exports};
use crate::selection::SelectionFlags;
use crate::{capture, console};
use anyhow::{Result, ensure};
use clap::ArgMatches;
use rocprof_rs_plugin_api::Severity;
use rocprof_rs_report::{Diff, Screen, parse_percent};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  rocprof-rs diff before after                    What got slower or faster, and what is new or gone
  rocprof-rs diff main branch --fail-above 5%     A gate for CI
  rocprof-rs diff old1 old2 --vs new1 new2        The same runs again show how much is noise";

/// Compare runs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The output directories of the earlier and the later run; with --vs, those of the earlier runs
    #[arg(value_name = "DIR", required = true)]
    directories: Vec<PathBuf>,
    /// The output directories of the later runs
    #[arg(long, value_name = "DIR", num_args = 1..)]
    vs: Vec<PathBuf>,
    /// Exit with status 1 if something got slower by more than this beyond its noise, if there is new device
    /// work, or if a run is incomplete
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Args {
    pub fn run(self, matches: &ArgMatches) -> Result<ExitCode> {
        let selection = &self.selection.selection()?;
        ensure!(
            !self.vs.is_empty() || self.directories.len() == 2,
            "name two output directories, or put --vs between the earlier runs and the later ones"
        );
        let directories: Vec<_> = self.directories.iter().chain(&self.vs).map(PathBuf::as_path).collect();
        let (config, host) = capture::load_plugins(&directories, matches)?;
        let analyse = |&directory: &&Path| {
            Ok(Analysis { host, config: &config, directory, selection }.run(Exports::None)?.report)
        };
        let reports = directories.iter().map(analyse).collect::<Result<Vec<_>>>()?;
        let (before, after) = reports.split_at(reports.len() - self.vs.len().max(1));
        let diff = Diff::new(before, after);
        self.layout.write_page(|| diff.html(self.fail_above))?;
        console::result(|stdout| match self.layout.json {
            true => diff.write_json(stdout),
            false => stdout.write_all(diff.render(&Screen::stdout(), self.layout.top).as_bytes()),
        })?;
        let failure = self.fail_above.and_then(|percent| diff.gate(percent));
        Ok(u8::from(failure.inspect(|why| console::say(Severity::Error, why)).is_some()).into())
    }
}
