//! `rocprof-rs import`

use crate::analysis::{Analysis, Exports};
use crate::launch::{self, interrupt};
use crate::output::flags::{OutputFlags, Subject};
use crate::output::placeholders::Placeholders;
use crate::{console, settings};
use anyhow::{Context, Result, bail, ensure};
use clap::ArgMatches;
use rocprof_rs_capture::session::SessionEnd;
use rocprof_rs_host::manifest::Role;
use rocprof_rs_host::secrets;
use rocprof_rs_report::view::Selection;
use std::path::PathBuf;
use std::process::ExitCode;

/// Make a capture from another tool's files, then export it
#[derive(clap::Args)]
#[command(after_help = "`rocprof-rs plugin list` shows which plugins can import.")]
pub struct Args {
    /// The plugin that reads the files
    plugin: String,
    /// The file or folder to read
    input: PathBuf,
    #[command(flatten)]
    output: OutputFlags,
}

impl Args {
    pub fn run(self, matches: &ArgMatches) -> Result<ExitCode> {
        launch::leave_enclosing_run()?;
        let Self { plugin, input, output } = self;
        check_importer(&plugin)?;
        input.metadata().with_context(|| format!("cannot read {}", input.display()))?;
        let config = settings::resolve(matches, std::slice::from_ref(&plugin))?;
        config.warnings.iter().for_each(console::warn);
        let is_selected = config.plan.plugins.iter().any(|selected| selected.name == plugin);
        ensure!(
            is_selected,
            "the configuration switches {plugin} off; add --set plugins.{plugin}.enabled=true"
        );
        interrupt::watch("interrupted".into(), || false);
        let host = launch::load_plugins(&config)?;

        let command = secrets::command_line([plugin.as_ref(), input.as_os_str()], false);
        let placeholders = Placeholders { command: &command, pid: std::process::id(), rank: None };
        let subject =
            Subject { placeholders, plan: &config.plan, ranks: None, has_launcher: true, is_import: true };
        let (claim, session) = output.open_session(subject)?;
        if let Err(error) = host.import(&plugin, &session, &input) {
            claim.withdraw();
            return Err(error);
        }
        session.finish(&SessionEnd { exit_code: Some(0), ..SessionEnd::default() })?;
        if config.no_output {
            return Ok(ExitCode::SUCCESS);
        }
        host.resolve(&session)?;
        let (directory, selection) = (&claim.directory, &Selection::default());
        let outcome = Analysis { host, config: &config, directory, selection }.run(Exports::To(directory))?;
        outcome.summarise();
        Ok(outcome.exit_code())
    }
}

fn check_importer(name: &str) -> Result<()> {
    let catalog = settings::catalog()?;
    let Some(plugin) = catalog.get(name) else { bail!(catalog.explain_missing(name)) };
    let importers = catalog.manifests().filter(|manifest| manifest.has(Role::Importer));
    let importers: Vec<_> = importers.map(|manifest| manifest.name.as_str()).collect();
    ensure!(
        plugin.manifest.has(Role::Importer),
        "the plugin {name} imports nothing; those that do: {importers:?}"
    );
    Ok(())
}
