//! `events/1`: the hot path.
//!
//! Nothing here locks, allocates or touches `errno`, except to call subscribers. An operation that is only
//! recorded takes the straight path; subscribers and range windows cost it one branch, which is not taken.

mod operation;
mod pool;
mod raw;
mod started;
mod threads;

pub use operation::{Operation, Subscriber};
pub use raw::{STORAGE, release_raw_writers};
pub use threads::{abandon_open_spans, install, recorder, redirect, reserve_buffers};

use super::switch::{gate, ranges};
use operation::{BUFFERED, CALLED_BACK};
use rocprof_rs_capture::clock;
use rocprof_rs_capture::write::{Op, Opening, Recorder, ThreadWriter};
use rocprof_rs_plugin_api::abi::{EventsTable, OperationState, RSlice, Record};
use rocprof_rs_plugin_api::filter::Phase;
use rocprof_rs_plugin_api::{Field, Shape};
use started::StartedSpans;
use std::sync::atomic::Ordering::Relaxed;
use threads::with_thread;

pub static TABLE: EventsTable =
    EventsTable { is_wanted, push, pop, enter, launch, leave, emit, write_raw: raw::write };

static STARTED_SPANS: StartedSpans = StartedSpans::new();

pub fn restart_in_child(recorder: &'static Recorder) {
    threads::restart_in_child(recorder);
    release_raw_writers(drop);
}

/// The time, if this thread is recording. Asking on both sides keeps every event between the recorded edges.
#[inline(always)]
fn ticks_if_recording() -> Option<u64> {
    gate::is_open().then(clock::ticks).filter(|_| gate::is_open())
}

extern "C" fn is_wanted(state: &'static OperationState) -> bool {
    let selected = state.selected.load(Relaxed);
    selected > BUFFERED || (selected == BUFFERED && gate::is_open())
}

extern "C" fn push(state: &'static OperationState, text: RSlice<u8>) -> u32 {
    let (operation, text) = (Operation::of(state), text.as_slice());
    let selected = state.selected.load(Relaxed);
    if selected > BUFFERED {
        return push_observed(operation, selected, text);
    }
    with_thread(
        #[inline(always)]
        |thread| record_push(&mut thread.writer, operation.op(), selected, text),
    )
    .unwrap_or_else(unwritten)
}

/// For an event whose thread has no writer, since memory has run out.
#[cold]
fn unwritten<T: Default>() -> T {
    if gate::is_open() {
        recorder().count_unwritten_event();
    }
    T::default()
}

#[inline(always)]
fn record_push(writer: &mut ThreadWriter, op: Op, selected: u32, text: &[u8]) -> u32 {
    match if selected & BUFFERED != 0 { ticks_if_recording() } else { None } {
        Some(ticks) => writer.push(op, text, ticks),
        None => writer.skip(op),
    }
}

#[cold]
#[inline(never)]
fn push_observed(operation: &Operation, selected: u32, text: &[u8]) -> u32 {
    operation.call_subscribers(Phase::Enter, text, &[]);
    let op = operation.op();
    let level = with_thread(|thread| {
        let opened = if operation.is_watched() { thread.windows.open_for(text) } else { 0 };
        let level = record_push(&mut thread.writer, op, selected, text);
        thread.windows.remember(opened, op.domain, level);
        level
    });
    level.unwrap_or_else(unwritten)
}

extern "C" fn pop(state: &'static OperationState) -> i32 {
    close(state, &[]).map_or(-1, |level| level as i32)
}

extern "C" fn leave(state: &'static OperationState, fields: RSlice<Field>) {
    close(state, &fields);
}

#[inline(always)]
fn close(state: &'static OperationState, fields: &[Field]) -> Option<u32> {
    let operation = Operation::of(state);
    if state.selected.load(Relaxed) > BUFFERED {
        return close_observed(operation, fields);
    }
    with_thread(
        #[inline(always)]
        |thread| thread.writer.end(operation.op(), fields),
    )?
}

#[cold]
#[inline(never)]
fn close_observed(operation: &Operation, fields: &[Field]) -> Option<u32> {
    let op = operation.op();
    let level = with_thread(|thread| {
        thread.writer.end(op, fields).inspect(|&level| thread.windows.close_at(op.domain, level))
    })??;
    operation.call_subscribers(Phase::Exit, &[], fields);
    Some(level)
}

extern "C" fn enter(state: &'static OperationState, fields: RSlice<Field>) {
    open(state, &fields, Opening::Call, None);
}

extern "C" fn launch(state: &'static OperationState, fields: RSlice<Field>) -> u64 {
    open(state, &fields, Opening::Launch, Some(Opening::HiddenLaunch))
}

#[inline(always)]
fn open(state: &'static OperationState, fields: &[Field], shown: Opening, filtered: Option<Opening>) -> u64 {
    let (operation, selected) = (Operation::of(state), state.selected.load(Relaxed));
    if selected & CALLED_BACK != 0 {
        operation.call_subscribers(Phase::Enter, &[], fields);
    }
    let opening =
        if selected & BUFFERED != 0 { Some(shown) } else { filtered.filter(|_| operation.is_usable()) };
    let origin = with_thread(
        #[inline(always)]
        |thread| match opening.and_then(|opening| Some((opening, ticks_if_recording()?))) {
            Some((opening, ticks)) => thread.writer.enter(operation.op(), opening, fields, ticks).0,
            None => {
                thread.writer.skip(operation.op());
                0
            }
        },
    );
    origin.unwrap_or_else(unwritten)
}

extern "C" fn emit(state: &'static OperationState, record: &Record) {
    let (operation, selected) = (Operation::of(state), state.selected.load(Relaxed));
    if selected > BUFFERED && !record.hidden {
        operation.call_subscribers(Phase::Event, &record.text, &record.fields);
        if operation.is_watched() && record.shape == Shape::START {
            ranges::start(record.id, &record.text);
        }
    }
    store(operation, selected & BUFFERED != 0, record);
    if selected > BUFFERED && operation.is_watched() && record.shape == Shape::STOP {
        ranges::stop(record.id);
    }
}

#[inline(always)]
fn store(operation: &Operation, is_buffered: bool, record: &Record) {
    let is_dated = record.begin != Record::NOW;
    let (hidden, ticks);
    let mut record = record;
    if record.shape == Shape::STOP {
        if !STARTED_SPANS.may_contain(record.id) {
            return;
        }
        ticks = (!is_dated).then(clock::ticks);
    } else if record.id != 0 && record.shape != Shape::START {
        // Its launch was recorded, so the window does not matter; and if it is filtered out, it has still arrived.
        if !is_buffered && operation.is_usable() {
            hidden = Record { hidden: true, ..*record };
            record = &hidden;
        }
        ticks = (!is_dated).then(clock::ticks);
    } else {
        ticks = if is_buffered && !is_dated { ticks_if_recording() } else { None };
        if !is_buffered || (ticks.is_none() && !(is_dated && gate::is_open())) {
            return;
        }
        if record.shape == Shape::START {
            STARTED_SPANS.insert(record.id);
        }
    }
    with_thread(
        #[inline(always)]
        |thread| thread.writer.event(operation.op(), record, ticks),
    )
    .unwrap_or_else(unwritten)
}
