//! What the user must know about the devices' work: what has not finished, what has no times, and the clocks.

use crate::circumstances::Note;
use crate::render::units::time;
use crate::view::Facts;
use rocprof_rs_plugin_api::view::{Catalog, TrackInfo};
use rocprof_rs_plugin_api::{Field, Key, Severity};
use serde::Serialize;

/// A correction of a clock, or an error in it, is worth a note from this size on.
pub(crate) const NOTABLE_CLOCK_ERROR_NS: u64 = 100_000;

/// Kernels or copies of one name that were submitted to one stream, and were not seen to end.
#[derive(Clone, Debug, Serialize)]
pub struct UnfinishedWork {
    pub rank: Option<u32>,
    pub pid: u32,
    pub device: String,
    pub stream: String,
    pub name: String,
    pub count: u64,
}

/// Work of one device that has no times, for one reason.
#[derive(Clone, Debug, Serialize)]
pub struct UntimedWork {
    pub device: String,
    pub what: String,
    pub count: u64,
}

fn track_name(catalog: &Catalog, track: u32) -> String {
    catalog.tracks.get(track as usize).map_or("an unknown GPU".into(), |track| track.name.to_string())
}

/// In order of submission, within each process.
pub(crate) fn unfinished_work(catalog: &Catalog, facts: &Facts) -> Vec<UnfinishedWork> {
    let work = facts.unfinished_work.iter().filter_map(|work| {
        let &TrackInfo { process, device, name: stream, .. } = catalog.tracks.get(work.track as usize)?;
        let process = catalog.processes.get(process as usize);
        Some(UnfinishedWork {
            rank: process.and_then(|process| process.rank.into()),
            pid: process.map_or(0, |process| process.pid),
            device: track_name(catalog, device),
            stream: stream.into(),
            name: work.name.clone(),
            count: work.count,
        })
    });
    work.collect()
}

pub(crate) fn untimed_work(catalog: &Catalog, facts: &Facts) -> Vec<UntimedWork> {
    let work = facts.untimed_work.iter().map(|work| UntimedWork {
        device: track_name(catalog, work.device),
        what: catalog.operations[work.operation as usize].name.into(),
        count: work.count,
    });
    work.collect()
}

pub(crate) fn notes(catalog: &Catalog, facts: &Facts) -> Vec<Note> {
    let untimed = facts.untimed_work.iter().map(|work| {
        let operation = &catalog.operations[work.operation as usize];
        let advice = Field::find(&operation.fields, Key::ADVICE).and_then(|advice| advice.as_str());
        let text = format!(
            "{} on {}: {}. {}That GPU's idle time is not shown.",
            operation.name,
            track_name(catalog, work.device),
            work.count,
            advice.map(|advice| format!("{advice} ")).unwrap_or_default()
        );
        Note { severity: Severity::Warning, text }
    });
    // Processes that share a GPU each have an estimate, of which the greatest stands for all.
    let mut clocks = facts.clocks.clone();
    clocks.sort_by_key(|clock| {
        (clock.device, !clock.offset_ns.unsigned_abs().max(clock.drift_ns.unsigned_abs()))
    });
    clocks.dedup_by_key(|clock| clock.device);
    let mut notes: Vec<_> = untimed.collect();
    for clock in clocks {
        let (gpu, offset, drift) = (
            track_name(catalog, clock.device),
            clock.offset_ns.unsigned_abs(),
            clock.drift_ns.unsigned_abs(),
        );
        if offset > NOTABLE_CLOCK_ERROR_NS {
            let (stands, moved) =
                if clock.offset_ns > 0 { ("behind", "later") } else { ("ahead of", "earlier") };
            let text = format!(
                "The clock of {gpu} was at least {} {stands} the host's, so all its work is shown that much {moved}.",
                time(offset)
            );
            notes.push(Note { severity: Severity::Info, text });
        }
        if drift > NOTABLE_CLOCK_ERROR_NS {
            let text = format!(
                "The clock of {gpu} drifted against the host's, so some of its work is shown up to {} too late.",
                time(drift)
            );
            notes.push(Note { severity: Severity::Warning, text });
        }
    }
    notes
}
