//! What ROCTx does by itself: levels, ids, and the one slot for a tracer. The drop-in library shares this file.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

pub const VERSION_MAJOR: u32 = 4;
pub const VERSION_MINOR: u32 = 1;
const TRACER_DOMAIN: u32 = 6;

thread_local!(static LEVEL: Cell<c_int> = const { Cell::new(0) });
pub static LAST_ID: AtomicU64 = AtomicU64::new(0);
static TRACER: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

pub fn push() -> c_int {
    LEVEL.replace(LEVEL.get().saturating_add(1))
}

pub fn pop() -> c_int {
    let level = LEVEL.get() - 1;
    LEVEL.set(level.max(0));
    level
}

pub fn next_id() -> u64 {
    LAST_ID.fetch_add(1, Relaxed) + 1
}

pub fn thread_id() -> u64 {
    // SAFETY: the call has no arguments and cannot fail. Its wrapper is newer than glibc 2.28.
    unsafe { libc::syscall(libc::SYS_gettid) as u64 }
}

/// # Safety
/// `target` must be null or writable.
pub unsafe fn store_thread_id(target: *mut u64) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { target.as_mut() }.map(|target| *target = thread_id()).map_or(-1, |()| 0)
}

pub type Tracer = Option<extern "C" fn(domain: u32, call: u32, arguments: *mut c_void) -> c_int>;

/// The numbers that a tracer knows the calls by.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Call {
    Mark,
    Push,
    Pop,
    Start,
    Stop,
}

pub fn set_tracer(tracer: Tracer) {
    TRACER.store(tracer.map_or(std::ptr::null_mut(), |tracer| tracer as *mut c_void), Release);
}

pub fn tell_tracer(call: Call, message: *const c_char, id: u64) {
    #[repr(C)]
    struct Arguments(*const c_char, u64);
    // SAFETY: the slot holds null or a `Tracer`.
    if let Some(tracer) = unsafe { std::mem::transmute::<*mut c_void, Tracer>(TRACER.load(Acquire)) } {
        tracer(TRACER_DOMAIN, call as u32, std::ptr::from_mut(&mut Arguments(message, id)).cast());
    }
}
