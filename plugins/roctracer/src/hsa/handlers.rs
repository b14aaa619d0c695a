//! Counts the handlers that runtimes have asked ROCr to call when a signal falls.
//!
//! HIP retires a graph launch in such a handler, some time after the program has seen the launch end. With a
//! tracer attached the handler reads the graph, so the graph must not be destroyed until it has returned.

use super::{Next, SUCCESS, Status};
use crate::wait_until;
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

type Handler = unsafe extern "C" fn(i64, *mut c_void) -> bool;

/// How many handlers of some object have yet to return.
#[derive(Clone, Copy)]
pub struct Outstanding(&'static AtomicU32);

/// The objects that this thread is registering handlers for.
pub type Owners = Option<[Outstanding; 2]>;

static NEXT_REGISTER: Next<unsafe extern "C" fn(u64, u32, i64, Option<Handler>, *mut c_void) -> Status> =
    Next::new();

thread_local! {
    static OWNERS: Cell<Owners> = const { Cell::new(None) };
    static IS_IN_HANDLER: Cell<bool> = const { Cell::new(false) };
}

impl Outstanding {
    /// Objects may share a count, which only makes one wait for the other too.
    pub fn of(handle: u64) -> Self {
        static COUNTS: [AtomicU32; 4096] = [const { AtomicU32::new(0) }; 4096];
        Self(&COUNTS[(handle.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52) as usize])
    }

    /// A handler would be waiting for itself, so it does not.
    pub fn wait(self, limit: Duration) {
        wait_until(limit, || self.0.load(SeqCst) == 0 || IS_IN_HANDLER.get());
    }
}

/// The handlers that this thread registers from now on count for `owners`.
pub fn set_owners(owners: Owners) {
    OWNERS.set(owners);
}

pub fn hook() {
    // SAFETY: the hook has the type of its function.
    unsafe { NEXT_REGISTER.hook("hsa_amd_signal_async_handler", register) };
}

struct Counted {
    handler: Handler,
    argument: *mut c_void,
    owners: [Outstanding; 2],
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.owners.iter().for_each(|owner| _ = owner.0.fetch_sub(1, SeqCst));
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
        let Some((owners, handler)) = OWNERS.get().zip(handler) else {
            return next(signal, condition, value, handler, argument);
        };
        owners.iter().for_each(|owner| _ = owner.0.fetch_add(1, SeqCst));
        let counted = Box::into_raw(Box::new(Counted { handler, argument, owners }));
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
        OWNERS.set(Some((*counted).owners));
        IS_IN_HANDLER.set(true);
        let runs_again = ((*counted).handler)(value, (*counted).argument);
        IS_IN_HANDLER.set(false);
        OWNERS.set(None);
        if !runs_again {
            drop(Box::from_raw(counted));
        }
        runs_again
    }
}
