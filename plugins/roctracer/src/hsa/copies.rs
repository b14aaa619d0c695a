//! The domain `hsa_copy`: asynchronous copies as HSA ran them.
//!
//! The program may reuse its completion signal the moment that a copy ends, which would lose the times. So
//! the copy completes a signal of ours, whose handler reads the times and then completes the program's.

use super::{Agent, Next, SUCCESS, Status, runtime};
use crate::devices::{self, DIRECTIONS, Side};
use crate::lock;
use rocprof_rs_plugin_api::{Field, Key, Kind, Operation, Origin, TrackSpec, guard, hooks};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex};

/// Streams count up from 0, so this cannot be one's number.
const QUEUE_INDEX: u64 = u32::MAX as u64;
const CONDITION_LESS: u32 = 2;

type Copy = unsafe extern "C" fn(u64, Agent, u64, Agent, usize, u32, u64, u64) -> Status;
type CopyOnEngine = unsafe extern "C" fn(u64, Agent, u64, Agent, usize, u32, u64, u64, u32, bool) -> Status;
type CopyRectangle =
    unsafe extern "C" fn(u64, u64, u64, u64, *const [u32; 3], Agent, u32, u32, u64, u64) -> Status;

pub static IS_HOOKED: AtomicBool = AtomicBool::new(false);
static NEXT_COPY: Next<Copy> = Next::new();
static NEXT_ON_ENGINE: Next<CopyOnEngine> = Next::new();
static NEXT_RECTANGLE: Next<CopyRectangle> = Next::new();
static NEXT_ENABLE: Next<unsafe extern "C" fn(bool) -> Status> = Next::new();
static NEXT_TIMES: Next<unsafe extern "C" fn(u64, *mut [u64; 2]) -> Status> = Next::new();
static NEXT_DESTROY: Next<unsafe extern "C" fn(u64) -> Status> = Next::new();

/// The times of the last copy that each of the program's signals stood for. HIP asks for them.
static TIMES: Mutex<BTreeMap<u64, [u64; 2]>> = Mutex::new(BTreeMap::new());

struct Operations {
    submit: Operation,
    copies: [Operation; 4],
}

static OPERATIONS: LazyLock<Operations> = LazyLock::new(|| {
    // Under HIP these are the inner workings of its own copies, which must not count twice.
    let kind =
        if crate::libraries::paths_of(crate::hip::LIBRARY).is_empty() { Kind::COPY } else { Kind::DETAIL };
    Operations {
        submit: Operation::new("hsa_copy", "SubmitCopy", Kind::CALL),
        copies: DIRECTIONS.map(|(name, _)| Operation::new("hsa_copy", name, kind)),
    }
});

pub fn hook_if_selected() {
    if OPERATIONS.copies.iter().any(Operation::is_selected) && !IS_HOOKED.swap(true, SeqCst) {
        // SAFETY: each hook has the type of its function.
        unsafe {
            NEXT_ENABLE.hook("hsa_amd_profiling_async_copy_enable", keep_timing_on);
            NEXT_TIMES.hook("hsa_amd_profiling_get_async_copy_time", copy_times);
            NEXT_DESTROY.hook("hsa_signal_destroy", destroy_signal);
            keep_timing_on(true);
            NEXT_COPY.hook("hsa_amd_memory_async_copy", copy);
            NEXT_ON_ENGINE.hook("hsa_amd_memory_async_copy_on_engine", copy_on_engine);
            NEXT_RECTANGLE.hook("hsa_amd_memory_async_copy_rect", copy_rectangle);
        }
    }
}

struct Transfer {
    source: Side,
    destination: Side,
    bytes: usize,
    programs_signal: u64,
}

struct InFlight {
    transfer: Transfer,
    origin: Origin,
    signal: u64,
}

/// Submits a copy through `submit`, which takes the completion signal.
fn traced(transfer: Transfer, submit: impl FnOnce(u64) -> Status) -> Status {
    let programs_signal = transfer.programs_signal;
    let Some(hsa) = runtime() else { return submit(programs_signal) };
    let begin = || {
        lock(&TIMES).remove(&programs_signal);
        Some(OPERATIONS.submit.launch(&[]))
    };
    let Some(origin) = guard(begin).flatten() else { return submit(programs_signal) };
    let mut signal = 0;
    // SAFETY: the signal is ours until the handler destroys it, and the handler takes back the box.
    let (status, is_traced) = unsafe {
        match origin {
            Some(origin) if (hsa.signal_create)(1, 0, std::ptr::null(), &mut signal) == SUCCESS => {
                let status = submit(signal);
                if status == SUCCESS {
                    let state = Box::into_raw(Box::new(InFlight { transfer, origin, signal }));
                    (hsa.amd_signal_async_handler)(signal, CONDITION_LESS, 1, completed, state.cast());
                } else {
                    (hsa.signal_destroy)(signal);
                }
                (status, status == SUCCESS)
            }
            _ => (submit(programs_signal), false),
        }
    };
    guard(|| OPERATIONS.submit.leave(&[Field::new(Key::WORK_EXPECTED, u32::from(is_traced))]));
    status
}

unsafe extern "C" fn completed(_: i64, state: *mut c_void) -> bool {
    let Some(hsa) = runtime() else { return false };
    // SAFETY: this is the box from `traced`, and the program keeps its signal until it completes.
    unsafe {
        let copy = Box::from_raw(state.cast::<InFlight>());
        let mut times = [0; 2];
        if (hsa.amd_profiling_get_async_copy_time)(copy.signal, &mut times) == SUCCESS {
            lock(&TIMES).insert(copy.transfer.programs_signal, times);
            guard(|| copy.emit(times));
        }
        (hsa.signal_subtract_screlease)(copy.transfer.programs_signal, 1);
        (hsa.signal_destroy)(copy.signal);
    }
    false
}

impl InFlight {
    fn emit(&self, [begin, end]: [u64; 2]) {
        let _guard = hooks::protect_flush_activity();
        let Transfer { source, destination, bytes, .. } = self.transfer;
        let (direction, [a, b, c]) = devices::direction(source, destination);
        let fields = [a, b, c, Field::new(Key::BYTES, bytes)];
        let event = OPERATIONS.copies[direction].event().origin(self.origin).fields(&fields);
        let gpu = |side| if let Side::Gpu { node } = side { devices::by_node(node) } else { None };
        match gpu(source).or(gpu(destination)).or(devices::all().iter().find(|device| device.is_gpu)) {
            Some(gpu) => event.on(TrackSpec::queue(gpu.track, QUEUE_INDEX).named("HSA copies").define()),
            None => event.hidden(),
        }
        .span(begin, end.max(begin));
    }
}

fn between(from: Agent, to: Agent, bytes: usize, programs_signal: u64) -> Transfer {
    Transfer { source: Side::of(from), destination: Side::of(to), bytes, programs_signal }
}

/// HIP names the GPU as the agent of both ends, to choose its engine, so the addresses have the last word.
fn locate(transfer: Transfer, source: u64, destination: u64) -> Transfer {
    let side = |address| runtime().map_or(Side::Unknown, |hsa| hsa.side_of(address));
    Transfer {
        source: side(source).or(transfer.source),
        destination: side(destination).or(transfer.destination),
        ..transfer
    }
}

#[rustfmt::skip]
unsafe extern "C" fn copy(
    to: u64, to_agent: Agent, from: u64, from_agent: Agent, bytes: usize, count: u32, after: u64, signal: u64,
) -> Status {
    // SAFETY: the call is passed on with another signal.
    let submit = |signal| unsafe { NEXT_COPY.get()(to, to_agent, from, from_agent, bytes, count, after, signal) };
    traced(locate(between(from_agent, to_agent, bytes, signal), from, to), submit)
}

#[rustfmt::skip]
unsafe extern "C" fn copy_on_engine(
    to: u64, to_agent: Agent, from: u64, from_agent: Agent, bytes: usize, count: u32, after: u64, signal: u64,
    engine: u32, force: bool,
) -> Status {
    let next = NEXT_ON_ENGINE.get();
    // SAFETY: the call is passed on with another signal.
    let submit = |signal| unsafe { next(to, to_agent, from, from_agent, bytes, count, after, signal, engine, force) };
    traced(locate(between(from_agent, to_agent, bytes, signal), from, to), submit)
}

#[rustfmt::skip]
unsafe extern "C" fn copy_rectangle(
    to: u64, to_offset: u64, from: u64, from_offset: u64, range: *const [u32; 3], agent: Agent, direction: u32,
    count: u32, after: u64, signal: u64,
) -> Status {
    // HSA numbers the directions as `DIRECTIONS` does.
    let side = |is_gpu| if is_gpu { Side::of(agent) } else { Side::HOST };
    // SAFETY: the range is null or valid, and the call is passed on with another signal.
    unsafe {
        let bytes = range.as_ref().map_or(0, |range| range.iter().fold(1usize, |all, &n| all.wrapping_mul(n as usize)));
        let (source, destination) = (side(direction & 2 != 0), side(direction & 1 != 0));
        traced(Transfer { source, destination, bytes, programs_signal: signal }, |signal| {
            NEXT_RECTANGLE.get()(to, to_offset, from, from_offset, range, agent, direction, count, after, signal)
        })
    }
}

unsafe extern "C" fn keep_timing_on(_: bool) -> Status {
    // SAFETY: it takes no pointers.
    runtime().map_or(SUCCESS, |hsa| unsafe { (hsa.amd_profiling_async_copy_enable)(true) })
}

unsafe extern "C" fn copy_times(signal: u64, times: *mut [u64; 2]) -> Status {
    let known = lock(&TIMES).get(&signal).copied();
    // SAFETY: the caller gives a place for the times, or null.
    unsafe {
        let Some((known, times)) = known.zip(times.as_mut()) else { return NEXT_TIMES.get()(signal, times) };
        *times = known;
    }
    SUCCESS
}

unsafe extern "C" fn destroy_signal(signal: u64) -> Status {
    lock(&TIMES).remove(&signal);
    // SAFETY: the call is passed on unchanged.
    unsafe { NEXT_DESTROY.get()(signal) }
}
