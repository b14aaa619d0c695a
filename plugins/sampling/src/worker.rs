//! The launcher's background threads.

use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, PoisonError};

/// State that a thread of its own works on, and that the host's hooks can reach meanwhile.
pub struct Worker<T>(Arc<Mutex<Option<T>>>);

impl<T: Send + 'static> Worker<T> {
    /// Calls `work`, then `wait` with its result and without the lock, until [`finish`](Self::finish).
    pub fn spawn<R>(
        name: &str,
        state: T,
        work: impl Fn(&mut T) -> R + Send + 'static,
        mut wait: impl FnMut(R) + Send + 'static,
    ) -> std::io::Result<Self> {
        Self::run(name, state, move |worker| {
            while let Some(result) = worker.with(&work) {
                wait(result);
            }
        })
    }

    /// Calls `body` once. What may block must stay outside [`with`](Self::with), since `finish` waits for that.
    pub fn run(name: &str, state: T, body: impl FnOnce(Self) + Send + 'static) -> std::io::Result<Self> {
        let state = Arc::new(Mutex::new(Some(state)));
        let worker = Self(Arc::clone(&state));
        without_signals(|| std::thread::Builder::new().name(name.into()).spawn(|| body(worker)))?;
        Ok(Self(state))
    }

    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(action)
    }

    /// Takes the state away. The thread ends when it next wakes, and nobody waits for that.
    pub fn finish(&self) -> Option<T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

/// A thread that starts in `action` never takes a signal that is meant for the launcher.
fn without_signals<R>(action: impl FnOnce() -> R) -> R {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let result = action();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        result
    }
}
