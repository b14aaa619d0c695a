//! Which launches are traced.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use rocprof_rs_plugin_kit::KernelFilter;

use crate::options::Options;

pub struct Selection {
    filter: KernelFilter,
    /// By kernel id: how often each kernel that the expressions select has been launched.
    launches: Mutex<HashMap<u64, u64>>,
}

impl Selection {
    pub fn new(options: &Options) -> Result<Self> {
        let (include, exclude) =
            (options.kernel_include_regex.as_deref(), options.kernel_exclude_regex.as_deref());
        Ok(Self {
            filter: KernelFilter::new(include, exclude, &options.kernel_iteration_range)?,
            launches: Mutex::default(),
        })
    }

    pub fn add_kernel(&self, id: u64, symbol: &str) {
        if self.filter.keeps_symbol(symbol.strip_suffix(".kd").unwrap_or(symbol).as_bytes()) {
            self.launches.lock().unwrap_or_else(PoisonError::into_inner).entry(id).or_insert(0);
        }
    }

    /// Whether the expressions select the kernel.
    pub fn has(&self, kernel: u64) -> bool {
        self.launches.lock().unwrap_or_else(PoisonError::into_inner).contains_key(&kernel)
    }

    /// Counts a launch, and says whether to trace it. Unless the user says otherwise, that is the first.
    pub fn launch(&self, kernel: u64) -> bool {
        self.launches.lock().unwrap_or_else(PoisonError::into_inner).get_mut(&kernel).is_some_and(|count| {
            *count += 1;
            if self.filter.has_iterations() { self.filter.keeps_iteration(*count) } else { *count == 1 }
        })
    }
}
