//! Stores the frames that places stand for.

use super::perf_map::PerfMaps;
use super::symbols::{Function, Storage, Symbols};
use crate::record::Place;
use crate::unwind::Unwinder;
use foldhash::HashMap;
use rocprof_rs_plugin_api::{Frame, Stack};
use std::path::{Path, PathBuf};

/// The functions at a place, outermost first; the rest are inlined.
#[derive(Default)]
struct Description {
    module: String,
    offset: u64,
    functions: Vec<Function>,
}

impl Description {
    fn of(function: Function) -> Self {
        Self { functions: vec![function], ..Default::default() }
    }
}

pub struct Frames<'a> {
    storage: &'a Storage,
    debug_dirs: &'a [PathBuf],
    pub perf_maps: PerfMaps,
    symbols: HashMap<u32, Symbols<'a>>,
    descriptions: HashMap<Place, Description>,
    stacks: HashMap<(Stack, Place), Stack>,
}

impl<'a> Frames<'a> {
    pub fn new(storage: &'a Storage, debug_dirs: &'a [PathBuf]) -> Self {
        let (perf_maps, symbols, descriptions, stacks) = Default::default();
        Self { storage, debug_dirs, perf_maps, symbols, descriptions, stacks }
    }

    /// The stack of `place` when `caller` has called it.
    pub fn extend(&mut self, caller: Stack, place: Place, unwinder: &Unwinder) -> Stack {
        if let Some(&stack) = self.stacks.get(&(caller, place)) {
            return stack;
        }
        if !self.descriptions.contains_key(&place) {
            let description = self.describe(place, unwinder);
            self.descriptions.insert(place, description);
        }
        let Description { module, offset, functions } = &self.descriptions[&place];
        let stack = functions.iter().fold(caller, |caller, Function { name, file, line }| {
            let (function, file, module) =
                (name.as_str().into(), file.as_str().into(), module.as_str().into());
            Frame { caller, line: *line, offset: *offset, function, file, module }.define()
        });
        self.stacks.insert((caller, place), stack);
        stack
    }

    fn describe(&mut self, place: Place, unwinder: &Unwinder) -> Description {
        match place {
            Place::Kernel => Description::of(Function::named("[Linux kernel]")),
            Place::Truncated => Description::of(Function::named("[truncated]")),
            Place::Generated { pid, address } => {
                Description::of(Function::named(self.perf_maps.name(pid, address).unwrap_or("[unknown]")))
            }
            Place::Binary { id, address } => {
                let binary = unwinder.binary(id);
                let load = || Symbols::load(binary, self.debug_dirs, self.storage);
                let (offset, functions) = self.symbols.entry(id).or_insert_with(load).functions_at(address);
                Description { module: text(binary.path.as_os_str().as_encoded_bytes()), offset, functions }
            }
        }
    }

    /// Those of the missing and stripped files that would be recognised if they came back.
    pub fn awaited_binaries<'u>(&self, unwinder: &'u Unwinder) -> impl Iterator<Item = &'u Path> {
        let missing = self
            .symbols
            .iter()
            .filter(|(_, symbols)| symbols.missing_path().is_some() || symbols.awaits_names());
        let binaries = missing.map(|(&id, _)| unwinder.binary(id));
        binaries.filter(|binary| binary.can_come_back()).map(|binary| binary.path.as_path())
    }

    /// The files that samples fell in and that could not be read.
    pub fn missing_binaries(&self) -> Vec<&Path> {
        let mut paths: Vec<_> = self.symbols.values().filter_map(Symbols::missing_path).collect();
        paths.sort();
        paths.dedup();
        paths
    }
}

/// Text as the view gives it, with a byte that is not UTF-8 as `\xNN`.
pub fn text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}
