//! Puts waves, their states and occupancy on the capture's timeline, on tracks that count shader cycles.

use anyhow::Result;
use foldhash::HashMap;
use rocprof_rs_plugin_api::{
    self as api, Field, Key, Kind, Name, Operation, Resolve, Resolver, Track, TrackRole, TrackSpec,
};

use crate::code::Listing;
use crate::decode::{CounterSample, Occupancy, Pc, Sink, Slot, State, WavePart};
use crate::decoding::{Consumer, DecodedStream, decode_all};
use crate::options::{Format, Options};
use crate::raw::{Dispatch, RawTraces};
use crate::starts::Starts;

const DOMAIN: &str = "thread_trace";

#[derive(Clone, Copy)]
struct Events {
    wave: Operation,
    states: [Option<Operation>; State::COUNT],
    occupancy: Operation,
    counter: Operation,
    begin_cycle: Key,
    instructions: Key,
    context_switches: Key,
}

/// The resolver. Each dispatch is drawn after the one before, although the clocks of all begin near 0:
/// readers of the capture keep in memory whatever overlaps in time.
pub struct Timeline {
    events: Events,
    starts: Starts,
}

impl Resolver for Timeline {
    fn resolve(job: &Resolve) -> Result<()> {
        let options: Options = api::options()?;
        let traces = RawTraces::open([job.attachments()], &options)?;
        if options.formats.contains(&Format::Pftrace) && !traces.dispatches.is_empty() {
            let timeline = Self { events: Events::new(), starts: Starts::measure(&traces) };
            let progress = |done, total| api::progress("Decoding thread traces", done, total);
            // The exporter decodes the same streams, and it is the one that tells of their problems.
            let _ = decode_all(&traces, &timeline, &progress);
        }
        Ok(())
    }
}

impl Events {
    fn new() -> Self {
        let mut states = [None; State::COUNT];
        for state in State::LIVE {
            states[state as usize] = Some(Operation::new(DOMAIN, state.name(), Kind::DETAIL));
        }
        Self {
            wave: Operation::new(DOMAIN, "wave", Kind::DETAIL),
            states,
            occupancy: Operation::with_fields(
                DOMAIN,
                "occupancy",
                Kind::DETAIL,
                &[Field::new(Key::UNIT, "waves")],
            ),
            counter: Operation::new(DOMAIN, "counter", Kind::DETAIL),
            begin_cycle: Key::new("begin_cycle"),
            instructions: Key::new("instructions"),
            context_switches: Key::new("context_switches"),
        }
    }
}

impl Consumer for Timeline {
    type Sink<'a> = EngineEvents<'a>;

    fn sink<'a>(
        &self,
        dispatch: &Dispatch,
        engine: u32,
        listing: &'a Listing<'a>,
    ) -> Result<EngineEvents<'a>> {
        let group = lane(Track::CURRENT, dispatch.id, &format!("Thread trace, {}", dispatch.label()));
        Ok(EngineEvents {
            events: self.events,
            start: self.starts.of(dispatch),
            listing,
            track: lane(group, engine.into(), &format!("Shader engine {engine}")),
            resident: 0,
            rows: HashMap::default(),
            kernels: HashMap::default(),
            counters: HashMap::default(),
        })
    }

    fn finish(&self, _: &Dispatch, _: &Listing, _: Vec<DecodedStream<EngineEvents>>) -> Result<()> {
        Ok(())
    }
}

fn lane(parent: Track, id: u64, name: &str) -> Track {
    TrackSpec::new(TrackRole::LANE, parent, id).named(name).in_cycles().define()
}

/// The track of a wave slot, and how far its current wave has come.
struct Row {
    track: Track,
    elapsed: i64,
    instructions: usize,
}

pub struct EngineEvents<'a> {
    events: Events,
    /// Where the stream's cycle 0 lies on the timeline.
    start: u64,
    listing: &'a Listing<'a>,
    track: Track,
    resident: i32,
    rows: HashMap<Slot, Row>,
    kernels: HashMap<Pc, Name>,
    counters: HashMap<(u8, u8), [Name; 4]>,
}

impl Sink for EngineEvents<'_> {
    fn wave(&mut self, part: &WavePart) {
        let Slot { cu, simd, slot } = part.slot;
        let at = |time| self.start.saturating_add_signed(time);
        let row = self.rows.entry(part.slot).or_insert_with(|| {
            let name = format!("CU {cu} SIMD {simd} slot {slot}");
            Row {
                track: lane(self.track, part.slot.index_in_cu() as u64, &name),
                elapsed: 0,
                instructions: 0,
            }
        });
        row.instructions += part.instructions.len();
        // The wave goes first, so that it lies above a state that is just as long.
        if let Some(end) = part.end {
            let kernel = self
                .kernels
                .entry(part.entry)
                .or_insert_with(|| Name::new(self.listing.kernel_name(part.entry).1));
            let fields = [
                Field::new(self.events.begin_cycle, part.begin),
                Field::new(self.events.instructions, row.instructions),
                Field::new(self.events.context_switches, part.context_switches),
            ];
            self.events
                .wave
                .event()
                .name(*kernel)
                .on(row.track)
                .fields(&fields)
                .span(at(part.begin), at(end));
        }
        // On gfx9 the last state may outlast its wave, but spans have to nest.
        let limit = part.end.unwrap_or(i64::MAX);
        for segment in part.timeline {
            let begin = part.begin.saturating_add(row.elapsed);
            let end = begin.saturating_add(segment.duration).min(limit);
            row.elapsed = row.elapsed.saturating_add(segment.duration);
            if let Some(state) = self.events.states[segment.state as usize].filter(|_| begin < end) {
                state.event().on(row.track).span(at(begin), at(end));
            }
        }
        if part.end.is_some() {
            (row.elapsed, row.instructions) = (0, 0);
        }
    }

    fn occupancy(&mut self, event: Occupancy) {
        if !event.predates_trace {
            self.resident += if event.start { 1 } else { -1 };
            self.events
                .occupancy
                .event()
                .on(self.track)
                .at(self.start.saturating_add_signed(event.time))
                .counter(self.resident.into());
        }
    }

    fn counters(&mut self, CounterSample { time, values, cu, bank }: CounterSample) {
        let name = |index| Name::new(format!("CU {cu} counter {}", usize::from(bank) * values.len() + index));
        let names = self.counters.entry((cu, bank)).or_insert_with(|| std::array::from_fn(name));
        for (&name, value) in names.iter().zip(values) {
            self.events
                .counter
                .event()
                .name(name)
                .on(self.track)
                .at(self.start.saturating_add_signed(time))
                .counter(value.into());
        }
    }
}
