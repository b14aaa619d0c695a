//! Finds the manifest in a library, and refuses a file that the dynamic loader would choke on.

use anyhow::{Context, Result, bail, ensure};
use object::elf::{ET_DYN, FileHeader64, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, ReadCache, ReadRef};
use rocprof_rs_plugin_api::abi::MANIFEST_SECTION;
use std::fs::File;
use std::path::Path;

const LONGEST_MANIFEST: u64 = 4 << 20;
const TRUNCATED: &str = "it is truncated or damaged";

const THIS_MACHINE: object::elf::Machine = cfg_select! {
    target_arch = "x86_64" => object::elf::EM_X86_64,
    target_arch = "aarch64" => object::elf::EM_AARCH64,
    target_arch = "powerpc64" => object::elf::EM_PPC64,
};

pub fn manifest_text(path: &Path) -> Result<String> {
    // Opening a named pipe would wait for ever.
    let metadata = path.metadata().context("it cannot be opened")?;
    ensure!(metadata.is_file(), "it is not a regular file");
    ensure!(metadata.len() > 0, "it is empty");
    let file = &ReadCache::new(File::open(path).context("it cannot be opened")?);
    ensure!(file.read_bytes_at(0, 4) == Ok(&object::elf::ELFMAG), "it is not a shared library");
    ensure!(metadata.len() >= size_of::<FileHeader64<Endianness>>() as u64, TRUNCATED);

    let header = FileHeader64::<Endianness>::parse(file).ok().context("it is not a 64-bit library")?;
    let endian = header.endian().ok().context(TRUNCATED)?;
    ensure!(header.e_machine(endian) == THIS_MACHINE, "it was built for another kind of processor");
    ensure!(header.e_type(endian) == ET_DYN, "it is not a shared library");

    // The loader maps these without looking at the file's length, and then dies of SIGBUS.
    for segment in header.program_headers(endian, file).ok().context(TRUNCATED)? {
        let (offset, size) = segment.file_range(endian);
        ensure!(
            segment.p_type(endian) != PT_LOAD || offset.saturating_add(size) <= metadata.len(),
            TRUNCATED
        );
    }

    let sections = header.sections(endian, file).ok().context(TRUNCATED)?;
    let Some((_, section)) = sections.section_by_name(endian, MANIFEST_SECTION.as_bytes()) else {
        bail!("it is not a rocprof-rs plugin: it has no manifest");
    };
    ensure!(section.sh_size(endian) <= LONGEST_MANIFEST, "its manifest is larger than 4 MiB");
    let bytes = section.data(endian, file).ok().context(TRUNCATED)?;
    String::from_utf8(bytes.to_vec()).context("its manifest is not UTF-8")
}
