//! A sequence of packets, which share a clock, a default track and interned text.

use crate::proto::{Output, annotation, clock, defaults, event, interned, packet};
use foldhash::HashMap;
use rocprof_rs_plugin_api::view::{Catalog, Event, NONE};
use rocprof_rs_plugin_api::{Field, Key, Kind, Value};
use std::num::NonZeroU64;

/// Perfetto's times have a sign.
pub const LATEST: u64 = i64::MAX as u64;

/// Where and when a packet's event lies.
#[derive(Clone, Copy)]
pub enum Place {
    /// On the sequence's own track.
    Own(u64),
    /// On the track with this uuid.
    Other { time: u64, uuid: u64 },
}

/// The numbers that one sequence has given to the entries of a table.
#[derive(Default)]
struct Interned {
    iids: HashMap<u32, u32>,
    /// Some of those entries, each in the slot that its key gives. No iid is 0.
    recent: [(u32, u32); 16],
}

impl Interned {
    #[inline(always)]
    fn get(&mut self, key: u32) -> Option<u32> {
        let recent = &mut self.recent[key as usize % 16];
        if recent.0 != key || recent.1 == 0 {
            *recent = (key, *self.iids.get(&key)?);
        }
        Some(recent.1)
    }

    fn add(&mut self, key: u32) -> u32 {
        let iid = self.iids.len() as u32 + 1;
        self.iids.insert(key, iid);
        iid
    }
}

/// What all sequences share.
pub struct Shared<'a> {
    pub catalog: &'a Catalog<'a>,
    /// How many more event names may be interned. The rest are written out each time, which bounds memory.
    pub name_budget: usize,
    pub next_sequence: u32,
}

pub struct Sequence {
    id: u32,
    /// The reading of its incremental clock.
    time: u64,
    names: Interned,
    /// By operation.
    categories: Interned,
    keys: Interned,
}

impl Sequence {
    /// `more_defaults` adds to its `TracePacketDefaults`.
    pub fn open(out: &mut Output, shared: &mut Shared, more_defaults: impl FnOnce(&mut Output)) -> Self {
        shared.next_sequence += 1;
        // Perfetto draws every clock snapshot, so all of them are kept at the very start.
        let (id, time) = (shared.next_sequence, shared.catalog.begin.min(LATEST));
        out.packet(|out| {
            out.number(packet::SEQUENCE_ID, id);
            out.number(packet::SEQUENCE_FLAGS, packet::STATE_CLEARED);
            out.message(packet::DEFAULTS, |out| {
                out.number(defaults::CLOCK_ID, clock::OF_SEQUENCE);
                more_defaults(out);
            });
            out.message(packet::CLOCK_SNAPSHOT, |out| {
                for id in [clock::BOOTTIME, clock::OF_SEQUENCE] {
                    out.message(clock::CLOCKS, |out| {
                        out.number(clock::ID, id);
                        out.number(clock::TIMESTAMP, time);
                        out.number(clock::IS_INCREMENTAL, id == clock::OF_SEQUENCE);
                    });
                }
            });
        });
        Self {
            id,
            time,
            names: Interned::default(),
            categories: Interned::default(),
            keys: Interned::default(),
        }
    }

    pub fn for_track(out: &mut Output, shared: &mut Shared, uuid: u64) -> Self {
        Self::open(out, shared, |out| {
            out.message(defaults::TRACK_EVENT, |out| out.number(defaults::TRACK_UUID, uuid));
        })
    }

    /// Begins a packet's fields. The incremental clock cannot go back, so an earlier time is given in full.
    #[inline(always)]
    pub fn stamp(&mut self, out: &mut Output, time: u64) {
        out.number(packet::SEQUENCE_ID, self.id);
        if time >= self.time {
            out.number(packet::TIMESTAMP, time - self.time);
            self.time = time;
        } else {
            out.number(packet::TIMESTAMP, time);
            out.number(packet::CLOCK_ID, clock::BOOTTIME);
        }
    }

    #[inline(always)]
    pub fn track_event(
        &mut self,
        out: &mut Output,
        place: Place,
        kind: u32,
        body: impl FnOnce(&mut Self, &mut Output),
    ) {
        out.packet(
            #[inline(always)]
            |out| {
                let (Place::Own(time) | Place::Other { time, .. }) = place;
                self.stamp(out, time);
                out.message(
                    packet::TRACK_EVENT,
                    #[inline(always)]
                    |out| {
                        out.number(event::TYPE, kind);
                        if let Place::Other { uuid, .. } = place {
                            out.number(event::TRACK_UUID, uuid);
                        }
                        body(self, out);
                    },
                );
            },
        );
    }

    #[inline(always)]
    pub fn end(&mut self, out: &mut Output, place: Place, flow: Option<NonZeroU64>) {
        self.track_event(out, place, event::SLICE_END, |_, out| {
            flow.inspect(|flow| out.fixed(event::FLOW_ID, flow.get()));
        });
    }

    /// Writes an instant, or the beginning of a span.
    #[inline(always)]
    pub fn begin(&mut self, out: &mut Output, shared: &mut Shared, place: Place, kind: u32, event: &Event) {
        let name = match event.name_id {
            NONE => None,
            id => self.names.get(id).or_else(|| self.intern_name(out, shared, event)),
        };
        let category = self.categories.get(event.operation).unwrap_or_else(|| {
            let iid = self.categories.add(event.operation);
            let operation = &shared.catalog.operations[event.operation as usize];
            let domain = if operation.domain.is_empty() { operation.name } else { operation.domain };
            self.intern(out, interned::CATEGORIES, iid, &domain);
            iid
        });
        let has_details =
            !event.fields.is_empty() || event.launch.is_some() || event.parts > 0 || event.is_unfinished;
        if has_details {
            self.intern_keys(out, shared.catalog, event);
        }
        self.track_event(
            out,
            place,
            kind,
            #[inline(always)]
            |sequence, out| {
                out.number(event::CATEGORY_IID, category);
                match name {
                    Some(iid) => out.number(event::NAME_IID, iid),
                    None => out.text(event::NAME, &event.name),
                }
                if has_details {
                    sequence.details(out, event);
                }
            },
        );
    }

    #[cold]
    fn intern_name(&mut self, out: &mut Output, shared: &mut Shared, event: &Event) -> Option<u32> {
        shared.name_budget = shared.name_budget.checked_sub(1)?;
        let iid = self.names.add(event.name_id);
        self.intern(out, interned::EVENT_NAMES, iid, &event.name);
        Some(iid)
    }

    fn intern_keys(&mut self, out: &mut Output, catalog: &Catalog, event: &Event) {
        for field in arguments(event) {
            if self.keys.get(field.key.0).is_none() {
                let iid = self.keys.add(field.key.0);
                self.intern(out, interned::ANNOTATION_NAMES, iid, catalog.key_name(field.key));
            }
        }
    }

    #[cold]
    fn intern(&self, out: &mut Output, table: u32, iid: u32, text: &str) {
        self.interned_data(out, |out| out.interned_text(table, iid, text));
    }

    pub fn interned_data<R>(&self, out: &mut Output, body: impl FnOnce(&mut Output) -> R) -> R {
        out.packet(|out| {
            out.number(packet::SEQUENCE_ID, self.id);
            out.message(packet::INTERNED_DATA, body)
        })
    }

    fn details(&mut self, out: &mut Output, event: &Event) {
        for field in arguments(event) {
            out.message(event::ANNOTATION, |out| {
                out.number(annotation::NAME_IID, self.keys.get(field.key.0).unwrap_or_default());
                annotation_value(out, field.value);
            });
        }
        let mut annotate = |name, value| {
            out.message(event::ANNOTATION, |out| {
                out.text(annotation::NAME, name);
                annotation_value(out, value);
            });
        };
        if event.is_unfinished {
            annotate("unfinished", Value::Bool(true));
        }
        // A flow is a chain, so a launch needs one for each of its parts.
        let flow = |part: u32| event.id.rotate_left(24) ^ u64::from(part);
        match event.launch {
            Some(launch) => {
                if event.parts > 1 {
                    annotate("part", launch.part.into());
                }
                if let Some(flow) =
                    Field::find(&event.fields, Key::WAITERS).and_then(|_| flow_to_waits(event.id))
                {
                    out.fixed(event::FLOW_ID, flow.get());
                }
                if launch.is_shown {
                    out.fixed(event::TERMINATING_FLOW_ID, flow(launch.part));
                }
            }
            None => (0..event.parts).for_each(|part| out.fixed(event::FLOW_ID, flow(part))),
        }
    }
}

/// The flow from the work with this id through the barriers that wait for it. It has the last part's number.
fn flow_to_waits(work: u64) -> Option<NonZeroU64> {
    NonZeroU64::new(work.rotate_left(24) ^ 0xff_ffff)
}

/// A barrier may begin before the work that it waits for, and a flow cannot go back. So it is joined to the end.
#[inline(always)]
pub fn flow_at_end(span: &Event) -> Option<NonZeroU64> {
    if span.kind == Kind::BARRIER { flow_to_waits(span.field(Key::WAITS_FOR)?.as_u64()?) } else { None }
}

/// The fields of an event and of its launch. Of those with one key, only the one that counts.
fn arguments<'a>(event: &Event<'a>) -> impl Iterator<Item = &'a Field<'a>> + use<'a> {
    let own = event.fields.as_slice();
    let inherited = event.launch.map_or(&[][..], |launch| launch.fields.as_slice());
    let all = inherited.iter().chain(own);
    // A set of the keys, which may take two for one, spares most events the search.
    let mut seen = 0u64;
    let may_repeat = all.clone().any(|field| {
        let before = seen;
        seen |= 1 << (field.key.0 % 64);
        seen == before
    });
    all.clone().enumerate().filter_map(move |(index, field)| {
        let is_replaced = may_repeat && all.clone().skip(index + 1).any(|later| later.key == field.key);
        (!is_replaced && field.key != Key::WORK_EXPECTED).then_some(field)
    })
}

fn annotation_value(out: &mut Output, value: Value) {
    match value {
        Value::Unsigned(number) => out.number(annotation::UNSIGNED, number),
        Value::Signed(number) => out.number(annotation::SIGNED, number as u64),
        Value::Float(number) => out.fixed(annotation::DOUBLE, number.to_bits()),
        Value::Address(address) => out.number(annotation::POINTER, address),
        Value::Bool(truth) => out.number(annotation::BOOL, truth),
        Value::Text(text) => out.text(annotation::STRING, &text),
        Value::Bytes(bytes) => out.text(annotation::STRING, &String::from_utf8_lossy(&bytes)),
    }
}
