//! What a session could not keep: events that found no room, and those that a flight recorder discarded.

use crate::control::{self, Page};
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Writers count in atomics on the control page, and readers get plain numbers. None ever falls.
/// Times are nanoseconds of `CLOCK_BOOTTIME`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "N: Deserialize<'de> + Default"))]
pub struct LossDetails<N = u64> {
    /// The kernels among the dropped events.
    pub dropped_kernels: N,
    /// How long before [`LATEST_TIME`] the earliest dropped event began; 0 if there is none.
    dropped_lead: N,
    /// When an event last found no room.
    pub dropped_until: N,
    pub discarded_events: N,
    pub discarded_kernels: N,
    pub discarded_raw_records: N,
    /// Those of which nothing is left.
    pub discarded_processes: N,
    /// When the latest discarded event ended.
    pub discarded_until: N,
    /// Nonzero if a started span was stopped without its own stream taking note. A start that is kept may then
    /// have had its stop discarded.
    pub has_stray_stops: N,
}

/// Counted back from here, the earliest time is the greatest number.
const LATEST_TIME: u64 = i64::MAX as u64;

// SAFETY: it is `repr(C)`, and holds only `u64`s.
unsafe impl Zeroable for LossDetails {}
// SAFETY: as above.
unsafe impl Pod for LossDetails {}

impl LossDetails<AtomicU64> {
    /// Notes that an event that began at `time` was dropped.
    pub(crate) fn drop_from(&self, time: u64) {
        let lead = LATEST_TIME.saturating_sub(time);
        if lead > self.dropped_lead.load(Relaxed) {
            self.dropped_lead.fetch_max(lead, Relaxed);
        }
    }
}

impl LossDetails {
    /// When the earliest dropped event began.
    pub fn dropped_from(&self) -> Option<u64> {
        (self.dropped_lead != 0).then(|| LATEST_TIME.saturating_sub(self.dropped_lead))
    }

    pub fn has_discarded(&self) -> bool {
        [self.discarded_events, self.discarded_raw_records, self.discarded_processes] != [0; 3]
    }

    /// These, or the control page's where it can be read and is further on.
    pub(crate) fn updated(mut self, session: &Path) -> Self {
        let (mut live, offset) = (Self::default(), std::mem::offset_of!(Page, loss_details) as u64);
        _ = File::open(session.join(control::FILE))
            .and_then(|page| page.read_exact_at(bytemuck::bytes_of_mut(&mut live), offset));
        let own: &mut [u64] = bytemuck::cast_slice_mut(bytemuck::bytes_of_mut(&mut self));
        let live: &[u64] = bytemuck::cast_slice(bytemuck::bytes_of(&live));
        own.iter_mut().zip(live).for_each(|(own, &live)| *own = live.max(*own));
        self
    }
}
