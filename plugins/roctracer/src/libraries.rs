//! The libraries that the program has loaded. Nothing here loads one.

use libloading::os::unix::{Library, RTLD_LAZY};
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

fn for_each(mut visit: impl FnMut(&libc::dl_phdr_info)) {
    type Visitor<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info);
    unsafe extern "C" fn forward(library: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and the visitor from below.
        unsafe { (*visit.cast::<Visitor>())(&*library) };
        0
    }
    let mut visit: Visitor = &mut visit;
    // SAFETY: the visitor outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(forward), (&raw mut visit).cast()) };
}

/// The loaded libraries whose file names start with `stem`. Wheels add a hash to the name.
pub fn paths_of(stem: &str) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for_each(|library| {
        // SAFETY: every library has a name, if only an empty one.
        let path = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(library.dlpi_name) }.to_bytes()));
        if path.file_name().is_some_and(|name| name.as_bytes().starts_with(stem.as_bytes())) {
            paths.push(path.to_owned());
        }
    });
    paths
}

/// A handle that keeps the library loaded.
pub fn open_loaded(path: &Path) -> Option<Library> {
    // SAFETY: with `RTLD_NOLOAD` no new code runs.
    unsafe { Library::open(Some(path), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()
}

/// # Safety
/// `F` must be the function's type, and the library must stay loaded.
pub unsafe fn function<F: Copy>(library: &Library, name: &str) -> Option<F> {
    // SAFETY: the caller's promise.
    unsafe { library.get::<F>(name.as_bytes()) }.ok().map(|symbol| *symbol)
}

/// The readable, executable segment that holds `address`.
///
/// # Safety
/// Its library must stay loaded.
pub unsafe fn code_around(address: u64) -> Option<&'static [u8]> {
    let mut found = None;
    for_each(|library| {
        // SAFETY: the loader describes this many segments.
        let segments = unsafe { std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()) };
        for segment in segments {
            let start = library.dlpi_addr + segment.p_vaddr;
            let is_code =
                segment.p_type == libc::PT_LOAD && !segment.p_flags & (libc::PF_R | libc::PF_X) == 0;
            if is_code && (start..start + segment.p_memsz).contains(&address) {
                // SAFETY: the segment is mapped and readable.
                found =
                    Some(unsafe { std::slice::from_raw_parts(start as *const u8, segment.p_memsz as usize) });
            }
        }
    });
    found
}
