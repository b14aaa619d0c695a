//! Gathers the [`Facts`].

use super::Selection;
use super::decode::Decoder;
use super::facts::{Edge, Facts, MissingWork, Note, SessionFacts, UnfinishedThread};
use super::index::{Index, is_call};
use super::item::{Decoded, flag};
use super::writer::Writer;
use rocprof_rs_capture::format::EdgeScope;
use rocprof_rs_capture::read::{Capture, SessionRecord};
use rocprof_rs_plugin_api::view::{NONE, OperationInfo};
use rocprof_rs_plugin_api::{Field, Key, Kind};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// More ranks than any machine has, so that a damaged size cannot decide an allocation.
const MOST_RANKS: u32 = 1 << 20;

impl Facts {
    pub(super) fn add_sessions(&mut self, capture: &Capture, is_selected: &[bool], selection: &Selection) {
        let selected =
            || capture.sessions.iter().zip(is_selected).filter_map(|(record, &is)| is.then_some(record));
        self.sessions = selected().map(session_facts).collect();
        self.dropped = selected().fold(0, |sum, record| sum.saturating_add(record.dropped));
        let infos = || capture.sessions.iter().map(|record| &record.session.info);
        let present: BTreeSet<_> = infos().filter_map(|info| info.rank).collect();
        if let Some(largest) = infos().filter(|info| info.rank.is_some()).max_by_key(|info| info.size) {
            let all = || (0..largest.size.unwrap_or(0).min(MOST_RANKS)).collect();
            self.missing_ranks = largest.recorded_ranks.clone().unwrap_or_else(all);
            self.missing_ranks.retain(|&rank| {
                largest.size.is_none_or(|size| rank < size)
                    && !present.contains(&rank)
                    && selection.has_rank(Some(rank))
            });
        }
    }

    pub(super) fn add_notes_and_edges(&mut self, capture: &Capture, writers: &[Writer]) {
        let mut notes = BTreeMap::<_, (usize, BTreeSet<_>)>::new();
        for writer in writers {
            let definitions = &capture.processes[writer.source].definitions;
            for note in &definitions.notes {
                let order = notes.len();
                notes
                    .entry((note.severity, &note.plugin, &note.text))
                    .or_insert((order, BTreeSet::new()))
                    .1
                    .insert(writer.source);
            }
            self.edges.extend(definitions.edges.iter().filter_map(|edge| {
                let process = match edge.scope {
                    EdgeScope::Session => NONE,
                    EdgeScope::Process if writer.process != NONE => writer.process,
                    _ => return None,
                };
                Some(Edge { time: edge.time, process, is_recording: edge.is_on })
            }));
        }
        self.edges.sort_by_key(|edge| edge.time);
        let mut notes: Vec<_> = notes.into_iter().collect();
        notes.sort_by_key(|((severity, ..), (order, _))| (Reverse(*severity), *order));
        self.notes.extend(notes.into_iter().map(|((severity, plugin, text), (_, writers))| Note {
            severity,
            plugin: plugin.clone(),
            text: text.clone(),
            processes: writers.len() as u32,
        }));
    }

    /// The index does not keep each launch's operation, so the few chunks that lack work are decoded again.
    /// Returns when the first of them begins.
    pub(super) fn add_missing_work(
        &mut self,
        capture: &Capture,
        writer: &Writer,
        index: &Index,
        operations: &[OperationInfo],
    ) -> Option<u64> {
        let (mut buffers, mut since) = (None, None::<u64>);
        for chunk in index
            .chunks
            .iter()
            .filter(|chunk| chunk.origins.clone().any(|origin| index.work.missing(origin) > 0))
        {
            since = Some(since.unwrap_or(u64::MAX).min(chunk.times.start));
            let (decoder, decoded) = buffers.get_or_insert_with(<(Decoder, Decoded)>::default);
            self.damage.extend(
                decoder.decode(capture, writer, writer.chunk(capture, chunk), chunk.clock, decoded).err(),
            );
            for launch in decoded.items.iter().filter(|item| item.is(flag::LAUNCH)) {
                let Some(records @ 1..) =
                    decoded.detail(launch).map(|detail| index.work.missing(detail.origin))
                else {
                    continue;
                };
                let operation = writer.operation(launch.operation).index;
                let row = self.missing_work.iter().position(|row| row.operation == operation).unwrap_or_else(
                    || {
                        let advice = Field::find(&operations[operation as usize].fields, Key::ADVICE);
                        let advice = advice.and_then(|advice| advice.as_str()).unwrap_or_default().to_owned();
                        self.missing_work.push(MissingWork { operation, launches: 0, records: 0, advice });
                        self.missing_work.len() - 1
                    },
                );
                self.missing_work[row].launches += 1;
                self.missing_work[row].records += u64::from(records);
            }
        }
        since
    }

    /// With `was_cut_off`, a thread's last call is of interest even if nothing was open.
    pub(super) fn add_unfinished(&mut self, writer: &Writer, index: &Index, was_cut_off: bool) {
        for state in &index.last_states {
            let Some(&track) = writer.threads.get(&state.tid) else { continue };
            let open_call = state.open.iter().rfind(|open| is_call(open.kind)).map(|open| &open.name);
            let last_call = open_call.or(state.last_call.as_ref()).map(ToString::to_string);
            if !state.open.is_empty() || (was_cut_off && last_call.is_some()) {
                let ranges = state
                    .open
                    .iter()
                    .filter(|open| open.kind == Kind::RANGE)
                    .map(|open| open.name.to_string())
                    .collect();
                self.unfinished.push(UnfinishedThread {
                    track,
                    ranges,
                    unlisted_ranges: state.unlisted,
                    last_call,
                    is_in_call: open_call.is_some(),
                });
            }
        }
    }
}

fn session_facts(record: &SessionRecord) -> SessionFacts {
    SessionFacts {
        info: record.session.info.clone(),
        end: record.end.clone(),
        is_live: record.is_live,
        programs: rocprof_rs_capture::programs::read(&record.session.dir),
        drop_cause: (record.dropped > 0).then(|| record.drop_cause.clone()),
        has_evicted: record.has_evicted,
    }
}
