//! What the plugin exports to a program that it is preloaded into, to learn of new threads, signal stacks and
//! libraries.

use super::memory::{NO_SIGNAL_STACK, exchange_signal_stack};
use super::thread::{self, Thread};
use super::{SETTINGS, has_ended, libraries, signal};
use libc::{c_int, c_void};
use rocprof_rs_plugin_api::guard;
use std::ffi::CStr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub type Pointer = *mut c_void;

/// What the program asked a new thread to do. It is returned in two registers.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Start {
    pub routine: Pointer,
    pub argument: Pointer,
}

impl Start {
    pub const NONE: Self = Self { routine: std::ptr::null_mut(), argument: std::ptr::null_mut() };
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

unsafe extern "C" fn begin_thread(thread: *mut Thread, stack_end: u64) -> Start {
    // SAFETY: `create` made it for this thread alone.
    unsafe {
        let start = (*thread).start;
        quietly(|| thread::start_own(thread, stack_end));
        start
    }
}

/// The size of the stack that a thread with these attributes gets.
///
/// # Safety
/// `attributes` must be valid or null.
unsafe fn stack_size(attributes: *const libc::pthread_attr_t) -> u64 {
    let mut size = 0;
    // SAFETY: the caller's promise. In glibc, zeros are attributes that leave the size at its default.
    unsafe { libc::pthread_attr_getstacksize(attributes.as_ref().unwrap_or(&std::mem::zeroed()), &mut size) };
    size as u64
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
fn create(start: Start, stack_size: u64, spawn: impl FnOnce(Pointer, Pointer) -> c_int) -> c_int {
    let mut thread = None;
    quietly(|| thread = Thread::new(start, stack_size));
    let status = match thread {
        Some(thread) => spawn(enter_thread as Pointer, thread.cast()),
        None => spawn(start.routine, start.argument),
    };
    if let Some(thread) = thread.filter(|_| status != 0) {
        // SAFETY: no thread has taken it.
        unsafe { Thread::free(thread) };
    }
    retake_signal();
    status
}

/// Follows whatever may have started the process's first thread.
pub fn retake_signal() {
    if SETTINGS.get().is_some() && !has_ended() {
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
    create(
        Start { routine, argument },
        unsafe { stack_size(attributes.cast()) },
        |routine, argument| unsafe {
            let next =
                std::mem::transmute::<Pointer, Option<Create>>(next_definition(&NEXT, c"pthread_create"));
            next.map_or(libc::ENOSYS, |next| next(thread, attributes, routine, argument))
        },
    )
}

/// C11's threads do not go through `pthread_create`.
#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(thread: Pointer, routine: Pointer, argument: Pointer) -> c_int {
    type Create = unsafe extern "C" fn(Pointer, Pointer, Pointer) -> c_int;
    const THRD_ERROR: c_int = 2;
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    // SAFETY: as in `pthread_create`.
    create(Start { routine, argument }, unsafe { stack_size(std::ptr::null()) }, |routine, argument| unsafe {
        let next = std::mem::transmute::<Pointer, Option<Create>>(next_definition(&NEXT, c"thrd_create"));
        next.map_or(THRD_ERROR, |next| next(thread, routine, argument))
    })
}

/// The program never sees the alternate stack that we give a thread, and its own takes the place of ours.
#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    // SAFETY: the caller vouches for the arguments. glibc's function is only this call, and looking it up
    // would not be safe in a signal handler.
    unsafe {
        let new = new.as_ref().copied();
        new.inspect(|stack| quietly(|| thread::stop_if_cramped(stack)));
        let Ok(before) = exchange_signal_stack(new.as_ref()) else { return -1 };
        if !old.is_null() {
            old.write(if thread::is_our_signal_stack(&before) { NO_SIGNAL_STACK } else { before });
        }
        if new.is_some_and(|stack| stack.ss_flags & libc::SS_DISABLE != 0) {
            quietly(thread::settle_signal_stack);
        }
    }
    0
}

/// The `_init` of every library calls this if it exists, before the library's constructors. Wrapping `dlopen`
/// instead would change which library is found, as that depends on its caller.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    if SETTINGS.get().is_some() && !has_ended() {
        quietly(libraries::refresh);
    }
}
