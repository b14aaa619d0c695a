//! The functions that ours stand in front of.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// The address is first, where assembly reads it.
#[repr(C)]
pub struct Next(AtomicPtr<c_void>, &'static CStr);

impl Next {
    pub const fn new(name: &'static CStr) -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()), name)
    }

    /// Null if the loader has not been asked yet, or there is none.
    pub fn known(&self) -> *mut c_void {
        self.0.load(Relaxed)
    }

    pub fn find(&self) -> *mut c_void {
        if self.known().is_null() {
            self.0.store(rocprof_rs_host::next_function(self.1).unwrap_or_default(), Relaxed);
        }
        self.known()
    }
}
