//! The work of a call that copies, fills or waits. HIP may do it with any number of kernels, DMA copies or
//! barriers, which together make one event with the call's own size and direction.

use super::operations::Untimed;
use super::stream::Stream;
use super::transfer::{Side, Transfer};
use super::{Content, Piece, Site, Times};
use crate::sync::lock;
use rocprof_rs_plugin_api::{Origin, guard};
use std::sync::{Arc, Mutex};

/// It emits its event when it is dropped, which is once the call has returned and all parts have finished.
pub struct Group {
    pub origin: Origin,
    pub stream: Option<&'static Stream>,
    /// `None` for a wait.
    pub transfer: Option<Transfer>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The site of the first part, and the transfer with the sides that this part knows.
    first: Option<(Site, Option<Transfer>)>,
    is_announced: bool,
    unfinished: u32,
    times: Option<Result<Times, Untimed>>,
}

pub fn widen(times: Option<Times>, [begin, end]: Times) -> Times {
    times.map_or([begin, end], |[first, last]| [first.min(begin), last.max(end)])
}

impl Group {
    pub fn new(origin: Origin, stream: Option<&'static Stream>, transfer: Option<Transfer>) -> Arc<Self> {
        Arc::new(Self { origin, stream, transfer, progress: Mutex::default() })
    }

    /// `sides` tells where the part goes. That takes time, so it is asked only for what the call does not say.
    pub fn add_part(self: &Arc<Self>, site: Site, sides: impl FnOnce() -> [Side; 2]) -> Piece {
        let mut progress = lock(&self.progress);
        progress.unfinished += 1;
        progress.first.get_or_insert_with(|| {
            let completed = |transfer: Transfer| match transfer.sides {
                Some(known) if known.contains(&Side::Unknown) => transfer.completed_by(sides()).on(site.gpu),
                _ => transfer,
            };
            (site, self.transfer.map(completed))
        });
        Piece { origin: self.origin, site, content: Content::PartOf(self.clone()), node: None }
    }

    pub fn has_parts(&self) -> bool {
        let progress = lock(&self.progress);
        progress.unfinished > 0 || progress.times.is_some()
    }

    pub(super) fn announce(&self) {
        let mut progress = lock(&self.progress);
        if !std::mem::replace(&mut progress.is_announced, true) {
            self.whole(&progress).inspect(Piece::announce);
        }
    }

    pub(super) fn withdraw_part(&self) {
        lock(&self.progress).unfinished -= 1;
    }

    pub(super) fn finish_part(&self, times: Result<Times, Untimed>) {
        let mut progress = lock(&self.progress);
        progress.unfinished -= 1;
        progress.times = Some(progress.times.transpose().and_then(|so_far| Ok(widen(so_far, times?))));
    }

    fn whole(&self, progress: &Progress) -> Option<Piece> {
        let (site, transfer) = progress.first?;
        let content = transfer.map_or(Content::Barrier, Content::Transfer);
        Some(Piece { origin: self.origin, site, content, node: None })
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let progress = lock(&self.progress);
        if let Some(whole) = self.whole(&progress).filter(|_| progress.unfinished == 0) {
            guard(|| match progress.times {
                Some(times) => whole.finish(times),
                None => whole.withdraw(),
            });
        }
    }
}
