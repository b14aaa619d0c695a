//! The running host: loaded plugins, and the services behind the ABI tables. A process has at most one.

pub mod deep_binding;
mod definitions;
pub mod descendants;
mod emit;
mod filters;
mod fork;
mod jobs;
mod launcher;
mod lifecycle;
mod loaded;
mod log;
mod own_rank;
mod plugin;
mod program;
mod published;
mod resolving;
mod sanitizers;
pub mod seccomp;
mod signals;
mod switch;
mod sync;
mod tables;
mod valgrind;

pub use fork::may_map_memory;
pub use launcher::Recording;
pub use loaded::next_function;
pub use own_rank::update_rank;
pub use program::{SESSION_VARIABLE, start_in_program};
pub use sanitizers::find as find_sanitizer;
pub use switch::follower::flush_before_leaving;
pub use switch::remote;

use crate::plan::Plan;
use anyhow::{Context, Result, anyhow};
use definitions::Definitions;
use filters::Filters;
use lifecycle::Components;
use plugin::Plugin;
use rocprof_rs_capture::format::{Definition, Identity};
use rocprof_rs_capture::session::Session;
use rocprof_rs_capture::write::Recorder;
use rocprof_rs_plugin_api::Severity;
use rocprof_rs_plugin_api::abi::PluginId;
use std::sync::atomic::AtomicU32;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

static HOST: OnceLock<Host> = OnceLock::new();

pub struct Host {
    plugins: Vec<Plugin>,
    components: OnceLock<Components>,
    definitions: Definitions,
    filters: Filters,
    /// The session that is being recorded, imported or resolved.
    session: Mutex<Option<Session>>,
    /// What was said while there was no session to store it in.
    messages: Mutex<Vec<(Severity, String)>>,
    program_pid: AtomicU32,
    progress: OnceLock<fn(&str, u64, u64)>,
}

/// A panic under one of our locks leaves nothing half done that matters more than going on.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Host {
    /// Opens and checks every plugin of the plan, in the launcher.
    pub fn load(plan: &Plan) -> Result<&'static Self> {
        let nowhere = Recorder::new("".as_ref(), Box::leak(Box::default()), Identity::default());
        let host = Self::install(plan, nowhere, None)?;
        host.plugins.iter().try_for_each(Plugin::open)?;
        Ok(host)
    }

    fn install(plan: &Plan, recorder: &'static Recorder, session: Option<Session>) -> Result<&'static Self> {
        log::install();
        fork::own_this_process();
        let host = Self {
            plugins: (0..).zip(&plan.plugins).map(|(id, plugin)| Plugin::new(PluginId(id), plugin)).collect(),
            components: OnceLock::new(),
            definitions: Definitions::new(),
            filters: Filters::new(plan)?,
            session: Mutex::new(session),
            messages: Mutex::default(),
            program_pid: AtomicU32::new(0),
            progress: OnceLock::new(),
        };
        HOST.set(host).map_err(|_| anyhow!("this process has a host already"))?;
        emit::install(recorder);
        Ok(Self::get())
    }

    /// Plugins get the tables only from a host, so whatever they call can rely on one.
    fn get() -> &'static Self {
        HOST.get().expect("the host is installed before it opens a plugin")
    }

    fn plugin(&self, id: PluginId) -> &Plugin {
        &self.plugins[id.0 as usize]
    }

    fn plugin_named(&self, name: &str) -> Result<&Plugin> {
        let plugin = self.plugins.iter().find(|plugin| plugin.name() == name);
        plugin.with_context(|| format!("the plugin {name} is not selected"))
    }

    /// Takes over the options that checks before a launch have changed.
    pub fn set_options(&self, plugin: &str, options: &serde_json::Map<String, serde_json::Value>) {
        if let Ok(plugin) = self.plugin_named(plugin) {
            plugin.set_options(options);
        }
    }

    /// Says where the progress of plugins' jobs is shown.
    pub fn set_progress(&self, show: fn(&str, u64, u64)) {
        let _ = self.progress.set(show);
    }

    /// What plugins have had to say that is not in a capture.
    pub fn take_messages(&self) -> Vec<(Severity, String)> {
        std::mem::take(&mut lock(&self.messages))
    }

    fn session(&self) -> Option<Session> {
        let _no_fork = fork::hold_off();
        lock(&self.session).clone()
    }

    /// Tells the user something: through the capture if there is one, since the program's terminal is not ours.
    fn note(&self, severity: Severity, plugin: &str, text: &str) {
        tracing::info!(plugin, "{text}");
        let _no_fork = fork::hold_off();
        if lock(&self.session).is_some() {
            emit::recorder().define(&Definition::Note {
                severity,
                plugin: plugin.as_bytes(),
                text: text.as_bytes(),
            });
        } else {
            lock(&self.messages).push((severity, format!("{plugin}: {text}")));
        }
    }
}
