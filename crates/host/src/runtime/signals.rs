//! Keeps the program's signal handlers, or its `pthread_cancel`, off a thread for a while.

use std::ffi::c_int;

/// Blocks all signals on this thread until it is dropped.
pub struct Blocked {
    /// `None` where a seccomp filter forbids it.
    before: Option<libc::sigset_t>,
}

impl Blocked {
    pub fn all() -> Self {
        if !rocprof_rs_capture::seccomp::allows(&[libc::SYS_rt_sigprocmask]) {
            return Self { before: None };
        }
        // SAFETY: both sets are plain data.
        unsafe {
            let [mut all, mut before] = [std::mem::zeroed::<libc::sigset_t>(); 2];
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            Self { before: Some(before) }
        }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        if let Some(before) = &self.before {
            // SAFETY: it restores the mask that was read.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before, std::ptr::null_mut()) };
        }
    }
}

unsafe extern "C" {
    safe fn pthread_setcancelstate(state: c_int, before: &mut c_int) -> c_int;
}

/// Until it is dropped, a request to cancel this thread waits for a cancellation point of the program's own.
pub struct Uncancellable {
    before: c_int,
}

impl Uncancellable {
    pub fn new() -> Self {
        const DISABLE: c_int = 1;
        let mut before = DISABLE;
        pthread_setcancelstate(DISABLE, &mut before);
        Self { before }
    }
}

impl Drop for Uncancellable {
    fn drop(&mut self) {
        pthread_setcancelstate(self.before, &mut 0);
    }
}
