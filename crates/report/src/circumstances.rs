//! How the run went, and what its capture lacks.

use crate::device_notes::{self, UnfinishedWork, UntimedWork};
use crate::render::units::{counted, number_list, time};
use crate::view::{Facts, Lost};
use rocprof_rs_plugin_api::Severity;
use rocprof_rs_plugin_api::view::Catalog;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// The run as a whole, whatever was selected.
#[derive(Clone, Debug, Serialize)]
pub struct Run {
    /// That of the lowest rank, with secrets masked.
    pub command: Vec<String>,
    #[serde(skip)]
    pub is_import: bool,
    pub processes: usize,
    /// Every program that was started, whether or not it recorded.
    pub programs: Vec<crate::programs::Started>,
    pub events: u64,
    pub missing_ranks: Vec<u32>,
    pub dropped_events: u64,
    #[serde(flatten)]
    pub lost: Lost,
    /// If events were dropped or discarded: from when to when none is missing, since the run began.
    pub whole_period_ns: Option<[u64; 2]>,
    pub missing_device_records: u64,
    pub unfinished_threads: Vec<UnfinishedThread>,
    /// Each way in which it crashed or lost records, so that it cannot stand for the whole program.
    pub incomplete: Vec<String>,
    pub unfinished_work: Vec<UnfinishedWork>,
    pub untimed_work: Vec<UntimedWork>,
}

/// Where a thread was when the capture ended.
#[derive(Clone, Debug, Serialize)]
pub struct UnfinishedThread {
    pub rank: Option<u32>,
    pub pid: u32,
    pub tid: u64,
    pub name: String,
    /// Outermost first.
    pub open_ranges: Vec<String>,
    /// How many more are open, which lie in the middle of a long list.
    pub unlisted_ranges: u64,
    pub last_call: Option<String>,
    /// Whether that call has not returned.
    pub in_call: bool,
}

/// A moment at which recording was switched.
#[derive(Clone, Debug, Serialize)]
pub struct Edge {
    /// Since the run began.
    pub time_ns: u64,
    pub on: bool,
    /// `session` for all processes of a launcher, or `process`.
    pub scope: &'static str,
    pub pid: Option<u32>,
}

pub(crate) fn edges(catalog: &Catalog, facts: &Facts) -> Vec<Edge> {
    let edges = facts.edges.iter().map(|edge| {
        let pid = catalog.processes.get(edge.process as usize).map(|process| process.pid);
        let scope = if pid.is_some() { "process" } else { "session" };
        Edge { time_ns: edge.time.saturating_sub(facts.run_begin), on: edge.is_recording, scope, pid }
    });
    edges.collect()
}

/// A message for the user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Note {
    pub severity: Severity,
    pub text: String,
}

impl Run {
    pub(crate) fn new(catalog: &Catalog, facts: &Facts) -> Self {
        let unfinished = facts.unfinished.iter().map(|thread| {
            let track = &catalog.tracks[thread.track as usize];
            let process = catalog.processes.get(track.process as usize);
            UnfinishedThread {
                rank: process.and_then(|process| process.rank.into()),
                pid: process.map_or(0, |process| process.pid),
                tid: track.id,
                name: track.name.into(),
                open_ranges: thread.ranges.clone(),
                unlisted_ranges: thread.unlisted_ranges,
                last_call: thread.last_call.clone(),
                in_call: thread.is_in_call,
            }
        });
        let of_session =
            facts.sessions.iter().map(|session| &session.info.command).find(|words| !words.is_empty());
        let of_process =
            || Some(catalog.processes.first()?.command.iter().map(|word| word.to_string()).collect());
        Self {
            command: of_session.cloned().or_else(of_process).unwrap_or_default(),
            is_import: facts.sessions.iter().any(|session| session.info.is_import),
            processes: catalog.processes.len(),
            programs: crate::programs::started(facts),
            events: facts.events,
            missing_ranks: facts.missing_ranks.clone(),
            dropped_events: facts.dropped,
            lost: facts.lost,
            whole_period_ns: whole_period_ns(facts),
            missing_device_records: crate::analysis::sum(facts.missing_work.iter().map(|work| work.records)),
            unfinished_threads: unfinished.collect(),
            incomplete: shortcomings(facts),
            unfinished_work: device_notes::unfinished_work(catalog, facts),
            untimed_work: device_notes::untimed_work(catalog, facts),
        }
    }
}

fn shortcomings(facts: &Facts) -> Vec<String> {
    let losses = [
        (!facts.damage.is_empty(), "part of the capture is missing or damaged"),
        (!facts.missing_ranks.is_empty(), "some ranks left no capture"),
        (facts.dropped > 0, "events were dropped"),
        (facts.sessions.iter().any(|session| session.has_evicted), "earlier events were discarded"),
        (!facts.missing_work.is_empty(), "device records are missing"),
        (!facts.untimed_work.is_empty(), "some device work has no times"),
    ];
    let losses = losses.into_iter().filter(|&(is_so, _)| is_so).map(|(_, what)| what.to_owned());
    endings(facts)
        .map(|note| note.text.trim_end_matches('.').replacen("The", "the", 1))
        .chain(losses)
        .collect()
}

pub(crate) fn notes(catalog: &Catalog, facts: &Facts) -> Vec<Note> {
    let mut warnings = facts.damage.clone();
    if !facts.missing_ranks.is_empty() {
        let which = number_list("rank", &facts.missing_ranks);
        warnings.push(format!(
            "Missing {which}: no capture was left, so the figures cover the other ranks only."
        ));
    }
    if facts.dropped > 0 {
        warnings.push(dropped(facts));
    }
    if facts.sessions.iter().any(|session| session.has_evicted) {
        warnings.push(discarded(facts.lost));
    }
    warnings.extend(whole_period_ns(facts).map(whole_period));
    warnings.extend(facts.missing_work.iter().map(|work| {
        let (records, launches) = (counted(work.records, "device record"), counted(work.launches, "call"));
        let call = catalog.operations[work.operation as usize].name;
        format!("{records} missing, from {launches} of {call}. {}", work.advice).trim_end().to_owned()
    }));
    let of_plugins = facts.notes.iter().map(|note| {
        let how_many =
            if note.processes > 1 { format!(" ({} processes)", note.processes) } else { String::new() };
        let plugin = if note.plugin.is_empty() { String::new() } else { format!("{}: ", note.plugin) };
        Note { severity: note.severity, text: format!("{plugin}{}{how_many}", note.text) }
    });
    let warnings = warnings.into_iter().map(|text| Note { severity: Severity::Warning, text });
    let no_gaps = facts.omits.work.then(|| Note {
        severity: Severity::Info,
        text: "The GPU's idle time is not shown, since some of its work is filtered out or not selected."
            .into(),
    });
    let has_daemon = facts.sessions.iter().any(|session| session.is_live && session.end.is_some());
    let daemon = has_daemon.then(|| Note {
        severity: Severity::Info,
        text:
            "A descendant of the program still runs. A later `export` will have what it records from now on."
                .into(),
    });
    endings(facts)
        .chain(daemon)
        .chain(no_gaps)
        .chain(warnings)
        .chain(device_notes::notes(catalog, facts))
        .chain(of_plugins)
        .collect()
}

fn dropped(facts: &Facts) -> String {
    let causes: BTreeSet<_> =
        facts.sessions.iter().filter_map(|session| session.drop_cause.as_deref()).collect();
    let why = if causes.is_empty() {
        "there was no room for them".into()
    } else {
        Vec::from_iter(causes).join("; ")
    };
    format!("{} dropped: {why}.", with_kernels(facts.dropped, facts.lost.dropped_kernels))
}

fn with_kernels(events: u64, kernels: u64) -> String {
    let among =
        if kernels > 0 { format!(" ({} among them)", counted(kernels, "kernel")) } else { String::new() };
    counted(events, "event") + &among
}

fn discarded(lost: Lost) -> String {
    let parts = [
        (lost.discarded_events, with_kernels(lost.discarded_events, lost.discarded_kernels)),
        (lost.discarded_raw_records, counted(lost.discarded_raw_records, "raw record") + " such as samples"),
        (
            lost.discarded_processes,
            format!("all of {}", counted(lost.discarded_processes, "earlier program")),
        ),
    ];
    let parts: Vec<_> = parts.into_iter().filter(|(count, _)| *count > 0).map(|(_, text)| text).collect();
    let what = if parts.is_empty() { "earlier events".into() } else { parts.join(", ") };
    format!("The size limit was reached, and the latest events were kept. Discarded: {what}.")
}

fn whole_period_ns(facts: &Facts) -> Option<[u64; 2]> {
    facts
        .whole_period
        .as_ref()
        .map(|whole| [whole.start, whole.end].map(|edge| edge.saturating_sub(facts.run_begin)))
}

fn whole_period([begin, end]: [u64; 2]) -> String {
    if begin == end {
        return "No period of the run has all of its events, so no shares of time and no idle time are given.".into();
    }
    format!(
        "No event is missing from {} to {} into the run, so shares of time and idle time are of that period. \
         The tables count all that was kept.",
        time(begin),
        time(end)
    )
}

/// A note for each way, other than success, in which a program ended.
fn endings(facts: &Facts) -> impl Iterator<Item = Note> {
    let mut ranks_by_ending = BTreeMap::<_, Vec<u32>>::new();
    for session in &facts.sessions {
        let ending = match session.end.as_ref().map(|end| (end.signal, end.exit_code)) {
            Some((Some(signal), _)) => {
                let name = signal_hook::low_level::signal_name(signal).map(String::from);
                (Severity::Warning, format!("was ended by {}", name.unwrap_or(format!("signal {signal}"))))
            }
            Some((_, Some(code))) if code != 0 => (Severity::Info, format!("exited with status {code}")),
            None if session.is_live => (Severity::Info, "is still running".into()),
            None if session.info.has_launcher => {
                (Severity::Info, "is still running elsewhere, or its launcher was killed".into())
            }
            _ => continue,
        };
        ranks_by_ending.entry(ending).or_default().extend(session.info.rank);
    }
    ranks_by_ending.into_iter().map(|((severity, ending), ranks)| {
        let of_ranks =
            if ranks.is_empty() { String::new() } else { format!(" of {}", number_list("rank", &ranks)) };
        Note { severity, text: format!("The program{of_ranks} {ending}.") }
    })
}
