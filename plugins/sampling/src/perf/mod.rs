//! Samples the program and its descendants from the launcher. Stacks are unwound straight from the kernel's
//! buffers, so no stack memory is ever stored.
//!
//! Sampling goes on while recording is off, since any process may resume by itself; the view leaves those
//! samples out.

mod event;
mod message;
mod ring;
mod tracker;

pub use event::Reservation;

use crate::options::{Mode, Options};
use crate::record::Record;
use crate::worker::Worker;
use event::Events;
use message::Message;
use ring::Ring;
use rocprof_rs_plugin_api::anyhow::Context;
use rocprof_rs_plugin_api::{Absent, Component, Place, Result, now, options, program_pid};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::{Arc, Mutex, PoisonError};
use tracker::Tracker;

static RESERVATION: Mutex<Option<Reservation>> = Mutex::new(None);

/// Takes all that sampling needs from the kernel, while there is still time to choose timers instead.
pub fn reserve(options: &Options) -> Result<()> {
    *RESERVATION.lock().unwrap_or_else(PoisonError::into_inner) = Some(Reservation::new(options)?);
    Ok(())
}

struct Reader {
    rings: Vec<Ring>,
    tracker: Tracker,
    scratch: Vec<u8>,
}

impl Reader {
    /// Merges the CPUs' messages by time. Those after this moment wait, because a message that they
    /// depend on may be written to a ring that has already been looked at.
    fn drain(&mut self) {
        let horizon = now();
        let next =
            |ring: &Ring, index| Some(Reverse((ring.next_time().filter(|&time| time <= horizon)?, index)));
        let mut queue: BinaryHeap<_> =
            self.rings.iter().enumerate().filter_map(|(index, ring)| next(ring, index)).collect();
        while let Some(Reverse((_, index))) = queue.pop() {
            let ring = &mut self.rings[index];
            ring.take(&mut self.scratch, |bytes| {
                Message::parse(bytes).map(|message| self.tracker.handle(message))
            });
            queue.extend(next(ring, index));
        }
    }
}

pub struct Sampler {
    events: Arc<Events>,
    reader: Worker<Reader>,
}

impl Component for Sampler {
    const NAME: &'static str = "sampling-perf";
    const PLACE: Place = Place::Launcher;

    fn setup() -> Result<Self> {
        let options: Options = options()?;
        let pid = program_pid().filter(|_| options.mode == Mode::Perf);
        let pid = pid.ok_or_else(|| Absent("perf events are not in use".into()))?;
        let reservation = RESERVATION.lock().unwrap_or_else(PoisonError::into_inner).take();
        let (events, rings) = reservation.context("no buffers were reserved")?.attach(pid)?;
        Record::Start { period: options.period(), stack_size: options.stack_size() as u32 }.write(&[]);
        let reader = Reader { rings, tracker: Tracker::default(), scratch: Vec::new() };
        let events = Arc::new(events);
        let watched = Arc::clone(&events);
        let reader = Worker::spawn("sampling-perf", reader, Reader::drain, move |()| watched.wait())?;
        Ok(Self { events, reader })
    }

    fn flush(&self) -> Result<()> {
        self.reader.with(Reader::drain);
        Ok(())
    }

    fn shutdown(&self) -> Result<()> {
        self.events.disable();
        if let Some(mut reader) = self.reader.finish() {
            reader.drain();
            // A ring reports its losses with its next message, which may never have come.
            reader.tracker.lose_in_all(self.events.lost());
        }
        Ok(())
    }
}
