//! Holds a queue's write index back until its packets have been looked at.
//!
//! A producer reserves slots by raising the write index, writes its packets, and rings the doorbell. The gate
//! keeps the raised index to itself until the doorbell, so the GPU cannot see a packet before it has a signal in
//! it. No packet is added, moved or copied.
//!
//! A fault here hangs the program, so these rules hold:
//!
//! - The doorbell never gets a value past a packet that is not written. Hardware trusts it.
//! - Every ring publishes all that can be published, whether or not anything is being recorded.
//! - Nothing here waits or panics, and a panic in a packet's examination does not keep it from being published.
//! - Whatever is written and not rung for, [`Gate::is_stalled`] finds.

use rocprof_rs_plugin_api::guard;
use std::collections::VecDeque;

/// The real queue.
pub trait Ring {
    fn size(&self) -> u64;
    fn read_index(&self) -> u64;
    fn write_index(&self) -> u64;
    /// Whether the slot of packet `index` holds a valid header.
    fn is_written(&self, index: u64) -> bool;
    fn set_write_index(&self, index: u64);
    fn ring(&self, last_packet: u64);
    /// How many packets it can be given at once, if it takes more only when it has read all that it has.
    fn batch_limit(&self) -> Option<u64>;
}

/// Slots that one caller has reserved, of which those from `next` on are still to be examined.
struct Reservation<C> {
    next: u64,
    end: u64,
    caller: C,
}

pub struct Gate<C> {
    /// The write index as the program sees it.
    reserved: u64,
    /// The real one.
    published: u64,
    /// The read index when it was last asked for.
    read: u64,
    /// One more than the highest value that the doorbell has had from us.
    rung: u64,
    /// In order.
    pending: VecDeque<Reservation<C>>,
    /// Packets that went by unexamined.
    bypassed: u64,
    /// The packet that was waiting at the last check for stalls.
    waiting: Option<u64>,
}

impl<C: Clone> Gate<C> {
    pub fn new(ring: &impl Ring) -> Self {
        let index = ring.write_index();
        Self {
            reserved: index,
            published: index,
            read: ring.read_index(),
            rung: 0,
            pending: VecDeque::new(),
            bypassed: 0,
            waiting: None,
        }
    }

    #[inline]
    pub fn write_index(&mut self, ring: &impl Ring) -> u64 {
        self.catch_up(ring.write_index());
        self.reserved
    }

    /// Changes the program's write index, after [`write_index`](Self::write_index).
    #[inline(always)]
    pub fn reserve_to(&mut self, end: u64, caller: &C) {
        if end > self.reserved {
            self.pending.push_back(Reservation { next: self.reserved, end, caller: caller.clone() });
            self.reserved = end;
        } else {
            self.give_back_from(end);
        }
    }

    /// A single producer may take slots back that it has not used.
    #[cold]
    fn give_back_from(&mut self, index: u64) {
        self.reserved = index.max(self.examined());
        self.pending.retain_mut(|reservation| {
            reservation.end = reservation.end.min(self.reserved);
            reservation.next < reservation.end
        });
    }

    /// All packets before this one have been examined.
    #[inline]
    fn examined(&self) -> u64 {
        self.pending.front().map_or(self.reserved, |first| first.next)
    }

    /// Something has put the real queue at `index` without us.
    #[inline]
    fn catch_up(&mut self, index: u64) {
        if index > self.published {
            self.bypassed += index.saturating_sub(self.examined());
            (self.published, self.reserved) = (index, self.reserved.max(index));
            self.pending.retain_mut(|reservation| {
                reservation.next = reservation.next.max(index);
                reservation.next < reservation.end
            });
        }
    }

    /// Examines each written packet once, and lets the GPU have those that no unwritten one precedes.
    /// `examine` gets the packet's index, its caller, and whether the GPU is known to have read all before it.
    /// Finding that out costs a call, which is made for the callers that `asks_if_idle`.
    ///
    /// Packets behind an unwritten one are examined too, so that each is by the time its own writer has rung.
    #[inline]
    pub fn publish(
        &mut self,
        ring: &impl Ring,
        asks_if_idle: impl Fn(&C) -> bool,
        mut examine: impl FnMut(u64, &C, bool),
    ) {
        let may_lap = self.reserved > self.read.saturating_add(ring.size());
        if may_lap || self.pending.front().is_some_and(|first| asks_if_idle(&first.caller)) {
            self.read = ring.read_index();
        }
        let read = self.read;
        if read > self.published {
            self.catch_up(read);
            ring.set_write_index(self.published.max(ring.write_index()));
        }
        // A slot that is a whole lap ahead of the reader still holds the last lap's packet, with a valid header.
        let lap_end = read.saturating_add(ring.size());
        for Reservation { next, end, caller } in &mut self.pending {
            while *next < lap_end.min(*end) && ring.is_written(*next) {
                guard(
                    #[inline(always)]
                    || examine(*next, caller, *next == read),
                );
                *next += 1;
            }
        }
        match self.pending.iter().position(|reservation| reservation.next < reservation.end) {
            None => self.pending.clear(),
            Some(done) => drop(self.pending.drain(..done)),
        }
        while self.has_backlog() {
            self.published = match ring.batch_limit() {
                None => self.examined(),
                Some(_) if ring.read_index() < self.published => return,
                Some(limit) => self.examined().min(self.published + limit),
            };
            self.rung = self.published;
            ring.set_write_index(self.published);
            ring.ring(self.published - 1);
        }
    }

    /// Passes on a ring that is about packets which did not come through the gate.
    #[inline]
    pub fn ring_for_others(&mut self, ring: &impl Ring, last_packet: u64) {
        if last_packet >= self.rung && (self.pending.is_empty() || last_packet < self.examined()) {
            self.catch_up(ring.write_index());
            let end = self.published.min(last_packet.saturating_add(1));
            if end > self.rung {
                self.rung = end;
                ring.ring(end - 1);
            }
        }
    }

    /// Whether there are examined packets that the queue could not take yet.
    #[inline]
    pub fn has_backlog(&self) -> bool {
        self.examined() > self.published
    }

    pub fn is_empty(&self) -> bool {
        self.reserved == self.published
    }

    /// Whether a packet has been ready since the last time that this was asked, and no ring has come for it.
    pub fn is_stalled(&mut self, ring: &impl Ring) -> bool {
        self.read = ring.read_index();
        let (next, read) = (self.examined(), self.read);
        let is_ready = next < self.reserved.min(read.saturating_add(ring.size())) && ring.is_written(next);
        let was_ready = std::mem::replace(&mut self.waiting, is_ready.then_some(next)) == Some(next);
        (is_ready && was_ready) || read > self.published
    }

    /// Gives the real queue the program's write index, before the gate is given up.
    pub fn open(self, ring: &impl Ring) {
        if !self.is_empty() {
            ring.set_write_index(self.reserved);
        }
    }

    #[inline]
    pub fn take_bypassed(&mut self) -> u64 {
        std::mem::take(&mut self.bypassed)
    }
}

#[cfg(test)]
mod tests;
