//! The libraries that the program has loaded. Nothing here loads one.

use libloading::os::unix::{Library, RTLD_LAZY};
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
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

fn path_of(library: &libc::dl_phdr_info) -> &Path {
    // SAFETY: every library has a name, and the program an empty one.
    Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(library.dlpi_name) }.to_bytes()))
}

/// The loaded libraries whose file names start with `stem`. Wheels add a hash to the name.
pub fn paths_of(stem: &str) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for_each(|library| {
        let path = path_of(library);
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

/// The executable segment that holds `address`, and the name of its file.
fn segment_around(address: u64) -> Option<(Range<u64>, PathBuf)> {
    let mut found = None;
    for_each(|library| {
        // SAFETY: the loader describes this many segments.
        let segments = unsafe { std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()) };
        for segment in segments {
            let start = library.dlpi_addr + segment.p_vaddr;
            let is_code =
                segment.p_type == libc::PT_LOAD && !segment.p_flags & (libc::PF_R | libc::PF_X) == 0;
            if is_code && (start..start + segment.p_memsz).contains(&address) {
                found = Some((start..start + segment.p_memsz, path_of(library).to_owned()));
            }
        }
    });
    found
}

/// The readable, executable segment that holds `address`.
///
/// # Safety
/// Its library must stay loaded.
pub unsafe fn code_around(address: u64) -> Option<&'static [u8]> {
    let (Range { start, end }, _) = segment_around(address)?;
    // SAFETY: the segment is mapped and readable.
    Some(unsafe { std::slice::from_raw_parts(start as *const u8, (end - start) as usize) })
}

/// The file whose code lies at `address`. Unlike `dladdr`, it does not wait for a constructor that is running.
pub fn path_around(address: u64) -> Option<PathBuf> {
    let (_, path) = segment_around(address)?;
    if path.as_os_str().is_empty() { std::env::current_exe().ok() } else { Some(path) }
}
