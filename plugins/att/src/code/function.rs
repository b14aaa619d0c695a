//! The disassembly of one function.

use super::Class;
use super::disassembler::WORD;
use crate::decode::Pc;

pub struct Row {
    /// The ELF address.
    pub address: u64,
    pub text: String,
    /// `file:line`, followed by the places that it was inlined at. Empty without debug information.
    pub source: String,
    /// Where a branch goes: the address, and the row if that is in the same function.
    target: Option<u64>,
    pub target_row: Option<usize>,
}

impl Row {
    /// Such an instruction always has a record, so a trace without one is not of this code.
    pub fn is_load(&self) -> bool {
        self.text.contains("_load_") && !self.text.contains("scratch_")
    }
}

pub struct Function {
    pub start: Pc,
    size: u64,
    pub symbol: String,
    pub demangled: String,
    pub rows: Vec<Row>,
    /// The class of each row, kept apart because stitching reads little else.
    pub classes: Vec<Class>,
}

impl Function {
    /// `instructions` are the sizes and texts that the disassembler gave for `code`.
    pub(super) fn new(start: Pc, symbol: &str, code: &[u8], instructions: Vec<(usize, String)>) -> Self {
        let (mut rows, mut classes) = (Vec::new(), Vec::new());
        let mut offset = 0;
        for (size, text) in instructions {
            let word = code[offset..].first_chunk().map_or(0, |&word| u32::from_le_bytes(word));
            let address = start.address + offset as u64;
            let (class, text) = match text.is_empty() {
                true => (Class::Undecodable, format!(".long {word:#010x}")),
                false => (Class::of(&text), text),
            };
            // The low half of a branch counts words from the next instruction.
            let distance = (1 + i64::from(word as i16)) * WORD as i64;
            let target = (class == Class::Branch).then(|| address.wrapping_add_signed(distance));
            rows.push(Row { address, text, source: String::new(), target, target_row: None });
            classes.push(class);
            offset += size;
        }
        let size = code.len() as u64;
        let mut function =
            Self { start, size, symbol: symbol.to_owned(), demangled: demangle(symbol), rows, classes };
        for row in 0..function.rows.len() {
            function.rows[row].target_row =
                function.rows[row].target.and_then(|target| function.row_at(target));
        }
        function
    }

    pub fn row_at(&self, address: u64) -> Option<usize> {
        self.rows.binary_search_by_key(&address, |row| row.address).ok()
    }

    pub fn end(&self) -> Pc {
        Pc { address: self.start.address + self.size, ..self.start }
    }

    pub fn target(&self, row: usize) -> Option<Pc> {
        self.rows[row].target.map(|address| Pc { address, ..self.start })
    }
}

pub fn demangle(symbol: &str) -> String {
    rocprof_rs_plugin_kit::demangle(symbol).unwrap_or_else(|| symbol.to_owned())
}
