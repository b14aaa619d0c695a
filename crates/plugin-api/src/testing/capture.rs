//! Events as plain values, and a view of them for an exporter.

use super::state::{intern, well_known_words};
use crate::abi::{RNone, RSlice, RStr, RString, ViewHandle};
use crate::view::{
    Batch, Catalog, Event, NONE, OperationInfo, ProcessInfo, Source, StatisticsRow, TrackInfo,
};
use crate::{Field, Frame, Key, Kind, Result, Shape, Stack, Statistics, TrackRole, Value};
use std::collections::BTreeMap;

/// The pid and thread id that an exporter sees.
const PID: u32 = 100;

/// An event that a collector emitted, or that an exporter is to be given.
#[derive(Clone, Debug, PartialEq)]
pub struct TestEvent {
    /// Its operation's domain.
    pub domain: String,
    /// Its name.
    pub name: String,
    /// What its operation means.
    pub kind: Kind,
    /// How it lies in time.
    pub shape: Shape,
    /// When it began, in nanoseconds.
    pub begin: u64,
    /// When it ended.
    pub end: u64,
    /// The value of a counter, sample or measure.
    pub value: f64,
    /// Its details, by the spelling of their keys.
    pub fields: BTreeMap<String, serde_json::Value>,
    /// Whether it is a span that has not ended.
    pub is_unfinished: bool,
}

impl TestEvent {
    /// A finished span without fields.
    pub fn span(name: &str, kind: Kind, begin: u64, end: u64) -> Self {
        let (domain, name, fields) = ("test".to_owned(), name.to_owned(), BTreeMap::new());
        Self { domain, name, kind, shape: Shape::SPAN, begin, end, value: 0.0, fields, is_unfinished: false }
    }
}

struct Capture<'a> {
    catalog: Catalog<'a>,
    batch: Batch<'a>,
}

impl Source for Capture<'_> {
    fn catalog(&self) -> &Catalog<'_> {
        &self.catalog
    }

    fn scan(&self, visit: &mut dyn FnMut(&Batch) -> bool) -> Result<()> {
        visit(&self.batch);
        Ok(())
    }

    fn statistics(&self) -> Result<Vec<StatisticsRow>> {
        let mut rows = BTreeMap::<_, Statistics>::new();
        for event in
            self.batch.events.iter().filter(|event| matches!(event.shape, Shape::SPAN | Shape::MEASURE))
        {
            let value = if event.shape == Shape::SPAN { event.duration() as f64 } else { event.value };
            rows.entry((event.operation, event.name)).or_default().add(value);
        }
        let row = |((operation, name), statistics): ((_, RStr), _)| StatisticsRow {
            process: 0,
            operation,
            name: name.into(),
            statistics,
        };
        Ok(rows.into_iter().map(row).collect())
    }
}

fn value_of(json: &serde_json::Value) -> Value<'_> {
    let number =
        json.as_u64().map(Value::from).or(json.as_i64().map(Value::from)).or(json.as_f64().map(Value::from));
    number.or(json.as_bool().map(Value::from)).unwrap_or(json.as_str().unwrap_or_default().into())
}

fn track(role: TrackRole, parent: u32) -> TrackInfo<'static> {
    let (id, name, fields) = (PID.into(), "test".into(), RSlice::EMPTY);
    TrackInfo { role, counts_cycles: false, parent, process: 0, device: NONE, id, name, fields }
}

/// Lends a view in which `given` are the events of one thread.
pub fn with_view<R>(given: &[TestEvent], borrower: impl FnOnce(&ViewHandle) -> R) -> R {
    let mut given: Vec<_> = given.iter().collect();
    given.sort_by_key(|event| event.begin);
    let (mut words, mut names, mut operations) = (well_known_words(), Vec::<RString>::new(), Vec::new());
    let mut field =
        |(key, value): (&String, _)| Field::new(Key(intern(&mut words, key.clone())), value_of(value));
    let fields: Vec<Vec<_>> =
        given.iter().map(|event| event.fields.iter().map(&mut field).collect()).collect();

    let mut events = Vec::new();
    for (event, fields) in given.iter().zip(&fields) {
        let name_id = intern(&mut names, event.name.as_str().into());
        events.push(Event {
            begin: event.begin,
            end: event.end,
            id: events.len() as u64 + 1,
            value: event.value,
            name: event.name.as_str().into(),
            fields: fields[..].into(),
            launch: None,
            name_id,
            group: name_id,
            path: NONE,
            track: 1,
            operation: intern(&mut operations, (event.kind, event.domain.as_str(), event.name.as_str())),
            parts: 0,
            stack: Stack::ROOT,
            kind: event.kind,
            shape: event.shape,
            is_unfinished: event.is_unfinished,
            is_detached: false,
        });
    }

    let describe = |(kind, domain, name)| OperationInfo {
        kind,
        domain: RStr::from_str(domain),
        name: RStr::from_str(name),
        fields: RSlice::EMPTY,
    };
    let operations: Vec<_> = operations.into_iter().map(describe).collect();
    let words: Vec<RStr> = words.iter().map(|word| word.as_str().into()).collect();
    let (tracks, frames) =
        ([track(TrackRole::PROCESS, NONE), track(TrackRole::THREAD, 0)], [Frame::default()]);
    let processes = [ProcessInfo {
        pid: PID,
        rank: RNone,
        track: 0,
        host: "test".into(),
        name: "test".into(),
        command: RSlice::EMPTY,
        output_name: RStr::EMPTY,
        fields: RSlice::EMPTY,
    }];
    let catalog = Catalog {
        begin: given.first().map_or(0, |event| event.begin),
        end: given.iter().map(|event| event.end).max().unwrap_or(0),
        processes: processes[..].into(),
        tracks: tracks[..].into(),
        operations: operations[..].into(),
        frames: frames[..].into(),
        words: words[..].into(),
        fields: RSlice::EMPTY,
    };
    let batch = Batch { events: events[..].into(), groups: names[..].into(), paths: RSlice::EMPTY };
    borrower(&ViewHandle::new(&Capture { catalog, batch }))
}
