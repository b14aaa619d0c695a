//! Trying a plugin in a child process, where its crash or hang does no harm.

use anyhow::{Context, Result, bail};
use rocprof_rs_host::config::{Assignment, Config, Request};
use rocprof_rs_host::discovery::{Catalog, Installed, PLUGIN_PATH_VARIABLE};
use rocprof_rs_plugin_api::abi::{ROOT_SYMBOL, Root};
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

/// Enough for a first start of a GPU runtime on a busy machine.
const TIME_LIMIT_SECONDS: u64 = 60;

pub struct Ending {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Ending {
    /// Passes on a child that succeeded, and otherwise says how it failed.
    pub fn succeeded(self) -> Result<Self> {
        let said = self.stderr.trim().replace("rocprof-rs: error: ", "");
        match self.status.signal() {
            _ if self.status.success() => Ok(self),
            None if !said.is_empty() => bail!(said),
            _ => bail!("{}", format!("the process ended with {}\n{said}", self.status).trim_end()),
        }
    }
}

/// This command again, with none of the user's settings and with `plugin` first among those of its name.
pub fn myself(plugin: &Installed) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    let is_setting = |name: &str| name.starts_with("ROCPROF_RS_") && name != "ROCPROF_RS_LOG";
    // Within a job step, the child would take itself for a rank and leave the export to the others.
    let is_rank =
        |name: &str| ["OMPI_", "PMI_", "PMIX_", "SLURM_", "RANK"].iter().any(|start| name.starts_with(start));
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| is_setting(name) || is_rank(name)) {
            command.env_remove(name);
        }
    }
    command.env(PLUGIN_PATH_VARIABLE, rocprof_rs_host::places::loadable_path(&plugin.path)?);
    command.env("ROCPROF_RS_NO_CONFIG", "1");
    Ok(command)
}

/// `rocprof-rs run` with `plugin` alone, up to the `--`.
pub fn profiled(plugin: &Installed, output: &Path) -> Result<Command> {
    let mut command = myself(plugin)?;
    command.args(["run", "--set", &format!("only={}", plugin.manifest.name), "-d"]).arg(output).arg("--");
    Ok(command)
}

/// The default settings of `plugin`, selected alone.
pub fn config(plugin: &Installed) -> Result<Config> {
    let catalog = Catalog { plugins: vec![plugin.clone()], ..Catalog::default() };
    let only = Assignment::parse(&format!("only={}", plugin.manifest.name))?;
    Config::of_request(&catalog, Request { assignments: vec![only], ..Request::default() })
}

/// Runs `command` to its end, or kills it and its descendants at the time limit.
pub fn finish(command: &mut Command) -> Result<Ending> {
    // Files, not pipes, which a process that lingers would hold open.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).process_group(0);
    // Ctrl-C does not reach another process group, and a child that hangs must not outlive us.
    let follow_parent =
        || Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?);
    // SAFETY: it makes one system call.
    unsafe { command.pre_exec(follow_parent) };
    let mut child = command.spawn().context("cannot start a process")?;
    let group = rustix::process::Pid::from_child(&child);
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait()));
    let Ok(status) = receiver.recv_timeout(Duration::from_secs(TIME_LIMIT_SECONDS)) else {
        _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        bail!("it hangs: the process had not ended after {TIME_LIMIT_SECONDS} seconds");
    };
    Ok(Ending { status: status?, stdout: start_of(stdout)?, stderr: start_of(stderr)? })
}

fn start_of(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(8192).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Opens a plugin for good, and gives its root.
///
/// # Safety
/// A host must have loaded this file, here or in another process, and so checked its layouts.
pub unsafe fn open(library: &Path) -> Result<&'static Root> {
    // SAFETY: the caller's promise. The library is never closed.
    unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(library)?));
        Ok(*library.get::<&'static Root>(ROOT_SYMBOL.to_bytes_with_nul())?)
    }
}
