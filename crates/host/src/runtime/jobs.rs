//! Running plugins' jobs in the launcher.

use super::Host;
use super::switch::gate;
use anyhow::{Context, Result, anyhow, ensure};
use rocprof_rs_capture::control::Page;
use rocprof_rs_capture::format::ProcessRole;
use rocprof_rs_capture::session::Session;
use rocprof_rs_plugin_api::abi::ViewHandle;
use rocprof_rs_plugin_api::jobs::{ImportRequest, names};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

impl Host {
    /// Whether `plugin` has a job, one of [`names`].
    pub fn has_job(&self, plugin: &str, job: &str) -> bool {
        self.plugin_named(plugin)
            .ok()
            .and_then(|plugin| plugin.jobs())
            .is_some_and(|jobs| (jobs.has)(job.into()))
    }

    /// Runs a job on this thread. Errors begin with the plugin's name.
    pub fn run_job<Request: Serialize, Reply: DeserializeOwned>(
        &self,
        plugin: &str,
        job: &str,
        request: &Request,
        view: Option<&ViewHandle>,
    ) -> Result<Reply> {
        let plugin = self.plugin_named(plugin)?;
        let name = plugin.name();
        let jobs = plugin.jobs().with_context(|| format!("{name}: the plugin cannot {job}"))?;
        let reply =
            (jobs.run)(job.into(), serde_json::to_string(request)?.as_str().into(), view).into_result();
        let reply = reply.map_err(|why| match plugin.panic() {
            Some(message) => anyhow!("{name}: panicked, and was switched off: {message}"),
            None => anyhow!("{name}: {why}"),
        })?;
        serde_json::from_str(&reply).with_context(|| format!("{name}: the reply to {job} is malformed"))
    }

    /// Has `plugin` read another tool's files into `session`.
    pub fn import(&self, plugin: &str, session: &Session, input: &Path) -> Result<()> {
        self.prepare_raw_records(session);
        let request = ImportRequest { input: input.into() };
        self.run_emitting(
            plugin,
            names::IMPORT,
            &request,
            session,
            (&session.dir, Page::private(None)),
            ProcessRole::Launcher,
        )
        .map(|_: IgnoredAny| ())
    }

    /// Events go to the folder, under a private page. A disk that refuses them is an error.
    pub(super) fn run_emitting<Reply: DeserializeOwned>(
        &self,
        plugin: &str,
        job: &str,
        request: &impl Serialize,
        session: &Session,
        (folder, control): (&Path, &'static Page),
        role: ProcessRole,
    ) -> Result<Reply> {
        self.write_to(session, folder, control, role);
        gate::open_for_job();
        let outcome = self.run_job(plugin, job, request, None);
        self.stop_writing();
        let reply = outcome?;
        let cause = std::io::Error::from_raw_os_error(control.losses.cause.load(Relaxed) as i32);
        ensure!(
            cause.raw_os_error() == Some(0),
            "{plugin}: cannot write in {}: {cause}",
            session.dir.display()
        );
        Ok(reply)
    }
}
