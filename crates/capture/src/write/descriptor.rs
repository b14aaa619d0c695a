//! A descriptor that is closed without libc, whose `close` can be interposed and would act on a pending
//! `pthread_cancel`.

use rustix::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};

pub struct Descriptor(RawFd);

impl From<OwnedFd> for Descriptor {
    fn from(owned: OwnedFd) -> Self {
        Self(owned.into_raw_fd())
    }
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: it stays open until this value is dropped.
        unsafe { BorrowedFd::borrow_raw(self.0) }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: it is ours, and is not used again.
        unsafe { rustix::io::close(self.0) }
    }
}
