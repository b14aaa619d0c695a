//! The options of the manifest.

use rocprof_rs_plugin_api::{Result, options};
use rocprof_rs_plugin_kit::KernelFilter;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Options {
    kernel_include_regex: Option<String>,
    kernel_exclude_regex: Option<String>,
    kernel_iteration_range: Vec<String>,
    pub hsa_core_only: bool,
    pub hsa_amd_only: bool,
    /// Nanoseconds.
    pub exit_timeout: u64,
}

impl Options {
    pub fn read() -> Result<Self> {
        options()
    }

    pub fn kernel_filter(&self) -> Result<KernelFilter> {
        let (include, exclude) = (self.kernel_include_regex.as_deref(), self.kernel_exclude_regex.as_deref());
        KernelFilter::new(include, exclude, &self.kernel_iteration_range)
    }
}
