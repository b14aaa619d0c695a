//! A binary's unwind tables, and which of them covers an address. The unwinder would guess where none does,
//! without saying so.

use crate::binary::{Binary, Elf};
use addr2line::gimli::{self, BaseAddresses, CieOrFde, EndianSlice, LittleEndian, UnwindSection};
use foldhash::HashMap;
use framehop::{ExplicitModuleSectionInfo, Module};
use object::{Object, ObjectSection};
use std::ops::Range;
use std::sync::Arc;

/// The bytes of code at the dynamic linker's entry point that are taken to belong to it.
const ENTRY_SIZE: u64 = 64;

pub type Bytes = Arc<[u8]>;

/// How to find the caller of some code.
#[derive(Clone, Copy, PartialEq)]
pub enum Cover {
    EhFrame,
    DebugFrame,
    /// A stub of the PLT, for which some linkers make no entry. It has no frame.
    Stub,
    /// The dynamic linker's entry point, which has no caller, and no table to say so.
    Entry,
    None,
}

pub struct Tables {
    eh_module: Module<Bytes>,
    debug_module: Module<Bytes>,
    eh_frame: Bytes,
    eh_frame_hdr: Option<Bytes>,
    bases: BaseAddresses,
    /// The functions of the tables that come without an index, in order of address.
    eh_functions: Vec<Range<u64>>,
    debug_functions: Vec<Range<u64>>,
    stubs: Vec<Range<u64>>,
    loader_entry: Option<u64>,
    known: HashMap<u64, Cover>,
}

impl Tables {
    /// The tables are copied, because the file may be overwritten while the program runs.
    pub fn read(binary: &Binary) -> Option<Self> {
        let content = binary.content()?;
        let elf = Elf::parse(&*content).ok()?;
        let addresses = |name| {
            let section = elf.section_by_name(name)?;
            Some(section.address()..section.address().saturating_add(section.size()))
        };
        let start = |name| addresses(name).unwrap_or_default().start;
        let data = |name| Some(Bytes::from(elf.section_by_name(name)?.uncompressed_data().ok()?));
        let module = |sections| Module::new(String::new(), 0..u32::MAX.into(), 0, sections);
        let [eh_frame, debug_frame] =
            [".eh_frame", ".debug_frame"].map(|name| data(name).unwrap_or_default());
        let eh_frame_hdr = data(".eh_frame_hdr");
        let bases = BaseAddresses::default()
            .set_eh_frame(start(".eh_frame"))
            .set_eh_frame_hdr(start(".eh_frame_hdr"));
        let is_loader =
            binary.path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-"));
        let unindexed = if eh_frame_hdr.is_some() { &[][..] } else { &eh_frame };
        Some(Self {
            eh_functions: functions(gimli::EhFrame::new(unindexed, LittleEndian), &bases),
            debug_functions: functions(gimli::DebugFrame::new(&debug_frame, LittleEndian), &bases),
            eh_module: module(ExplicitModuleSectionInfo {
                text_svma: addresses(".text"),
                got_svma: addresses(".got"),
                eh_frame_svma: addresses(".eh_frame"),
                eh_frame_hdr_svma: addresses(".eh_frame_hdr"),
                eh_frame_hdr: eh_frame_hdr.clone(),
                eh_frame: Some(eh_frame.clone()),
                ..Default::default()
            }),
            debug_module: module(ExplicitModuleSectionInfo {
                debug_frame: Some(debug_frame),
                ..Default::default()
            }),
            eh_frame,
            eh_frame_hdr,
            bases,
            stubs: [".plt", ".plt.got", ".plt.sec", ".iplt"].into_iter().filter_map(addresses).collect(),
            loader_entry: is_loader.then(|| elf.entry()),
            known: HashMap::default(),
        })
    }

    pub fn module(&self, cover: Cover) -> Option<&Module<Bytes>> {
        match cover {
            Cover::EhFrame => Some(&self.eh_module),
            Cover::DebugFrame => Some(&self.debug_module),
            _ => None,
        }
    }

    pub fn cover(&mut self, address: u64) -> Cover {
        if let Some(&cover) = self.known.get(&address) {
            return cover;
        }
        let is_in = |functions: &[Range<u64>]| {
            let before = &functions[..functions.partition_point(|function| function.start <= address)];
            before.last().is_some_and(|function| function.contains(&address))
        };
        let cover = match () {
            () if self.is_indexed(address).is_some() || is_in(&self.eh_functions) => Cover::EhFrame,
            () if is_in(&self.debug_functions) => Cover::DebugFrame,
            () if self.stubs.iter().any(|stubs| stubs.contains(&address)) => Cover::Stub,
            () if self.loader_entry.is_some_and(|entry| address.wrapping_sub(entry) < ENTRY_SIZE) => {
                Cover::Entry
            }
            () => Cover::None,
        };
        self.known.insert(address, cover);
        cover
    }

    fn is_indexed(&self, address: u64) -> Option<()> {
        let index =
            gimli::EhFrameHdr::new(self.eh_frame_hdr.as_ref()?, LittleEndian).parse(&self.bases, 8).ok()?;
        let table = gimli::EhFrame::new(&self.eh_frame, LittleEndian);
        index
            .table()?
            .fde_for_address(&table, &self.bases, address, gimli::EhFrame::cie_from_offset)
            .ok()
            .map(drop)
    }
}

fn functions<'a, S: UnwindSection<EndianSlice<'a, LittleEndian>>>(
    table: S,
    bases: &BaseAddresses,
) -> Vec<Range<u64>> {
    let (mut entries, mut functions) = (table.entries(bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        // The linker leaves the entries of discarded functions at address 0.
        if let CieOrFde::Fde(entry) = entry
            && let Ok(entry) = entry.parse(S::cie_from_offset)
            && entry.initial_address() != 0
        {
            functions.push(entry.initial_address()..entry.end_address());
        }
    }
    functions.sort_by_key(|function| function.start);
    functions
}
