//! Locks and waits, as a guest in another program needs them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// A forked child cannot use its parent's GPU, and may have inherited our locks in any state.
#[inline]
pub fn is_forked() -> bool {
    IS_FORKED.load(Relaxed)
}

pub fn mark_as_forked() {
    IS_FORKED.store(true, Relaxed);
}

/// A panic switches all recording off, so a poisoned lock needs no care of its own.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn try_lock<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    match mutex.try_lock() {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// Polls until the condition holds or `limit` has passed, and returns whether it holds.
pub fn wait_until(limit: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let mut start = None;
    while !holds() {
        let waited = start.get_or_insert_with(Instant::now).elapsed();
        if waited > limit {
            return false;
        }
        let pause = (waited / 8).clamp(Duration::from_micros(50), Duration::from_millis(2));
        // Unlike a sleep, this is no point at which the program's thread can be cancelled.
        drop(Condvar::new().wait_timeout(lock(&Mutex::new(())), pause));
    }
    true
}

/// One of `N` places for a handle or an address.
#[inline]
pub fn slot_of<const N: usize>(handle: u64) -> usize {
    (handle.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % N
}
