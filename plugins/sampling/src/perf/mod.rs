//! Samples the program and its descendants from the launcher. Stacks are unwound straight from the kernel's
//! buffers, so no stack memory is ever stored.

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
use rocprof_rs_plugin_api::{Absent, Component, Place, Result, control, now, options, program_pid};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::{Arc, Mutex, PoisonError};
use tracker::Tracker;

/// Sampling goes on for this long after recording stops, and the view leaves those samples out. A program
/// that pauses and resumes in quick turns then never has to wait for the launcher to switch it on.
const AFTERRUN: u64 = 1_000_000_000;

static RESERVATION: Mutex<Option<Reservation>> = Mutex::new(None);

/// Takes all that sampling needs from the kernel, while there is still time to choose timers instead.
pub fn reserve(options: &Options) -> Result<()> {
    *RESERVATION.lock().unwrap_or_else(PoisonError::into_inner) = Some(Reservation::new(options)?);
    Ok(())
}

#[derive(Clone, Copy)]
enum Switch {
    On,
    OffAt(u64),
    Off,
}

struct Reader {
    events: Arc<Events>,
    switch: Switch,
    rings: Vec<Ring>,
    tracker: Tracker,
    scratch: Vec<u8>,
}

impl Reader {
    fn work(&mut self) {
        if control::is_recording() {
            self.switch_on();
        } else if let Switch::On = self.switch {
            self.switch = Switch::OffAt(now() + AFTERRUN);
        } else if matches!(self.switch, Switch::OffAt(time) if time <= now()) {
            self.events.switch(false);
            self.switch = Switch::Off;
        }
        self.drain();
    }

    fn switch_on(&mut self) {
        if let Switch::Off = std::mem::replace(&mut self.switch, Switch::On) {
            self.events.switch(true);
        }
    }

    /// Merges the CPUs' messages by time. Those after this moment wait, because a message that they
    /// depend on may be written to a ring that has already been looked at.
    fn drain(&mut self) {
        let horizon = now().wrapping_add_signed(-self.tracker.boot_offset);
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

pub struct Sampler(Worker<Reader>);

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
        let events = Arc::new(events);
        let (tracker, scratch) = (Tracker::new(options.launcher_boot_offset), Vec::new());
        let reader = Reader { events: Arc::clone(&events), switch: Switch::On, rings, tracker, scratch };
        Ok(Self(Worker::spawn("sampling-perf", reader, Reader::work, move |()| events.wait())?))
    }

    fn start(&self) -> Result<()> {
        self.0.with(Reader::switch_on);
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        self.0.with(Reader::drain);
        Ok(())
    }

    fn shutdown(&self) -> Result<()> {
        if let Some(mut reader) = self.0.finish() {
            reader.events.switch(false);
            reader.drain();
            // A ring reports its losses with its next message, which may never have come.
            reader.tracker.lose_in_all(reader.events.lost());
        }
        Ok(())
    }
}
