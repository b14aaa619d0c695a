//! Read-only views of the capture's files.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use memmap2::{Mmap, UncheckedAdvice};

pub fn map(path: &Path) -> Result<Mmap> {
    let file = File::open(path).context("cannot be opened")?;
    // SAFETY: the files of a capture are written once, before they are read.
    unsafe { Mmap::map(&file) }.context("cannot be read")
}

/// Lets the first `length` bytes leave memory, so that a long stream never fills it.
pub fn release(mapping: &Mmap, length: usize) {
    // SAFETY: the mapping is a read-only view of a file, so dropped pages come back the same.
    // Failure only means that the pages stay.
    let _ = unsafe { mapping.unchecked_advise_range(UncheckedAdvice::DontNeed, 0, length) };
}
