use super::*;
use std::cell::{Cell, RefCell};

const SIZE: u64 = 8;

/// A queue that insists on the doorbell's rule.
#[derive(Default)]
struct Model {
    read: Cell<u64>,
    write: Cell<u64>,
    /// The packet in each slot.
    slots: [Cell<Option<u64>>; SIZE as usize],
    rings: RefCell<Vec<u64>>,
    batch_limit: Option<u64>,
}

impl Model {
    fn write_packets(&self, packets: std::ops::Range<u64>) {
        packets.for_each(|index| self.slots[(index % SIZE) as usize].set(Some(index)));
    }

    fn run_until(&self, end: u64) {
        (self.read.replace(end)..end).for_each(|index| self.slots[(index % SIZE) as usize].set(None));
    }
}

impl Ring for Model {
    fn size(&self) -> u64 {
        SIZE
    }

    fn read_index(&self) -> u64 {
        self.read.get()
    }

    fn write_index(&self) -> u64 {
        self.write.get()
    }

    fn is_written(&self, index: u64) -> bool {
        self.slots[(index % SIZE) as usize].get().is_some()
    }

    fn set_write_index(&self, index: u64) {
        self.write.set(index);
    }

    fn ring(&self, last_packet: u64) {
        assert!(last_packet < self.write.get());
        for index in self.read.get()..=last_packet {
            assert_eq!(self.slots[(index % SIZE) as usize].get(), Some(index));
        }
        self.rings.borrow_mut().push(last_packet);
    }

    fn batch_limit(&self) -> Option<u64> {
        self.batch_limit
    }
}

fn reserve(gate: &mut Gate<char>, ring: &Model, count: u64, caller: char) {
    let first = gate.write_index(ring);
    gate.reserve_to(first + count, &caller);
}

/// Rings as a producer does, and returns the callers of the packets that were examined.
fn ring_for(gate: &mut Gate<char>, ring: &Model, last_packet: u64) -> String {
    let mut callers = String::new();
    gate.publish(ring, |_| false, |_, &caller, _| callers.push(caller));
    gate.ring_for_others(ring, last_packet);
    callers
}

#[test]
fn a_packet_behind_an_unwritten_one_is_examined_at_once_and_published_with_it() {
    let ring = Model::default();
    let gate = &mut Gate::new(&ring);
    reserve(gate, &ring, 1, 'a');
    reserve(gate, &ring, 2, 'b');
    ring.write_packets(1..3);
    assert_eq!((ring_for(gate, &ring, 2), ring.write.get()), ("bb".into(), 0));
    ring.write_packets(0..1);
    assert_eq!(ring_for(gate, &ring, 0), "a");
    assert_eq!(ring.rings.take(), [2]);
}

#[test]
fn the_last_laps_packets_do_not_pass_for_new_ones() {
    let ring = Model::default();
    let gate = &mut Gate::new(&ring);
    reserve(gate, &ring, SIZE + 3, 'a');
    ring.write_packets(0..SIZE);
    assert_eq!(ring_for(gate, &ring, SIZE - 1).len(), SIZE as usize);
    ring.run_until(4);
    ring.write_packets(SIZE..SIZE + 3);
    assert_eq!(ring_for(gate, &ring, SIZE + 2), "aaa");
    assert_eq!(ring.rings.take(), [SIZE - 1, SIZE + 2]);
}

#[test]
fn a_panic_in_the_examination_holds_no_packet_back() {
    let ring = Model::default();
    let gate = &mut Gate::new(&ring);
    reserve(gate, &ring, 3, 'a');
    ring.write_packets(0..3);
    gate.publish(&ring, |_| false, |index, _, _| assert_ne!(index, 1));
    assert_eq!(ring.rings.take(), [2]);
}

#[test]
fn a_doorbell_value_past_the_last_packet_is_not_passed_on() {
    let ring = Model::default();
    let gate = &mut Gate::new(&ring);
    reserve(gate, &ring, 1, 'a');
    ring.write_packets(0..1);
    ring_for(gate, &ring, 5);
    assert_eq!(ring.rings.take(), [0]);
}

#[test]
fn a_packet_that_nobody_rings_for_is_found_at_the_second_check() {
    let ring = Model::default();
    let gate = &mut Gate::new(&ring);
    reserve(gate, &ring, 1, 'a');
    assert_eq!([gate.is_stalled(&ring), gate.is_stalled(&ring)], [false, false]);
    ring.write_packets(0..1);
    assert_eq!([gate.is_stalled(&ring), gate.is_stalled(&ring)], [false, true]);
}

#[test]
fn a_producer_that_raises_the_index_itself_is_rung_for_and_counted() {
    let ring = Model::default();
    let gate = &mut Gate::new(&ring);
    ring.write.set(3);
    ring.write_packets(0..2);
    assert_eq!(ring_for(gate, &ring, 1), "");
    assert_eq!((ring.rings.take(), gate.take_bypassed(), gate.write_index(&ring)), (vec![1], 3, 3));
}

#[test]
fn packets_that_ran_without_our_ring_are_counted_and_do_not_block_later_ones() {
    let ring = Model::default();
    let gate = &mut Gate::new(&ring);
    reserve(gate, &ring, 2, 'a');
    ring.run_until(2);
    assert!(gate.is_stalled(&ring));
    reserve(gate, &ring, 1, 'b');
    ring.write_packets(2..3);
    assert_eq!((ring_for(gate, &ring, 2), gate.take_bypassed()), ("b".into(), 2));
    assert_eq!(ring.rings.take(), [2]);
}

#[test]
fn a_queue_with_a_limit_gets_one_batch_at_a_time() {
    let ring = Model { batch_limit: Some(3), ..Model::default() };
    let gate = &mut Gate::new(&ring);
    reserve(gate, &ring, 5, 'a');
    ring.write_packets(0..5);
    assert_eq!(ring_for(gate, &ring, 4), "aaaaa");
    assert!(gate.has_backlog());
    ring.run_until(3);
    assert_eq!(ring_for(gate, &ring, 4), "");
    assert_eq!((ring.rings.take(), gate.has_backlog()), (vec![2, 4], false));
}

#[test]
fn slots_that_are_given_back_are_reserved_anew() {
    let ring = Model::default();
    let gate = &mut Gate::new(&ring);
    reserve(gate, &ring, 4, 'a');
    gate.reserve_to(1, &'a');
    reserve(gate, &ring, 1, 'b');
    ring.write_packets(0..2);
    assert_eq!(ring_for(gate, &ring, 1), "ab");
}
