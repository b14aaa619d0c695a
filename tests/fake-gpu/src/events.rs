//! Events: the interrupts on which the runtime's threads sleep.

use crate::driver::Outcome;
use crate::memory::PAGE;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

const MAX_EVENTS: usize = 4096;
const SIGNAL_EVENT: u32 = 0;

#[repr(C)]
pub struct CreateArgs {
    event_page_offset: u64,
    trigger_data: u32,
    event_type: u32,
    auto_reset: u32,
    node_id: u32,
    event_id: u32,
    slot_index: u32,
}

#[repr(C)]
pub struct WaitEntry {
    /// Signal events only; 0 opts out of ages.
    last_age: u64,
    fault_and_extension: [u64; 4],
    event_id: u32,
}

struct Event {
    is_signal: bool,
    auto_reset: bool,
    pending: bool,
    age: u64,
}

struct Waiter {
    wake: Arc<Condvar>,
    /// Each event's id, and whether it has fired.
    watched: Vec<(u32, bool)>,
}

#[derive(Default)]
pub struct Events(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// Event `id` is at `id - 1`: inside a signal, 0 means "no event".
    events: Vec<Option<Event>>,
    waiters: Vec<Waiter>,
}

impl Table {
    fn event(&mut self, id: u32) -> Result<&mut Event, i32> {
        self.events.get_mut(id.wrapping_sub(1) as usize).and_then(Option::as_mut).ok_or(libc::EINVAL)
    }

    /// Returns whether anyone was waiting.
    fn wake_waiters(&mut self, id: u32) -> bool {
        let mut delivered = false;
        for waiter in &mut self.waiters {
            for (_, fired) in waiter.watched.iter_mut().filter(|(watched, _)| *watched == id) {
                (*fired, delivered) = (true, true);
                waiter.wake.notify_one();
            }
        }
        delivered
    }

    fn position(&self, wake: &Arc<Condvar>) -> usize {
        self.waiters.iter().position(|waiter| Arc::ptr_eq(&waiter.wake, wake)).expect("a listed waiter")
    }
}

impl Events {
    pub fn create(&self, args: &mut CreateArgs) -> Outcome {
        let events = &mut self.0.lock().unwrap().events;
        events.resize_with(MAX_EVENTS - 1, || None);
        let index = events.iter().position(Option::is_none).ok_or(libc::ENOSPC)?;
        let (is_signal, auto_reset) = (args.event_type == SIGNAL_EVENT, args.auto_reset != 0);
        events[index] = Some(Event { is_signal, auto_reset, pending: false, age: 1 });
        let id = index as u32 + 1;
        (args.event_id, args.slot_index, args.trigger_data) = (id, id, id);
        args.event_page_offset = PAGE; // if zero, signals get no mailbox and never interrupt
        Ok(())
    }

    pub fn destroy(&self, id: u32) -> Outcome {
        let mut table = self.0.lock().unwrap();
        table.event(id)?;
        table.wake_waiters(id);
        table.events[id as usize - 1] = None;
        Ok(())
    }

    pub fn set(&self, id: u32) -> Outcome {
        let mut table = self.0.lock().unwrap();
        let delivered = table.wake_waiters(id);
        let event = table.event(id)?;
        event.pending = !(event.auto_reset && delivered);
        event.age += 1;
        Ok(())
    }

    pub fn reset(&self, id: u32) -> Outcome {
        self.0.lock().unwrap().event(id)?.pending = false;
        Ok(())
    }

    /// Returns whether enough events fired in time.
    pub fn wait(&self, entries: &mut [WaitEntry], for_all: bool, timeout: Duration) -> Result<bool, i32> {
        let mut table = self.0.lock().unwrap();
        let mut watched = Vec::with_capacity(entries.len());
        for entry in entries.iter() {
            let event = table.event(entry.event_id)?;
            let has_aged = event.is_signal && entry.last_age != 0 && entry.last_age != event.age;
            watched.push((entry.event_id, event.pending || has_aged));
            event.pending &= !event.auto_reset;
        }
        let needed = if for_all { entries.len() } else { 1 };
        let is_ready = |waiter: &Waiter| waiter.watched.iter().filter(|(_, fired)| *fired).count() >= needed;

        let wake = Arc::new(Condvar::new());
        table.waiters.push(Waiter { wake: wake.clone(), watched });
        let must_wait = |table: &mut Table| !is_ready(&table.waiters[table.position(&wake)]);
        let (mut table, _) = wake.wait_timeout_while(table, timeout, must_wait).unwrap();
        let position = table.position(&wake);
        let waiter = table.waiters.swap_remove(position);
        if !is_ready(&waiter) {
            return Ok(false);
        }
        for (entry, &(id, fired)) in entries.iter_mut().zip(&waiter.watched) {
            if let Ok(event) = table.event(id)
                && (fired && event.is_signal && entry.last_age != 0)
            {
                entry.last_age = event.age;
            }
        }
        Ok(true)
    }
}
