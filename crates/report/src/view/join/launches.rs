//! Joins device work to the launch that it came from, and launches to those that they refer to.

use super::{Joiner, LaunchKey, Outcome, Run, convert};
use crate::view::item::{Detail, Item, flag};
use crate::view::references::{Referent, replace};
use crate::view::work::{is_part, keeps_device_busy};
use bumpalo::Bump;
use rocprof_rs_plugin_api::view::{Event, LaunchInfo, NONE};
use rocprof_rs_plugin_api::{Field, Key, Shape, TrackRole};
use std::collections::hash_map::Entry;

/// A launch, some of whose work is still to come.
pub struct InFlight {
    /// Without its fields.
    info: LaunchInfo<'static>,
    field_words: Vec<u64>,
    id: u64,
    parts: u32,
    remaining: u32,
    path: u32,
    is_in_selected_range: bool,
    /// If it waits for other work: that work's id, unless it is not in the view.
    waits_for: Option<Option<u64>>,
    waiters: u32,
}

impl Joiner<'_> {
    /// Like [`nest`](Self::nest), for an event that may be a launch or its work.
    pub(super) fn link<'a>(
        &mut self,
        event: &mut Event<'a>,
        run: &Run,
        item: &Item,
        detail: &Detail,
        is_admitted: bool,
        arena: &'a Bump,
    ) -> (bool, Outcome) {
        let key = (run.writer, detail.origin);
        if item.is(flag::WORK) {
            if let Some(is_selected) = self.follow_launch(event, item, key, arena) {
                return (is_selected, Outcome::Done);
            }
            if self.view.has_launch(key) {
                return (false, Outcome::TooEarly(key));
            }
        }
        let is_in_selected_range = self.nest(event, item);
        if !item.is(flag::LAUNCH) {
            return (is_in_selected_range, Outcome::Done);
        }
        let work = &self.view.opened.work[run.writer];
        let waits_for = self.link_references(event, key, is_in_selected_range, arena);
        event.parts = work.parts.get(detail.origin);
        let remaining = event.parts.saturating_add(work.others.get(detail.origin));
        if remaining == 0 || event.track == NONE {
            return (is_in_selected_range, Outcome::Done);
        }
        let mut field_words = self.spare_words.pop().unwrap_or_default();
        field_words.clear();
        run.decoded.field_words(detail).into_iter().for_each(|words| field_words.extend_from_slice(words));
        let Event { begin, end, track, operation, id, parts, path, .. } = *event;
        let info = LaunchInfo {
            begin,
            end,
            track,
            operation,
            part: 0,
            is_shown: is_admitted,
            fields: Default::default(),
        };
        let waiters = work.waiters.get(detail.origin);
        self.in_flight.insert(
            key,
            InFlight {
                info,
                field_words,
                id,
                parts,
                remaining,
                path,
                is_in_selected_range,
                waits_for,
                waiters,
            },
        );
        self.last_id = id;
        (is_in_selected_range, Outcome::Launched(key))
    }

    /// Remembers a launch that is referred to, and resolves its own reference to the work that it waits for.
    #[inline]
    fn link_references<'a>(
        &mut self,
        launch: &mut Event<'a>,
        key @ (writer, origin): LaunchKey,
        is_in_selected_range: bool,
        arena: &'a Bump,
    ) -> Option<Option<u64>> {
        let work = &self.view.opened.work[writer];
        if let references @ 1.. = work.waiters.get(origin).saturating_add(work.captured.get(origin)) {
            let referent = Referent { id: launch.id, path: launch.path, is_in_selected_range };
            self.references.remember(key, referent, references);
            self.last_id = launch.id;
        }
        if work.waiters.is_empty() {
            return None;
        }
        let awaited = Field::find(&launch.fields, Key::WAITS_FOR)?.as_u64()?;
        let id = self.references.follow((writer, awaited)).map(|work| work.id);
        launch.fields = replace(arena, &launch.fields, Key::WAITS_FOR, id).into();
        Some(id)
    }

    /// Joins work to its launch, if that is in flight.
    fn follow_launch<'a>(
        &mut self,
        event: &mut Event<'a>,
        item: &Item,
        key: LaunchKey,
        arena: &'a Bump,
    ) -> Option<bool> {
        let Entry::Occupied(mut entry) = self.in_flight.entry(key) else { return None };
        let launch = entry.get_mut();
        // A collector that says how its device's clock is off has no work before its launch. Others' work keeps
        // its length, and says how far it has been moved.
        if let skew @ 1.. = launch.info.begin.saturating_sub(event.begin) {
            (event.begin, event.end) = (event.begin + skew, event.end.saturating_add(skew));
            event.fields = replace(arena, &event.fields, Key::CLOCK_OFFSET, Some(skew)).into();
        }
        let (mut fields, _) = convert(
            &self.view.opened.writers[key.0],
            [arena.alloc_slice_copy(&launch.field_words), &[]],
            arena,
        );
        if let Some(id) = launch.waits_for {
            fields = replace(arena, fields, Key::WAITS_FOR, id);
        }
        event.launch = Some(arena.alloc(LaunchInfo { fields: fields.into(), ..launch.info }));
        event.path = launch.path;
        let mut is_in_selected_range = launch.is_in_selected_range;
        if is_part(event.kind, item) {
            (event.id, event.parts) = (launch.id, launch.parts);
            launch.info.part += 1;
            if launch.waiters > 0 && launch.info.part == launch.parts {
                event.fields =
                    replace(arena, &event.fields, Key::WAITERS, Some(launch.waiters.into())).into();
            }
            if !self.view.opened.work[key.0].captured.is_empty() {
                let call = self.references.captured_call(key.0, &event.fields, &self.names);
                let id = call.map(|call| call.id).filter(|&id| id != 0);
                event.fields = replace(arena, &event.fields, Key::CAPTURED_FROM, id).into();
                if let Some(call) = call {
                    event.path = self.references.combine(&mut self.names, launch.path, call.path);
                    is_in_selected_range |= call.is_in_selected_range;
                }
            }
            let is_on_thread =
                self.tracks.get(event.track as usize).is_some_and(|track| track.role == TrackRole::THREAD);
            event.is_detached = is_on_thread && item.shape == Shape::SPAN;
        } else if item.shape == Shape::MEASURE {
            event.track = launch.info.track;
        }
        // A value that is about some work goes with that work, whose device or time it does not have.
        let has_lost_its_work = item.shape == Shape::MEASURE
            && launch.parts == 0
            && !self.view.opened.filter.selects_all()
            && self.view.opened.work[key.0].hidden.get(key.1) > 0;
        let is_selected = is_in_selected_range && event.track != NONE && !has_lost_its_work;
        if self.view.range.is_some() && keeps_device_busy(event.kind) {
            let device = self.tracks.get(event.track as usize).map_or(NONE, |track| track.device);
            self.interleaving.add(device, is_selected);
        }
        launch.remaining -= 1;
        if launch.remaining == 0 {
            self.spare_words.push(entry.remove().field_words);
        }
        Some(is_selected)
    }
}
