//! Makes events of items, which must come in order of time: gives each its ranges, and work its launch.

use super::CaptureView;
use super::helpers::Helpers;
use super::index::{is_kernel, is_part, keeps_device_busy};
use super::interleaving::Interleaving;
use super::item::{Decoded, Detail, Item, flag};
use super::names::{Label, Names};
use super::nesting::Nesting;
use super::references::{References, Referent, replace};
use super::text::escape;
use super::writer::{OperationRef, Writer};
use bumpalo::Bump;
use foldhash::HashMap;
use rocprof_rs_capture::format::Fields;
use rocprof_rs_plugin_api::view::{Event, LaunchInfo, NONE, TrackInfo};
use rocprof_rs_plugin_api::{Field, Key, Kind, Shape, Stack, TrackRole};
use std::collections::hash_map::Entry;
use std::ops::Range;

/// A chunk that is ready to be merged with others.
#[derive(Default)]
pub struct Run {
    pub writer: usize,
    /// With its items in order of time.
    pub decoded: Decoded,
    /// For each of its texts, a part of `text`.
    labels: Vec<(Range<u32>, Label)>,
    text: String,
}

/// A launch, some of whose work is still to come.
struct InFlight {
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

/// A launch, by its writer and origin.
pub type LaunchKey = (usize, u64);

pub enum Outcome {
    Done,
    /// The item is work that seems to begin before its launch, which has yet to come.
    TooEarly(LaunchKey),
    /// The item is a launch that has work.
    Launched(LaunchKey),
}

pub struct Joiner<'v> {
    view: &'v CaptureView,
    tracks: &'v [TrackInfo<'v>],
    pub names: Names<'v>,
    /// By track.
    nestings: Vec<Nesting>,
    helpers: Helpers,
    in_flight: HashMap<LaunchKey, InFlight>,
    references: References,
    spare_words: Vec<Vec<u64>>,
    last_id: u64,
    pub interleaving: Interleaving,
}

impl<'v> Joiner<'v> {
    pub fn new(view: &'v CaptureView) -> Self {
        let tables = view.tables.borrow_dependent();
        Self {
            view,
            tracks: tables.catalog.tracks.as_slice(),
            names: Names::new(&tables.words, &tables.word_ids, view.counters.as_ref()),
            nestings: tables.catalog.tracks.iter().map(|_| Nesting::default()).collect(),
            helpers: Helpers::new(&tables.catalog.tracks, tables.catalog.processes.len()),
            in_flight: HashMap::default(),
            references: References::default(),
            spare_words: Vec::new(),
            last_id: 0,
            interleaving: Interleaving::default(),
        }
    }

    /// Sorts a freshly decoded run and labels its texts.
    pub fn prepare(&mut self, run: &mut Run) {
        let Run { writer, decoded, labels, text } = run;
        if !decoded.items.is_sorted_by(|first, second| first.begin < second.begin) {
            // Work is dated by its device and its measures by their writer. Apart, each is in order already.
            decoded.items.sort_by_key(|item| item.shape == Shape::MEASURE);
            decoded.items.sort_by_key(|item| (item.begin, !item.end));
        }
        labels.clear();
        text.clear();
        let mut previous = None;
        for stored in &decoded.texts {
            // Only pushed text is stored once for a chunk, but other events repeat theirs too.
            let same = Some((stored.operation, decoded.bytes(stored)));
            if std::mem::replace(&mut previous, same) == same {
                labels.extend_from_within(labels.len() - 1..);
                continue;
            }
            let name = escape(decoded.bytes(stored));
            let operation = self.view.opened.writers[*writer].operation(stored.operation);
            let label = self.names.text(&name, operation.is_named_by_program());
            labels.push((text.len() as u32..(text.len() + name.len()) as u32, label));
            text.push_str(&name);
        }
    }

    /// Adds the item's event to `events`, if it is shown.
    #[inline(always)]
    pub fn join<'a>(
        &mut self,
        run: &'a Run,
        writer: &Writer,
        item: &Item,
        arena: &'a Bump,
        events: &mut Vec<Event<'a>>,
    ) -> Outcome
    where
        'v: 'a,
    {
        let operation = writer.operation(item.operation);
        let is_admitted = self.view.opened.filter.admits(writer, &run.decoded, item);
        if !is_admitted && item.is(flag::WORK) {
            return Outcome::Done;
        }
        let (name, label) = if item.is(flag::TEXT) {
            let (bytes, label) = &run.labels[item.name as usize];
            (&run.text[bytes.start as usize..bytes.end as usize], *label)
        } else if self.view.truncates_kernels && self.is_named_after_kernel(operation.kind, item) {
            self.names.truncated(item.name)
        } else {
            self.names.word(
                if item.name == NONE { operation.name } else { item.name },
                operation.is_named_by_program(),
            )
        };
        events.push(Event {
            begin: item.begin,
            end: item.end,
            id: self.last_id + 1,
            value: 0.0,
            name: name.into(),
            fields: Default::default(),
            launch: None,
            name_id: label.name_id,
            group: label.group,
            path: NONE,
            track: item.track,
            operation: operation.index,
            parts: 0,
            stack: Stack::ROOT,
            kind: operation.kind,
            shape: item.shape,
            is_unfinished: item.is(flag::UNFINISHED),
            is_detached: item.is(flag::DETACHED),
        });
        let Some(event) = events.last_mut() else { return Outcome::Done };
        let (is_selected, outcome) = match run.decoded.detail(item) {
            None => (self.nest(event, item), Outcome::Done),
            Some(detail) => {
                self.add_detail(event, operation, writer, &run.decoded, detail, arena);
                self.link(event, run, item, detail, is_admitted, arena)
            }
        };
        if is_admitted && is_selected {
            self.last_id = self.last_id.max(event.id);
            let length = event.duration();
            [event.begin, event.end] = self.view.opened.filter.cut(item, event.begin, event.end);
            if event.duration() < length && matches!(event.kind, Kind::COPY | Kind::FILL) {
                keep_rate(event, length, arena);
            }
            if operation.tracker != NONE && event.shape == Shape::SPAN {
                let measure = self.measure_of(event, operation.tracker, length);
                events.push(measure);
            }
        } else {
            events.pop();
        }
        outcome
    }

    /// The value that a span gives its operation's tracker, on the thread that launched it.
    #[inline]
    fn measure_of<'a>(&mut self, span: &Event<'a>, tracker: u32, length: u64) -> Event<'a> {
        self.last_id += 1;
        Event {
            end: span.begin,
            id: self.last_id,
            value: length as f64,
            fields: Default::default(),
            track: span.launch.map_or(span.track, |launch| launch.track),
            operation: tracker,
            parts: 0,
            kind: Kind::TRACKER,
            shape: Shape::MEASURE,
            is_unfinished: false,
            is_detached: false,
            ..*span
        }
    }

    /// So is a tracker's value for some device work, if its name is a function's signature.
    fn is_named_after_kernel(&self, kind: Kind, item: &Item) -> bool {
        match kind {
            _ if item.name == NONE => false,
            Kind::TRACKER => item.is(flag::WORK) && self.names.is_signature(item.name),
            _ => is_kernel(kind),
        }
    }

    fn add_detail<'a>(
        &mut self,
        event: &mut Event<'a>,
        operation: OperationRef,
        writer: &Writer,
        decoded: &'a Decoded,
        detail: &Detail,
        arena: &'a Bump,
    ) {
        (event.value, event.stack) = (detail.value, detail.stack);
        let (fields, name) = convert(writer, decoded.field_words(detail), arena);
        event.fields = fields.into();
        if let Some(name) = name {
            let label = self.names.text(name, operation.is_named_by_program());
            (event.name, event.name_id, event.group) = (name.into(), label.name_id, label.group);
        }
    }

    /// Gives the event its path. Returns whether the selection's range keeps it.
    #[inline(always)]
    fn nest(&mut self, event: &mut Event, item: &Item) -> bool {
        let is_range = event.kind == Kind::RANGE && event.shape == Shape::SPAN;
        let adopted = self.helpers.adopt(event, &mut self.nestings);
        let Some(nesting) = self.nestings.get_mut(event.track as usize) else { return false };
        let nests = !matches!(self.tracks[event.track as usize].role, TrackRole::QUEUE | TrackRole::DEVICE);
        nesting.advance(event.begin);
        event.is_detached |= !nesting.has_room_until(event.end);
        if event.is_detached && is_range {
            nesting.make_room_for_detached(event.end);
        }
        if is_range {
            nesting.make_room_if_deep(event.end);
        }
        event.path = if is_range { self.names.path(nesting.path(), event.group) } else { nesting.path() };
        if let Some((path, is_selected)) = adopted {
            event.path = path;
            nesting.selected_until = nesting.selected_until.max(if is_selected { event.end } else { 0 });
        }
        if event.shape == Shape::SPAN && nests && !event.is_detached {
            nesting.enter(event.end, event.path);
        } else if is_range && nests && (item.is(flag::STOPPED_AT_HOME) || !item.is(flag::DETACHED)) {
            nesting.enter_detached(event.end, event.path);
        }
        let Some(range) = &self.view.range else { return true };
        if event.shape == Shape::COUNTER {
            return range.period.contains(&event.begin);
        }
        let is_match = is_range && range.glob.matches(&event.name);
        if is_match {
            nesting.selected_until = nesting.selected_until.max(event.end);
        }
        is_match || event.begin < nesting.selected_until
    }

    /// Like [`nest`](Self::nest), for an event that may be a launch or its work.
    fn link<'a>(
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

/// What a selection has left of a copy of `length` moves its share of the bytes.
#[cold]
fn keep_rate<'a>(copy: &mut Event<'a>, length: u64, arena: &'a Bump) {
    if let Some(bytes) = copy.field(Key::BYTES).and_then(|bytes| bytes.as_u64()) {
        let share = u128::from(bytes) * u128::from(copy.duration()) / u128::from(length);
        copy.fields = replace(arena, &copy.fields, Key::BYTES, Some(share as u64)).into();
    }
}

/// Stored fields as the view gives them, and apart from them the text that replaces the event's name.
#[inline]
fn convert<'a>(
    writer: &Writer,
    words: [&'a [u64]; 2],
    arena: &'a Bump,
) -> (&'a [Field<'a>], Option<&'a str>) {
    let mut name = None;
    let mut fields =
        bumpalo::collections::Vec::with_capacity_in((words[0].len() + words[1].len()).min(32), arena);
    for mut rest in words.map(Fields) {
        loop {
            while let Some((key, number)) = rest.next_small() {
                fields.push(Field::new(writer.key(key), number));
            }
            match rest.next() {
                Some(stored) if stored.key == Key::NAME => {
                    name = writer.field(arena, stored).value.as_str().or(name)
                }
                Some(stored) => fields.push(writer.field(arena, stored)),
                None => break,
            }
        }
    }
    (fields.into_bump_slice(), name)
}
