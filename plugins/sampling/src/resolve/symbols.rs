//! The names, files and lines of one binary's code.

use super::debug_file::{self, DebugFile};
use super::frames::text;
use crate::binary::{Binary, Elf, Identity};
use addr2line::Context;
use addr2line::gimli::{self, EndianSlice, LittleEndian, UnwindSection};
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::borrow::Cow;
use std::path::{Path, PathBuf};
use typed_arena::Arena;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// Owns what [`Symbols`] borrow.
#[derive(Default)]
pub struct Storage {
    files: Arena<Mmap>,
    decompressed: Arena<Vec<u8>>,
}

impl Storage {
    fn elf(&self, content: Mmap) -> Option<Elf<'_>> {
        Elf::parse(&self.files.alloc(content)[..]).ok()
    }

    /// The sections that lead from an address to a line. The others are large, and often compressed.
    fn dwarf_section<'a>(&'a self, elf: &Elf<'a>, id: gimli::SectionId) -> Result<Reader<'a>, gimli::Error> {
        use gimli::SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
        let is_needed =
            !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes);
        let section = elf.section_by_name(id.name()).filter(|_| is_needed);
        let data = match section.and_then(|section| section.uncompressed_data().ok()) {
            Some(Cow::Borrowed(data)) => data,
            Some(Cow::Owned(data)) => self.decompressed.alloc(data),
            None => &[],
        };
        Ok(Reader::new(data, LittleEndian))
    }
}

#[derive(Default)]
pub struct Function {
    pub name: String,
    pub file: String,
    pub line: u32,
}

impl Function {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Default::default() }
    }
}

struct Symbol<'a> {
    start: u64,
    size: u64,
    name: &'a [u8],
}

pub struct Symbols<'a> {
    path: PathBuf,
    elf: Option<Elf<'a>>,
    /// In order of address, one for each.
    table: Vec<Symbol<'a>>,
    dwarf: Option<Context<Reader<'a>>>,
    has_debug_file: bool,
}

impl<'a> Symbols<'a> {
    pub fn load(binary: &Binary, debug_dirs: &[PathBuf], storage: &'a Storage) -> Self {
        let elf = binary.content().and_then(|content| storage.elf(content));
        let separate = match (&elf, &binary.identity) {
            (Some(elf), _) if elf.has_debug_symbols() => None,
            (_, Identity::BuildId(id)) => debug_file::by_build_id(id, debug_dirs),
            _ => None,
        };
        let separate = separate.or_else(|| debug_file::by_link(elf.as_ref()?, &binary.path, debug_dirs));
        let separate = separate.and_then(|DebugFile { path, content }| Some((storage.elf(content)?, path)));
        let described =
            separate.as_ref().map(|(elf, path)| (elf, path)).or(elf.as_ref().zip(Some(&binary.path)));
        let dwarf = described.and_then(|(elf, path)| read_dwarf(elf, path, debug_dirs, storage));
        let table = read_table(elf.iter().chain(separate.iter().map(|(elf, _)| elf)));
        Self { path: binary.path.clone(), elf, table, dwarf, has_debug_file: separate.is_some() }
    }

    pub fn missing_path(&self) -> Option<&Path> {
        (self.elf.is_none() && self.table.is_empty()).then_some(&self.path)
    }

    /// Whether it is a stripped file of the user's own, who may yet bring its debug file or its first form.
    /// Libraries that come stripped in packages are not waited for.
    pub fn awaits_names(&self) -> bool {
        let is_installed =
            ["/usr", "/bin", "/sbin", "/lib", "/lib64"].iter().any(|root| self.path.starts_with(root));
        let could_have_names = |elf: &Elf| {
            let has = |section| elf.section_by_name(section).is_some();
            !has(".symtab") && (has(".gnu_debuglink") || has(".interp"))
        };
        !is_installed && !self.has_debug_file && self.elf.as_ref().is_some_and(could_have_names)
    }

    /// Where the function at `address` begins; that function, and then those inlined into it.
    pub fn functions_at(&self, address: u64) -> (u64, Vec<Function>) {
        let index = self.table.partition_point(|symbol| symbol.start <= address);
        let symbol = self.table[..index].last().filter(|symbol| address - symbol.start < symbol.size);
        let start = symbol
            .map(|symbol| symbol.start)
            .or_else(|| self.start_by_unwind_table(address))
            .unwrap_or(address);

        let mut functions = self.dwarf_functions(address);
        if functions.is_empty() {
            functions.push(Function::default());
        }
        let outermost = &mut functions[0].name;
        // DWARF has only the bare name of a C++ function with internal linkage, and glibc's private names.
        if let Some(symbol) = symbol {
            *outermost = text(symbol.name);
        } else if outermost.is_empty() {
            let library = text(self.path.file_name().unwrap_or_default().as_encoded_bytes());
            *outermost = format!("{library}+{start:#x}");
            return (start, functions);
        }
        functions.iter_mut().for_each(|function| function.name = readable(&function.name));
        (start, functions)
    }

    fn dwarf_functions(&self, address: u64) -> Vec<Function> {
        let mut functions = Vec::new();
        let mut frames =
            self.dwarf.as_ref().and_then(|dwarf| dwarf.find_frames(address).skip_all_loads().ok());
        while let Some(frame) = frames.as_mut().and_then(|frames| frames.next().ok()?) {
            let location = frame.location.as_ref();
            functions.push(Function {
                name: frame.function.map(|function| text(&function.name)).unwrap_or_default(),
                file: location.and_then(|location| location.file).unwrap_or_default().into(),
                line: location.and_then(|location| location.line).unwrap_or(0),
            });
        }
        functions.reverse();
        functions
    }

    /// A stripped library still tells where its functions begin, so that each is one frame, not one for
    /// each instruction.
    fn start_by_unwind_table(&self, address: u64) -> Option<u64> {
        let elf = self.elf.as_ref()?;
        let (index, table) = (elf.section_by_name(".eh_frame_hdr")?, elf.section_by_name(".eh_frame")?);
        let bases =
            gimli::BaseAddresses::default().set_eh_frame_hdr(index.address()).set_eh_frame(table.address());
        let index = gimli::EhFrameHdr::new(index.data().ok()?, LittleEndian).parse(&bases, 8).ok()?;
        let table = gimli::EhFrame::new(table.data().ok()?, LittleEndian);
        let entry = index.table()?.fde_for_address(&table, &bases, address, gimli::EhFrame::cie_from_offset);
        Some(entry.ok()?.initial_address())
    }
}

fn read_dwarf<'a>(
    elf: &Elf<'a>,
    path: &Path,
    debug_dirs: &[PathBuf],
    storage: &'a Storage,
) -> Option<Context<Reader<'a>>> {
    let mut dwarf = gimli::Dwarf::load(|id| storage.dwarf_section(elf, id)).ok()?;
    if let Some(shared) =
        debug_file::supplement(elf, path, debug_dirs).and_then(|file| storage.elf(file.content))
    {
        dwarf.load_sup(|id| storage.dwarf_section(&shared, id)).ok()?;
    }
    Context::from_dwarf(dwarf).ok()
}

fn read_table<'a: 'b, 'b>(files: impl Iterator<Item = &'b Elf<'a>>) -> Vec<Symbol<'a>> {
    let mut table: Vec<_> = files
        .flat_map(|elf| elf.symbols().chain(elf.dynamic_symbols()))
        .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0 && !symbol.is_undefined())
        .filter_map(|symbol| {
            Some(Symbol { start: symbol.address(), size: symbol.size(), name: symbol.name_bytes().ok()? })
        })
        .collect();
    // Of a function's aliases, the shortest is the one that people know.
    table.sort_unstable_by_key(|symbol| (symbol.start, symbol.name.len(), symbol.name));
    table.dedup_by_key(|symbol| symbol.start);
    table
}

/// Demangles, and drops a symbol's version and what compilers add for their copies of a function.
fn readable(name: &str) -> String {
    const SUFFIXES: [&str; 8] =
        ["@", ".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".localalias"];
    let name = &name[..SUFFIXES.iter().filter_map(|suffix| name.find(suffix)).min().unwrap_or(name.len())];
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}");
    }
    rocprof_rs_plugin_kit::demangle(name).unwrap_or_else(|| name.strip_prefix("__GI_").unwrap_or(name).into())
}

#[cfg(test)]
mod tests {
    use super::readable;

    #[test]
    fn names_become_readable() {
        for (symbol, name) in [
            ("_ZN5solve4stepEi.isra.0.cold", "solve::step(int)"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_RNvCs1234_7mycrate3run", "mycrate::run"),
            ("__GI___libc_free", "__libc_free"),
            ("runtime.main", "runtime.main"),
            ("sort.part.0", "sort"),
            ("i", "i"),
            ("_Zbroken", "_Zbroken"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }
}
