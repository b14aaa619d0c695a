//! An existing capture, as the commands that read one find it.

use crate::launch::{self, interrupt};
use crate::output::presence;
use crate::{console, settings};
use anyhow::{Result, ensure};
use clap::ArgMatches;
use rocprof_rs_capture::clock::Machine;
use rocprof_rs_capture::control::Control;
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

fn has_live_launcher(session: &Session) -> bool {
    let (capture, name) = (session.dir.parent(), session.dir.file_stem().and_then(|name| name.to_str()));
    capture.zip(name).is_some_and(|(capture, name)| presence::is_alive(capture, name))
}

fn has_ended(session: &Session) -> bool {
    session.end().is_ok_and(|end| end.is_some())
}

/// Whether the session's program runs on, as far as this machine can tell.
pub fn is_running(session: &Session) -> bool {
    !has_ended(session) && (has_live_launcher(session) || Control::is_live(&session.dir) == Some(true))
}

/// Whether a program records into the directory, even if its launcher was killed or it never had one.
pub fn is_recording(directory: &Path) -> bool {
    sessions(directory).is_ok_and(|sessions| sessions.iter().any(is_running))
}

/// Runs the resolvers that are pending, and returns what went wrong.
pub fn resolve(host: &Host, directory: &Path) -> Result<Vec<anyhow::Error>> {
    // A launcher whose program has just ended is resolving that session itself.
    let sessions = sessions(directory)?
        .into_iter()
        .filter(|session| !(has_live_launcher(session) && has_ended(session)));
    // Without a launcher only locks tell who is at work, and some file systems keep those to each machine.
    let here = Machine::this();
    let has_run_ended = |session: &Session| match session.info.has_launcher {
        true => !has_live_launcher(session),
        false => session.machine.is_same_as(&here),
    };
    Ok(sessions.filter_map(|session| host.resolve(&session, has_run_ended(&session)).err()).collect())
}
