//! The shared lock that each process of a session holds on its control page.
//!
//! It is a lock of the open file, which a mapping keeps after the descriptor is closed. Unlike a `flock`, it can be
//! asked about without being taken, so two that ask at once do not take each other for a writer.

use std::fs::File;
use std::os::fd::AsRawFd;

pub struct PageLock(pub(crate) File);

/// The type of lock that the call leaves in its description of the whole file.
fn call(file: &File, command: libc::c_int, kind: libc::c_int) -> Option<libc::c_int> {
    let mut lock =
        libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 };
    // SAFETY: the descriptor is open, and each of these commands takes one `flock`.
    (unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } == 0).then_some(lock.l_type.into())
}

impl PageLock {
    /// Some file systems have no locks.
    pub(crate) fn take(page: &File) {
        call(page, libc::F_OFD_SETLK, libc::F_RDLCK);
    }

    pub fn release(self) {
        call(&self.0, libc::F_OFD_SETLK, libc::F_UNLCK);
    }

    pub(super) fn is_held(page: &File) -> bool {
        call(page, libc::F_OFD_GETLK, libc::F_WRLCK).is_some_and(|kind| kind != libc::F_UNLCK)
    }
}
