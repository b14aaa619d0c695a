//! The libraries that are loaded in this process: what they export, and what their imports are bound to.

use libc::{Elf64_Phdr, Elf64_Sym};
use rustix::mm::{MprotectFlags, mprotect};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
/// `R_X86_64_64`, `R_X86_64_GLOB_DAT` and `R_X86_64_JUMP_SLOT`: the relocations that store a symbol's address.
const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];
const PAGE: usize = 4096;

#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: usize,
}

/// `dlsym`, except that a failure is not what the program's next `dlerror` gives.
pub(super) fn look_up(handle: *mut c_void, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the host passes only the loader's own handles, and the name ends in a null.
    unsafe {
        let found = libc::dlsym(handle, name.as_ptr());
        libc::dlerror();
        Some(found).filter(|found| !found.is_null())
    }
}

/// The definition that this library's own hides.
pub fn next_function(name: &CStr) -> Option<*mut c_void> {
    look_up(libc::RTLD_NEXT, name)
}

/// Visits the libraries in the order of their loading.
pub fn for_each(mut visit: impl FnMut(&Library)) {
    type Visitor<'a> = &'a mut dyn FnMut(&Library);
    unsafe extern "C" fn call(info: *mut libc::dl_phdr_info, _: usize, visitor: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and the pointer from below.
        unsafe {
            let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            let library =
                Library { bias: (*info).dlpi_addr as usize, headers, ever_loaded: (*info).dlpi_adds };
            (*visitor.cast::<Visitor>())(&library);
        }
        0
    }
    let mut visitor: Visitor = &mut visit;
    // SAFETY: the visitor outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visitor).cast()) };
}

pub struct Library<'a> {
    bias: usize,
    headers: &'a [Elf64_Phdr],
    /// How many libraries the process has loaded in its life.
    pub ever_loaded: u64,
}

impl Library<'_> {
    fn segments(&self, kind: u32, flags: u32) -> impl Iterator<Item = Range<usize>> {
        let wanted = self
            .headers
            .iter()
            .filter(move |header| header.p_type == kind && header.p_flags & flags == flags);
        wanted.map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            start..start + header.p_memsz as usize
        })
    }

    pub fn variables(&self) -> impl Iterator<Item = Range<usize>> {
        self.segments(libc::PT_LOAD, libc::PF_W)
    }

    pub fn holds(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD, 0).any(|segment| segment.contains(&address))
    }

    fn dynamic(&self, wanted: usize) -> Option<usize> {
        let section = self.segments(libc::PT_DYNAMIC, 0).next()?;
        // SAFETY: the segment is loaded, and consists of tags and values.
        let entries =
            unsafe { std::slice::from_raw_parts(section.start as *const [usize; 2], section.len() / 16) };
        entries
            .iter()
            .take_while(|[tag, _]| *tag != 0)
            .find(|[tag, _]| *tag == wanted)
            .map(|[_, value]| *value)
    }

    /// The loader relocates these entries, unless the section is read-only.
    fn table<T>(&self, tag: usize) -> Option<*const T> {
        self.dynamic(tag)
            .map(|address| (if address < self.bias { address + self.bias } else { address }) as *const T)
    }

    /// The names of the functions that it exports.
    pub fn functions(&self) -> Vec<&CStr> {
        let tables =
            || Some((self.table::<u32>(DT_GNU_HASH)?, self.table(DT_SYMTAB)?, self.table(DT_STRTAB)?));
        let Some((hashes, symbols, strings)): Option<(_, *const Elf64_Sym, *const c_char)> = tables() else {
            return Vec::new();
        };
        // SAFETY: this follows the GNU hash table's layout. It lists all exports, and its last chain ends them.
        unsafe {
            let [bucket_count, first, filter_words, _] =
                (*hashes.cast::<[u32; 4]>()).map(|word| word as usize);
            let buckets = std::slice::from_raw_parts(hashes.add(4 + 2 * filter_words), bucket_count);
            let last_chain =
                buckets.iter().max().map(|&start| start as usize).filter(|&start| start >= first);
            let is_last = |index: &usize| *buckets.as_ptr_range().end.add(index - first) & 1 != 0;
            let end = last_chain.and_then(|start| (start..).find(is_last)).map_or(0, |last| last + 1);
            let functions =
                (first..end).map(|index| &*symbols.add(index)).filter(|symbol| symbol.st_info & 0xf == 2);
            functions.map(|symbol| CStr::from_ptr(strings.add(symbol.st_name as usize))).collect()
        }
    }

    /// Binds each import for which `replacement` gives an address to that. The loader must have relocated it.
    pub fn rebind(&self, replacement: impl Fn(&CStr) -> Option<usize>) -> Option<()> {
        let (symbols, strings) = (self.table::<Elf64_Sym>(DT_SYMTAB)?, self.table::<c_char>(DT_STRTAB)?);
        for (start, size) in [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)] {
            let Some((start, size)) = self.table::<Relocation>(start).zip(self.dynamic(size)) else {
                continue;
            };
            // SAFETY: the loader has gone by the same tables.
            unsafe {
                let all = std::slice::from_raw_parts(start, size / size_of::<Relocation>());
                for entry in
                    all.iter().filter(|entry| ADDRESS_RELOCATIONS.contains(&entry.kind) && entry.addend == 0)
                {
                    let name =
                        CStr::from_ptr(strings.add((*symbols.add(entry.symbol as usize)).st_name as usize));
                    replacement(name)
                        .map(|address| self.store(self.bias.wrapping_add(entry.offset), address));
                }
            }
        }
        Some(())
    }

    /// # Safety
    /// `slot` must be a place in this library that holds the address of a function like that at `address`.
    unsafe fn store(&self, slot: usize, address: usize) -> Option<()> {
        self.variables().find(|segment| segment.contains(&slot) && slot.is_multiple_of(8))?;
        let page = slot / PAGE * PAGE;
        // The loader has made the whole pages of this segment read-only.
        let is_sealed = self
            .segments(libc::PT_GNU_RELRO, 0)
            .any(|sealed| (sealed.start / PAGE * PAGE..sealed.end / PAGE * PAGE).contains(&page));
        // SAFETY: the caller's promise; the page gets its protection back.
        unsafe {
            let protect =
                |flags| if is_sealed { mprotect(page as *mut c_void, PAGE, flags).ok() } else { Some(()) };
            protect(MprotectFlags::READ | MprotectFlags::WRITE)?;
            AtomicUsize::from_ptr(slot as *mut usize).store(address, Relaxed);
            protect(MprotectFlags::READ)
        }
    }
}
