//! Keeps the program's signal handlers off a thread for a while.

/// Blocks all signals on this thread until it is dropped.
pub struct Blocked {
    before: libc::sigset_t,
}

impl Blocked {
    pub fn all() -> Self {
        // SAFETY: both sets are plain data.
        unsafe {
            let [mut all, mut before] = [std::mem::zeroed::<libc::sigset_t>(); 2];
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            Self { before }
        }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: it restores the mask that was read.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, std::ptr::null_mut()) };
    }
}
