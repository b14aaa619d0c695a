//! The driver's state for this process.

use crate::{doorbell::Doorbells, events::Events, memory::Memory, processor::Processor};
use std::ptr::null_mut;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

/// An `errno` value on failure.
pub type Outcome = Result<(), i32>;

#[derive(Default)]
pub struct Driver {
    pub memory: Memory,
    pub doorbells: Doorbells,
    pub events: Events,
    pub processor: Processor,
}

static CURRENT: AtomicPtr<Driver> = AtomicPtr::new(null_mut());

pub fn driver() -> &'static Driver {
    if CURRENT.load(SeqCst).is_null() {
        static REGISTERED: Once = Once::new();
        // SAFETY: the handler only stores to an atomic.
        REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(forget)) });
        let _ = CURRENT.compare_exchange(null_mut(), Box::into_raw(Box::default()), SeqCst, SeqCst);
    }
    // SAFETY: a published driver is never freed.
    unsafe { &*CURRENT.load(SeqCst) }
}

/// As with the real driver, a forked child inherits no GPU state.
extern "C" fn forget() {
    CURRENT.store(null_mut(), SeqCst);
}
