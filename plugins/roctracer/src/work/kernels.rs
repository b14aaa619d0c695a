//! What is known about each kernel: its name, what it is for, what it uses, and whether to keep it.

use super::operations::OPERATIONS;
use crate::runtime::Functions;
use crate::runtime::code_objects::{self, KernelObject, Resources};
use crate::runtime::devices::Device;
use crate::sync::lock;
use foldhash::HashMap;
use rocprof_rs_plugin_api::{Name, Operation};
use rocprof_rs_plugin_kit::KernelFilter;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nature {
    Computation,
    Communication,
    /// The kernels with which HIP and OpenCL do a fill or a copy.
    Fill,
    Copy,
    /// Their other kernels, such as the one that prepares the device's heap.
    Housekeeping,
}

impl Nature {
    fn of(symbol: &[u8]) -> Self {
        const OF_RCCL: [&str; 6] = [
            "ncclDevKernel",
            "ncclKernel",
            "ncclSymDevKernel",
            "rccl_main_kernel",
            "rcclGenericKernel",
            "mscclKernel",
        ];
        let symbol = String::from_utf8_lossy(symbol);
        let function = symbol
            .strip_prefix("_Z")
            .map_or(&*symbol, |rest| rest.trim_start_matches(|c: char| c.is_ascii_digit()));
        match function.strip_prefix("__amd_rocclr_") {
            Some(own) if own.starts_with("fill") => Self::Fill,
            Some(own) if own.starts_with("copy") => Self::Copy,
            Some(_) => Self::Housekeeping,
            None if OF_RCCL.iter().any(|name| function.starts_with(name)) => Self::Communication,
            None => Self::Computation,
        }
    }
}

/// What all kernels of one name share. Autotuners load many variants under one.
pub struct Symbol {
    pub name: Name,
    pub nature: Nature,
    pub operation: Operation,
    /// Whether it is the runtime's kernel for a plain buffer, whose arguments tell what it copies or fills.
    pub is_buffer_transfer: bool,
    is_kept_by_name: bool,
    runs: AtomicU64,
}

pub struct Kernel {
    pub symbol: &'static Symbol,
    pub resources: Option<Resources>,
}

#[derive(Default)]
struct Known {
    symbols: HashMap<Vec<u8>, &'static Symbol>,
    kernels: HashMap<(Name, Option<Resources>), &'static Kernel>,
}

pub struct Kernels {
    filter: KernelFilter,
    known: Mutex<Known>,
}

/// The kernels that one queue has run.
#[derive(Default)]
pub struct KernelCache {
    generation: u64,
    by_object: HashMap<KernelObject, &'static Kernel>,
}

impl Kernels {
    pub fn new(filter: KernelFilter) -> Self {
        Self { filter, known: Mutex::default() }
    }

    #[inline]
    pub fn at(
        &self,
        hsa: &Functions,
        gpu: &Device,
        object: KernelObject,
        cache: &mut KernelCache,
    ) -> &'static Kernel {
        if std::mem::replace(&mut cache.generation, code_objects::generation()) != cache.generation {
            cache.by_object.clear();
        }
        match cache.by_object.get(&object) {
            Some(kernel) => kernel,
            None => cache.by_object.entry(object).or_insert(self.look_up(hsa, gpu, object)),
        }
    }

    #[cold]
    fn look_up(&self, hsa: &Functions, gpu: &Device, object: KernelObject) -> &'static Kernel {
        gpu.label_for_hsa(hsa);
        let (text, resources) = match code_objects::look_up(hsa, object) {
            Some((text, descriptor)) => (text, Some(descriptor.resources(&gpu.architecture))),
            None => ("(kernel that HSA did not load)".into(), None),
        };
        let Known { symbols, kernels } = &mut *lock(&self.known);
        let symbol = *symbols.entry(text).or_insert_with_key(|text| Box::leak(Box::new(self.symbol(text))));
        kernels
            .entry((symbol.name, resources))
            .or_insert_with(|| Box::leak(Box::new(Kernel { symbol, resources })))
    }

    fn symbol(&self, text: &[u8]) -> Symbol {
        let nature = Nature::of(text);
        Symbol {
            name: Name::new(text),
            nature,
            operation: if nature == Nature::Communication {
                OPERATIONS.communication
            } else {
                OPERATIONS.kernel
            },
            is_buffer_transfer: matches!(
                text,
                b"__amd_rocclr_copyBuffer" | b"__amd_rocclr_fillBufferAligned"
            ),
            is_kept_by_name: self.filter.keeps_symbol(text),
            runs: AtomicU64::new(0),
        }
    }

    /// Counts a run of the kernel, and returns whether the filters keep it.
    #[inline]
    pub fn keeps_run(&self, kernel: &Kernel) -> bool {
        let Symbol { is_kept_by_name, operation, runs, .. } = kernel.symbol;
        *is_kept_by_name
            && operation.is_selected()
            && (!self.filter.has_iterations() || self.filter.keeps_iteration(runs.fetch_add(1, Relaxed) + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rccls_own_kernels_are_communication() {
        let nature = |symbol: &str| Nature::of(symbol.as_bytes());
        assert_eq!(
            nature("_Z23ncclDevKernel_Generic_424ncclDevKernelArgsStorageILm4096EE"),
            Nature::Communication
        );
        assert_eq!(nature("_Z16rccl_main_kernelP11ncclDevCommmP8ncclWork"), Nature::Communication);
        assert_eq!(
            nature("_Z17rcclGenericKernelILi1ELb0EEv24ncclDevKernelArgsStorageILm4096EE"),
            Nature::Communication
        );
        assert_eq!(nature("_Z4packP17ncclDevKernelArgs"), Nature::Computation);
    }
}
