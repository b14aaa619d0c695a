//! Mends the times of graph kernels on HIP 6.
//!
//! HIP reads the times of a replay's kernels from their signals, and pairs them with a list of names. It
//! reads the barrier that ends the replay first, though, and takes it for a kernel if its signal has served
//! one before. Every name then gets the times of the kernel before it, and the last kernel's are dropped.
//! HIP does read them, on the thread that delivers the records, so a hook on that read recovers them;
//! unless a launching thread, which reads a signal before reusing it, gets there first.

use crate::hsa::dispatch_times::{self, Times};
use std::cell::RefCell;

/// A kernel whose own times come with the next record.
struct Waiting<K> {
    correlation_id: u64,
    kernel: K,
    last_kernels_times: Times,
}

/// One thread's state.
pub struct Mender<K>(RefCell<Option<Waiting<K>>>);

impl<K> Mender<K> {
    pub const fn new() -> Self {
        Self(RefCell::new(None))
    }

    /// Takes a graph kernel as HIP reports it, and returns a kernel with its true times, if one is complete.
    pub fn pair(&self, correlation_id: u64, kernel: K, times: Times) -> Option<(K, Times)> {
        let mut waiting = self.0.borrow_mut();
        if let Some(waiting) = waiting.as_mut() {
            return Some((std::mem::replace(&mut waiting.kernel, kernel), times));
        }
        let Some(last_kernels_times) = dispatch_times::last_if_read_before(times) else {
            return Some((kernel, times));
        };
        *waiting = Some(Waiting { correlation_id, kernel, last_kernels_times });
        None
    }

    /// The last kernel of a mended replay, once a record shows that the replay is over: a marker follows each.
    pub fn finish(&self, next_graph_kernel_of: Option<u64>) -> Option<(K, Times)> {
        let is_over = |waiting: &mut Waiting<K>| next_graph_kernel_of != Some(waiting.correlation_id);
        self.0.borrow_mut().take_if(is_over).map(|waiting| (waiting.kernel, waiting.last_kernels_times))
    }
}
