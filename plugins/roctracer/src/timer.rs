//! The plugin's one thread.

use crate::sync::lock;
use rocprof_rs_plugin_api::Result;
use rocprof_rs_plugin_api::anyhow::ensure;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::{Condvar, Mutex, OnceLock};
use std::time::Duration;

/// Does the periodic work, and returns how long to sleep.
type Tick = fn() -> Duration;

static TICK: OnceLock<Tick> = OnceLock::new();
static IS_DUE: Mutex<bool> = Mutex::new(false);
static BECAME_DUE: Condvar = Condvar::new();

/// Ends the present sleep.
pub fn hurry() {
    *lock(&IS_DUE) = true;
    BECAME_DUE.notify_one();
}

/// Starts the thread, once. It takes none of the program's signals. It is no thread of `std`, which would need
/// the loader's lock to start, and so would not while HIP is used from a library's constructor.
pub fn start(tick: Tick) -> Result<()> {
    if TICK.set(tick).is_err() {
        return Ok(());
    }
    // SAFETY: the signal sets are plain data, and the mask is put back.
    let error = unsafe {
        let ([mut blocked, mut mask], mut thread) = ([std::mem::zeroed(); 2], 0);
        libc::sigfillset(&mut blocked);
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut mask);
        let error = libc::pthread_create(&mut thread, null(), run, null_mut());
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
        error
    };
    ensure!(error == 0, "cannot start a thread: {}", std::io::Error::from_raw_os_error(error));
    Ok(())
}

extern "C" fn run(_: *mut c_void) -> *mut c_void {
    // SAFETY: the name is a short C string.
    unsafe { libc::prctl(libc::PR_SET_NAME, c"rocprof-rs-gpu".as_ptr()) };
    while let Some(tick) = TICK.get() {
        let pause = tick();
        if let Ok((mut is_due, _)) = BECAME_DUE.wait_timeout_while(lock(&IS_DUE), pause, |is_due| !*is_due) {
            *is_due = false;
        }
    }
    null_mut()
}
