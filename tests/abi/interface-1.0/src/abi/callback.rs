//! A closure that can cross the ABI.

use crate::glue::panics::guard;
use abi_stable::StableAbi;
use std::ffi::c_void;

/// A function of `&T` with its context. A panic in it is caught on its own side, and reads as false.
///
/// Where `T` borrows, tables spell its lifetime `'static`; it holds only for the call.
#[repr(C)]
#[derive(StableAbi)]
pub struct Callback<T> {
    context: *mut c_void,
    call: unsafe extern "C" fn(*mut c_void, *const T) -> bool,
    release: unsafe extern "C" fn(*mut c_void),
}

// SAFETY: `owning` takes only closures that are `Send`, and `lend` gives out no ownership.
unsafe impl<T> Send for Callback<T> {}
// SAFETY: `owning` takes only closures that are `Sync`; `call` forbids sharing a lent one.
unsafe impl<T> Sync for Callback<T> {}

impl<T> Callback<T> {
    /// Wraps a closure that the other side keeps, calls from any thread, and drops.
    pub(crate) fn owning<F: Fn(&T) -> bool + Send + Sync + 'static>(closure: F) -> Self {
        unsafe extern "C" fn call<T, F: Fn(&T) -> bool>(context: *mut c_void, argument: *const T) -> bool {
            // SAFETY: `context` is the box made below, and the caller vouches for `argument`.
            guard(|| unsafe { (*context.cast::<F>())(&*argument) }).unwrap_or(false)
        }
        unsafe extern "C" fn release<F>(context: *mut c_void) {
            // SAFETY: `context` is the box made below, and `drop` runs once.
            guard(|| drop(unsafe { Box::from_raw(context.cast::<F>()) }));
        }
        Self { context: Box::into_raw(Box::new(closure)).cast(), call: call::<T, F>, release: release::<F> }
    }

    /// Lends `closure` to `borrower`, for calls on this thread.
    pub(crate) fn lend<F: FnMut(&T) -> bool, R>(closure: &mut F, borrower: impl FnOnce(&Self) -> R) -> R {
        unsafe extern "C" fn call<T, F: FnMut(&T) -> bool>(context: *mut c_void, argument: *const T) -> bool {
            // SAFETY: `context` is the exclusive borrow below, and the caller vouches for `argument`.
            guard(|| unsafe { (*context.cast::<F>())(&*argument) }).unwrap_or(false)
        }
        extern "C" fn keep(_: *mut c_void) {}
        borrower(&Self { context: (closure as *mut F).cast(), call: call::<T, F>, release: keep })
    }

    /// Calls it.
    ///
    /// # Safety
    /// `argument`, and all that it borrows, must be valid during the call. A callback that came by
    /// reference must be called on the thread that it came on, one call at a time.
    pub unsafe fn call(&self, argument: *const T) -> bool {
        // SAFETY: the constructors pair `call` with its context; the rest is the caller's promise.
        unsafe { (self.call)(self.context, argument) }
    }
}

impl<T> Drop for Callback<T> {
    fn drop(&mut self) {
        // SAFETY: the constructors pair `release` with its context, which is not used again.
        unsafe { (self.release)(self.context) }
    }
}
