//! pprof's format: a gzipped `perftools.profiles.Profile`, written a field at a time.

use crate::profile::{Level, Profile, Subject, Total};
use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;
use prost::Message;
use std::io::{self, Write};

/// Messages of one type that follow each other read as one, with their lists joined.
#[derive(Message)]
struct Part {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "10")]
    duration: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Clone, Message)]
struct Label {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "5")]
    file: u64,
    /// Keeps pprof from looking for the file.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, optional, tag = "4")]
    line: Option<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32, tag = "2")]
    number: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

/// Gives each thing its number, and adds it to the part that is being filled when it is new.
#[derive(Default)]
struct Tables {
    part: Part,
    strings: HashMap<String, u64>,
    mappings: HashMap<u64, u64>,
    functions: HashMap<(u64, u64), u64>,
    locations: HashMap<(u64, u64, u64, u32), u64>,
}

/// The number of `key`, from 1. A new one is given to `define`.
fn number<K: Eq + std::hash::Hash>(table: &mut HashMap<K, u64>, key: K, define: impl FnOnce(u64)) -> u64 {
    let next = table.len() as u64 + 1;
    *table.entry(key).or_insert_with(|| {
        define(next);
        next
    })
}

impl Tables {
    fn string(&mut self, text: &str) -> u64 {
        number(&mut self.strings, text.into(), |_| self.part.strings.push(text.into())) - 1
    }

    fn location(&mut self, level: &Level) -> u64 {
        let (name, file, module) =
            (self.string(&level.name), self.string(level.file), self.string(level.module));
        let Part { mappings, functions, locations, .. } = &mut self.part;
        let mapping = number(&mut self.mappings, module, |id| {
            mappings.push(Mapping { id, file: module, has_functions: true })
        });
        let function =
            number(&mut self.functions, (name, file), |id| functions.push(Function { id, name, file }));
        let line = Some(Line { function, number: level.line });
        number(&mut self.locations, (mapping, level.offset, function, level.line), |id| {
            locations.push(Location { id, mapping, address: level.offset, line });
        })
    }

    /// What `pprof -tagfocus` can select by.
    fn labels(&mut self, profile: &Profile, track: u32) -> Vec<Label> {
        let (tracks, processes) = (&profile.catalog.tracks, &profile.catalog.processes);
        let Some(track) = tracks.get(track as usize) else { return Vec::new() };
        let process = processes.get(track.process as usize);
        let labels = [
            ("process", process.map(|process| process.name.to_string())),
            ("pid", process.map(|process| process.pid.to_string())),
            ("rank", process.and_then(|process| Some(process.rank.into_option()?.to_string()))),
            ("device", tracks.get(track.device as usize).map(|device| device.name.to_string())),
            (if profile.subject == Subject::Cpu { "thread" } else { "stream" }, Some(track.name.to_string())),
        ];
        let known =
            labels.into_iter().filter_map(|(key, text)| Some((key, text.filter(|text| !text.is_empty())?)));
        known.map(|(key, text)| Label { key: self.string(key), text: self.string(&text) }).collect()
    }
}

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut out = GzEncoder::new(out, Compression::fast());
    let mut tables = Tables::default();
    tables.string("");
    let (count, time) =
        if profile.subject == Subject::Cpu { ("samples", "cpu") } else { ("dispatches", "gpu") };
    let types = [(count, "count"), (time, "nanoseconds")];
    tables.part.sample_types =
        types.map(|(name, unit)| ValueType { name: tables.string(name), unit: tables.string(unit) }).into();
    tables.part.duration = profile.catalog.end.saturating_sub(profile.catalog.begin);

    let (mut location_of, mut labels_of) = (vec![None; profile.levels.len()], HashMap::default());
    for totals in profile.totals.chunks(1024) {
        for &Total { stack, track, count, nanoseconds } in totals {
            let location = |level: u32| {
                *location_of[level as usize]
                    .get_or_insert_with(|| tables.location(&profile.levels[level as usize]))
            };
            let locations = profile.levels_of(stack).map(location).collect();
            let labels = labels_of.entry(track).or_insert_with(|| tables.labels(profile, track)).clone();
            tables.part.samples.push(Sample { locations, values: vec![count, nanoseconds], labels });
        }
        out.write_all(&std::mem::take(&mut tables.part).encode_to_vec())?;
    }
    out.try_finish()
}
