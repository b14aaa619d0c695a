//! The host inside a profiled process: its start, from the environment, and its end.

use super::descendants::{self, Heritage, Requirements};
use super::switch::{self, follower};
use super::sync::{Bell, this_thread, wait_until};
use super::tables::{self, shielded};
use super::{Host, fork, log, sanitizers, seccomp};
use crate::environment::{PRELOAD, Variable};
use crate::plan::Plan;
use crate::{rank, secrets};
use anyhow::{Context, Result};
use rocprof_rs_capture::clock::Machine;
use rocprof_rs_capture::control::Control;
use rocprof_rs_capture::format::{Identity, ProcessRole};
use rocprof_rs_capture::programs::{Obstacle, Table};
use rocprof_rs_capture::session::Session;
use rocprof_rs_capture::write::Recorder;
use rocprof_rs_plugin_api::{Place, Severity};
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

/// Only a process in which this variable names a session records.
pub const SESSION_VARIABLE: &str = "ROCPROF_RS_SESSION";
const PLAN_VARIABLE: &str = "ROCPROF_RS_PLAN";
const START_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Handover {
    plan: Plan,
    has_launcher: bool,
    /// The ranks that record, where the program is what starts them.
    ranks: Option<Vec<u32>>,
    /// What the plugins need in the environment of every process.
    variables: Vec<Variable>,
    requirements: Requirements,
}

impl Plan {
    /// The variables that make a process with the preload library record into `session`, and the means to
    /// tell whether a program can have that library.
    pub fn environment(
        &self,
        session: &Session,
        variables: Vec<Variable>,
    ) -> Result<(Vec<(OsString, OsString)>, Heritage)> {
        let mut plan = self.clone();
        plan.plugins.retain(|plugin| plugin.in_program);
        let ranks = session.info.recorded_ranks.clone().filter(|_| session.info.rank.is_none());
        let preload = variables.iter().filter(|variable| variable.name == PRELOAD);
        let requirements = Requirements::of(preload.flat_map(Variable::libraries));
        let heritage =
            Heritage::new(&session.dir, Table::open(&session.dir)?, variables.clone(), requirements.clone())?;
        let handover =
            Handover { plan, has_launcher: session.info.has_launcher, ranks, variables, requirements };
        let text = serde_json::to_string(&handover).expect("a plan has only text for keys");
        Ok((
            vec![(SESSION_VARIABLE.into(), session.dir.clone().into()), (PLAN_VARIABLE.into(), text.into())],
            heritage,
        ))
    }
}

/// The thread that is starting the host; 0 before, and `STARTED` after.
static STARTER: AtomicUsize = AtomicUsize::new(0);
const STARTED: usize = 1;
static STARTED_BELL: Bell = Bell::new();
static FIRST_IDENTITY: OnceLock<Identity> = OnceLock::new();

/// Starts the host if the environment asks for one and it has not started.
pub fn start_in_program() {
    shielded(|| {
        if STARTER.compare_exchange(0, this_thread(), AcqRel, Acquire).is_err() {
            return await_start();
        }
        // The program's stderr is not ours to write to.
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        sanitizers::find();
        if let Some(Err(error)) = shielded(start) {
            log::install();
            tracing::error!("not recording: {error:#}");
        }
        STARTER.store(STARTED, Release);
        STARTED_BELL.ring();
    });
}

pub fn await_start() {
    let is_over = || [0, STARTED].contains(&STARTER.load(Acquire));
    if !is_over() && STARTER.load(Acquire) != this_thread() {
        wait_until(&STARTED_BELL, START_PATIENCE, is_over);
    }
}

fn start() -> Result<()> {
    let session = std::env::var_os(SESSION_VARIABLE).filter(|session| !session.is_empty());
    let Some(dir) = session.map(PathBuf::from) else { return Ok(()) };
    let programs = Table::open(&dir)?;
    programs.count_arrival(descendants::own_program(), std::process::id());
    let started = shielded(|| start_in(dir, programs)).context("the host panicked").flatten();
    started.inspect_err(|_| _ = programs.count(descendants::own_program(), Some(Obstacle::HostFailed), 0))
}

fn start_in(dir: PathBuf, programs: &'static Table) -> Result<()> {
    let handover = std::env::var_os(PLAN_VARIABLE).unwrap_or_default();
    let Handover { plan, has_launcher, ranks, mut variables, requirements } =
        serde_json::from_slice(handover.as_bytes()).with_context(|| format!("{PLAN_VARIABLE} is damaged"))?;
    SHOWS_WHOLE_COMMAND.store(plan.whole_command, Release);
    variables.extend([Variable::new(SESSION_VARIABLE, &dir), Variable::new(PLAN_VARIABLE, handover)]);
    descendants::pass_on(Heritage::new(&dir, programs, variables, requirements)?);
    let identity = FIRST_IDENTITY.get_or_init(identity).clone();
    if identity.rank.zip(ranks).is_some_and(|(rank, ranks)| !ranks.contains(&rank)) {
        return Ok(());
    }
    let control = Control::open(&dir)?.leak();
    let session = Session::at(dir, identity.machine.clone());
    let host = Host::install(&plan, Recorder::new(&session.dir, control, identity), Some(session.clone()))?;
    host.prepare_raw_records(&session);
    switch::join(control, &plan, if has_launcher { switch::Role::Program } else { switch::Role::Unattended });
    let open_plugins = || {
        for plugin in &host.plugins {
            if let Err(error) = plugin.open() {
                host.note(Severity::Error, plugin.name(), &format!("{error:#}"));
            }
        }
    };
    if has_launcher {
        tables::trusting_layouts(open_plugins)
    } else {
        open_plugins()
    }
    fork::install();
    // SAFETY: the handlers do not unwind. Tied to no library, they run after all libraries' destructors.
    unsafe {
        __cxa_atexit(at_exit, std::ptr::null_mut(), std::ptr::null_mut());
        __cxa_at_quick_exit(at_quick_exit, std::ptr::null_mut());
    }
    host.set_up_components(Place::Program);
    switch::begin();
    Ok(())
}

unsafe extern "C" {
    fn __cxa_atexit(
        handler: extern "C" fn(*mut c_void),
        argument: *mut c_void,
        library: *mut c_void,
    ) -> c_int;
    fn __cxa_at_quick_exit(handler: extern "C" fn(*mut c_void), library: *mut c_void) -> c_int;
}

extern "C" fn at_quick_exit(_: *mut c_void) {
    follower::flush_before_leaving();
}

/// Nothing is closed: other threads, and later handlers, can emit until the process is gone.
extern "C" fn at_exit(_: *mut c_void) {
    shielded(|| {
        fork::catch_up();
        follower::leave();
        Host::get().components().shut_down();
    });
}

static SHOWS_WHOLE_COMMAND: AtomicBool = AtomicBool::new(false);

fn shown_command(command: &[u8]) -> Vec<String> {
    let command = &command[..command.len().min(secrets::LONGEST_COMMAND)];
    let show = || {
        let arguments = command.split(|&byte| byte == 0).map(OsStr::from_bytes);
        secrets::command_line(arguments, SHOWS_WHOLE_COMMAND.load(Acquire))
    };
    // The child of a fork need not look for the same files again.
    static FIRST: OnceLock<(Vec<u8>, Vec<String>)> = OnceLock::new();
    let (first, shown) = FIRST.get_or_init(|| (command.into(), show()));
    if first == command { shown.clone() } else { show() }
}

/// Who the child of a `fork` is. A seccomp filter may forbid finding out, and then its parent's answer stands.
pub fn identity_after_fork() -> Identity {
    match FIRST_IDENTITY.get().filter(|_| !seccomp::allows_a_new_host()) {
        Some(first) => Identity { pid: fork::pid().unwrap_or(0), parent_pid: first.pid, ..first.clone() },
        None => identity(),
    }
}

/// Who this process is, as a profiled program.
fn identity() -> Identity {
    let command = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    let command = command.strip_suffix(b"\0").unwrap_or(&command);
    let name = std::fs::read("/proc/self/comm").unwrap_or_default();
    Identity {
        role: ProcessRole::Program,
        pid: std::process::id(),
        parent_pid: std::os::unix::process::parent_id(),
        rank: rank::from_environment().map(|place| place.rank),
        name: String::from_utf8_lossy(name.trim_ascii_end()).into_owned(),
        command: shown_command(command),
        machine: Machine::this(),
    }
}
