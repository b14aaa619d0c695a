//! Starting a program under the profiler, and standing beside it.

pub mod child;
pub mod interrupt;
pub mod job;
pub mod process;
pub mod program;
pub mod signals;
mod witness;

use crate::{bundle, console};
use anyhow::{Context, Result};
use rocprof_rs_capture::session::Session;
use rocprof_rs_host::config::Config;
use rocprof_rs_host::descendants::{Heritage, Start};
use rocprof_rs_host::{Host, SESSION_VARIABLE};
use rocprof_rs_plugin_api::jobs::{LaunchReply, LaunchRequest, names};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// The variables to set for a program, beside those that it inherits.
pub type Environment = Vec<(OsString, OsString)>;

/// Starts this command afresh if it is itself being profiled, since its plugins can serve only one host.
pub fn leave_enclosing_run() -> Result<()> {
    if std::env::var_os(SESSION_VARIABLE).is_none_or(|session| session.is_empty()) {
        return Ok(());
    }
    let mut words = std::env::args_os();
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0(words.next().unwrap_or_default()).args(words).env(SESSION_VARIABLE, "");
    Err(process::exec(&mut command)).context("cannot restart rocprof-rs outside the run that it is in")
}

/// Opens the selected plugins in this process.
pub fn load_plugins(config: &Config) -> Result<&'static Host> {
    let host = Host::load(&config.plan)?;
    host.set_progress(console::progress);
    Ok(host)
}

/// Lets each plugin refuse the launch, or adjust it. Without a command, no launcher will be there.
pub fn preflight(host: &Host, config: &mut Config, command: &[OsString]) -> Result<()> {
    let plugins = config.plan.plugins.clone();
    for plugin in plugins.into_iter().filter(|plugin| host.has_job(&plugin.name, names::BEFORE_LAUNCH)) {
        let request = LaunchRequest {
            command: command.to_vec(),
            library: plugin.path,
            has_launcher: !command.is_empty(),
        };
        let reply: LaunchReply = host.run_job(&plugin.name, names::BEFORE_LAUNCH, &request, None)?;
        config.apply(&plugin.name, reply);
    }
    config.plan.plugins.iter().for_each(|plugin| host.set_options(&plugin.name, &plugin.options));
    Ok(())
}

/// All that makes a process record into the session, and the means to tell whether a program can.
pub fn environment(config: &Config, session: &Session) -> Result<(Environment, Heritage)> {
    let needs = config.environment(&bundle::preload_library()?)?;
    let mut environment = needs.values(|name| std::env::var_os(name));
    let (handover, heritage) = config.plan.environment(session, needs.variables())?;
    environment.extend(handover);
    Ok((environment, heritage))
}

/// Makes the changes that this program needs, as a profiled process would for a child.
pub fn adapt(environment: &mut Environment, program: &Start) {
    let mut changes = Vec::new();
    let value_of =
        |name: &str| environment.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_bytes());
    program.write_changes(value_of, |piece| changes.extend(piece));
    for change in changes.split(|&byte| byte == 0) {
        let mut parts = change.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        let name = parts.next().unwrap_or_default();
        environment.retain(|(known, _)| known != name);
        environment.extend(parts.next().map(|value| (name.into(), value.into())));
    }
}
