//! Where a component's value lives.

use std::marker::PhantomData;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

/// A value that is published once set up and never freed, so that it can be used after every destructor.
pub struct Slot<T: 'static>(AtomicPtr<T>, PhantomData<&'static T>);

impl<T> Slot<T> {
    /// A slot without a value.
    pub const fn empty() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()), PhantomData)
    }

    /// The value, if there is one.
    #[inline(always)]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: only `set` stores a pointer, and it leaks what that points to.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub(super) fn set(&self, value: T) {
        self.0.store(Box::into_raw(Box::new(value)), Release);
    }
}
