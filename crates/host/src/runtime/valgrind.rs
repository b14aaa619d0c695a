//! Keeps valgrind from failing a program over the memory that we allocate. Its leak check cannot be told to ignore
//! a block, so each of ours stays reachable from a table for as long as it is allocated.

use rocprof_rs_capture::race_detectors;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

const SLOTS: usize = 1 << 18;
/// How far from its first choice of slot a block may lie.
const REACH: usize = 64;

static BLOCKS: OnceLock<&[AtomicUsize; SLOTS + REACH]> = OnceLock::new();

pub fn is_present() -> bool {
    BLOCKS.get().is_some()
}

/// Finds out whether the program runs under valgrind.
pub fn find() {
    // SAFETY: the value is a C string, and the new memory is zeroed and never unmapped.
    unsafe {
        let preloaded = libc::getenv(c"LD_PRELOAD".as_ptr());
        if preloaded.is_null() || libc::strstr(preloaded, c"/vgpreload_core-".as_ptr()).is_null() {
            return;
        }
        // This library's own imports are about to be replaced too.
        let _ = REAL.set(Allocator {
            malloc: libc::malloc,
            calloc: libc::calloc,
            realloc: libc::realloc,
            posix_memalign: libc::posix_memalign,
            free: libc::free,
        });
        let (size, access) = ((SLOTS + REACH) * size_of::<usize>(), ProtFlags::READ | ProtFlags::WRITE);
        let table = mmap_anonymous(std::ptr::null_mut(), size, access, MapFlags::PRIVATE);
        if let Ok(table) = table {
            race_detectors::ignore(table as usize, size);
            let _ = BLOCKS.set(&*table.cast());
        }
    }
}

/// What our libraries should call in place of the allocator's function `name`.
pub fn replacement(name: &CStr) -> Option<usize> {
    is_present().then_some(())?;
    let function = match name.to_bytes() {
        b"malloc" => malloc as *const (),
        b"calloc" => calloc as _,
        b"realloc" => realloc as _,
        b"posix_memalign" => posix_memalign as _,
        b"free" => free as _,
        _ => return None,
    };
    Some(function as usize)
}

struct Allocator {
    malloc: unsafe extern "C" fn(usize) -> *mut c_void,
    calloc: unsafe extern "C" fn(usize, usize) -> *mut c_void,
    realloc: unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void,
    posix_memalign: unsafe extern "C" fn(*mut *mut c_void, usize, usize) -> c_int,
    free: unsafe extern "C" fn(*mut c_void),
}

static REAL: OnceLock<Allocator> = OnceLock::new();

/// In a slot near the block's own, replaces `old` with `new`.
fn exchange(block: *mut c_void, old: usize, new: usize) -> *mut c_void {
    let slots = &BLOCKS.wait()[block as usize / 16 % SLOTS..][..REACH];
    let _ = slots.iter().any(|slot| slot.compare_exchange(old, new, Relaxed, Relaxed).is_ok());
    block
}

fn remember(block: *mut c_void, size: usize) -> *mut c_void {
    race_detectors::ignore(block as usize, if block.is_null() { 0 } else { size });
    exchange(block, 0, block as usize)
}

fn forget(block: *mut c_void) -> *mut c_void {
    exchange(block, block as usize, 0)
}

unsafe extern "C" fn malloc(size: usize) -> *mut c_void {
    // SAFETY: the caller's arguments, for the same function.
    remember(unsafe { (REAL.wait().malloc)(size) }, size)
}

unsafe extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    // SAFETY: as in `malloc`.
    remember(unsafe { (REAL.wait().calloc)(count, size) }, count.saturating_mul(size))
}

unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: as in `malloc`.
    remember(unsafe { (REAL.wait().realloc)(forget(block), size) }, size)
}

unsafe extern "C" fn posix_memalign(block: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    // SAFETY: as in `malloc`; on success the function has stored the block.
    unsafe {
        let status = (REAL.wait().posix_memalign)(block, alignment, size);
        if status == 0 {
            remember(*block, size);
        }
        status
    }
}

unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: as in `malloc`.
    unsafe { (REAL.wait().free)(forget(block)) }
}
