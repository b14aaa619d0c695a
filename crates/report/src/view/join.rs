//! Makes events of items, which must come in order of time: gives each its ranges, and work its launch.

mod launches;

use super::CaptureView;
use super::helpers::Helpers;
use super::interleaving::Interleaving;
use super::item::{Decoded, Detail, Item, flag};
use super::names::{Label, Names};
use super::nesting::Nesting;
use super::references::{References, replace};
use super::text::escape;
use super::work::is_kernel;
use super::writer::{OperationRef, Writer};
use bumpalo::Bump;
use foldhash::HashMap;
use launches::InFlight;
use rocprof_rs_capture::format::Fields;
use rocprof_rs_plugin_api::view::{Event, NONE, TrackInfo};
use rocprof_rs_plugin_api::{Field, Key, Kind, Shape, Stack, TrackRole};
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
