//! What the sweep needs to know about each track and operation, worked out once from the catalog.

use foldhash::HashMap;
use rocprof_rs_plugin_api::view::{Catalog, Event, NONE, OperationInfo};
use rocprof_rs_plugin_api::{Field, Key, Kind, TrackRole, Value};
use std::hash::Hash;

/// Where a track lies. Each field is a dense index, or [`NONE`].
#[derive(Clone, Copy)]
pub struct Place {
    /// Into [`Layout::ranks`].
    pub rank: u32,
    /// Into [`Layout::thread_machines`].
    pub thread: u32,
    /// Into [`Layout::devices`].
    pub device: u32,
    /// Into [`Layout::shares`].
    pub share: u32,
    pub counts_cycles: bool,
}

/// What an operation's events are to the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Kernel,
    Copy,
    Call,
    Range,
    Replay,
    /// A kind that has no analysis of its own. Its spans still get a table.
    Other,
    Hidden,
}

#[derive(Clone, Copy)]
pub struct Role {
    pub class: Class,
    /// Into [`Layout::tables`].
    pub table: u32,
    /// Whether its calls wait for a device, unless one says otherwise.
    waits: bool,
}

impl Role {
    #[inline]
    pub fn waits(&self, call: &Event) -> bool {
        let may_differ = call.kind == Kind::SYNC || call.kind == Kind::TRANSFER;
        may_differ.then(|| says_blocking(&call.fields)).flatten().unwrap_or(self.waits)
    }
}

fn says_blocking(fields: &[Field]) -> Option<bool> {
    Field::find(fields, Key::BLOCKING).map(|value| value == Value::Bool(true))
}

pub struct DeviceSite {
    pub track: u32,
    pub machine: u32,
}

pub struct Layout {
    pub places: Vec<Place>,
    pub roles: Vec<Role>,
    /// The class of each table of spans, and the domain or kind that tells it from others of that class.
    pub tables: Vec<(Class, String)>,
    /// The numbers of the ranks, ascending.
    pub ranks: Vec<u32>,
    pub machines: Vec<String>,
    pub thread_machines: Vec<u32>,
    pub devices: Vec<DeviceSite>,
    /// Each rank and device that it uses.
    pub shares: Vec<(u32, u32)>,
}

/// Numbers values in order of appearance.
struct Numbering<T> {
    numbers: HashMap<T, u32>,
    values: Vec<T>,
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    fn new() -> Self {
        Self { numbers: HashMap::default(), values: Vec::new() }
    }

    fn of(&mut self, value: T) -> u32 {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }
}

impl Layout {
    pub fn new(catalog: &Catalog) -> Self {
        let mut ranks: Vec<u32> =
            catalog.processes.iter().filter_map(|process| process.rank.into()).collect();
        ranks.sort_unstable();
        ranks.dedup();
        let (mut machines, mut devices, mut shares) = (Numbering::new(), Numbering::new(), Numbering::new());
        let (mut thread_machines, mut device_machines) = (Vec::new(), HashMap::default());
        let mut places = Vec::with_capacity(catalog.tracks.len());
        for track in catalog.tracks.iter() {
            let process = catalog.processes.get(track.process as usize);
            let machine = process.map(|process| machines.of(process.host.as_str()));
            let rank = process.and_then(|process| ranks.binary_search(&process.rank.into_option()?).ok());
            let mut place = Place {
                rank: rank.map_or(NONE, |rank| rank as u32),
                thread: NONE,
                device: NONE,
                share: NONE,
                counts_cycles: track.counts_cycles,
            };
            if let (TrackRole::THREAD, Some(machine)) = (track.role, machine) {
                place.thread = thread_machines.len() as u32;
                thread_machines.push(machine);
            }
            if track.device != NONE {
                place.device = devices.of(track.device);
                device_machines.extend(machine.map(|machine| (track.device, machine)));
                if place.rank != NONE {
                    place.share = shares.of((place.rank, place.device));
                }
            }
            places.push(place);
        }
        let mut site = |track| {
            let machine = device_machines.get(&track).copied().unwrap_or_else(|| machines.of(""));
            DeviceSite { track, machine }
        };
        let devices = devices.values.into_iter().map(&mut site).collect();
        let mut tables = Numbering::new();
        let roles =
            catalog.operations.iter().map(|operation| role(catalog, operation, &mut tables)).collect();
        Self {
            places,
            roles,
            tables: tables.values,
            ranks,
            machines: machines.values.into_iter().map(String::from).collect(),
            thread_machines,
            devices,
            shares: shares.values,
        }
    }
}

fn role(catalog: &Catalog, operation: &OperationInfo, tables: &mut Numbering<(Class, String)>) -> Role {
    let (class, label) = match operation.kind {
        Kind::KERNEL | Kind::COMMUNICATION => (Class::Kernel, ""),
        Kind::COPY | Kind::FILL => (Class::Copy, ""),
        Kind::RANGE => (Class::Range, ""),
        // One library's calls lie within another's, so their times must not be added up.
        Kind::CALL | Kind::LAUNCH | Kind::SYNC | Kind::ALLOCATION | Kind::TRANSFER => {
            (Class::Call, operation.domain.as_str())
        }
        Kind::REPLAY => (Class::Replay, ""),
        Kind::DETAIL | Kind::UNTIMED => (Class::Hidden, ""),
        kind => (Class::Other, catalog.kind_name(kind)),
    };
    let waits = says_blocking(&operation.fields).unwrap_or(operation.kind == Kind::SYNC);
    Role { class, table: tables.of((class, label.to_owned())), waits }
}
