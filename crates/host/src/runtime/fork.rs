//! Surviving `fork`: no lock of the host is held across one, and the child records as a process of its own.

use super::tables::shielded;
use super::{Host, emit, lifecycle, program, switch};
use std::cell::Cell;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

/// Only a fork from a signal handler that has interrupted the host waits this long.
const PATIENCE: Duration = Duration::from_secs(1);

static FORKS: RwLock<()> = RwLock::new(());

thread_local! {
    /// A reference needs no destructor, so this works while the thread is ending.
    static HELD: Cell<Option<std::mem::ManuallyDrop<RwLockWriteGuard<'static, ()>>>> = const { Cell::new(None) };
}

/// Keeps other threads from forking. Hold it around every lock of the host, and never around plugin code.
pub fn hold_off() -> RwLockReadGuard<'static, ()> {
    FORKS.read().unwrap_or_else(PoisonError::into_inner)
}

pub fn install() {
    // SAFETY: the handlers do not unwind, and this library is never unloaded.
    unsafe { libc::pthread_atfork(Some(prepare), Some(release), Some(in_child)) };
}

extern "C" fn prepare() {
    shielded(|| {
        let began = Instant::now();
        // Trying, unlike waiting, does not hold up a thread that takes a second `hold_off`.
        while began.elapsed() < PATIENCE {
            match FORKS.try_write() {
                Ok(guard) => return HELD.set(Some(std::mem::ManuallyDrop::new(guard))),
                Err(_) => std::thread::yield_now(),
            }
        }
    });
}

extern "C" fn release() {
    drop(HELD.take().map(std::mem::ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    release();
    shielded(|| {
        let parent = emit::recorder();
        parent.abandon();
        emit::restart_in_child(parent.for_child(program::identity()));
        lifecycle::FLUSH_GUARDS.forget_other_threads();
        switch::restart_in_child();
        Host::get().components().forked();
    });
}
