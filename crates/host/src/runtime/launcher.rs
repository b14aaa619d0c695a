//! The host's part in a run, inside the launcher: its collectors, the drain and the windows.

use super::switch::{self, follower};
use super::{Host, emit, lock};
use crate::plan::Plan;
use anyhow::Result;
use rocprof_rs_capture::clock::{Machine, Point};
use rocprof_rs_capture::control::{Control, Page};
use rocprof_rs_capture::format::{Definition, Identity, ProcessRole};
use rocprof_rs_capture::liveness::PageLock;
use rocprof_rs_capture::session::Session;
use rocprof_rs_capture::write::{Drain, RawWriter};
use rocprof_rs_plugin_api::Place;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::JoinHandle;

static STOP_DRAINING: AtomicBool = AtomicBool::new(false);

/// A run in progress. A process has at most one in its life.
pub struct Recording {
    host: &'static Host,
    control: &'static Page,
    control_lock: PageLock,
    drain: JoinHandle<()>,
}

impl Host {
    /// Gets ready for a program that is forked, but has not executed yet.
    pub fn record(&'static self, session: &Session, plan: &Plan, program_pid: u32) -> Result<Recording> {
        let (control, control_lock) = Control::open_with_lock(&session.dir)?;
        let control = control.leak();
        self.program_pid.store(program_pid, Relaxed);
        self.write_to(session, &session.dir, control, ProcessRole::Launcher);
        self.prepare_raw_records(session);
        switch::join(control, plan, switch::Role::Launcher);
        let drain = Drain::new(&session.dir, control);
        let drain = follower::spawn("rocprof-drain", move || drain.run(&STOP_DRAINING))?;
        self.set_up_components(Place::Launcher);
        Ok(Recording { host: self, control, control_lock, drain })
    }

    /// From now on, what this process emits goes to `folder`.
    pub(super) fn write_to(
        &self,
        session: &Session,
        folder: &Path,
        control: &'static Page,
        role: ProcessRole,
    ) {
        let (pid, name, machine) = (std::process::id(), "rocprof-rs".to_owned(), Machine::this());
        let identity = Identity { role, pid, name, machine, rank: session.info.rank, ..Default::default() };
        self.definitions.forget_places();
        emit::redirect(emit::recorder().redirected(folder, control, identity));
        *lock(&self.session) = Some(session.clone());
    }

    /// Ends [`write_to`](Self::write_to), and tidies the rings away.
    pub(super) fn stop_writing(&self) {
        switch::gate::seal();
        *lock(&self.session) = None;
        let recorder = emit::recorder();
        recorder.define(&Definition::Calibration(Point::now()));
        emit::redirect(recorder.redirected("".as_ref(), Box::leak(Box::default()), Identity::default()));
        emit::release_raw_writers(RawWriter::close);
        recorder.close();
    }
}

impl Recording {
    /// Call it just before the program executes: windows count from here.
    pub fn program_starts(&self) {
        switch::begin();
    }

    /// Call it once the program has ended. Descendants that linger go on recording by themselves.
    pub fn finish(self) {
        follower::leave();
        self.host.components().shut_down();
        self.host.stop_writing();
        STOP_DRAINING.store(true, SeqCst);
        Drain::wake(self.control);
        // A drain that has panicked leaves the rings, which are read as they are.
        let _ = self.drain.join();
        // From now on, a session that is live has a descendant in it.
        self.control_lock.release();
    }
}
