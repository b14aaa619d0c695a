//! The output directory: who records into it, and how files get there.

pub mod claim;
pub mod flags;
mod ledger;
pub mod placeholders;
mod retire;
mod run_file;
pub mod staging;

use std::path::Path;
use std::{fs, io};

/// Renames, making the folders above the target.
fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::rename(from, to)
}
