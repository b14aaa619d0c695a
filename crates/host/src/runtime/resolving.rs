//! Running plugins' resolvers on what they have not resolved yet.

use super::{Host, lock};
use anyhow::{Context, Result, ensure};
use rocprof_rs_capture::backlog::{Backlog, Input, Task};
use rocprof_rs_capture::control::Page;
use rocprof_rs_capture::format::ProcessRole;
use rocprof_rs_capture::read;
use rocprof_rs_capture::session::Session;
use rocprof_rs_plugin_api::Severity;
use rocprof_rs_plugin_api::abi::{Callback, PluginId, RawRecord};
use rocprof_rs_plugin_api::jobs::{ResolveReply, ResolveRequest, names};
use std::collections::BTreeSet;
use std::fs;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

/// That of the resolver that is running.
static INPUT: Mutex<Option<Input>> = Mutex::new(None);
/// What could not be read of it, and may be another time.
static UNREAD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

impl Host {
    /// Runs the resolvers that have something to do for `session`. One that fails does not stop the others.
    pub fn resolve(&self, session: &Session) -> Result<()> {
        let resolvers =
            self.plugins.iter().map(|plugin| plugin.name()).filter(|name| self.has_job(name, names::RESOLVE));
        let failures = resolvers.filter_map(|name| self.resolve_with(name, session).err());
        let failures: Vec<_> = failures.map(|error| format!("{error:#}")).collect();
        ensure!(failures.is_empty(), "{}", failures.join("; "));
        Ok(())
    }

    fn resolve_with(&self, plugin: &str, session: &Session) -> Result<()> {
        let backlog = Backlog::open(session, plugin)?;
        for task in backlog.incomplete_parts().into_iter().chain(backlog.next_part()) {
            self.run_resolver(plugin, session, &backlog, &task)?;
        }
        let backlog = Backlog::open(session, plugin)?;
        backlog.next_draft().map_or(Ok(()), |task| self.run_resolver(plugin, session, &backlog, &task))
    }

    fn run_resolver(&self, plugin: &str, session: &Session, backlog: &Backlog, task: &Task) -> Result<()> {
        let input = &task.input;
        // Commands in different containers can have the same pid.
        let (pid, time) = (std::process::id(), rocprof_rs_capture::clock::now());
        let staging = session.dir.join(format!("resolving-{plugin}-{pid}-{time:x}"));
        let events = staging.join("events");
        let cannot_write = || format!("{plugin}: cannot write in {}", session.dir.display());
        *lock(&INPUT) = Some(input.clone());
        let outcome = (|| {
            fs::create_dir(&staging).and_then(|()| fs::create_dir(&events)).with_context(cannot_write)?;
            let attachments =
                backlog.attachments_of(input, &staging.join("files")).with_context(cannot_write)?;
            let request = ResolveRequest { attachments: attachments.into(), is_final: input.is_final };
            let control = Page::private(backlog.room_for(task));
            let reply: Option<ResolveReply> = self.run_emitting(
                plugin,
                names::RESOLVE,
                &request,
                session,
                (&events, control),
                ProcessRole::Resolver,
            )?;
            let mut lacks = reply.unwrap_or_default().lacks;
            lacks.append(&mut lock(&UNREAD));
            task.commit(&events, lacks, control.losses.dropped.load(Relaxed)).with_context(cannot_write)
        })();
        *lock(&INPUT) = None;
        lock(&UNREAD).clear();
        _ = fs::remove_dir_all(&staging);
        outcome.or_else(|error| if task.is_retry() { Ok(()) } else { Err(error) })
    }

    pub(super) fn raw_records(&self, plugin: PluginId, visit: &Callback<RawRecord<'static>>) -> Result<()> {
        let input = lock(&INPUT).clone();
        let (session, input) = self.session().zip(input).context("nothing is being resolved")?;
        let name = self.plugin(plugin).name();
        let is_wanted = |process| input.processes.contains(&process);
        let problems = read::raw_records(&session.raw(name), is_wanted, !input.is_final, |pid, bytes| {
            let record = RawRecord { pid, bytes: bytes.into() };
            // SAFETY: the record outlives the call, which is made on the thread that lent the callback.
            unsafe { visit.call((&raw const record).cast()) }
        });
        problems.iter().for_each(|problem| self.note(Severity::Warning, name, problem));
        lock(&UNREAD).extend(problems);
        Ok(())
    }
}
