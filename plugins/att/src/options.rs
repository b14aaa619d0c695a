//! The options that `plugin.toml` declares.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::code::Choice;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// rocprofv3's statistics for each instruction.
    Csv,
    /// The directory that ROCprof Compute Viewer opens.
    Json,
    /// Waves, states and occupancy on the timeline.
    Pftrace,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Options {
    pub formats: Vec<Format>,
    pub disassembler: Choice,
    pub load_addresses: BTreeMap<String, u64>,
    pub source_roots: Vec<PathBuf>,
    pub target_cu: u64,
    pub shader_engine_mask: u64,
    pub simd_select: u64,
    pub buffer_size: u64,
    pub serialize_all: bool,
    pub kernel_include_regex: Option<String>,
    pub kernel_exclude_regex: Option<String>,
    pub kernel_iteration_range: Vec<String>,
}

impl Options {
    pub fn load_addresses(&self) -> Result<Vec<(u64, u64)>> {
        let entry = |(id, &address): (&String, _)| {
            let id = id.parse().with_context(|| {
                format!("plugins.att.load_addresses.{id}: expected a code object's number")
            })?;
            Ok((id, address))
        };
        self.load_addresses.iter().map(entry).collect()
    }
}
