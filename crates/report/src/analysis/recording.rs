//! When the capture was recording. A pause is not idle time.

use crate::view::{Edge, Facts};
use foldhash::HashSet;
use rocprof_rs_plugin_api::view::{Catalog, NONE};

/// The part of the selected period in which any process recorded.
pub fn recorded_ns(catalog: &Catalog, facts: &Facts) -> u64 {
    let mut session_is_on =
        facts.sessions.is_empty() || facts.sessions.iter().any(|session| !session.info.starts_off);
    // The processes that have since switched themselves the other way.
    let mut dissenters = HashSet::default();
    let (mut recorded, mut since) = (0, catalog.begin);
    for edge in facts.edges.iter().chain([&Edge { time: catalog.end, process: NONE, is_recording: false }]) {
        let time = edge.time.min(catalog.end).max(since);
        let is_on = match session_is_on {
            true => dissenters.len() < catalog.processes.len().max(1),
            false => !dissenters.is_empty(),
        };
        recorded += if is_on { time - since } else { 0 };
        since = time;
        if edge.process == NONE {
            session_is_on = edge.is_recording;
            dissenters.clear();
        } else if edge.is_recording == session_is_on {
            dissenters.remove(&edge.process);
        } else {
            dissenters.insert(edge.process);
        }
    }
    recorded
}

/// Whether `process` resumed recording between two times, so that what it did meanwhile is unknown.
#[inline]
pub fn resumed_between(edges: &[Edge], process: u32, begin: u64, end: u64) -> bool {
    let later = &edges[edges.partition_point(|edge| edge.time <= begin)..];
    let mut between = later.iter().take_while(|edge| edge.time <= end);
    between.any(|edge| edge.is_recording && (edge.process == process || edge.process == NONE))
}
