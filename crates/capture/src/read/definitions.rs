//! A process's definitions, gathered. After damage any of them may be missing, or refer to one that is.

use super::{Chunk, Loader};
use crate::clock::Point;
use crate::format::*;
use rocprof_rs_plugin_api::{Key, Kind, Name, Severity, Stack, Track, TrackRole};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Definitions {
    /// The process's own names, kinds and keys. Those of [`Name::well_known`] are not here.
    pub names: BTreeMap<u32, Box<[u8]>>,
    pub operations: BTreeMap<u16, OperationDef>,
    /// A track's parent has a lower number.
    pub tracks: BTreeMap<u32, TrackDef>,
    /// In the order given.
    pub labels: Vec<Label>,
    /// A frame's caller has a lower number.
    pub frames: BTreeMap<u32, FrameDef>,
    pub notes: Vec<Note>,
    /// In order of time.
    pub edges: Vec<Edge>,
    pub(super) points: Vec<Point>,
    domains: Vec<u8>,
}

pub struct OperationDef {
    pub domain: String,
    pub name: String,
    pub kind: Kind,
    pub fields: FieldBuf,
}

pub struct TrackDef {
    pub role: TrackRole,
    pub counts_cycles: bool,
    pub parent: Track,
    pub id: u64,
    pub name: Box<[u8]>,
    /// Those of all its definitions, in order.
    pub fields: FieldBuf,
}

pub struct Label {
    pub key: Key,
    pub value: u64,
    pub name: Box<[u8]>,
}

pub struct FrameDef {
    pub caller: Stack,
    pub line: u32,
    pub offset: u64,
    pub function: String,
    pub file: String,
    pub module: String,
}

pub struct Note {
    pub severity: Severity,
    pub plugin: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub time: u64,
    pub is_on: bool,
    pub scope: EdgeScope,
}

fn string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Definitions {
    pub(super) fn read(chunks: &[Chunk], problems: &mut Vec<String>) -> (Option<Identity>, Self) {
        let (mut identity, mut definitions) = (None, Self::default());
        let (mut loader, mut words) = (Loader::default(), Vec::new());
        for chunk in chunks {
            problems.extend(loader.load(chunk, &mut words).err());
            for (head, body) in Splitter::new(&words).filter(|(head, _)| head.tag() == tag::DEFINITION) {
                match Definition::decode(head.operation(), Fields(body)) {
                    Some(Definition::Process(found)) => identity = Some(found),
                    Some(definition) => definitions.add(definition),
                    None => {}
                }
            }
        }
        (identity, definitions)
    }

    fn add(&mut self, definition: Definition) {
        match definition {
            Definition::Name { id, text } if id.0 >= Name::FIRST_FREE => {
                drop(self.names.insert(id.0, text.into()))
            }
            Definition::Operation { id, domain_id, domain, name, kind, fields }
                if usize::from(id) < MOST_OPERATIONS =>
            {
                self.domains.resize(self.domains.len().max(usize::from(id) + 1), 0);
                self.domains[usize::from(id)] = domain_id;
                let operation = OperationDef {
                    domain: string(domain),
                    name: string(name),
                    kind,
                    fields: fields.to_buf(),
                };
                self.operations.insert(id, operation);
            }
            Definition::Track { id, role, counts_cycles, parent, number, name, fields }
                if parent.0 < id.0 =>
            {
                let fresh = TrackDef {
                    role,
                    counts_cycles,
                    parent,
                    id: number,
                    name: [].into(),
                    fields: FieldBuf::default(),
                };
                let track = self.tracks.entry(id.0).or_insert(fresh);
                track.fields.0.extend(fields.0);
                if !name.is_empty() {
                    track.name = name.into();
                }
            }
            Definition::Label { key, value, name } => {
                self.labels.push(Label { key, value, name: name.into() })
            }
            Definition::Frame { id, caller, line, offset, function, file, module } if caller.0 < id.0 => {
                let [function, file, module] = [function, file, module].map(string);
                self.frames.insert(id.0, FrameDef { caller, line, offset, function, file, module });
            }
            Definition::Note { severity, plugin, text } => {
                self.notes.push(Note { severity, plugin: string(plugin), text: string(text) });
            }
            Definition::Edge { time, is_on, scope } => self.edges.push(Edge { time, is_on, scope }),
            Definition::Calibration(point) => self.points.push(point),
            _ => {}
        }
    }

    #[inline(always)]
    pub(super) fn domain_of(&self, operation: u16) -> u8 {
        self.domains.get(usize::from(operation)).copied().unwrap_or(0)
    }

    pub(super) fn counts_cycles(&self, track: Track) -> bool {
        self.tracks.get(&track.0).is_some_and(|track| track.counts_cycles)
    }
}
