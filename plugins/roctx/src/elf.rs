//! Finds symbols in the loaded libraries without `dlsym`, which this plugin takes over and so has to find too.
//!
//! It allocates nothing, since an allocator or a sanitizer may be looking up its own functions.

use std::ffi::{CStr, c_char, c_int, c_void};

const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_GNU_HASH: u64 = 0x6fff_fef5;

/// A loaded library's dynamic symbols.
#[derive(Clone, Copy)]
pub struct Library {
    path: *const c_char,
    base: usize,
    symbols: *const libc::Elf64_Sym,
    strings: *const c_char,
    hashes: *const u32,
}

// SAFETY: it points only to memory that the loader no longer changes.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// # Safety
    /// `info` must come from `dl_iterate_phdr`, and the result be used only while that library is loaded.
    unsafe fn new(info: &libc::dl_phdr_info) -> Option<Self> {
        let base = info.dlpi_addr as usize;
        // SAFETY: the loader gives valid program headers, and a dynamic section ends with a null tag.
        unsafe {
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let dynamic = headers.iter().find(|header| header.p_type == libc::PT_DYNAMIC)?;
            let first = base.wrapping_add(dynamic.p_vaddr as usize) as *const [u64; 2];
            let table = |wanted| {
                let mut entries = (0..).map(|index| *first.add(index)).take_while(|&[tag, _]| tag != 0);
                let address = entries.find(|&[tag, _]| tag == wanted)?[1] as usize;
                // The loader relocates the entries, unless the section is read-only, as the vDSO's is.
                Some(if address < base { address + base } else { address })
            };
            let (symbols, strings, hashes) = (table(DT_SYMTAB)?, table(DT_STRTAB)?, table(DT_GNU_HASH)?);
            Some(Self {
                path: info.dlpi_name,
                base,
                symbols: symbols as _,
                strings: strings as _,
                hashes: hashes as _,
            })
        }
    }

    pub fn symbol(&self, name: &CStr) -> Option<*mut c_void> {
        let hash = name
            .to_bytes()
            .iter()
            .fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        // SAFETY: this follows the GNU hash table's layout, which the loader itself relies on.
        unsafe {
            let [bucket_count, first_symbol, filter_words, _] = *self.hashes.cast::<[u32; 4]>();
            let buckets = self.hashes.add(4 + 2 * filter_words as usize);
            let first = *buckets.add(hash.checked_rem(bucket_count)? as usize);
            let chain = buckets
                .add(bucket_count as usize)
                .add(first.checked_sub(first_symbol).filter(|_| first != 0)? as usize);
            for step in 0.. {
                let symbol = &*self.symbols.add(first as usize + step);
                if symbol.st_shndx != 0 && CStr::from_ptr(self.strings.add(symbol.st_name as usize)) == name {
                    return Some(self.base.wrapping_add(symbol.st_value as usize) as *mut c_void);
                }
                if *chain.add(step) & 1 != 0 {
                    break;
                }
            }
        }
        None
    }

    /// # Safety
    /// `F` must be the type of the function `name`.
    pub unsafe fn function<F: Copy>(&self, name: &CStr) -> Option<F> {
        // SAFETY: the caller's promise.
        self.symbol(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }

    /// Makes sure that no `dlclose` unloads it, and returns whether it is still there.
    pub fn keep_loaded(&self) -> bool {
        // SAFETY: it opens nothing new, so no constructor runs.
        !unsafe { libc::dlopen(self.path, libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_null()
    }
}

/// The first library that was loaded after this one and that `is_wanted`.
pub fn first_after_us<F: Fn(&Library) -> bool>(is_wanted: F) -> Option<Library> {
    struct Search<F> {
        is_wanted: F,
        has_passed_us: bool,
        found: Option<Library>,
    }
    unsafe extern "C" fn visit<F: Fn(&Library) -> bool>(
        info: *mut libc::dl_phdr_info,
        _: usize,
        search: *mut c_void,
    ) -> c_int {
        unsafe extern "C" {
            /// The linker puts it at the start of this library.
            static __ehdr_start: u8;
        }
        // SAFETY: the loader passes valid information, and the pointer below.
        let (info, search) = unsafe { (&*info, &mut *search.cast::<Search<F>>()) };
        if search.has_passed_us {
            // SAFETY: the loader's lock is held.
            search.found = unsafe { Library::new(info) }.filter(&search.is_wanted);
        }
        search.has_passed_us |= info.dlpi_addr as usize == (&raw const __ehdr_start).addr();
        search.found.is_some().into()
    }
    let mut search = Search { is_wanted, has_passed_us: false, found: None };
    // SAFETY: `visit` gets the type that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit::<F>), (&raw mut search).cast()) };
    search.found
}

/// What `dlsym(RTLD_NEXT, name)` would give, counting libraries that were opened as local too.
pub fn find_after_us(name: &CStr) -> Option<*mut c_void> {
    first_after_us(|library| library.symbol(name).is_some())?.symbol(name)
}
