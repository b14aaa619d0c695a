//! Keeps other tools' view of ROCTx as it would be without us.
//!
//! All that the legacy library offers them is one callback, which we call ourselves. Any other implementation,
//! such as the new library or another interposer, gets every call passed on.

use crate::elf::{self, Library};
use crate::exports::Text;
use crate::unprofiled::{self, Call, Tracer};
use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

/// Zero while there is nothing to do here, which is all that a range then pays for.
static DUTIES: AtomicU8 = AtomicU8::new(0);
/// The program has opened a library since we last looked.
const LOOK_AGAIN: u8 = 1;
const HAS_LISTENER: u8 = 2;
/// We have seen a library, but another thread may still be loading it.
const AWAITS_OPENER: u8 = 4;

/// The last thread to call `dlopen`, until it looks a symbol up, which tells us that the call has returned.
static OPENER: AtomicU64 = AtomicU64::new(0);

fn this_thread() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

pub fn library_is_opening() {
    OPENER.store(this_thread(), Relaxed);
    DUTIES.fetch_or(LOOK_AGAIN, Relaxed);
}

/// A busy thread may have looked before the library was there, so this asks for another look.
pub fn symbol_is_looked_up() {
    if OPENER.load(Relaxed) != 0 && OPENER.compare_exchange(this_thread(), 0, Relaxed, Relaxed).is_ok() {
        DUTIES.fetch_or(LOOK_AGAIN, Relaxed);
    }
}

pub fn forget_opener() {
    OPENER.store(0, Relaxed);
}

/// Keeping a library loaded waits for any `dlopen`, whose constructors may be waiting for this thread.
fn may_wait_for_loader() -> bool {
    [0, this_thread()].contains(&OPENER.load(Relaxed))
}

struct Next {
    library: Library,
    mark: Option<extern "C" fn(Text)>,
    push: Option<extern "C" fn(Text) -> c_int>,
    pop: Option<extern "C" fn() -> c_int>,
    start: Option<extern "C" fn(Text) -> u64>,
    stop: Option<extern "C" fn(u64)>,
    /// Its ids are raised by this, above those that we gave out before it came.
    first_id: u64,
}

static NEXT: OnceLock<Next> = OnceLock::new();

thread_local! {
    /// A wrapper that looks the real functions up on a handle gets ours, and so calls back.
    static IS_PASSING_ON: Cell<bool> = const { Cell::new(false) };
}

pub fn set_tracer(tracer: Tracer) {
    unprofiled::set_tracer(tracer);
    DUTIES.fetch_or(HAS_LISTENER, Relaxed);
}

pub fn find_library() {
    DUTIES.fetch_and(!(LOOK_AGAIN | AWAITS_OPENER), Relaxed);
    let is_wanted = |library: &Library| {
        library.symbol(c"roctxRangePushA").is_some()
            && library.symbol(c"roctxRegisterTracerCallback").is_none()
    };
    let Some(library) = NEXT.get().is_none().then(|| elf::first_after_us(is_wanted)).flatten() else {
        return;
    };
    if !may_wait_for_loader() {
        DUTIES.fetch_or(AWAITS_OPENER, Relaxed);
    } else if library.keep_loaded() {
        // SAFETY: these are the types that ROCTx gives those names.
        let _ = NEXT.set(unsafe {
            Next {
                mark: library.function(c"roctxMarkA"),
                push: library.function(c"roctxRangePushA"),
                pop: library.function(c"roctxRangePop"),
                start: library.function(c"roctxRangeStartA"),
                stop: library.function(c"roctxRangeStop"),
                first_id: unprofiled::LAST_ID.load(Relaxed),
                library,
            }
        });
        DUTIES.fetch_or(HAS_LISTENER, Relaxed);
    }
}

fn next() -> Option<&'static Next> {
    let duties = DUTIES.load(Relaxed);
    if duties & LOOK_AGAIN != 0 || (duties & AWAITS_OPENER != 0 && may_wait_for_loader()) {
        find_library();
    }
    NEXT.get()
}

/// Runs `pass_on` with the next implementation, if there is one and this call has not come back from it.
fn with_next<R>(pass_on: impl FnOnce(&Next) -> Option<R>) -> Option<R> {
    let next = next().filter(|_| !IS_PASSING_ON.replace(true))?;
    let result = pass_on(next);
    IS_PASSING_ON.set(false);
    result
}

/// Calls the next implementation's function `name` through `call`.
///
/// # Safety
/// `F` must be that function's type.
pub unsafe fn pass_on<F: Copy>(name: &CStr, call: impl FnOnce(F)) {
    // SAFETY: the caller's promise.
    with_next(|next| unsafe { next.library.function(name) }.map(call));
}

/// Returns false for a call that has come back from the next implementation, and so is recorded already.
#[inline(always)]
pub fn tell(call: Call, message: Text, id: u64) -> bool {
    DUTIES.load(Relaxed) == 0 || tell_listeners(call, message, id)
}

#[inline(never)]
extern "C" fn tell_listeners(call: Call, message: Text, id: u64) -> bool {
    if IS_PASSING_ON.get() {
        return false;
    }
    unprofiled::tell_tracer(call, message.0, id);
    with_next(|next| match call {
        Call::Mark => next.mark.map(|mark| mark(message)),
        Call::Push => next.push.map(|push| _ = push(message)),
        Call::Pop => next.pop.map(|pop| _ = pop()),
        Call::Stop => next.stop.filter(|_| id > next.first_id).map(|stop| stop(id - next.first_id)),
        Call::Start => None,
    });
    true
}

/// The id of a new range: that of the next implementation, which starts it too, or else our own.
pub fn range_id(message: Text) -> u64 {
    with_next(|next| Some(next.start?(message).wrapping_add(next.first_id)))
        .unwrap_or_else(unprofiled::next_id)
}
