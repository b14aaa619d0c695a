//! Definitions: what events refer to by number, and facts about the process.
//!
//! Each is stored as a list of fields: its own parts in order, with key 0, and then the fields that it carries.

use super::{FieldBuf, Fields, Head, tag};
use crate::clock::{Machine, Point};
use rocprof_rs_plugin_api::{Field, Key, Kind, Name, Severity, Stack, Track, TrackRole, Value};
use serde::{Deserialize, Serialize};

/// Why a process wrote to the capture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProcessRole {
    /// It was profiled.
    #[default]
    Program,
    /// It ran the program, or an importer.
    Launcher,
    /// It resolved raw records. Its times are those of the session's machine.
    Resolver,
}

/// Who a process is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub role: ProcessRole,
    pub pid: u32,
    pub parent_pid: u32,
    pub rank: Option<u32>,
    pub name: String,
    /// With secrets already masked.
    pub command: Vec<String>,
    pub machine: Machine,
}

/// Whom an edge switches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EdgeScope {
    /// Every process of the session. The launcher writes these.
    Session,
    /// This process. The latest edge of either scope says whether it records.
    Process,
    /// One of its threads, which records only if the process does too.
    Thread(u32),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Definition<'a> {
    Process(Identity),
    Name {
        id: Name,
        text: &'a [u8],
    },
    Operation {
        id: u16,
        domain_id: u8,
        domain: &'a [u8],
        name: &'a [u8],
        kind: Kind,
        fields: Fields<'a>,
    },
    Track {
        id: Track,
        role: TrackRole,
        counts_cycles: bool,
        parent: Track,
        number: u64,
        name: &'a [u8],
        fields: Fields<'a>,
    },
    Label {
        key: Key,
        value: u64,
        name: &'a [u8],
    },
    Frame {
        id: Stack,
        caller: Stack,
        line: u32,
        offset: u64,
        function: &'a [u8],
        file: &'a [u8],
        module: &'a [u8],
    },
    Note {
        severity: Severity,
        plugin: &'a [u8],
        text: &'a [u8],
    },
    Edge {
        time: u64,
        is_on: bool,
        scope: EdgeScope,
    },
    Calibration(Point),
}

/// Keeps a definition with three long texts within one record.
const LONGEST_PATH: usize = 1 << 10;

fn number(value: impl Into<u64>) -> Field<'static> {
    Field::new(Key(0), value.into())
}

fn text(bytes: &[u8]) -> Field<'_> {
    Field::new(Key(0), bytes)
}

fn record(kind: u16, parts: &[Field], carried: Fields) -> Vec<u64> {
    let mut words = vec![0];
    words.extend(FieldBuf::new(parts).0);
    words.extend(carried.0);
    words[0] = Head::new(tag::DEFINITION, kind, words.len() - 1, 0).0;
    words
}

impl<'a> Definition<'a> {
    /// The whole record.
    pub(crate) fn encode(&self) -> Vec<u64> {
        let none = Fields::default();
        match *self {
            Self::Process(ref identity) => {
                record(0, &[text(&serde_json::to_vec(identity).unwrap_or_default())], none)
            }
            Self::Name { id, text: name } => record(1, &[number(id.0), text(name)], none),
            Self::Operation { id, domain_id, domain, name, kind, fields } => {
                record(2, &[number(id), number(domain_id), number(kind.0), text(domain), text(name)], fields)
            }
            Self::Track { id, role, counts_cycles, parent, number: own, name, fields } => {
                let parts = [
                    number(id.0),
                    number(role.0),
                    number(counts_cycles),
                    number(parent.0),
                    number(own),
                    text(name),
                ];
                record(3, &parts, fields)
            }
            Self::Label { key, value, name } => record(4, &[number(key.0), number(value), text(name)], none),
            Self::Frame { id, caller, line, offset, function, file, module } => {
                let [file, module] =
                    [file, module].map(|path| text(&path[path.len().saturating_sub(LONGEST_PATH)..]));
                record(
                    5,
                    &[
                        number(id.0),
                        number(caller.0),
                        number(line),
                        number(offset),
                        text(function),
                        file,
                        module,
                    ],
                    none,
                )
            }
            Self::Note { severity, plugin, text: note } => {
                record(6, &[number(severity as u8), text(plugin), text(note)], none)
            }
            Self::Edge { time, is_on, scope } => Self::encode_edge(time, is_on, scope).to_vec(),
            Self::Calibration(point) => record(8, &[number(point.ticks), number(point.nanos)], none),
        }
    }

    /// Without allocating, since a range can switch recording from inside an emit.
    pub(crate) fn encode_edge(time: u64, is_on: bool, scope: EdgeScope) -> [u64; 6] {
        let (scope, thread) = match scope {
            EdgeScope::Session => (0u8, 0),
            EdgeScope::Process => (1, 0),
            EdgeScope::Thread(thread) => (2, thread),
        };
        let time = Field { key: Key(0), value: Value::Address(time) };
        let mut words = [Head::new(tag::DEFINITION, 7, 5, 0).0; 6];
        super::put_fields(&mut words[1..], &[time, number(is_on), number(scope), number(thread)]);
        words
    }

    /// `None` for damage, and for a type that a later release added.
    pub(crate) fn decode(kind: u16, fields: Fields<'a>) -> Option<Self> {
        let mut parts = Parts(fields);
        Some(match kind {
            0 => Self::Process(serde_json::from_slice(parts.text()?).ok()?),
            1 => Self::Name { id: Name(parts.number()?), text: parts.text()? },
            2 => Self::Operation {
                id: parts.number()?,
                domain_id: parts.number()?,
                kind: Kind(parts.number()?),
                domain: parts.text()?,
                name: parts.text()?,
                fields: parts.0,
            },
            3 => Self::Track {
                id: Track(parts.number()?),
                role: TrackRole(parts.number()?),
                counts_cycles: parts.number::<u8>()? != 0,
                parent: Track(parts.number()?),
                number: parts.number()?,
                name: parts.text()?,
                fields: parts.0,
            },
            4 => Self::Label { key: Key(parts.number()?), value: parts.number()?, name: parts.text()? },
            5 => Self::Frame {
                id: Stack(parts.number()?),
                caller: Stack(parts.number()?),
                line: parts.number()?,
                offset: parts.number()?,
                function: parts.text()?,
                file: parts.text()?,
                module: parts.text()?,
            },
            6 => Self::Note {
                severity: *[Severity::Info, Severity::Warning, Severity::Error]
                    .get(parts.number::<usize>()?)?,
                plugin: parts.text()?,
                text: parts.text()?,
            },
            7 => Self::Edge {
                time: parts.number()?,
                is_on: parts.number::<u8>()? != 0,
                scope: match parts.number()? {
                    0u8 => EdgeScope::Session,
                    1 => EdgeScope::Process,
                    _ => EdgeScope::Thread(parts.number()?),
                },
            },
            8 => Self::Calibration(Point { ticks: parts.number()?, nanos: parts.number()? }),
            _ => return None,
        })
    }
}

struct Parts<'a>(Fields<'a>);

impl<'a> Parts<'a> {
    fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        self.0.next()?.value.as_u64()?.try_into().ok()
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        match self.0.next()?.value {
            Value::Bytes(bytes) => Some(bytes.as_slice()),
            _ => None,
        }
    }
}
