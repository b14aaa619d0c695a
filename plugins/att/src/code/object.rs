//! A code object: an ELF file whose functions are disassembled when a wave first enters them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use super::{Choice, Disassembler, Function, source, target};
use crate::decode::Pc;

pub(super) type Elf<'data> = object::read::elf::ElfFile64<'data, LittleEndian>;

/// A function, or the code between two.
struct Region {
    symbol: String,
    is_kernel: bool,
    addresses: Range<u64>,
    file_offset: usize,
    function: OnceLock<Result<Arc<Function>, String>>,
}

pub struct CodeObject {
    pub id: u64,
    target: String,
    data: Mmap,
    /// In order of address.
    regions: Vec<Region>,
}

impl CodeObject {
    /// `target` is used only if the ELF header names a GPU that is newer than this program.
    pub fn open(id: u64, path: &Path, target: &str) -> Result<Self> {
        let data = crate::mapped::map(path)?;
        let elf = Elf::parse(&*data).context("not a readable 64-bit ELF file")?;
        let header = elf.elf_header();
        ensure!(header.e_machine.get(LittleEndian) == object::elf::EM_AMDGPU, "not code for an AMD GPU");
        let named = target::name(header.e_flags.get(LittleEndian).0);
        let regions = regions(&elf)?;
        Ok(Self { id, target: named.unwrap_or(target).to_owned(), data, regions })
    }

    /// The ELF addresses at which kernels begin.
    pub fn kernel_entries(&self) -> impl Iterator<Item = u64> {
        self.regions.iter().filter(|region| region.is_kernel).map(|region| region.addresses.start)
    }

    fn region(&self, address: u64) -> Option<&Region> {
        let after = self.regions.partition_point(|region| region.addresses.start <= address);
        self.regions[..after].last().filter(|region| region.addresses.contains(&address))
    }

    /// The symbol of the code at an ELF address.
    pub fn symbol(&self, address: u64) -> Option<&str> {
        self.region(address).map(|region| region.symbol.as_str())
    }

    /// The function at an ELF address. Whatever goes wrong is told to `problem`.
    pub fn function(&self, address: u64, choice: Choice, problem: &dyn Fn(String)) -> Option<Arc<Function>> {
        let Some(region) = self.region(address) else {
            problem(format!(
                "a wave ran where code object {} has no code; check that it is the one that ran",
                self.id
            ));
            return None;
        };
        let function =
            region.function.get_or_init(|| self.read_function(region, choice, problem).map(Arc::new));
        function.clone().map_err(problem).ok()
    }

    fn read_function(
        &self,
        region: &Region,
        choice: Choice,
        problem: &dyn Fn(String),
    ) -> Result<Function, String> {
        let Range { start, end } = region.addresses;
        let code = &self.data[region.file_offset..][..(end - start) as usize];
        let instructions = Disassembler::for_target(&self.target, choice)?.disassemble(code);
        let instructions = instructions.map_err(|error| format!("cannot run the disassembler: {error}"))?;
        let mut function =
            Function::new(Pc { code_object: self.id, address: start }, &region.symbol, code, instructions);
        let elf = Elf::parse(&*self.data).map_err(anyhow::Error::from);
        if let Err(error) = elf.and_then(|elf| source::annotate(&elf, &mut function.rows)) {
            problem(format!("code object {} has damaged debug information: {error}", self.id));
        }
        Ok(function)
    }
}

/// Divides the executable sections among their function symbols.
fn regions(elf: &Elf) -> Result<Vec<Region>> {
    let symbols = || elf.symbols().chain(elf.dynamic_symbols());
    // A kernel is a function with a descriptor.
    let kernels: BTreeSet<&str> =
        symbols().filter_map(|symbol| symbol.name().ok()?.strip_suffix(".kd")).collect();
    let mut regions = Vec::new();
    for section in elf.sections().filter(|section| section.kind() == SectionKind::Text) {
        let size = section.data().context("the file is truncated")?.len() as u64;
        let (base, file_offset) = (section.address(), section.file_range().unwrap_or_default().0);
        let end = base.checked_add(size).context("a section lies outside the address space")?;
        // Names by the address where they begin to apply. Assembly often leaves a function's size at 0.
        let mut starts = BTreeMap::from([(base, None)]);
        for symbol in symbols().filter(|symbol| (base..end).contains(&symbol.address())) {
            let name = symbol.name().unwrap_or_default();
            if symbol.kind() == SymbolKind::Text || kernels.contains(name) {
                starts.insert(symbol.address(), Some(name));
                starts.entry(symbol.address().saturating_add(symbol.size()).min(end)).or_default();
            }
        }
        let ends = starts.keys().copied().skip(1).chain([end]);
        regions.extend(starts.iter().zip(ends).filter(|&((&start, _), end)| start < end).map(
            |((&start, name), end)| Region {
                symbol: name.map_or_else(|| format!("code_{start:#x}"), str::to_owned),
                is_kernel: name.is_some_and(|name| kernels.is_empty() || kernels.contains(name)),
                addresses: start..end,
                file_offset: (file_offset + (start - base)) as usize,
                function: OnceLock::new(),
            },
        ));
    }
    regions.sort_by_key(|region| region.addresses.start);
    Ok(regions)
}
