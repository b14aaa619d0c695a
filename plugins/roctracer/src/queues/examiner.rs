//! Decides what a packet is, and whose.

use super::packet::Packet;
use crate::runtime::Functions;
use crate::runtime::devices::Device;
use crate::work::caller::{self, Caller};
use crate::work::graph::Likeness;
use crate::work::kernels::{Kernel, KernelCache, Kernels, Nature};
use crate::work::operations::OPERATIONS;
use crate::work::stream::{Stream, queue_track};
use crate::work::transfer::{Side, Transfer};
use crate::work::{Content, Piece, Site};
use rocprof_rs_plugin_api::Track;

/// That of one queue.
pub struct Examiner {
    hsa: &'static Functions,
    kernels: &'static Kernels,
    pub gpu: &'static Device,
    /// The queue's, once it has run something.
    number: Option<u32>,
    track: Option<Track>,
    cache: KernelCache,
}

impl Examiner {
    pub fn new(hsa: &'static Functions, kernels: &'static Kernels, gpu: &'static Device) -> Self {
        Self { hsa, kernels, gpu, number: None, track: None, cache: KernelCache::default() }
    }

    /// The work that `packet` is, if it is to be timed. The packet must not have run.
    #[inline(always)]
    pub fn examine(&mut self, packet: &Packet, caller: &Caller) -> Option<Piece> {
        if matches!(caller, Caller::Unrecorded) {
            None
        } else if packet.is_kernel() {
            let kernel = self.kernels.at(self.hsa, self.gpu, packet.kernel_object, &mut self.cache);
            match kernel.symbol.nature {
                Nature::Computation | Nature::Communication => self.kernel(packet, kernel, caller),
                Nature::Copy | Nature::Fill => self.transfer(packet, kernel, caller),
                Nature::Housekeeping => None,
            }
        } else if packet.is_barrier() {
            self.barrier(packet, caller)
        } else {
            None
        }
    }

    #[inline(always)]
    fn number(&mut self) -> u32 {
        use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
        static LAST: AtomicU32 = AtomicU32::new(0);
        *self.number.get_or_insert_with(|| LAST.fetch_add(1, Relaxed) + 1)
    }

    #[inline(always)]
    fn site(&mut self, stream: Option<&Stream>) -> Site {
        let (gpu, number) = (self.gpu, self.number());
        let track = match stream {
            Some(stream) => stream.track(gpu),
            None => *self.track.get_or_insert_with(|| queue_track(gpu, number)),
        };
        Site { gpu, track }
    }

    #[inline(always)]
    fn kernel(&mut self, packet: &Packet, kernel: &'static Kernel, caller: &Caller) -> Option<Piece> {
        let (extent, name) = (packet.extent(), kernel.symbol.name);
        let (mut is_as_called, mut node) = (false, None);
        let origin = match caller {
            Caller::Launch { origin, geometry, .. } => {
                is_as_called = geometry.is_some_and(|geometry| extent.is(&geometry));
                *origin
            }
            Caller::Replay(replay) => {
                let exactly = || Likeness::Kernel(name, Some(extent.geometry()));
                node = Some(replay.next_node(Likeness::Kernel(name, None), exactly));
                replay.origin
            }
            // A reservation does not tell a kernel from a barrier, so only now is there a call worth showing.
            Caller::Other { origin, thread } if *thread == caller::this_thread() => {
                caller::record_submission(OPERATIONS.submit_kernel).unwrap_or(*origin)
            }
            Caller::Other { origin, .. } | Caller::Copies { origin, .. } => *origin,
            Caller::Group(group) => group.origin,
            Caller::Unrecorded => return None,
        };
        let content =
            Content::Kernel { kernel, extent: (!is_as_called).then_some(extent), queue: self.number() };
        let piece = Piece { origin, site: self.site(caller.stream()), content, node };
        if self.kernels.keeps_run(kernel) {
            return Some(piece);
        }
        piece.leave_out();
        None
    }

    #[inline(never)]
    fn transfer(&mut self, packet: &Packet, kernel: &Kernel, caller: &Caller) -> Option<Piece> {
        let (site, symbol) = (self.site(caller.stream()), kernel.symbol);
        let describe = || {
            if symbol.is_buffer_transfer && packet.arguments != 0 {
                // SAFETY: it is that kernel, and has not run.
                return unsafe { packet.buffer_transfer(symbol.nature) };
            }
            (Transfer { sides: (symbol.nature == Nature::Copy).then_some([Side::Unknown; 2]), bytes: 0 }, 0)
        };
        caller.transfer(site, describe)
    }

    #[inline(never)]
    fn barrier(&mut self, packet: &Packet, caller: &Caller) -> Option<Piece> {
        let stream = caller.stream()?;
        match caller {
            Caller::Group(group) if group.transfer.is_none() => {
                Some(group.add_part(self.site(Some(stream)), Default::default))
            }
            _ if packet.has_dependency() => {
                let origin = stream.deferred_wait.take()?;
                Some(Piece { origin, site: self.site(Some(stream)), content: Content::Barrier, node: None })
            }
            _ => None,
        }
    }
}
