//! A host for a plugin's unit tests. It needs the feature `testing`, and no installed rocprof-rs.
//!
//! It runs the roles that [`export_plugin!`](crate::export_plugin) names, through the same tables as the real
//! host, and keeps their events in memory. It has no filters and no windows, and never reads the manifest.
//! A process has one at a time, so tests that use it take turns.

mod capture;
mod state;
mod tables;

pub use capture::TestEvent;
pub use serde_json::json;

use crate::abi::{
    ComponentEntry, ComponentsTable, HookList, JobsTable, Outcome, PluginId, Root, Step, ViewHandle,
};
use crate::filter::{Call, Phase};
use crate::jobs::{ExportReply, ExportRequest, ImportRequest, ResolveReply, ResolveRequest, names};
use crate::{Kind, Result, Severity, glue};
use anyhow::{anyhow, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use state::{State, state};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The host of one test.
pub struct TestHost {
    components: Vec<ComponentEntry>,
    jobs: &'static JobsTable,
    folder: tempfile::TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl TestHost {
    /// Hosts the crate under test. `options` is what [`options`](crate::options) will give it, so a duration
    /// is in nanoseconds.
    pub fn new(options: serde_json::Value) -> Result<Self> {
        let host = Self::begin(options, &glue::components::TABLE, &glue::jobs::TABLE)?;
        glue::link::connect(tables::QUERY, PluginId(0)).map_err(|why| anyhow!(why))?;
        Ok(host)
    }

    /// Hosts a plugin that was built as a library of its own, once in a process.
    ///
    /// # Safety
    /// The layouts of `root` and of its tables must have been checked.
    pub unsafe fn of_library(root: &'static Root, options: serde_json::Value) -> Result<Self> {
        // SAFETY: the caller's promise.
        let (Some(components), Some(jobs)) = (unsafe { (root.table(), root.table()) }) else {
            bail!("the plugin lacks the table of its components or of its jobs");
        };
        let host = Self::begin(options, components, jobs)?;
        (root.init)(tables::QUERY, PluginId(0)).into_result().map_err(|why| anyhow!("{why}"))?;
        Ok(host)
    }

    fn begin(
        options: serde_json::Value,
        components: &ComponentsTable,
        jobs: &'static JobsTable,
    ) -> Result<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let folder = tempfile::tempdir()?;
        let components = (components.list)().into_vec();
        State::reset(options, components.clone(), folder.path().join("attachments"));
        Ok(Self { components, jobs, folder, _turn: turn })
    }

    /// Replaces one option, as a plugin's `before_launch` may.
    pub fn set_option(&self, name: &str, value: serde_json::Value) {
        state().options[name] = value;
    }

    /// Runs `preinit`, `setup` and `start`, as at the start of a program.
    pub fn start(&self) -> Result<()> {
        [Step::Preinit, Step::Setup, Step::Start].into_iter().try_for_each(|step| self.step(step))
    }

    /// Runs `flush`, `stop`, `shutdown` and `global_finalize`, as at its end, and gives the events.
    pub fn finish(&self) -> Result<Vec<TestEvent>> {
        [Step::Flush, Step::Stop, Step::Shutdown, Step::GlobalFinalize]
            .into_iter()
            .try_for_each(|step| self.step(step))?;
        Ok(self.events())
    }

    /// Runs one hook of every component that it applies to. A deferred component sets itself up.
    pub fn step(&self, step: Step) -> Result<()> {
        if step == Step::Start {
            state().is_started = true;
        }
        for component in &self.components {
            let is_set_up = state().set_up.contains(&component.name.as_str());
            match step {
                Step::Preinit => run(component, step)?,
                Step::Setup if !component.deferred => set_up(component)?,
                Step::Shutdown if is_set_up => {
                    state::run_hooks(component, HookList::Shutdown);
                    run(component, step)?;
                }
                _ if is_set_up && step != Step::Setup => run(component, step)?,
                _ => {}
            }
        }
        if step == Step::Stop {
            state().is_started = false;
        }
        Ok(())
    }

    /// The plugin's components, each with whether it is set up.
    pub fn components(&self) -> Vec<(ComponentEntry, bool)> {
        self.components.iter().map(|entry| (*entry, state().set_up.contains(&entry.name.as_str()))).collect()
    }

    /// Plays a call in another plugin's domain to this one's [subscribers](crate::filter::subscribe).
    pub fn call(&self, domain: &str, operation: &str, kind: Kind) {
        let subscribers = state().subscribers.clone();
        for phase in [Phase::Enter, Phase::Exit] {
            let call =
                Call { phase, kind, operation: operation.into(), text: [][..].into(), fields: [][..].into() };
            for (_, subscriber) in subscribers.iter().flatten().filter(|(subscribed, _)| subscribed == domain)
            {
                // SAFETY: `call` outlives the call, and the host owns the callback.
                unsafe { subscriber.call(std::ptr::from_ref(&call).cast()) };
            }
        }
    }

    /// The events so far. A span is among them from its beginning.
    pub fn events(&self) -> Vec<TestEvent> {
        state().events.clone()
    }

    /// What the plugin gave to [`note`](crate::note).
    pub fn notes(&self) -> Vec<(Severity, String)> {
        state().notes.clone()
    }

    /// The message of the panic that switched off a plugin [of a library](Self::of_library).
    pub fn panic(&self) -> Option<String> {
        state().panic.clone()
    }

    /// Runs `action` while no other thread is inside the host, as a `fork` must be.
    pub fn while_idle<R>(&self, action: impl FnOnce() -> R) -> R {
        let _idle = state();
        action()
    }

    /// Runs the importer on `input`.
    pub fn import(&self, input: impl AsRef<Path>) -> Result<()> {
        self.job(names::IMPORT, &ImportRequest { input: input.as_ref().into() })
    }

    /// Runs the resolver on the raw records and attachments so far.
    pub fn resolve(&self) -> Result<()> {
        let attachments = state().attachments.clone().into();
        let request = ResolveRequest { attachments, is_final: true };
        self.job(names::RESOLVE, &request).map(|_: Option<ResolveReply>| ())
    }

    /// Runs the exporter on one thread's `events`. Its files are then under [`output`](Self::output).
    pub fn export(&self, formats: &[&str], events: &[TestEvent]) -> Result<ExportReply> {
        let attachments = Some(state().attachments.clone()).filter(|folder| folder.exists());
        let request = ExportRequest {
            staging: self.output().into(),
            formats: formats.iter().map(|&format| format.to_owned()).collect(),
            attachments: attachments.into_iter().map(Into::into).collect(),
            tables_only: false,
        };
        std::fs::create_dir_all(self.output())?;
        capture::with_view(events, |view| self.run_job(names::EXPORT, &request, Some(view)))
    }

    /// The output directory of [`export`](Self::export). It is removed with the host.
    pub fn output(&self) -> PathBuf {
        self.folder.path().join("output")
    }

    /// Whether the plugin has the job of this [name](names).
    pub fn has_job(&self, name: &str) -> bool {
        (self.jobs.has)(name.into())
    }

    /// Runs any job but an export, by its [name](names).
    pub fn job<Reply: DeserializeOwned>(&self, name: &str, request: &impl Serialize) -> Result<Reply> {
        self.run_job(name, request, None)
    }

    fn run_job<Reply: DeserializeOwned>(
        &self,
        name: &str,
        request: &impl Serialize,
        view: Option<&ViewHandle>,
    ) -> Result<Reply> {
        let reply = (self.jobs.run)(name.into(), serde_json::to_string(request)?.as_str().into(), view);
        Ok(serde_json::from_str(&reply.into_result().map_err(|why| anyhow!("{why}"))?)?)
    }
}

fn run(component: &ComponentEntry, step: Step) -> Result<()> {
    match (component.run)(step) {
        Outcome::Done => Ok(()),
        Outcome::Absent(why) => bail!(crate::Absent(why.into())),
        Outcome::Failed(why) => bail!("{step:?} of {} failed: {why}", component.name),
        Outcome::Panicked => bail!("{step:?} of {} panicked", component.name),
    }
}

fn set_up(component: &ComponentEntry) -> Result<()> {
    if state().set_up.contains(&component.name.as_str()) {
        return Ok(());
    }
    match run(component, Step::Setup) {
        Err(error) if error.is::<crate::Absent>() => return Ok(()),
        outcome => outcome?,
    }
    state().set_up.push(component.name.as_str());
    state::run_hooks(component, HookList::Setup);
    let is_started = state().is_started;
    if is_started { run(component, Step::Start) } else { Ok(()) }
}
