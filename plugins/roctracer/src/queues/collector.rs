//! Turns finished work into events. One thread does so at a time: the timer, or one that cannot wait for it.

use super::in_flight::Timed;
use super::queue::Queue;
use super::{borrowed, registry, timing};
use crate::runtime::{Functions, Signal, devices, hsa};
use crate::sync::{lock, try_lock, wait_until};
use crate::work::clock::{Clocks, Observed};
use crate::work::operations::Untimed;
use rocprof_rs_plugin_api::{guard, now};
use std::cell::Cell;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

/// How many pieces are taken under one hold of a queue's lock, which a launch may be waiting for.
const BATCH: usize = 128;
/// Another thread collects for milliseconds, unless a subscriber holds it up.
const LONGEST_WAIT_FOR_TURN: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Collector {
    clocks: Clocks,
    batch: Vec<Timed>,
}

static COLLECTOR: LazyLock<Mutex<Collector>> = LazyLock::new(Mutex::default);

thread_local!(static IS_COLLECTING: Cell<bool> = const { Cell::new(false) });

/// Runs `action`, unless another thread is collecting.
pub fn if_free<R>(action: impl FnOnce(&mut Collector) -> R) -> Option<R> {
    let mut collector = try_lock(&COLLECTOR)?;
    IS_COLLECTING.set(true);
    let result = guard(|| action(&mut collector));
    IS_COLLECTING.set(false);
    result
}

/// Runs `action` in its turn. A subscriber that exits, say, would be waiting for itself, and so does not.
pub fn in_turn<R>(mut action: impl FnMut(&mut Collector) -> R) -> Option<R> {
    let mut result = None;
    wait_until(LONGEST_WAIT_FOR_TURN, || {
        result = if_free(&mut action);
        result.is_some() || IS_COLLECTING.get() || guard(|| ()).is_none()
    });
    result
}

impl Collector {
    /// Returns how many pieces had finished.
    pub fn collect_all(&mut self) -> usize {
        let mut count = 0;
        for queue in registry::all() {
            count += self.collect(queue, usize::MAX);
        }
        for settled in borrowed::take_finished() {
            for piece in settled.pieces {
                let times = settled
                    .times
                    .and_then(|times| self.clocks.check(piece.site.gpu, times, settled.observed));
                piece.finish(times);
                count += 1;
            }
        }
        devices::all().iter().for_each(|gpu| self.clocks.store(gpu));
        count
    }

    /// Collects about `most` pieces at most, and none that are submitted meanwhile.
    pub fn collect(&mut self, queue: &Queue, most: usize) -> usize {
        let Some(hsa) = hsa() else { return 0 };
        // Before this round's work, so that a signal which is merely late has had a round in which to fall.
        let lost = lock(&queue.in_flight).take_lost();
        lost.into_iter().for_each(|piece| piece.finish(Err(Untimed::UnusableSignal)));
        let (most, mut count) = (most.min(lock(&queue.in_flight).len()), 0);
        while count < most {
            lock(&queue.in_flight).take_finished(BATCH, &mut self.batch);
            if self.batch.is_empty() {
                break;
            }
            count += self.batch.len();
            let signals = self.finish_batch(hsa);
            lock(&queue.in_flight).give_back(signals.into_iter());
        }
        count
    }

    /// Returns the signals, armed again.
    fn finish_batch(&mut self, hsa: &Functions) -> Vec<Signal> {
        let now = now();
        let finish = |Timed { piece, signal, submitted, seen_finished, .. }| {
            let gpu = piece.site.gpu;
            // SAFETY: the signal is ours. The store goes through the table, for a tool below that has borrowed it.
            let times = unsafe {
                let times = timing::of_packet(hsa, gpu, signal, 0);
                (hsa.signal_silent_store_relaxed)(signal, 1);
                signal.clear_ticks();
                times
            };
            let observed =
                Observed { submitted, seen_finished: if seen_finished == 0 { now } else { seen_finished } };
            piece.finish(times.and_then(|times| self.clocks.check(gpu, times, observed)));
            signal
        };
        self.batch.drain(..).map(finish).collect()
    }
}
