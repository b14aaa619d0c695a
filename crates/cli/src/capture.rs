//! An existing capture, as the commands that read one find it.

use crate::launch::{self, interrupt};
use crate::{console, settings};
use anyhow::{Result, ensure};
use clap::ArgMatches;
use rocprof_rs_capture::session::Session;
use rocprof_rs_host::Host;
use rocprof_rs_host::config::Config;
use std::collections::BTreeSet;
use std::path::Path;

/// The sessions that can be read. The view tells of the others.
pub fn sessions(directory: &Path) -> Result<Vec<Session>> {
    ensure!(directory.exists(), "{} does not exist", directory.display());
    ensure!(directory.is_dir(), "{} is a file; name the output directory of a run", directory.display());
    Ok(Session::list(directory)?.iter().filter_map(|folder| Session::open(folder).ok()).collect())
}

/// Loads the plugins that the captures name and those that the settings select, and lets Ctrl-C leave cleanly.
pub fn load_plugins(directories: &[&Path], matches: &ArgMatches) -> Result<(Config, &'static Host)> {
    launch::leave_enclosing_run()?;
    let mut named = BTreeSet::new();
    for directory in directories {
        named.extend(sessions(directory)?.into_iter().flat_map(|session| session.info.plugins));
    }
    let config = settings::resolve(matches, &Vec::from_iter(named))?;
    config.warnings.iter().for_each(console::warn);
    interrupt::watch("interrupted; the capture is intact".into(), || false);
    let host = launch::load_plugins(&config)?;
    Ok((config, host))
}

/// The command that exports the capture, fit to be pasted into a shell.
pub fn export_command(directory: &Path) -> String {
    format!("rocprof-rs export {}", console::quoted(directory))
}

/// Runs the resolvers that are pending, and returns what went wrong.
pub fn resolve(host: &Host, directory: &Path) -> Result<Vec<anyhow::Error>> {
    let mut sessions = sessions(directory)?;
    // A launcher whose program has just ended is resolving that session itself.
    sessions.retain(|session| !(session.has_end() && session.has_live_launcher()));
    sessions.iter().for_each(Session::close_if_ended);
    Ok(sessions.iter().filter_map(|session| host.resolve(session).err()).collect())
}
