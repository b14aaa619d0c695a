//! What a dispatch does, and how long it takes.

use crate::blit;
use crate::dispatch_log::DispatchLog;
use crate::driver::driver;
use crate::memory::PAGE;
use crate::settings::SETTINGS;
use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};
use std::collections::HashMap;
use std::ffi::CStr;

const BLIT_NS: u64 = 1000;
/// A kernel with this word in its name takes as many nanoseconds as its first argument, a `uint64_t`, says.
const TIMED_BY_ARGUMENT: &str = "planted";
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dispatch {
    header: u32,
    pub workgroup: [u16; 3],
    pub grid: [u32; 3],
    scratch_and_lds: [u32; 2],
    descriptor: u64,
    arguments: *const u64,
}

impl Dispatch {
    /// In place of the grid, an extended dispatch has counts of clusters, and each cluster's size in workgroups.
    pub fn with_grid_from_clusters(self) -> Self {
        let counts = [self.grid[0], self.grid[1] & 0xffff, self.grid[1] >> 16];
        let sizes = self.grid[2].to_le_bytes();
        let along = |axis: usize| counts[axis] * u32::from(sizes[axis]) * u32::from(self.workgroup[axis]);
        Self { grid: std::array::from_fn(along), ..self }
    }

    fn workgroups(&self) -> u64 {
        let along = |(&items, &group): (&u32, &u16)| u64::from(items.max(1).div_ceil(group.max(1).into()));
        self.grid.iter().zip(&self.workgroup).map(along).product()
    }
}

#[derive(Default)]
pub struct Timing {
    pub ns: u64,
    /// Whether its signal gets zeroes in place of its times.
    pub is_zeroed: bool,
}

#[derive(Default)]
pub struct Kernels {
    /// Of the kernels seen since code was last loaded, by the address of their descriptors.
    symbols: HashMap<u64, Option<String>>,
    /// How many have run, apart from the runtimes' own.
    count: u64,
    log: DispatchLog,
}

impl Kernels {
    pub fn forget(&mut self) {
        self.symbols.clear();
    }

    /// Carries out the dispatch's effect, if it has one.
    ///
    /// # Safety
    /// The packet must come from the runtime, so that its descriptor and arguments are valid.
    pub unsafe fn run(&mut self, gpu: u32, dispatch: &Dispatch) -> Timing {
        let Dispatch { descriptor, arguments, .. } = *dispatch;
        // SAFETY: the caller's promise.
        let symbol = self.symbols.entry(descriptor).or_insert_with(|| unsafe { find_symbol(descriptor) });
        if SETTINGS.log {
            eprintln!("fake-gpu: kernel {symbol:?}, {} workgroups", dispatch.workgroups());
        }
        let mut timing = Timing { ns: BLIT_NS, is_zeroed: false };
        // SAFETY: as above.
        unsafe {
            match symbol.as_deref().map(|symbol| (symbol, symbol.strip_prefix("__amd_rocclr_"))) {
                None => blit::run_rocr_kernel(arguments, dispatch.grid[0]),
                Some((_, Some(name))) => blit::run_hip_kernel(name, arguments),
                Some((symbol, None)) => {
                    self.count += 1;
                    timing.is_zeroed = SETTINGS.zero_times.is_some_and(|every| self.count % every == 0);
                    timing.ns = if symbol.contains(TIMED_BY_ARGUMENT) {
                        *arguments
                    } else {
                        configured_length(symbol, dispatch.workgroups())
                    };
                }
            }
        }
        self.log.add(gpu, symbol.as_deref().unwrap_or(""), dispatch, timing.ns);
        timing
    }
}

fn configured_length(symbol: &str, workgroups: u64) -> u64 {
    match SETTINGS.kernels.iter().find(|(word, _)| symbol.contains(word)) {
        Some(&(_, ns)) => ns,
        None => SETTINGS.kernel_ns.saturating_add(SETTINGS.group_ns.saturating_mul(workgroups)),
    }
}

/// A loaded code object keeps its ELF header and dynamic symbols in front of its descriptors.
/// Returns `name.kd`, or `None` for a descriptor outside any code object.
unsafe fn find_symbol(descriptor: u64) -> Option<String> {
    let buffer = driver().memory.buffer_at(descriptor).filter(|buffer| buffer.vram_of.is_some())?;
    let mut pages = (buffer.address / PAGE..=descriptor / PAGE).rev().map(|page| page * PAGE);
    // SAFETY: the pages lie in the buffer, and what follows an ELF header there is a loaded image.
    unsafe {
        let base = pages.find(|&page| *(page as *const [u8; 4]) == *b"\x7fELF")?;
        let header = &*(base as *const Elf64_Ehdr);
        let segments =
            std::slice::from_raw_parts((base + header.e_phoff) as *const Elf64_Phdr, header.e_phnum.into());
        let dynamic = segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
        let entries = std::slice::from_raw_parts(
            (base + dynamic.p_vaddr) as *const [u64; 2],
            dynamic.p_memsz as usize / 16,
        );
        let table = |tag| entries.iter().find(|entry| entry[0] == tag).map(|entry| base + entry[1]);
        let [_, count] = *(table(DT_HASH)? as *const [u32; 2]);
        let symbols = std::slice::from_raw_parts(table(DT_SYMTAB)? as *const Elf64_Sym, count as usize);
        let symbol = symbols.iter().find(|symbol| base + symbol.st_value == descriptor)?;
        let name = CStr::from_ptr((table(DT_STRTAB)? + u64::from(symbol.st_name)) as *const _);
        Some(name.to_string_lossy().into_owned())
    }
}
