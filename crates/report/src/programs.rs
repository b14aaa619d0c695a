//! The programs that a run started: which of them recorded nothing or only a part, and why.

use crate::analysis::Analysis;
use crate::circumstances::Note;
use crate::render::units::counted;
use crate::view::Facts;
use rocprof_rs_capture::programs::Obstacle;
use rocprof_rs_plugin_api::Severity;
use serde::Serialize;
use std::collections::BTreeMap;

const MOST_NAMED: usize = 5;
/// These have a daemon or another machine run their command, so that it is no descendant of ours.
const DELEGATORS: [&str; 9] =
    ["docker", "kubectl", "nerdctl", "podman", "qsub", "rsh", "sbatch", "ssh", "systemd-run"];
/// Python runs the static `ldconfig` to find a library, and `ldd` tries the 32-bit loader.
const GLIBC_TOOLS: [&str; 3] = ["ldconfig", "ldconfig.real", "ld-linux.so.2"];

/// How often a program was started.
#[derive(Clone, Debug, Serialize)]
pub struct Started {
    pub name: String,
    pub count: u64,
    /// Why it recorded nothing or only a part that often, if so.
    pub obstacle: Option<&'static str>,
}

/// The counts by name, for each obstacle and for none.
fn by_obstacle(facts: &Facts) -> BTreeMap<Option<Obstacle>, BTreeMap<&str, u64>> {
    let mut all = BTreeMap::<_, BTreeMap<_, u64>>::new();
    for session in &facts.sessions {
        // In a live session, a program may still be loading.
        let programs = session.programs.iter().flatten();
        for program in
            programs.filter(|program| !session.is_live || program.obstacle != Some(Obstacle::HostAbsent))
        {
            *all.entry(program.obstacle).or_default().entry(program.name.as_str()).or_default() +=
                program.count;
        }
    }
    all
}

pub(crate) fn started(facts: &Facts) -> Vec<Started> {
    let all = by_obstacle(facts).into_iter().flat_map(|(obstacle, programs)| {
        let obstacle = obstacle.map(Obstacle::id);
        programs.into_iter().map(move |(name, count)| Started { name: name.into(), count, obstacle })
    });
    all.collect()
}

/// "a (3 processes), b and 2 more processes"
fn list(programs: &BTreeMap<&str, u64>) -> String {
    let mut named: Vec<_> = programs.iter().filter(|(name, _)| !name.is_empty()).collect();
    named.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    named.truncate(MOST_NAMED);
    let others = programs.values().sum::<u64>() - named.iter().map(|(_, count)| **count).sum::<u64>();
    let describe = |(name, &count): (&&str, &u64)| match count {
        1 => name.to_string(),
        _ => format!("{name} ({})", counted(count, "process")),
    };
    let mut parts: Vec<_> = named.into_iter().map(describe).collect();
    parts.extend((others > 0).then(|| counted(others, "more process")));
    match parts.pop() {
        Some(last) if !parts.is_empty() => format!("{} and {last}", parts.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// A program that could record, and had nothing to, is not worth a note.
pub(crate) fn notes(facts: &Facts) -> Vec<Note> {
    // Programs of these kinds seldom use a GPU, so they are a warning only as the likely cause of an empty trace.
    let if_empty = if facts.events == 0 { Severity::Warning } else { Severity::Info };
    let (mut notes, mut delegators) = (Vec::new(), BTreeMap::new());
    let all = by_obstacle(facts);
    let traced = all.get(&None).cloned().unwrap_or_default();
    for (obstacle, mut programs) in all {
        // Where the same program did get a host, the others were killed as soon as they were started.
        programs.retain(|name, _| obstacle != Some(Obstacle::HostAbsent) || !traced.contains_key(name));
        delegators.extend(programs.extract_if(.., |name, _| DELEGATORS.contains(name)));
        programs.retain(|name, _| !GLIBC_TOOLS.contains(name));
        let is_harmless = obstacle == Some(Obstacle::FilterForbidsFiles) && facts.dropped == 0;
        let Some(obstacle) = obstacle.filter(|_| !programs.is_empty() && !is_harmless) else { continue };
        let (how, descendants) = match obstacle {
            _ if obstacle.is_partial() => ("Traced only in part", ""),
            Obstacle::Static | Obstacle::GainsPrivileges | Obstacle::HostAbsent | Obstacle::HostFailed => {
                ("Not traced", "")
            }
            _ => ("Not traced", ", with any descendants"),
        };
        let severity = if obstacle.ignores_preloading() || obstacle == Obstacle::HostAbsent {
            if_empty
        } else {
            Severity::Warning
        };
        notes.push(Note {
            severity,
            text: format!("{how}: {}{descendants}. The cause: {}.", list(&programs), obstacle.explanation()),
        });
    }
    if !delegators.is_empty() {
        let text = format!(
            "Not traced: what was run through {}. To trace it, put rocprof-rs after that command.",
            list(&delegators)
        );
        notes.push(Note { severity: if_empty, text });
    }
    notes
}

/// An empty capture must never pass for a quiet program.
pub(crate) fn why_empty(facts: &Facts, analysis: &Analysis) -> Option<String> {
    if facts.events > 0 || facts.dropped > 0 {
        return None;
    }
    if facts.sessions.iter().any(|session| session.info.is_import) {
        let has_failed = facts.notes.iter().any(|note| note.severity == Severity::Error);
        return (!has_failed).then(|| "The imported files gave no events.".into());
    }
    let is_listed = facts.sessions.iter().any(|session| session.programs.is_some());
    let why = match by_obstacle(facts).get(&None) {
        _ if analysis.recorded_ns == 0 && analysis.wall_ns > 0 => {
            "recording was never on. No window opened, or a paused run was never resumed.".into()
        }
        Some(traced) => {
            format!("no call or range of the chosen domains was made while recording, in {}.", list(traced))
        }
        None if is_listed => "the profiler did not run in any process.".into(),
        None => "no call or range of the chosen domains was seen while recording.".into(),
    };
    Some(format!("Nothing was recorded: {why}"))
}
