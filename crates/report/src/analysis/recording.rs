//! When the capture was recording. A pause is not idle time.

use crate::view::{Edge, Facts};
use foldhash::HashMap;
use rocprof_rs_plugin_api::view::{Catalog, NONE};

/// The part of the selected period in which anything recorded.
pub fn recorded_ns(catalog: &Catalog, facts: &Facts) -> u64 {
    if facts.edges.is_empty() {
        let never_on =
            !facts.sessions.is_empty() && facts.sessions.iter().all(|session| session.info.starts_off);
        return if never_on && facts.events == 0 { 0 } else { catalog.end.saturating_sub(catalog.begin) };
    }
    // Before its first edge, a recorder was in the opposite state.
    let mut is_on: HashMap<_, _> =
        facts.edges.iter().rev().map(|edge| (edge.process, !edge.is_recording)).collect();
    let mut recorders = is_on.values().filter(|&&is_on| is_on).count();
    let (mut recorded, mut since) = (0, catalog.begin);
    for edge in &facts.edges {
        let time = edge.time.min(catalog.end).max(since);
        recorded += if recorders > 0 { time - since } else { 0 };
        since = time;
        let was_on = is_on.insert(edge.process, edge.is_recording) == Some(true);
        recorders = recorders + usize::from(edge.is_recording) - usize::from(was_on);
    }
    recorded + if recorders > 0 { catalog.end.saturating_sub(since) } else { 0 }
}

/// Whether `process` resumed recording between two times, so that what it did meanwhile is unknown.
#[inline]
pub fn resumed_between(edges: &[Edge], process: u32, begin: u64, end: u64) -> bool {
    let later = &edges[edges.partition_point(|edge| edge.time <= begin)..];
    let mut between = later.iter().take_while(|edge| edge.time <= end);
    between.any(|edge| edge.is_recording && (edge.process == process || edge.process == NONE))
}
