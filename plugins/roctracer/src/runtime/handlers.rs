//! Counts the handlers that runtimes have asked ROCr to call when a signal falls.
//!
//! HIP retires a graph launch in such a handler, some time after the program has seen the launch end. With a
//! tracer attached the handler reads the graph, so the graph must not be destroyed until it has returned.
//! HIP 7.2 also tears itself down at exit under handlers that are still running.

use super::{Next, SUCCESS, Status};
use crate::sync::{slot_of, wait_until};
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

type Handler = unsafe extern "C" fn(i64, *mut c_void) -> bool;

/// How many handlers of some object have yet to return.
#[derive(Clone, Copy)]
pub struct Outstanding(&'static AtomicU32);

static NEXT_REGISTER: Next<unsafe extern "C" fn(u64, u32, i64, Option<Handler>, *mut c_void) -> Status> =
    Next::new();

thread_local! {
    static OWNER: Cell<Option<Outstanding>> = const { Cell::new(None) };
    static IS_IN_HANDLER: Cell<bool> = const { Cell::new(false) };
}

impl Outstanding {
    pub fn in_all() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Self(&COUNT)
    }

    /// Objects may share a count, which only makes one wait for the other too.
    pub fn of(handle: u64) -> Self {
        static COUNTS: [AtomicU32; 4096] = [const { AtomicU32::new(0) }; 4096];
        Self(&COUNTS[slot_of::<4096>(handle)])
    }

    /// A handler would be waiting for itself, so it does not. Returns false if `limit` has passed.
    pub fn wait(self, limit: Duration) -> bool {
        wait_until(limit, || self.0.load(SeqCst) == 0 || IS_IN_HANDLER.get())
    }
}

/// The handlers that this thread registers from now on count for `owner`.
pub fn set_owner(owner: Option<Outstanding>) {
    OWNER.set(owner);
}

pub fn hook() {
    // SAFETY: the hook has the type of its function.
    unsafe { NEXT_REGISTER.hook("hsa_amd_signal_async_handler", register) };
}

struct Counted {
    handler: Handler,
    argument: *mut c_void,
    owner: Option<Outstanding>,
}

impl Counted {
    fn counts(&self) -> impl Iterator<Item = &'static AtomicU32> {
        self.owner.into_iter().chain([Outstanding::in_all()]).map(|outstanding| outstanding.0)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.counts().for_each(|count| _ = count.fetch_sub(1, SeqCst));
    }
}

unsafe extern "C" fn register(
    signal: u64,
    condition: u32,
    value: i64,
    handler: Option<Handler>,
    argument: *mut c_void,
) -> Status {
    let next = NEXT_REGISTER.get();
    // SAFETY: the call is passed on, unchanged or with a box that `run` takes back.
    unsafe {
        let Some(handler) = handler else { return next(signal, condition, value, None, argument) };
        let counted = Box::new(Counted { handler, argument, owner: OWNER.get() });
        counted.counts().for_each(|count| _ = count.fetch_add(1, SeqCst));
        let counted = Box::into_raw(counted);
        let status = next(signal, condition, value, Some(run), counted.cast());
        if status != SUCCESS {
            drop(Box::from_raw(counted));
        }
        status
    }
}

unsafe extern "C" fn run(value: i64, counted: *mut c_void) -> bool {
    let counted = counted.cast::<Counted>();
    // SAFETY: this is the box from `register`. ROCr calls a handler again only if it returns true.
    unsafe {
        // HIP's handler may register itself anew.
        OWNER.set((*counted).owner);
        IS_IN_HANDLER.set(true);
        let runs_again = ((*counted).handler)(value, (*counted).argument);
        IS_IN_HANDLER.set(false);
        OWNER.set(None);
        if !runs_again {
            drop(Box::from_raw(counted));
        }
        runs_again
    }
}
