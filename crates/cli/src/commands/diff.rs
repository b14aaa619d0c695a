//! `rocprof-rs diff`

use super::report::Layout;
use crate::analysis::{Analysis, Exports};
use crate::selection::SelectionFlags;
use crate::{capture, console};
use anyhow::Result;
use clap::ArgMatches;
use rocprof_rs_plugin_api::Severity;
use rocprof_rs_report::{Diff, Screen, parse_percent};
use std::path::PathBuf;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  rocprof-rs diff before after                    What got slower or faster, and what is new or gone
  rocprof-rs diff main branch --fail-above 5%     A gate for CI";

/// Compare two runs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The output directory of the earlier run
    before: PathBuf,
    /// That of the later run
    after: PathBuf,
    /// Exit with status 1 if something got slower by more than this, beyond its noise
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
        let (config, host) = capture::load_plugins(&[&self.before, &self.after], matches)?;
        let analyse = |directory| Analysis { host, config: &config, directory, selection }.run(Exports::None);
        let diff = Diff::new(&analyse(&self.before)?.report, &analyse(&self.after)?.report);
        console::result(|stdout| match self.layout.json {
            true => diff.write_json(stdout),
            false => stdout.write_all(diff.render(&Screen::stdout(), self.layout.top).as_bytes()),
        })?;
        let failure = self.fail_above.and_then(|percent| diff.gate(percent));
        Ok(u8::from(failure.inspect(|why| console::say(Severity::Error, why)).is_some()).into())
    }
}
