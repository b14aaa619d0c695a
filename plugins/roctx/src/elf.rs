//! Finds symbols in the loaded libraries without `dlsym`, which this plugin takes over and so has to find too.
//!
//! It reads the loader's own list and allocates nothing: an allocator or a sanitizer may be looking up the
//! very functions that would do it for us.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_GNU_HASH: u64 = 0x6fff_fef5;

/// From a `fork` until the child opens a library. The lock of the loader's list stays taken in a child if another
/// thread had it, as one does while it unwinds or takes a backtrace.
pub static LOCK_MAY_BE_LOST: AtomicBool = AtomicBool::new(false);

/// The public part of the loader's `link_map`.
#[repr(C)]
struct LinkMap {
    base: usize,
    path: *const c_char,
    dynamic: *const [u64; 2],
    next: *const LinkMap,
}

/// The start of the loader's `r_debug`.
#[repr(C)]
struct Rendezvous {
    version: c_int,
    first: *const LinkMap,
    breakpoint: usize,
    /// 0 unless a library is being added or removed.
    state: c_int,
}

unsafe extern "C" {
    static _r_debug: Rendezvous;
    /// The linker's name for this library's own dynamic section.
    static _DYNAMIC: [u64; 2];
}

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
    /// The result must be used only while the library is loaded.
    unsafe fn new(link: &LinkMap) -> Option<Self> {
        let (base, first) = (link.base, link.dynamic);
        // SAFETY: a dynamic section ends with a null tag.
        unsafe {
            let table = |wanted| {
                let mut entries = (0..).map(|index| *first.add(index)).take_while(|&[tag, _]| tag != 0);
                let address = entries.find(|&[tag, _]| tag == wanted)?[1] as usize;
                // The loader relocates the entries, unless the section is read-only, as the vDSO's is.
                Some(if address < base { address + base } else { address })
            };
            let (symbols, strings, hashes) = (table(DT_SYMTAB)?, table(DT_STRTAB)?, table(DT_GNU_HASH)?);
            Some(Self {
                path: link.path,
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

/// # Safety
/// No library that the iterator reaches may be unloaded meanwhile.
unsafe fn after_us() -> impl Iterator<Item = Library> {
    // SAFETY: the list's entries stay valid while their libraries are loaded, which the caller promises.
    unsafe {
        let links = std::iter::successors(_r_debug.first.as_ref(), |link| link.next.as_ref());
        links
            .skip_while(|link| link.dynamic != &raw const _DYNAMIC)
            .skip(1)
            .filter_map(|link| Library::new(link))
    }
}

/// What `dlsym(RTLD_NEXT, name)` would give.
///
/// # Safety
/// libc must define `name`, so that the search ends among the libraries that are never unloaded.
pub unsafe fn next_libc_function(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the caller's promise.
    unsafe { after_us() }.find_map(|library| library.symbol(name))
}

/// The first library that was loaded after this one and that `is_wanted`, even if it was opened as local.
pub fn first_after_us(is_wanted: fn(&Library) -> bool) -> Option<Library> {
    type Search = (fn(&Library) -> bool, Option<Library>);
    unsafe extern "C" fn under_lock(_: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: it is the pointer below, and the loader holds the lock of its list during this call.
        unsafe {
            let (is_wanted, found) = &mut *search.cast::<Search>();
            *found = after_us().find(*is_wanted);
        }
        1
    }
    if LOCK_MAY_BE_LOST.load(Relaxed) {
        // SAFETY: the fork left the list whole, and the child has not started to open and close libraries.
        return unsafe { (_r_debug.state == 0).then(|| after_us().find(is_wanted))? };
    }
    let mut search: Search = (is_wanted, None);
    // SAFETY: the callback gets the type that it expects.
    unsafe { libc::dl_iterate_phdr(Some(under_lock), (&raw mut search).cast()) };
    search.1
}
