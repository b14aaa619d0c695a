//! Watches the order in which a thread reads the times of dispatches.

use super::{Agent, Next, SUCCESS, Status};
use std::cell::Cell;

/// Begin and end.
pub type Times = [u64; 2];

/// HIP passes times through a `double`, which rounds them once a machine has been up for 104 days.
const ROUNDING: u64 = 8;

static NEXT_READ: Next<unsafe extern "C" fn(Agent, u64, *mut Times) -> Status> = Next::new();

thread_local! {
    static LAST: Cell<Times> = const { Cell::new([0; 2]) };
    /// The last times that were read before earlier ones.
    static OUT_OF_TURN: Cell<Times> = const { Cell::new([0; 2]) };
}

pub fn hook() {
    // SAFETY: the hook has the type of its function.
    unsafe { NEXT_READ.hook("hsa_amd_profiling_get_dispatch_time", read) };
}

unsafe extern "C" fn read(agent: Agent, signal: u64, times: *mut Times) -> Status {
    // SAFETY: the call is passed on unchanged, and fills in the times if it succeeds.
    unsafe {
        let status = NEXT_READ.get()(agent, signal, times);
        if status == SUCCESS
            && let before = LAST.replace(*times)
            && before[0] > (*times)[0]
        {
            OUT_OF_TURN.set(before);
        }
        status
    }
}

/// The times that this thread read last, if `times` are later than those and yet were read before them.
pub fn last_if_read_before(times: Times) -> Option<Times> {
    let (early, last) = (OUT_OF_TURN.get(), LAST.get());
    let is_same = early.iter().zip(times).all(|(read, reported)| read.abs_diff(reported) <= ROUNDING);
    (is_same && early[0] >= last[1]).then_some(last)
}
