//! Source lines from a code object's DWARF.

use std::borrow::Cow;

use anyhow::Result;
use object::{Object, ObjectSection};

use super::Row;
use super::object::Elf;

/// Separates a source line from the line that it was inlined at, as in rocprofv3's files.
pub const INLINED_AT: &str = " -> ";

/// Fills in [`Row::source`] wherever the debug information has a line.
pub fn annotate(elf: &Elf, rows: &mut [Row]) -> Result<()> {
    let sections = gimli::DwarfSections::load(|id| {
        elf.section_by_name(id.name()).map_or(Ok(Cow::default()), |section| section.uncompressed_data())
    })?;
    let dwarf = sections.borrow(|data| gimli::EndianSlice::new(data, gimli::LittleEndian));
    let context = addr2line::Context::from_dwarf(dwarf)?;
    for row in rows {
        let mut frames = context.find_frames(row.address).skip_all_loads()?;
        let mut places = Vec::new();
        while let Some(frame) = frames.next()? {
            if let Some(addr2line::Location { file: Some(file), line: Some(line), .. }) = frame.location {
                places.push(format!("{file}:{line}"));
            }
        }
        row.source = places.join(INLINED_AT);
    }
    Ok(())
}
