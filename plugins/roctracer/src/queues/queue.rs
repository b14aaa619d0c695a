//! One of the program's queues, with its gate.

use super::borrowed;
use super::examiner::Examiner;
use super::gate::Gate;
use super::in_flight::{Awaited, InFlight};
use super::packet::Packet;
use super::ring::HsaRing;
use crate::runtime::{Functions, QueueHandle, Signal};
use crate::sync::{lock, try_lock};
use crate::work::Piece;
use crate::work::caller::Caller;
use crate::work::operations::Untimed;
use rocprof_rs_plugin_api::guard;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

/// It is never freed. Once its queue is destroyed it serves another, with the signals that it has.
#[derive(Default)]
pub struct Queue {
    /// 0 while it is unused.
    pub doorbell: AtomicU64,
    /// Taken before `in_flight`, and held while the doorbell rings.
    pub entrance: Mutex<Option<Entrance>>,
    pub in_flight: Mutex<InFlight>,
}

pub struct Entrance {
    hsa: &'static Functions,
    ring: HsaRing,
    gate: Gate<Caller>,
    examiner: Examiner,
    /// Whether the handle is known to live until `hsa_queue_destroy`, so that it can be used unprompted.
    is_watched: bool,
}

/// What a ring leaves to be done.
#[derive(Default)]
pub struct Leftover {
    pub has_backlog: bool,
    pub needs_collecting: bool,
}

impl Entrance {
    pub fn new(hsa: &'static Functions, ring: HsaRing, examiner: Examiner) -> Self {
        Self { hsa, gate: Gate::new(&ring), ring, examiner, is_watched: false }
    }

    /// The queue has just been made. What a tool below has sent through it meanwhile is not the program's work.
    pub fn hand_to_program(&mut self) {
        self.gate.write_index(&self.ring);
        self.gate.take_bypassed();
        // The tool that has made an intercept queue may destroy it without us.
        self.is_watched = !self.ring.is_intercepted;
    }

    #[inline]
    fn publish(&mut self, in_flight: &Mutex<InFlight>) -> Leftover {
        let Self { hsa, ring, gate, examiner, .. } = self;
        let mut needs_collecting = false;
        // A replay has one reading of the clock for all its nodes.
        let asks_if_idle = |caller: &Caller| !matches!(caller, Caller::Replay(_) | Caller::Unrecorded);
        gate.publish(
            ring,
            asks_if_idle,
            #[inline(always)]
            |index, caller, is_idle| {
                // SAFETY: its writer is done with it, and the GPU has not been told of it.
                let packet = unsafe { &mut *ring.slot(index) };
                let piece = examiner.examine(packet, caller);
                if let Some(piece) = &piece {
                    piece.announce();
                }
                if ring.is_intercepted && packet.is_kernel() {
                    await_in_interceptor(in_flight, index, packet, piece);
                } else if piece.is_some() || packet.signal != Signal::NONE {
                    // Releasing this lock is also the fence that a write-combined ring in device memory needs.
                    let mut in_flight = lock(in_flight);
                    if let Caller::Replay(replay) = caller {
                        in_flight.mark(replay.launched);
                    }
                    in_flight.time(hsa, index, packet, piece, is_idle);
                    needs_collecting = in_flight.needs_collecting();
                }
            },
        );
        Leftover { has_backlog: gate.has_backlog(), needs_collecting }
    }

    fn report_bypassed(&mut self) {
        if let count @ 1.. = self.gate.take_bypassed() {
            guard(|| {
                self.examiner.gpu.label_for_hsa(self.hsa);
                Untimed::BypassedQueue.report(self.examiner.gpu, count, None);
            });
        }
    }
}

fn await_in_interceptor(in_flight: &Mutex<InFlight>, index: u64, packet: &Packet, piece: Option<Piece>) {
    if packet.signal != Signal::NONE {
        borrowed::prepare(packet.signal, 1);
    }
    let awaited = &mut lock(in_flight).awaited;
    let place = awaited.partition_point(|earlier| earlier.index < index);
    awaited.insert(place, Awaited { index, kernel_object: packet.kernel_object, piece });
}

impl Queue {
    /// Sets the program's write index to what `change` makes of it, and returns what it was.
    #[inline(always)]
    pub fn reserve(
        &self,
        handle: QueueHandle,
        caller: &Caller,
        change: impl FnOnce(u64) -> u64,
    ) -> Option<u64> {
        let mut entrance = lock(&self.entrance);
        let Entrance { ring, gate, .. } = entrance.as_mut()?;
        ring.handle = handle;
        let before = gate.write_index(ring);
        gate.reserve_to(change(before), caller);
        Some(before)
    }

    pub fn write_index(&self, handle: QueueHandle) -> Option<u64> {
        let mut entrance = lock(&self.entrance);
        let Entrance { ring, gate, .. } = entrance.as_mut()?;
        ring.handle = handle;
        Some(gate.write_index(ring))
    }

    /// The program has rung the doorbell with `value`.
    #[inline]
    pub fn ring(&self, value: u64) -> Option<Leftover> {
        let mut entrance = lock(&self.entrance);
        let entrance = entrance.as_mut()?;
        let leftover = entrance.publish(&self.in_flight);
        entrance.gate.ring_for_others(&entrance.ring, value);
        Some(leftover)
    }

    /// Lets packets go that no ring will, and counts those that have gone by. Returns whether some still wait
    /// for room. A queue that is in use needs no such help.
    pub fn tend(&self, checks_for_stalls: bool) -> bool {
        let Some(mut entrance) = try_lock(&self.entrance) else { return false };
        let Some(entrance) = entrance.as_mut() else { return false };
        if entrance.is_watched {
            entrance.gate.write_index(&entrance.ring);
        }
        let Entrance { gate, ring, .. } = entrance;
        let needs_help =
            gate.has_backlog() || (checks_for_stalls && !gate.is_empty() && gate.is_stalled(ring));
        let has_backlog = needs_help && entrance.publish(&self.in_flight).has_backlog;
        entrance.report_bypassed();
        has_backlog
    }

    /// For when the queue may be gone without our knowing. What it still holds can only be dropped.
    pub fn disown(&self) {
        lock(&self.entrance).take();
    }

    /// Takes the gate away, and holds nothing back.
    pub fn close(&self) {
        let Some(mut entrance) = lock(&self.entrance).take() else { return };
        if entrance.is_watched || !entrance.gate.is_empty() {
            entrance.gate.write_index(&entrance.ring);
            entrance.publish(&self.in_flight);
        }
        entrance.report_bypassed();
        entrance.gate.open(&entrance.ring);
    }

    /// A kernel of an intercept queue, as the other tool has left it.
    pub fn intercepted(&self, hsa: &Functions, packet: &mut Packet) {
        let mut in_flight = lock(&self.in_flight);
        // The other tool may add kernels of its own.
        if let Some(awaited) =
            in_flight.awaited.pop_front_if(|next| next.kernel_object == packet.kernel_object)
        {
            in_flight.time(hsa, awaited.index, packet, awaited.piece, true);
        }
    }
}
