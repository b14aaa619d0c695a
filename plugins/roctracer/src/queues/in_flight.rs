//! The work of one queue that has not been collected, and the signals of ours that time it.

use super::borrowed::{self, Engine, Usability};
use super::packet::Packet;
use crate::runtime::{Functions, SUCCESS, Signal};
use crate::work::Piece;
use crate::work::operations::Untimed;
use rocprof_rs_plugin_api::now;
use std::collections::VecDeque;

/// A signal with this attribute uses no event of the driver's, and raises no interrupt.
const GPU_ONLY: u64 = 1;
/// From this many signals on, a thread that finds none to spare collects before it makes more.
const SIGNALS_BEFORE_COLLECTING: usize = 4096;

pub struct Timed {
    pub piece: Piece,
    pub signal: Signal,
    /// It was submitted no earlier than this.
    pub submitted: u64,
    /// When the end of a wait found it finished, or 0.
    pub seen_finished: u64,
    index: u64,
    /// Whether it starts only once all packets before it have ended.
    follows_all: bool,
}

/// A kernel in an intercept queue, which gets its signal once the other tool has seen it.
pub struct Awaited {
    pub index: u64,
    pub kernel_object: u64,
    pub piece: Option<Piece>,
}

#[derive(Default)]
pub struct InFlight {
    /// In order of submission.
    running: VecDeque<Timed>,
    /// Work that later work has finished before.
    overtaken: Vec<Timed>,
    /// All packets before this one are known to have ended.
    ended_before: u64,
    /// In the queue's order.
    pub awaited: VecDeque<Awaited>,
    /// Armed.
    spare: Vec<Signal>,
    signals_made: usize,
    /// The clock is read only when the queue is idle, since only then does it say much about the GPU's.
    last_reading: u64,
}

impl Timed {
    #[inline]
    fn has_finished(&self) -> bool {
        // SAFETY: our signals live until HSA shuts down, and no work is kept past that.
        unsafe { self.signal.value() < 1 }
    }
}

impl InFlight {
    /// Sees to it that the times of `piece` can be read once `packet` has run. Every packet comes here, since
    /// one that is not timed may still use a signal again.
    #[inline(always)]
    pub fn time(
        &mut self,
        hsa: &Functions,
        index: u64,
        packet: &mut Packet,
        piece: Option<Piece>,
        is_idle: bool,
    ) {
        let usability = (packet.signal != Signal::NONE).then(|| {
            // HIP lets the GPU and a host function each take one from a barrier's signal.
            borrowed::prepare(packet.signal, if packet.is_barrier() { 2 } else { 1 })
        });
        if usability == Some(Usability::Ours) {
            packet.signal = Signal::NONE;
        }
        let Some(piece) = piece else { return };
        if is_idle || self.running.is_empty() {
            self.last_reading = now();
        }
        match usability {
            Some(Usability::Borrowable) => borrowed::borrow(
                packet.signal,
                [piece].into_iter().collect(),
                Engine::Queue,
                self.last_reading,
            ),
            Some(Usability::Unusable) => piece.finish(Err(Untimed::UnusableSignal)),
            None | Some(Usability::Ours) => match self.spare.pop().or_else(|| self.make_signal(hsa)) {
                Some(signal) => {
                    self.running.push_back(Timed {
                        piece,
                        signal,
                        submitted: self.last_reading,
                        seen_finished: 0,
                        index,
                        follows_all: packet.follows_all(),
                    });
                    packet.signal = signal;
                }
                None => piece.finish(Err(Untimed::UnusableSignal)),
            },
        }
    }

    #[cold]
    fn make_signal(&mut self, hsa: &Functions) -> Option<Signal> {
        let mut signal = Signal::NONE;
        // SAFETY: the output is valid.
        let status = unsafe { (hsa.amd_signal_create)(1, 0, std::ptr::null(), GPU_ONLY, &mut signal) };
        (status == SUCCESS).then(|| {
            self.signals_made += 1;
            borrowed::mark_as_ours(signal);
            signal
        })
    }

    /// Whether the collector is behind, so that the pool of signals would grow for want of it.
    #[inline]
    pub fn needs_collecting(&self) -> bool {
        self.spare.is_empty()
            && self.signals_made >= SIGNALS_BEFORE_COLLECTING
            && self.running.front().is_some_and(Timed::has_finished)
    }

    pub fn len(&self) -> usize {
        self.running.len() + self.overtaken.len()
    }

    /// Moves up to about `most` finished pieces to `finished`.
    pub fn take_finished(&mut self, most: usize, finished: &mut Vec<Timed>) {
        finished.extend(self.overtaken.extract_if(.., |timed| timed.has_finished()));
        while finished.len() < most
            && let Some(ahead) = self.first_finished()
        {
            if ahead > 0 {
                self.overtaken.extend(self.running.drain(..ahead));
            }
            finished.extend(self.running.pop_front());
        }
        let latest = finished.iter().rfind(|timed| timed.follows_all);
        self.ended_before = self.ended_before.max(latest.map_or(0, |timed| timed.index));
    }

    /// Work mostly finishes in order, so behind running work only a few places are tried.
    #[inline]
    fn first_finished(&self) -> Option<usize> {
        let last = self.running.len().checked_sub(1)?;
        let places =
            std::iter::successors(Some(0), |place| Some(2 * place + 1)).take_while(|&place| place < last);
        places.chain([last]).find(|&place| self.running[place].has_finished())?;
        self.running.iter().position(Timed::has_finished)
    }

    /// Takes the work that has ended without completing our signal, as it would if the GPU had read its packet
    /// before the signal was in it. The signal is not used again.
    pub fn take_lost(&mut self) -> Vec<Piece> {
        let is_lost = |timed: &mut Timed| timed.index < self.ended_before && !timed.has_finished();
        self.overtaken.extract_if(.., is_lost).map(|timed| timed.piece).collect()
    }

    /// Takes back signals that have been armed again.
    pub fn give_back(&mut self, signals: impl Iterator<Item = Signal>) {
        self.spare.extend(signals);
    }

    /// Notes the time if the latest work has finished, and returns whether it has.
    pub fn note_if_finished(&mut self) -> bool {
        let latest =
            self.running.back_mut().filter(|latest| latest.seen_finished == 0 && latest.has_finished());
        latest.map(|latest| latest.seen_finished = now()).is_some()
    }

    /// From now on, work counts as submitted no earlier than `time`.
    #[inline]
    pub fn mark(&mut self, time: u64) {
        self.last_reading = self.last_reading.max(time);
    }

    pub fn has_work_from_before(&self, time: u64) -> bool {
        self.running.front().into_iter().chain(&self.overtaken).any(|timed| timed.submitted < time)
            || self.awaited.iter().any(|awaited| awaited.piece.is_some())
    }

    /// For a queue that is gone, whose remaining work will never end. Its signals are not used again, since a
    /// cooperative queue is shared, and may yet run it.
    pub fn abandon(&mut self) {
        self.ended_before = 0;
        self.awaited.clear();
        self.running.clear();
        self.overtaken.clear();
        self.signals_made = self.spare.len();
    }

    /// Before HSA shuts down, which would count them as leaks.
    pub fn take_spare_signals(&mut self) -> Vec<Signal> {
        self.signals_made = self.signals_made.saturating_sub(self.spare.len());
        std::mem::take(&mut self.spare)
    }
}
