//! Model-checks the passing of slots between a writer and the launcher, on the product's own code.

#[path = "../src/write/handoff.rs"]
mod handoff;

use handoff::Slot;
use loom::sync::atomic::{self, AtomicU64, Ordering::Relaxed};
use loom::sync::{Arc, Mutex};
use rocprof_rs_capture::format::{self, SlotState};

/// One slot, with a chunk of two words that both hold its sequence number.
#[derive(Default)]
struct Ring {
    state: AtomicU64,
    chunk: [AtomicU64; 2],
}

impl Ring {
    fn read(&self) -> [u64; 2] {
        [self.chunk[0].load(Relaxed), self.chunk[1].load(Relaxed)]
    }
}

#[test]
fn every_chunk_is_stored_whole_at_least_once() {
    loom::model(|| {
        let (ring, drained) = (Arc::new(Ring::default()), Arc::new(Mutex::new(Vec::new())));
        let (shared, store) = (ring.clone(), drained.clone());
        let launcher = loom::thread::spawn(move || {
            let slot = Slot(&shared.state);
            let state = slot.state();
            if let Some(chunk) = state.is_sealed().then(|| slot.copy(state, || shared.read())).flatten() {
                store.lock().unwrap().push(chunk);
                slot.free(state);
            }
        });
        let (slot, mut stored) = (Slot(&ring.state), Vec::new());
        for sequence in 1..=2 {
            let state = slot.state();
            if state != SlotState::FREE {
                stored.push(ring.read());
                slot.free(state);
            }
            slot.open(sequence, || ring.chunk[0].store(sequence.into(), Relaxed));
            ring.chunk[1].store(sequence.into(), Relaxed);
            slot.seal();
        }
        launcher.join().unwrap();
        stored.extend((slot.state() != SlotState::FREE).then(|| ring.read()));
        stored.extend(drained.lock().unwrap().iter());
        stored.sort();
        stored.dedup();
        assert_eq!(stored, [[1, 1], [2, 2]]);
    });
}
