//! When the capture was recording. A pause is not idle time.

use crate::view::{Edge, Facts};
use foldhash::HashSet;
use rocprof_rs_plugin_api::view::{Catalog, Event, NONE};
use std::ops::Range;

/// The part of the selected period that lacks no event for lack of room. Shares and idle time are of this.
pub fn whole_period(catalog: &Catalog, facts: &Facts) -> Range<u64> {
    let within = |time: u64| time.max(catalog.begin).min(catalog.end);
    facts
        .whole_period
        .as_ref()
        .map_or(catalog.begin..catalog.end, |whole| within(whole.start)..within(whole.end))
}

/// The part of a span that lies in `period`.
pub fn clipped<'a>(span: &Event<'a>, period: &Range<u64>) -> Option<Event<'a>> {
    let (begin, end) = (span.begin.max(period.start), span.end.min(period.end));
    (begin < end || period.contains(&span.begin)).then_some(Event { begin, end, ..*span })
}

/// The part of the whole period in which any process recorded.
pub fn recorded_ns(catalog: &Catalog, facts: &Facts) -> u64 {
    let mut session_is_on =
        facts.sessions.is_empty() || facts.sessions.iter().any(|session| !session.info.starts_off);
    // The processes that have since switched themselves the other way.
    let mut dissenters = HashSet::default();
    let period = whole_period(catalog, facts);
    let (mut recorded, mut since) = (0, period.start);
    for edge in facts.edges.iter().chain([&Edge { time: period.end, process: NONE, is_recording: false }]) {
        let time = edge.time.min(period.end).max(since);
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

/// The periods in which one process did not record.
#[derive(Default)]
pub struct Pauses {
    /// Their beginnings and ends, ascending, and the time in the pauses before each.
    periods: Vec<(u64, u64, u64)>,
}

impl Pauses {
    pub fn of(facts: &Facts, process: u32) -> Self {
        let starts_off =
            !facts.sessions.is_empty() && facts.sessions.iter().all(|session| session.info.starts_off);
        let (mut periods, mut since, mut total) = (Vec::new(), starts_off.then_some(0), 0);
        for edge in facts.edges.iter().filter(|edge| edge.process == process || edge.process == NONE) {
            if !edge.is_recording {
                since.get_or_insert(edge.time);
            } else if let Some(begin) = since.take() {
                periods.push((begin, edge.time, total));
                total += edge.time - begin;
            }
        }
        Self { periods }
    }

    #[inline]
    fn until(&self, time: u64) -> u64 {
        let begun = &self.periods[..self.periods.partition_point(|&(begin, ..)| begin < time)];
        begun.last().map_or(0, |&(begin, end, before)| before + end.min(time) - begin)
    }

    /// The parts of the time from `begin` to `end` that lie in no pause.
    #[inline]
    pub fn recorded(&self, mut begin: u64, end: u64) -> impl Iterator<Item = (u64, u64)> {
        let later = &self.periods[self.periods.partition_point(|&(_, resumed, _)| resumed <= begin)..];
        let pauses = later
            .iter()
            .map(|&(paused, resumed, _)| (paused, resumed))
            .take_while(move |pause| pause.0 < end);
        let parts = pauses
            .chain([(end, end)])
            .map(move |(paused, resumed)| (std::mem::replace(&mut begin, resumed), paused));
        parts.filter(|(begin, end)| begin < end)
    }

    /// How much of the time from `begin` to `end` lies in pauses that were resumed from.
    #[inline]
    pub fn between(&self, begin: u64, end: u64) -> u64 {
        self.until(end).saturating_sub(self.until(begin))
    }
}
