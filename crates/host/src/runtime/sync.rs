//! The primitives of the protocols that loom checks: its own under `--cfg loom`, else the real ones.

use std::time::{Duration, Instant};

#[cfg(loom)]
pub use loom::{sync::atomic, thread_local};
#[cfg(not(loom))]
pub use {rocprof_rs_capture::control::Bell, std::sync::atomic, std::thread_local};

#[cfg(loom)]
#[derive(Default)]
pub struct Bell;

#[cfg(loom)]
impl Bell {
    pub fn count(&self) -> u32 {
        0
    }
    pub fn ring(&self) {}
    pub fn wait(&self, _: u32, _: Duration) {
        loom::thread::yield_now();
    }
}

/// Sleeps on `bell` until `is_done`, and returns false if `patience` runs out first.
pub fn wait_until(bell: &Bell, patience: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    loop {
        let rung = bell.count();
        if is_done() {
            return true;
        }
        match patience.checked_sub(began.elapsed()) {
            Some(left) => bell.wait(rung, left),
            None => return false,
        }
    }
}

/// A number that no other living thread has, and that a fork leaves unchanged. It is never 0.
pub fn this_thread() -> usize {
    thread_local!(static ANCHOR: u8 = 0);
    ANCHOR.with(|anchor| std::ptr::from_ref(anchor) as usize)
}
