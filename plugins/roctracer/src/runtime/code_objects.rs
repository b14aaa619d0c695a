//! The code that is loaded on the GPUs, and what its kernels use.
//!
//! Frameworks load tens of thousands of kernels and run a few hundred. So an executable's symbols are listed when
//! one of its kernels first runs, and a name is read when that kernel does.

use super::{Functions, Next, SUCCESS, Status};
use crate::sync::{is_forked, lock};
use foldhash::HashMap;
use std::ffi::c_void;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::{LazyLock, Mutex};

type Executable = u64;
type Symbol = u64;
/// The address of a kernel's descriptor, which is what a packet names it by.
pub type KernelObject = u64;

// Attributes of a symbol.
const TYPE: u32 = 0;
const NAME_LENGTH: u32 = 1;
const NAME: u32 = 2;
const KERNEL_OBJECT: u32 = 22;
const KERNEL: u32 = 1;
const LOADER_EXTENSION: u16 = 0x201;

/// Held during each look-up, which keeps an executable from being destroyed under it.
static SYMBOLS: LazyLock<Mutex<HashMap<Executable, HashMap<KernelObject, Symbol>>>> =
    LazyLock::new(Mutex::default);
static GENERATION: AtomicU64 = AtomicU64::new(0);
static NEXT_DESTROY: Next<unsafe extern "C" fn(Executable) -> Status> = Next::new();

pub fn hook() {
    // SAFETY: the hook has the type of its function.
    unsafe { NEXT_DESTROY.hook("hsa_executable_destroy", destroy) };
}

unsafe extern "C" fn destroy(executable: Executable) -> Status {
    if !is_forked() {
        lock(&SYMBOLS).remove(&executable);
    }
    GENERATION.fetch_add(1, SeqCst);
    // SAFETY: the call is passed on unchanged.
    unsafe { NEXT_DESTROY.get()(executable) }
}

pub fn forget_all() {
    lock(&SYMBOLS).clear();
    GENERATION.fetch_add(1, SeqCst);
}

/// Changes whenever code is unloaded, after which its addresses may be another kernel's.
#[inline]
pub fn generation() -> u64 {
    GENERATION.load(Acquire)
}

/// The start of `hsa_ven_amd_loader_1_01_pfn_t`.
#[repr(C)]
#[derive(Default)]
struct Loader {
    host_address: Option<unsafe extern "C" fn(KernelObject, *mut *const Descriptor) -> Status>,
    segment_descriptors: usize,
    executable: Option<unsafe extern "C" fn(KernelObject, *mut Executable) -> Status>,
}

/// A kernel's symbol and descriptor, if ROCr has loaded it.
pub fn look_up(hsa: &Functions, object: KernelObject) -> Option<(Vec<u8>, Descriptor)> {
    let (mut loader, mut executable, mut on_host) = (Loader::default(), 0, std::ptr::null());
    let mut symbols = lock(&SYMBOLS);
    // SAFETY: each output has its documented type, and the executable is alive while the lock is held. The CPU
    // cannot read all GPUs' memory, so the descriptor is read from the loader's own copy.
    unsafe {
        (hsa.system_get_major_extension_table)(
            LOADER_EXTENSION,
            1,
            size_of::<Loader>(),
            (&raw mut loader).cast(),
        );
        if loader.executable?(object, &mut executable) != SUCCESS
            || loader.host_address?(object, &mut on_host) != SUCCESS
        {
            return None;
        }
        let &symbol =
            symbols.entry(executable).or_insert_with(|| kernels_of(hsa, executable)).get(&object)?;
        let mut length = 0u32;
        (hsa.executable_symbol_get_info)(symbol, NAME_LENGTH, (&raw mut length).cast());
        let mut name = vec![0u8; length as usize + 1];
        (hsa.executable_symbol_get_info)(symbol, NAME, name.as_mut_ptr().cast());
        let name = &name[..length as usize];
        Some((name.strip_suffix(b".kd").unwrap_or(name).to_vec(), on_host.read_unaligned()))
    }
}

unsafe fn kernels_of(hsa: &Functions, executable: Executable) -> HashMap<KernelObject, Symbol> {
    type State<'a> = (&'a Functions, HashMap<KernelObject, Symbol>);
    unsafe extern "C" fn add(_: Executable, symbol: Symbol, state: *mut c_void) -> Status {
        let (mut kind, mut object) = (0u32, 0u64);
        // SAFETY: this is the state from below, and each output has its documented type.
        unsafe {
            let (hsa, kernels) = &mut *state.cast::<State>();
            (hsa.executable_symbol_get_info)(symbol, TYPE, (&raw mut kind).cast());
            if kind == KERNEL {
                (hsa.executable_symbol_get_info)(symbol, KERNEL_OBJECT, (&raw mut object).cast());
                kernels.insert(object, symbol);
            }
        }
        SUCCESS
    }
    let mut state: State = (hsa, HashMap::default());
    // SAFETY: the executable is alive, and the state outlives the call.
    unsafe { (hsa.executable_iterate_symbols)(executable, add, (&raw mut state).cast()) };
    state.1
}

/// LLVM's `kernel_descriptor_t`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Descriptor {
    lds_bytes: u32,
    scratch_bytes: u32,
    arguments_and_entry: [u32; 9],
    resources_3: u32,
    resources_1: u32,
    resources_2: u32,
    properties: u16,
}

/// What the hardware allocates to a kernel, as rocprofv3 reports it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Resources {
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub vgprs: u32,
    pub agprs: u32,
    pub sgprs: u32,
}

impl Descriptor {
    pub fn resources(&self, target: &str) -> Resources {
        let vector_blocks = (self.resources_1 & 63) + 1;
        let is_wave32 = self.properties & 1 << 10 != 0;
        let has_one_register_file = ["gfx90a", "gfx94", "gfx95"].iter().any(|name| target.starts_with(name));
        let (vgprs, agprs) = if has_one_register_file {
            let first_agpr = ((self.resources_3 & 63) + 1) * 4;
            (first_agpr, (vector_blocks * 8).saturating_sub(first_agpr))
        } else {
            let wave64_block = if target.starts_with("gfx125") { 8 } else { 4 };
            let vgprs = vector_blocks * wave64_block * if is_wave32 { 2 } else { 1 };
            (vgprs, if target == "gfx908" { vgprs } else { 0 })
        };
        let is_gfx10_or_later = target.starts_with("gfx1");
        let sgprs = if is_gfx10_or_later { 128 } else { ((self.resources_1 >> 6 & 15) / 2 + 1) * 16 };
        Resources { lds_bytes: self.lds_bytes, scratch_bytes: self.scratch_bytes, vgprs, agprs, sgprs }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_of_vector_registers_has_its_targets_size() {
        let three_blocks = Descriptor { resources_1: 2, properties: 1 << 10, ..Descriptor::default() };
        let vgprs = ["gfx1100", "gfx1201", "gfx1250"].map(|target| three_blocks.resources(target).vgprs);
        assert_eq!(vgprs, [24, 24, 48]);
    }
}
