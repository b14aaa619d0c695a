//! The rank that a process gives itself after it has started.

use super::tables::shielded;
use super::{emit, fork};
use crate::rank;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

/// Stands for the rank of a process that has set several.
const SEVERAL: u32 = u32::MAX;

/// The pid of the process that last set a rank, above that rank. The child of a fork starts anew by it.
static CHOSEN: AtomicU64 = AtomicU64::new(0);

/// Call it when the program has set a variable that its rank depends on.
pub fn update_rank() {
    if !fork::is_own_process() {
        return;
    }
    shielded(|| {
        let Some((pid, rank)) = fork::pid().zip(rank::from_environment().map(|place| place.rank)) else {
            return;
        };
        let with_pid = |rank: u32| u64::from(pid) << 32 | u64::from(rank);
        let earlier = CHOSEN.load(SeqCst);
        if earlier == with_pid(rank) {
            return;
        }
        // A process that sets one rank after another does so for the children that it starts.
        let own = (earlier >> 32 != u64::from(pid)).then_some(rank);
        let _no_fork = fork::hold_off();
        if own.is_none() || own != emit::recorder().first_rank() {
            CHOSEN.store(with_pid(own.unwrap_or(SEVERAL)), SeqCst);
            emit::recorder().set_rank(own);
        }
    });
}
