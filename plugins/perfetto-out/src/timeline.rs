//! Lays events out on tracks. Perfetto nests whatever overlaps on one track, so what must not nest goes aside.

use crate::proto::{Output, event};
use crate::samples::Samples;
use crate::sequence::{LATEST, Place, Sequence, Shared, flow_at_end};
use crate::tracks::{Tracks, uuid_of};
use foldhash::HashMap;
use rocprof_rs_plugin_api::view::{Catalog, Event};
use rocprof_rs_plugin_api::{Field, Key, Shape, TrackRole};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::num::NonZeroU64;

/// Perfetto drops the slices below a certain depth, which is 255 in some versions.
const DEPTH_OF_A_TRACK: usize = 250;
const INTERNED_NAMES: usize = 1 << 20;

pub struct Timeline<'a> {
    pub out: Output,
    pub events: u64,
    shared: Shared<'a>,
    tracks: Tracks<'a>,
    /// By track.
    rows: Vec<Option<Box<Row>>>,
    samples: Option<Samples<'a>>,
}

/// The state of one of the catalog's tracks.
struct Row {
    sequence: Sequence,
    nests: bool,
    /// What to add to its times.
    offset: u64,
    /// The spans whose ends are still to be written, outermost first.
    open: Vec<OpenSpan>,
    /// The uuids of the tracks that continue it downwards.
    deeper: Vec<u64>,
    /// The tracks beside it: when each becomes free, and its uuid.
    beside: BinaryHeap<Reverse<(u64, u64)>>,
    counters: HashMap<Box<str>, u64>,
}

#[derive(Clone, Copy)]
struct OpenSpan {
    end: u64,
    is_unfinished: bool,
    flow: Option<NonZeroU64>,
}

impl<'a> Timeline<'a> {
    pub fn new(catalog: &'a Catalog<'a>) -> Self {
        let mut out = Output::default();
        let tracks = Tracks::new(catalog, &mut out);
        let shared = Shared { catalog, name_budget: INTERNED_NAMES, next_sequence: 0 };
        let rows = catalog.tracks.iter().map(|_| None).collect();
        Self { out, events: 0, shared, tracks, rows, samples: None }
    }

    #[inline]
    pub fn add(&mut self, event: &Event) {
        if event.shape == Shape::MEASURE {
            return;
        }
        self.events += 1;
        let Self { out, shared, tracks, .. } = self;
        if event.shape == Shape::SAMPLE {
            tracks.describe(out, event.track);
            let samples = self.samples.get_or_insert_with(|| Samples::new(out, shared));
            return samples.add(out, shared.catalog, event, tracks.pid_and_tid(event.track));
        }
        let row = self.rows[event.track as usize].get_or_insert_with(|| Row::new(out, shared, tracks, event));
        let [begin, end] = [event.begin, event.end].map(|time| time.saturating_add(row.offset).min(LATEST));
        row.close_until(out, begin);

        match event.shape {
            Shape::COUNTER => row.counter(out, shared.catalog, tracks, event, begin),
            Shape::SPAN if event.is_detached || !row.has_room_until(end) => {
                let uuid = row.free_track_beside(out, tracks, event, begin, end);
                row.sequence.begin(
                    out,
                    shared,
                    Place::Other { time: begin, uuid },
                    event::SLICE_BEGIN,
                    event,
                );
                if !event.is_unfinished {
                    row.sequence.end(out, Place::Other { time: end, uuid }, flow_at_end(event));
                }
            }
            Shape::SPAN => {
                let place = row.next_place(out, tracks, event.track, begin);
                row.sequence.begin(out, shared, place, event::SLICE_BEGIN, event);
                row.open.push(OpenSpan { end, is_unfinished: event.is_unfinished, flow: flow_at_end(event) });
            }
            _ => {
                let place = row.next_place(out, tracks, event.track, begin);
                row.sequence.begin(out, shared, place, event::INSTANT, event);
            }
        }
    }

    /// Closes all spans but the unfinished ones, which Perfetto then shows as such.
    pub fn finish(&mut self) {
        for row in self.rows.iter_mut().flatten() {
            let unfinished = row.open.iter().take_while(|span| span.is_unfinished).count();
            while row.open.len() > unfinished {
                row.close_innermost(&mut self.out);
            }
        }
    }
}

impl Row {
    #[cold]
    fn new(out: &mut Output, shared: &mut Shared, tracks: &mut Tracks, first: &Event) -> Box<Self> {
        tracks.describe(out, first.track);
        let info = &shared.catalog.tracks[first.track as usize];
        // Cycles have no place on the timeline; they are drawn from its start.
        let offset = if info.counts_cycles { shared.catalog.begin } else { 0 };
        Box::new(Self {
            nests: !matches!(info.role, TrackRole::QUEUE | TrackRole::DEVICE),
            sequence: Sequence::for_track(out, shared, uuid_of(first.track)),
            offset,
            open: Vec::new(),
            deeper: Vec::new(),
            beside: BinaryHeap::new(),
            counters: HashMap::default(),
        })
    }

    #[inline(always)]
    fn close_until(&mut self, out: &mut Output, time: u64) {
        // An unfinished span ends with the last sign of life, which may be an event within it.
        while self.open.last().is_some_and(|span| span.end + u64::from(span.is_unfinished) <= time) {
            self.close_innermost(out);
        }
    }

    #[inline(always)]
    fn close_innermost(&mut self, out: &mut Output) {
        if let Some(span) = self.open.pop() {
            self.sequence.end(out, self.place(span.end), span.flow);
        }
    }

    #[inline(always)]
    fn has_room_until(&self, end: u64) -> bool {
        self.open.last().is_none_or(|outer| self.nests && end <= outer.end)
    }

    /// The place just within the open spans.
    #[inline(always)]
    fn place(&self, time: u64) -> Place {
        match self.open.len() / DEPTH_OF_A_TRACK {
            0 => Place::Own(time),
            floor => Place::Other { time, uuid: self.deeper[floor - 1] },
        }
    }

    #[inline(always)]
    fn next_place(&mut self, out: &mut Output, tracks: &mut Tracks, track: u32, time: u64) -> Place {
        if self.open.len() == (self.deeper.len() + 1) * DEPTH_OF_A_TRACK {
            self.deeper.push(tracks.under(out, track, &format!("from depth {}", self.open.len())));
        }
        self.place(time)
    }

    fn free_track_beside(
        &mut self,
        out: &mut Output,
        tracks: &mut Tracks,
        span: &Event,
        begin: u64,
        end: u64,
    ) -> u64 {
        let uuid = match self.beside.peek() {
            Some(&Reverse((free_from, uuid))) if free_from <= begin => {
                self.beside.pop();
                uuid
            }
            _ => tracks.beside(out, span.track),
        };
        if !span.is_unfinished {
            self.beside.push(Reverse((end, uuid)));
        }
        uuid
    }

    fn counter(
        &mut self,
        out: &mut Output,
        catalog: &Catalog,
        tracks: &mut Tracks,
        event: &Event,
        time: u64,
    ) {
        let uuid = self.counters.get(event.name.as_str()).copied().unwrap_or_else(|| {
            let of_operation =
                || Field::find(&catalog.operations[event.operation as usize].fields, Key::UNIT);
            let unit = event.field(Key::UNIT).or_else(of_operation).and_then(|unit| unit.as_str());
            let uuid = tracks.counter(out, event.track, &event.name, unit);
            self.counters.insert(event.name.as_str().into(), uuid);
            uuid
        });
        self.sequence.track_event(out, Place::Other { time, uuid }, event::COUNTER, |_, out| {
            out.fixed(event::DOUBLE_COUNTER_VALUE, event.value.to_bits());
        });
    }
}
