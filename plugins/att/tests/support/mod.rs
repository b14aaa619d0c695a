//! What the tests share. Each uses only a part.
#![allow(dead_code)]

pub mod fuzzed;
pub mod generator;
pub mod recorded;

use std::io::Write;

use rocprof_rs_plugin_att::code::{CodeObject, Library};

/// A library that has `elf` as the generator's code object.
pub fn library(elf: &[u8]) -> anyhow::Result<Library> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(elf)?;
    let object = CodeObject::open(generator::OBJECT_ID, file.path(), "gfx9999")?;
    Ok(Library { objects: [(object.id, object)].into(), ..Library::default() })
}
