//! Finds the code at a program counter, and numbers the lines of the functions that waves entered.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::function::demangle;
use super::{Choice, CodeObject, Function, Row};
use crate::decode::Pc;

/// The loader puts a code object at a multiple of this.
const LOAD_ALIGNMENT: u64 = 4096;
/// A damaged stream can name any number of addresses; a user needs to hear of a few.
const MOST_PROBLEMS: usize = 8;

/// The code objects of one process.
#[derive(Default)]
pub struct Library {
    pub objects: BTreeMap<u64, CodeObject>,
    /// By id, for streams that do not announce their code objects.
    pub load_addresses: BTreeMap<u64, u64>,
    pub disassembler: Choice,
}

/// A function and the line number of its first instruction. The line before is its label.
#[derive(Clone)]
pub struct Listed {
    pub function: Arc<Function>,
    pub first_line: u32,
}

impl Listed {
    /// Each instruction with its line number.
    pub fn lines(&self) -> impl Iterator<Item = (u32, &Row)> {
        (self.first_line..).zip(&self.function.rows)
    }
}

/// An instruction of a listed function.
pub struct Position {
    pub function: Arc<Function>,
    pub first_line: u32,
    pub row: usize,
}

#[derive(Default)]
struct Found {
    functions: Vec<Listed>,
    by_start: HashMap<Pc, usize>,
    /// What absolute addresses turned out to be.
    placed: HashMap<u64, Option<Pc>>,
    /// Pairs of id and load address.
    inferred: BTreeSet<(u64, u64)>,
}

/// The code that the streams of one dispatch ran. They share it while they are decoded in parallel.
pub struct Listing<'a> {
    library: &'a Library,
    found: Mutex<Found>,
    problems: Mutex<BTreeSet<String>>,
}

impl<'a> Listing<'a> {
    pub fn new(library: &'a Library) -> Self {
        Self { library, found: Mutex::default(), problems: Mutex::default() }
    }

    fn found(&self) -> MutexGuard<'_, Found> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn problem(&self, text: String) {
        let mut problems = self.problems.lock().unwrap_or_else(PoisonError::into_inner);
        if problems.len() < MOST_PROBLEMS {
            problems.insert(text);
        }
    }

    /// Why some instructions have no line.
    pub fn problems(&self) -> Vec<String> {
        self.problems.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    /// The functions entered so far, in order of line number.
    pub fn functions(&self) -> Vec<Listed> {
        self.functions_after(0)
    }

    /// Those of them that begin after `line`.
    pub fn functions_after(&self, line: u32) -> Vec<Listed> {
        let functions = &self.found().functions;
        functions[functions.partition_point(|listed| listed.first_line <= line)..].to_vec()
    }

    /// The instruction at `pc`. If that is an absolute address and several kernels could begin
    /// there, `fits` says which of them agree with what the wave did.
    pub fn locate(&self, pc: Pc, fits: &dyn Fn(&Function) -> bool) -> Option<Position> {
        if pc.code_object != 0 {
            return self.position(pc);
        }
        let known = self.found().placed.get(&pc.address).copied();
        let pc = known.unwrap_or_else(|| {
            let placed = self.place(pc.address, fits).map_err(|problem| self.problem(problem)).ok();
            *self.found().placed.entry(pc.address).or_insert(placed)
        });
        self.position(pc?)
    }

    /// The instruction at a `pc` that names its code object.
    pub fn position(&self, pc: Pc) -> Option<Position> {
        let function = self.function(pc)?;
        let Some(row) = function.row_at(pc.address) else {
            self.problem(format!(
                "a wave jumped into the middle of an instruction of {}",
                function.demangled
            ));
            return None;
        };
        let Found { functions, by_start, .. } = &mut *self.found();
        let index = *by_start.entry(function.start).or_insert_with(|| {
            let label = functions.last().map_or(0, |last| last.first_line + last.function.rows.len() as u32);
            functions.push(Listed { function: function.clone(), first_line: label + 1 });
            functions.len() - 1
        });
        Some(Position { function, first_line: functions[index].first_line, row })
    }

    fn function(&self, pc: Pc) -> Option<Arc<Function>> {
        let Some(object) = self.library.objects.get(&pc.code_object) else {
            self.problem(format!(
                "code object {0} is missing (a file named *_code_object_id_{0}.out)",
                pc.code_object
            ));
            return None;
        };
        object.function(pc.address, self.library.disassembler, &|problem| self.problem(problem))
    }

    /// The symbol of the kernel that begins at `entry`, and its demangled form.
    pub fn kernel_name(&self, entry: Pc) -> (String, String) {
        let placed = || self.found().placed.get(&entry.address).copied();
        let pc = match entry.code_object {
            0 => placed().unwrap_or_else(|| self.place(entry.address, &|_| true).ok()),
            _ => Some(entry),
        };
        match pc.and_then(|pc| self.library.objects.get(&pc.code_object)?.symbol(pc.address)) {
            Some(symbol) => (symbol.to_owned(), demangle(symbol)),
            None => {
                let name = format!("{} / {:#x}", entry.code_object, entry.address);
                (name.clone(), name)
            }
        }
    }

    /// Finds the code object that an absolute address lies in.
    fn place(&self, address: u64, fits: &dyn Fn(&Function) -> bool) -> Result<Pc, String> {
        let Library { objects, load_addresses, .. } = self.library;
        if address == 0 {
            return Err("the stream does not say where some waves began".to_owned());
        }
        let inferred = self.found().inferred.clone();
        let within =
            load_addresses.iter().map(|(&id, &base)| (id, base)).chain(inferred).find_map(|(id, base)| {
                let pc = Pc { code_object: id, address: address.checked_sub(base)? };
                objects.get(&id)?.symbol(pc.address).map(|_| pc)
            });
        if let Some(pc) = within {
            return Ok(pc);
        }
        let unplaced = objects.values().filter(|object| !load_addresses.contains_key(&object.id));
        let mut candidates: Vec<Pc> = unplaced
            .flat_map(|object| object.kernel_entries().map(|address| Pc { code_object: object.id, address }))
            .filter(|pc| pc.address < address && (address - pc.address).is_multiple_of(LOAD_ALIGNMENT))
            .collect();
        if candidates.len() > 1 {
            candidates.retain(|&pc| self.function(pc).is_none_or(|function| fits(&function)));
        }
        let setting = |pc: &Pc| {
            format!("--set plugins.att.load_addresses.{}={:#x}", pc.code_object, address - pc.address)
        };
        match candidates[..] {
            [pc] => {
                self.found().inferred.insert((pc.code_object, address - pc.address));
                Ok(pc)
            }
            [] if objects.is_empty() => Err("there is no code object (*_code_object_id_<id>.out)".to_owned()),
            [] => Err(format!(
                "no code object has code at {address:#x}; say where one was loaded with \
                 --set plugins.att.load_addresses.<id>=<address>"
            )),
            _ => Err(format!(
                "{} kernels could be the one at {address:#x}; choose with {}",
                candidates.len(),
                candidates.iter().take(4).map(setting).collect::<Vec<_>>().join(" or ")
            )),
        }
    }
}
