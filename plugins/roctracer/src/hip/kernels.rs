//! What is known about each kernel: its one name, what it is for, what it uses, and whether to keep it.

use super::library::{Handle, Library};
use crate::hsa::code_objects::{self, Executable, Resources};
use crate::kernel_filter::KernelFilter;
use crate::{devices, lock};
use foldhash::{HashMap, HashSet};
use rocprof_rs_plugin_api::Name;
use std::ffi::{CStr, c_char};
use std::sync::Mutex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nature {
    Computation,
    Communication,
    /// HIP's own kernels, as which a graph's memset and copy nodes appear.
    Fill,
    Copy,
}

impl Nature {
    fn of(symbol: &[u8]) -> Self {
        const OF_RCCL: [&str; 5] =
            ["ncclDevKernel", "ncclKernel", "ncclSymDevKernel", "rccl_main_kernel", "mscclKernel"];
        let symbol = String::from_utf8_lossy(symbol);
        let function = symbol
            .strip_prefix("_Z")
            .map_or(&*symbol, |rest| rest.trim_start_matches(|c: char| c.is_ascii_digit()));
        match function {
            _ if function.starts_with("__amd_rocclr_fill") => Self::Fill,
            _ if function.starts_with("__amd_rocclr_copy") => Self::Copy,
            _ if OF_RCCL.iter().any(|name| function.starts_with(name)) => Self::Communication,
            _ => Self::Computation,
        }
    }
}

/// One run of a kernel.
#[derive(Clone, Copy)]
pub struct Run {
    pub name: Name,
    pub nature: Nature,
    pub resources: Option<Resources>,
    pub is_kept: bool,
}

struct Kernel {
    symbol: Box<[u8]>,
    name: Name,
    nature: Nature,
    is_kept_by_name: bool,
    runs: u64,
}

/// A kernel's index, and its resources on one GPU.
type Loaded = (usize, Option<Resources>);

#[derive(Default)]
struct Known {
    kernels: Vec<Kernel>,
    /// By symbol, and by the demangled name that graphs give from HIP 7 on.
    by_spelling: HashMap<Box<[u8]>, usize>,
    /// The two caches hold until code is loaded or unloaded.
    generation: u64,
    /// By the address of HIP's own copy of the name, which tells namesakes in different modules apart.
    launched: HashMap<(usize, u32), Loaded>,
    /// By index. A graph's names are temporary copies.
    replayed: HashMap<(usize, u32), Loaded>,
}

/// What the program has loaded through the module API.
#[derive(Default)]
struct Module {
    executable: Option<Executable>,
    functions: HashSet<Handle>,
}

pub struct Kernels {
    filter: KernelFilter,
    known: Mutex<Known>,
    modules: Mutex<HashMap<Handle, Module>>,
}

impl Kernels {
    pub fn new(filter: KernelFilter) -> Self {
        Self { filter, known: Mutex::default(), modules: Mutex::default() }
    }

    /// # Safety
    /// `name` must be null or a C string.
    pub unsafe fn ran(
        &self,
        hip: &Library,
        name: *const c_char,
        is_in_graph: bool,
        node: u32,
        function: Handle,
    ) -> Run {
        let name = if name.is_null() { c"(unnamed kernel)".as_ptr() } else { name };
        // SAFETY: the caller's promise.
        let spelling = || unsafe { CStr::from_ptr(name) }.to_bytes();
        let known = &mut *lock(&self.known);
        if std::mem::replace(&mut known.generation, code_objects::generation()) != known.generation {
            known.launched.clear();
            known.replayed.clear();
        }
        let key = (if is_in_graph { self.index(known, hip, spelling()) } else { name as usize }, node);
        let cached = if is_in_graph { &known.replayed } else { &known.launched }.get(&key).copied();
        let (index, resources) = cached.unwrap_or_else(|| {
            let index = self.index(known, hip, spelling());
            let symbol = &known.kernels[index].symbol;
            let loaded = (
                index,
                devices::by_node(node)
                    .and_then(|gpu| code_objects::resources(symbol, gpu, self.home(function))),
            );
            if is_in_graph { &mut known.replayed } else { &mut known.launched }.insert(key, loaded);
            loaded
        });
        let kernel = &mut known.kernels[index];
        kernel.runs += 1;
        let is_kept = kernel.is_kept_by_name && self.filter.keeps_iteration(kernel.runs);
        Run { name: kernel.name, nature: kernel.nature, resources, is_kept }
    }

    fn index(&self, known: &mut Known, hip: &Library, spelling: &[u8]) -> usize {
        if let Some(&index) = known.by_spelling.get(spelling) {
            return index;
        }
        let symbol = mangled(hip, spelling).unwrap_or_else(|| spelling.into());
        let index = *known.by_spelling.entry(symbol.clone()).or_insert(known.kernels.len());
        known.by_spelling.insert(spelling.into(), index);
        if index == known.kernels.len() {
            let readable = || hip.demangle(&symbol).unwrap_or_else(|| symbol.to_vec());
            let is_kept_by_name =
                !self.filter.goes_by_name() || self.filter.keeps_name(&String::from_utf8_lossy(&readable()));
            known.kernels.push(Kernel {
                name: Name::new(&symbol),
                nature: Nature::of(&symbol),
                symbol,
                is_kept_by_name,
                runs: 0,
            });
        }
        index
    }

    fn home(&self, function: Handle) -> Option<Executable> {
        lock(&self.modules).values().find(|module| module.functions.contains(&function))?.executable
    }

    pub fn module_loaded(&self, module: Handle) {
        lock(&self.modules)
            .insert(module, Module { executable: code_objects::take_last_loaded(), ..Module::default() });
    }

    pub fn module_unloaded(&self, module: Handle) {
        lock(&self.modules).remove(&module);
    }

    /// HIP may put off loading a module's code until its first function is asked for.
    pub fn function_found(&self, module: Handle, function: Handle) {
        if let Some(module) = lock(&self.modules).get_mut(&module) {
            module.executable = code_objects::take_last_loaded().or(module.executable);
            module.functions.insert(function);
        }
    }
}

/// The symbol that HIP has demangled to `spelling`. Demanglers differ, so only the symbol gives a kernel
/// one name whether a graph launched it or not.
fn mangled(hip: &Library, spelling: &[u8]) -> Option<Box<[u8]>> {
    let parameters = spelling.iter().position(|&byte| byte == b'(')?;
    // A symbol holds its identifiers as they are, so most can be ruled out without demangling them.
    let head = spelling[..parameters].split(|&byte| byte == b'<').next()?;
    let function = head.rsplit(|&byte| byte == b':' || byte == b' ').next()?;
    let mut found = None;
    code_objects::for_each_kernel(|symbol| {
        let is_candidate = function.is_empty() || symbol.windows(function.len()).any(|part| part == function);
        if found.is_none() && is_candidate && hip.demangle(symbol).is_some_and(|name| name == spelling) {
            found = Some(symbol.into());
        }
    });
    found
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
        assert_eq!(nature("_Z4packP17ncclDevKernelArgs"), Nature::Computation);
    }
}
