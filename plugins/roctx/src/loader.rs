//! Stands in front of `dlsym`, `dlvsym` and `dlopen`, so that a ROCTx function looked up on any handle is ours.
//!
//! The loader decides by the caller's address what `RTLD_NEXT` and `$ORIGIN` mean. So each of these leaves the
//! stack as it found it, and jumps. An audit library would do without that, but it slows every process's start
//! and keeps programs with large thread-local storage, such as jemalloc's, from starting at all.

use crate::{elf, exports, other_tools};
use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// Exports `$name`, which asks `$route` with its first two arguments where to jump.
macro_rules! interpose {
    ($name:ident, $route:ident) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                "push rdi", ".cfi_adjust_cfa_offset 8",
                "push rsi", ".cfi_adjust_cfa_offset 8",
                "push rdx", ".cfi_adjust_cfa_offset 8",
                "call {route}",
                "pop rdx", ".cfi_adjust_cfa_offset -8",
                "pop rsi", ".cfi_adjust_cfa_offset -8",
                "pop rdi", ".cfi_adjust_cfa_offset -8",
                "jmp rax",
                ".cfi_endproc",
                route = sym $route,
            )
        }
    };
}

interpose!(dlsym, route_dlsym);
interpose!(dlvsym, route_dlvsym);
interpose!(dlopen, route_dlopen);

/// The function that one of ours stands in front of.
struct Real(&'static CStr, AtomicPtr<c_void>);

static DLSYM: Real = Real(c"dlsym", AtomicPtr::new(std::ptr::null_mut()));
static DLVSYM: Real = Real(c"dlvsym", AtomicPtr::new(std::ptr::null_mut()));
static DLOPEN: Real = Real(c"dlopen", AtomicPtr::new(std::ptr::null_mut()));

impl Real {
    fn address(&self) -> *mut c_void {
        extern "C" fn absent() -> *mut c_void {
            std::ptr::null_mut()
        }
        if self.1.load(Relaxed).is_null() {
            // SAFETY: all three are libc's.
            let found = unsafe { elf::next_libc_function(self.0) };
            self.1.store(found.unwrap_or(absent as *mut c_void), Relaxed);
        }
        self.1.load(Relaxed)
    }
}

/// Our function called `name`. Whoever asks for the next one is an interposer, and means the next one.
///
/// # Safety
/// `name` must be null or a C string.
unsafe fn replacement(handle: *mut c_void, name: *const c_char) -> Option<*mut c_void> {
    // SAFETY: the caller's promise.
    let name = (!name.is_null() && handle != libc::RTLD_NEXT).then(|| unsafe { CStr::from_ptr(name) })?;
    name.to_bytes().starts_with(b"roctx").then(|| exports::address_of(name))?
}

/// Looks up as the program asked, so that what is not there is still not there, and then puts ours in its place.
/// `dlsym` ignores the third argument.
unsafe extern "C" fn look_up<const IS_VERSIONED: bool>(
    handle: *mut c_void,
    name: *const c_char,
    version: *const c_char,
) -> *mut c_void {
    type LookUp = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char) -> *mut c_void;
    let real = if IS_VERSIONED { &DLVSYM } else { &DLSYM };
    // SAFETY: these are the program's own arguments to that function.
    unsafe {
        let found = std::mem::transmute::<*mut c_void, LookUp>(real.address())(handle, name, version);
        replacement(handle, name).filter(|_| !found.is_null()).unwrap_or(found)
    }
}

unsafe extern "C" fn route_dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    other_tools::symbol_is_looked_up();
    // SAFETY: `dlsym` takes a C string.
    unsafe { replacement(handle, name) }.map_or_else(|| DLSYM.address(), |_| look_up::<false> as *mut c_void)
}

unsafe extern "C" fn route_dlvsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    other_tools::symbol_is_looked_up();
    // SAFETY: `dlvsym` takes a C string.
    unsafe { replacement(handle, name) }.map_or_else(|| DLVSYM.address(), |_| look_up::<true> as *mut c_void)
}

extern "C" fn route_dlopen(_path: *const c_char, flags: c_int) -> *mut c_void {
    if flags & libc::RTLD_NOLOAD == 0 {
        elf::LOCK_MAY_BE_LOST.store(false, Relaxed);
        other_tools::library_is_opening();
    }
    DLOPEN.address()
}
