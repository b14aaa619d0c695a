//! The code that is loaded on the GPUs, and what its kernels use.
//!
//! Frameworks load tens of thousands of kernels and run a few hundred, so only the executables are listed
//! here. A kernel is looked up when it first runs.

use super::{Next, Runtime, SUCCESS, Status, runtime};
use crate::devices::Device;
use crate::lock;
use rocprof_rs_plugin_api::{Field, Key};
use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{CString, c_char, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

pub type Executable = u64;

// Attributes of a symbol.
const NAME_LENGTH: u32 = 1;
const NAME: u32 = 2;
const KERNEL_OBJECT: u32 = 22;
const LOADER_EXTENSION: u16 = 0x201;
const DESCRIPTOR_SUFFIX: &[u8] = b".kd";

/// Held during each look-up, which keeps an executable from being destroyed under it.
static EXECUTABLES: Mutex<BTreeSet<Executable>> = Mutex::new(BTreeSet::new());
static GENERATION: AtomicU64 = AtomicU64::new(0);
static NEXT_FREEZE: Next<unsafe extern "C" fn(Executable, *const c_char) -> Status> = Next::new();
static NEXT_DESTROY: Next<unsafe extern "C" fn(Executable) -> Status> = Next::new();
thread_local!(static LAST_LOADED: Cell<Option<Executable>> = const { Cell::new(None) });

pub fn hook() {
    // SAFETY: each hook has the type of its function.
    unsafe {
        NEXT_FREEZE.hook("hsa_executable_freeze", freeze);
        NEXT_DESTROY.hook("hsa_executable_destroy", destroy);
    }
}

unsafe extern "C" fn freeze(executable: Executable, options: *const c_char) -> Status {
    // SAFETY: the call is passed on unchanged.
    let status = unsafe { NEXT_FREEZE.get()(executable, options) };
    if status == SUCCESS {
        lock(&EXECUTABLES).insert(executable);
        GENERATION.fetch_add(1, SeqCst);
        LAST_LOADED.set(Some(executable));
    }
    status
}

unsafe extern "C" fn destroy(executable: Executable) -> Status {
    lock(&EXECUTABLES).remove(&executable);
    GENERATION.fetch_add(1, SeqCst);
    // SAFETY: the call is passed on unchanged.
    unsafe { NEXT_DESTROY.get()(executable) }
}

pub fn forget_all() {
    lock(&EXECUTABLES).clear();
}

/// Changes whenever code is loaded or unloaded.
pub fn generation() -> u64 {
    GENERATION.load(SeqCst)
}

/// What this thread has loaded since it last asked.
pub fn take_last_loaded() -> Option<Executable> {
    LAST_LOADED.take()
}

/// Calls `visit` with the name of every kernel that is loaded.
pub fn for_each_kernel(mut visit: impl FnMut(&[u8])) {
    type State<'a> = (&'a Runtime, &'a mut dyn FnMut(&[u8]));
    unsafe extern "C" fn forward(_: Executable, symbol: u64, state: *mut c_void) -> Status {
        // SAFETY: this is the state from below, and the name has the length that HSA gives.
        unsafe {
            let (hsa, visit) = &mut *state.cast::<State>();
            let mut length = 0u32;
            (hsa.executable_symbol_get_info)(symbol, NAME_LENGTH, (&raw mut length).cast());
            let mut name = vec![0u8; length as usize + 1];
            (hsa.executable_symbol_get_info)(symbol, NAME, name.as_mut_ptr().cast());
            name[..length as usize].strip_suffix(DESCRIPTOR_SUFFIX).map(visit);
        }
        SUCCESS
    }
    let Some(hsa) = runtime() else { return };
    let mut state: State = (hsa, &mut visit);
    for &executable in lock(&EXECUTABLES).iter() {
        // SAFETY: the executable is alive, and the state outlives the call.
        unsafe { (hsa.executable_iterate_symbols)(executable, forward, (&raw mut state).cast()) };
    }
}

/// LLVM's `kernel_descriptor_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Descriptor {
    lds_bytes: u32,
    scratch_bytes: u32,
    arguments_and_entry: [u32; 9],
    resources_3: u32,
    resources_1: u32,
    resources_2: u32,
    properties: u16,
}

/// What the hardware allocates to a kernel, as rocprofv3 reports it.
pub type Resources = [Field<'static>; 5];

impl Descriptor {
    fn resources(&self, architecture: &str) -> Resources {
        let vector_blocks = (self.resources_1 & 63) + 1;
        let is_wave32 = self.properties & 1 << 10 != 0;
        let has_one_register_file =
            ["gfx90a", "gfx94", "gfx95"].iter().any(|name| architecture.starts_with(name));
        let (vgprs, agprs) = if has_one_register_file {
            let first_agpr = ((self.resources_3 & 63) + 1) * 4;
            (first_agpr, (vector_blocks * 8).saturating_sub(first_agpr))
        } else {
            let vgprs = vector_blocks * if is_wave32 { 8 } else { 4 };
            (vgprs, if architecture == "gfx908" { vgprs } else { 0 })
        };
        let is_gfx10_or_later = architecture.starts_with("gfx1");
        let sgprs = if is_gfx10_or_later { 128 } else { ((self.resources_1 >> 6 & 15) / 2 + 1) * 16 };
        [
            Field::new(Key::LDS_BYTES, self.lds_bytes),
            Field::new(Key::SCRATCH_BYTES, self.scratch_bytes),
            Field::new(Key::VGPRS, vgprs),
            Field::new(Key::AGPRS, agprs),
            Field::new(Key::SGPRS, sgprs),
        ]
    }
}

/// The resources of the kernel `symbol`, from `home` if that is known. Otherwise all loaded kernels of that
/// name must agree: autotuners load many variants under one.
pub fn resources(symbol: &[u8], gpu: &Device, home: Option<Executable>) -> Option<Resources> {
    let hsa = runtime()?;
    let name = CString::new([symbol, DESCRIPTOR_SUFFIX].concat()).ok()?;
    let executables = lock(&EXECUTABLES);
    let look_in = |&executable: &Executable| {
        // SAFETY: the executable is alive while the lock is held.
        unsafe { descriptor(hsa, executable, &name, gpu) }.map(|found| found.resources(&gpu.architecture))
    };
    home.and_then(|home| executables.get(&home)).and_then(look_in).or_else(|| {
        let mut candidates = executables.iter().filter_map(look_in);
        candidates.next().filter(|first| candidates.all(|other| other == *first))
    })
}

unsafe fn descriptor(
    hsa: &Runtime,
    executable: Executable,
    name: &CString,
    gpu: &Device,
) -> Option<Descriptor> {
    let (mut symbol, mut on_gpu, mut on_host) = (0, 0u64, std::ptr::null());
    // The first function of the loader's table.
    let mut host_address: Option<unsafe extern "C" fn(u64, *mut *const Descriptor) -> Status> = None;
    // SAFETY: each output has its documented type. The CPU cannot read all GPUs' memory, so the descriptor
    // is read from the loader's own copy.
    unsafe {
        let found = (hsa.executable_get_symbol_by_name)(executable, name.as_ptr(), &gpu.agent, &mut symbol)
            == SUCCESS
            && (hsa.executable_symbol_get_info)(symbol, KERNEL_OBJECT, (&raw mut on_gpu).cast()) == SUCCESS
            && (hsa.system_get_major_extension_table)(LOADER_EXTENSION, 1, 8, (&raw mut host_address).cast())
                == SUCCESS
            && host_address?(on_gpu, &mut on_host) == SUCCESS;
        found.then(|| on_host.read_unaligned())
    }
}
