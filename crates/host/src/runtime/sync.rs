//! The primitives of the lifecycle's protocols. The model checks put loom's in this file's place.

use std::time::{Duration, Instant};
pub use {rocprof_rs_capture::control::Bell, std::sync::atomic, std::thread_local};

/// Sleeps on `bell` until `is_done`, and returns false if `patience` runs out first.
pub fn wait_until(bell: &Bell, patience: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    // A program may have forbidden itself the clock, and there is seldom anything to wait for.
    let began = std::cell::LazyCell::new(Instant::now);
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
    thread_local!(static ANCHOR: u8 = const { 0 });
    ANCHOR.with(|anchor| std::ptr::from_ref(anchor) as usize)
}
