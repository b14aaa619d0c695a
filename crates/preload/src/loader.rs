//! Stands in front of the two ways to open a library that put it beyond the reach of preloading.
//!
//! The loader decides by the caller's address where to search, so each leaves the stack as it found it, and jumps.

use crate::next::Next;
use rocprof_rs_host::{Obstacle, deep_binding, descendants};
use std::arch::naked_asm;
use std::ffi::{c_char, c_int, c_long, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static DLOPEN: Next = Next::new(c"dlopen");
static DLMOPEN: Next = Next::new(c"dlmopen");
static GMON_START: Next = Next::new(c"__gmon_start__");

pub fn find_next_functions() {
    DLOPEN.find();
    GMON_START.find();
}

/// Exports `$name`, which calls `$route` with its arguments and then jumps to the address that it gets.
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

interpose!(dlopen, route_dlopen);
interpose!(dlmopen, route_dlmopen);

extern "C" fn route_dlopen(_: *const c_char, flags: c_int) -> *mut c_void {
    if flags & libc::RTLD_DEEPBIND != 0 {
        deep_binding::prepare();
    }
    DLOPEN.find()
}

extern "C" fn route_dlmopen(namespace: c_long, path: *const c_char, flags: c_int) -> *mut c_void {
    static IS_COUNTED: AtomicBool = AtomicBool::new(false);
    if namespace == libc::LM_ID_BASE {
        route_dlopen(path, flags);
    } else if !IS_COUNTED.swap(true, Relaxed) {
        rocprof_rs_host::start_in_program();
        descendants::count_partial(Obstacle::LinkerNamespace);
    }
    DLMOPEN.find()
}

/// The `_init` of every library calls this if it exists, before the library's constructors.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    deep_binding::rebind_new_libraries();
    // SAFETY: the function has no arguments, where there is one.
    let next: Option<extern "C" fn()> = unsafe { std::mem::transmute(GMON_START.known()) };
    next.inspect(|next| next());
}
