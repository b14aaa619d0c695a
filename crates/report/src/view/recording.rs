//! When processes were recording. A launcher samples and polls regardless, so its events are checked afterwards.

use foldhash::HashMap;
use rocprof_rs_capture::format::EdgeScope;
use rocprof_rs_capture::read::{Capture, Process};

/// The edges of one switch, in order of time: when, and whether to on.
#[derive(Default)]
struct Switch(Vec<(u64, bool)>);

impl Switch {
    fn last_edge(&self, time: u64) -> Option<(u64, bool)> {
        self.0[..self.0.partition_point(|&(edge, _)| edge <= time)].last().copied()
    }

    fn add(&mut self, time: u64, is_on: bool) {
        self.0.insert(self.0.partition_point(|&(edge, _)| edge <= time), (time, is_on));
    }
}

pub struct Recording {
    sessions: Vec<Switch>,
    /// By session, then by the catalog's process: those that switch themselves.
    processes: Vec<HashMap<u32, Switch>>,
    /// By session: whether the processes that do not switch themselves follow those that do.
    has_followers: Vec<bool>,
    /// By process and thread id.
    threads: HashMap<(u32, u64), Switch>,
}

impl Recording {
    pub fn new(capture: &Capture) -> Self {
        let sessions = || capture.sessions.iter();
        Self {
            sessions: sessions().map(|record| Switch(vec![(0, !record.session.info.starts_off)])).collect(),
            processes: sessions().map(|_| HashMap::default()).collect(),
            has_followers: sessions().map(|record| record.session.info.has_range_windows).collect(),
            threads: HashMap::default(),
        }
    }

    /// Adds the edges of `source`, which is the catalog's `process` or none of them.
    pub fn add(&mut self, source: &Process, process: Option<u32>) {
        for edge in &source.definitions.edges {
            let switch = match (edge.scope, process) {
                (EdgeScope::Session, _) => &mut self.sessions[source.session],
                (EdgeScope::Process, Some(process)) => {
                    self.processes[source.session].entry(process).or_default()
                }
                (EdgeScope::Thread(tid), Some(process)) => {
                    self.threads.entry((process, tid.into())).or_default()
                }
                (_, None) => continue,
            };
            switch.add(edge.time, edge.is_on);
        }
    }

    /// Whether a process, or one of its threads, was recording. What belongs to no process, such as a GPU's
    /// counter, is kept while the session or any of its processes records.
    pub fn is_on(&self, session: usize, process: Option<u32>, thread: Option<u64>, time: u64) -> bool {
        let of_session = self.sessions[session].last_edge(time);
        let is_on = |own: Option<&Switch>| {
            of_session.max(own.and_then(|own| own.last_edge(time))).is_some_and(|(_, is_on)| is_on)
        };
        let has_own_state =
            |process: &u32| !self.has_followers[session] || self.processes[session].contains_key(process);
        let Some(process) = process.filter(has_own_state) else {
            return is_on(None) || self.processes[session].values().any(|own| is_on(Some(own)));
        };
        let thread = thread.and_then(|tid| self.threads.get(&(process, tid))?.last_edge(time));
        is_on(self.processes[session].get(&process)) && thread.is_none_or(|(_, is_on)| is_on)
    }
}
