//! What the plugin exports to a program that it is preloaded into, to learn of new threads, signal stacks and
//! libraries.

use super::{SETTINGS, libraries, signal, thread};
use libc::{c_int, c_void};
use rocprof_rs_plugin_api::guard;
use std::ffi::CStr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub type Pointer = *mut c_void;

/// What the program asked a new thread to do. It is returned in two registers.
#[repr(C)]
pub struct Start {
    pub routine: Pointer,
    pub argument: Pointer,
}

/// The body of a new thread's first function. It calls `$begin` with its argument and the stack's end, and
/// jumps to the [`Start`] that it gets, and so leaves no frame of ours on the stack.
macro_rules! thread_entry {
    ($begin:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "lea rsi, [rsp + 8]",
            "push rax",
            ".cfi_adjust_cfa_offset 8",
            "call {begin}",
            "pop rcx",
            ".cfi_adjust_cfa_offset -8",
            "mov rdi, rdx",
            "jmp rax",
            ".cfi_endproc",
            begin = sym $begin,
        )
    };
}
pub(super) use thread_entry;

#[unsafe(naked)]
unsafe extern "C" fn enter_thread(start: Pointer) -> Pointer {
    thread_entry!(begin_thread)
}

unsafe extern "C" fn begin_thread(start: *mut Start, stack_end: u64) -> Start {
    quietly(|| thread::start_own(stack_end));
    // SAFETY: `create` boxed it for this thread alone.
    *unsafe { Box::from_raw(start) }
}

/// Runs our own work without a trace in `errno`.
pub fn quietly(action: impl FnOnce()) {
    // SAFETY: the location is that of this thread's `errno`.
    unsafe {
        let errno = *libc::__errno_location();
        guard(action);
        *libc::__errno_location() = errno;
    }
}

/// The definition that ours hides. A program that calls ours has one.
fn next_definition(cache: &AtomicPtr<c_void>, name: &CStr) -> Pointer {
    if cache.load(Relaxed).is_null() {
        // SAFETY: the name ends in a zero.
        cache.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }, Relaxed);
    }
    cache.load(Relaxed)
}

/// `spawn` gets a routine and its argument, and returns 0 if it has started a thread with them.
fn create(start: Start, spawn: impl FnOnce(Pointer, Pointer) -> c_int) -> c_int {
    let start = Box::into_raw(Box::new(start));
    let status = spawn(enter_thread as Pointer, start.cast());
    if status != 0 {
        // SAFETY: no thread has taken it.
        drop(unsafe { Box::from_raw(start) });
    }
    retake_signal();
    status
}

/// Follows whatever may have started the process's first thread.
pub fn retake_signal() {
    if SETTINGS.get().is_some() {
        quietly(|| drop(signal::install()));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: Pointer,
    attributes: Pointer,
    routine: Pointer,
    argument: Pointer,
) -> c_int {
    type Create = unsafe extern "C" fn(Pointer, Pointer, Pointer, Pointer) -> c_int;
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    // SAFETY: this is the function's type, and the caller vouches for the other arguments.
    create(Start { routine, argument }, |routine, argument| unsafe {
        let next = std::mem::transmute::<Pointer, Option<Create>>(next_definition(&NEXT, c"pthread_create"));
        next.map_or(libc::ENOSYS, |next| next(thread, attributes, routine, argument))
    })
}

/// C11's threads do not go through `pthread_create`.
#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(thread: Pointer, routine: Pointer, argument: Pointer) -> c_int {
    type Create = unsafe extern "C" fn(Pointer, Pointer, Pointer) -> c_int;
    const THRD_ERROR: c_int = 2;
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    // SAFETY: as in `pthread_create`.
    create(Start { routine, argument }, |routine, argument| unsafe {
        let next = std::mem::transmute::<Pointer, Option<Create>>(next_definition(&NEXT, c"thrd_create"));
        next.map_or(THRD_ERROR, |next| next(thread, routine, argument))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    // SAFETY: the caller vouches for the arguments. glibc's function is only this call, and looking it up
    // would not be safe in a signal handler.
    unsafe {
        new.as_ref().inspect(|stack| quietly(|| thread::stop_if_cramped(stack)));
        libc::syscall(libc::SYS_sigaltstack, new, old) as c_int
    }
}

/// The `_init` of every library calls this if it exists, before the library's constructors. Wrapping `dlopen`
/// instead would change which library is found, as that depends on its caller.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    if SETTINGS.get().is_some() {
        quietly(libraries::refresh);
    }
}
