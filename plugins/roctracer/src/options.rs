//! The options of the manifest.

use rocprof_rs_plugin_api::{Result, options};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Options {
    pub kernel_include_regex: Option<String>,
    pub kernel_exclude_regex: Option<String>,
    pub kernel_iteration_range: Vec<String>,
    pub hsa_core_only: bool,
    pub hsa_amd_only: bool,
    /// Nanoseconds.
    pub exit_timeout: u64,
}

impl Options {
    pub fn read() -> Result<Self> {
        options()
    }
}
