//! Tells the user how far the reading has come.

use std::sync::{Mutex, PoisonError};

/// Is told how far the reading has come: the work's label, the bytes done and the bytes in all.
/// Scans that run at once share one total. `done == total` ends the display.
pub type Progress = Box<dyn Fn(&str, u64, u64) + Send + Sync>;

pub struct Meter {
    progress: Progress,
    /// The label, the bytes done and the bytes in all.
    state: Mutex<(&'static str, u64, u64)>,
}

impl Meter {
    pub fn new(progress: Progress) -> Self {
        Self { progress, state: Mutex::default() }
    }

    /// Adds `bytes` to the work under way, or begins new work.
    pub fn expect(&self, label: &'static str, bytes: u64) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let (_, done, total) = *state;
        *state = if done == total { (label, 0, bytes) } else { (label, done, total + bytes) };
    }

    pub fn advance(&self, bytes: u64) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if bytes > 0 {
            state.1 += bytes;
            (self.progress)(state.0, state.1, state.2);
        }
    }
}
