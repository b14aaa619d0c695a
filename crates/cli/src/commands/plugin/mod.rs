//! `rocprof-rs plugin`

mod check;
mod inspect;
mod new;
mod suite;

use crate::settings;
use anyhow::{Context, Result};
use rocprof_rs_host::discovery::{Broken, Installed};
use rocprof_rs_host::manifest::Manifest;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  rocprof-rs plugin list
  rocprof-rs plugin new my-plugin && cd my-plugin && cargo build
  rocprof-rs plugin check target/debug/librocprof_rs_plugin_my_plugin.so

Plugins are found in ROCPROF_RS_PLUGIN_PATH, then in ~/.local/share/rocprof-rs/plugins, then in
lib/rocprof-rs/plugins of the prefix that rocprof-rs is installed in.";

/// List, inspect, check and create plugins
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the installed plugins, and the files that cannot be loaded
    List,
    /// Show a plugin's version, path, roles, options, domains and flags, and whether it loads
    Info {
        #[arg(value_name = "NAME|FILE")]
        plugin: PathBuf,
    },
    /// Try a plugin against the host's rules, each in a process of its own
    Check {
        #[arg(value_name = "NAME|FILE")]
        plugin: PathBuf,
        /// The child's part: run this one trial
        #[arg(long, hide = true)]
        trial: Option<String>,
    },
    /// Make a crate for a new plugin
    New(new::Args),
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        match self.action {
            Action::List => inspect::list(),
            Action::Info { plugin } => inspect::info(&find(&plugin)?),
            Action::Check { plugin, trial: Some(trial) } => suite::run(&read(&plugin)?, &trial),
            Action::Check { plugin, trial: None } => Ok(check::run(&find(&plugin)?)),
            Action::New(arguments) => arguments.run(),
        }
    }
}

fn find(name_or_file: &Path) -> Result<Installed> {
    match name_or_file.to_str().filter(|name| !name.contains(['/', '.'])) {
        Some(name) => {
            let catalog = settings::catalog()?;
            catalog.get(name).cloned().with_context(|| catalog.explain_missing(name))
        }
        None => read(name_or_file),
    }
}

fn read(file: &Path) -> Result<Installed> {
    let path = std::path::absolute(file)?;
    match Manifest::read(&path) {
        Ok(manifest) => Ok(Installed { path, manifest }),
        Err(error) => anyhow::bail!(Broken { path, reason: format!("{error:#}") }.message()),
    }
}
