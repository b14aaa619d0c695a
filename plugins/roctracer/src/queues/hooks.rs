//! The entries of HSA's table that lead to the gate: write indices, doorbells, and the life of a queue.
//!
//! These run on after a panic has switched recording off, since a gate that stopped would hold packets for ever.

use super::queue::Queue;
use super::ring::doorbell_of;
use super::{collector, registry};
use crate::runtime::table::Entry;
use crate::runtime::{Agent, Next, QueueHandle, SUCCESS, Signal, Status, hsa, table};
use crate::sync::lock;
use crate::timer;
use crate::work::caller::{self, Caller};
use crate::work::operations::OPERATIONS;
use rocprof_rs_plugin_api::{control, guard};

/// How much a launching thread collects when the timer is behind.
const COLLECTED_IN_A_LAUNCH: usize = 128;

const DESTROY: &str = "hsa_queue_destroy";

type Store = unsafe extern "C" fn(Signal, i64);
pub type Create = unsafe extern "C" fn(Agent, u32, u32, u64, u64, u32, u32, *mut QueueHandle) -> Status;

static NEXT_STORE: [Next<Store>; 4] = [const { Next::new() }; 4];
static NEXT_CREATE: Next<Create> = Next::new();
static NEXT_DESTROY: Next<unsafe extern "C" fn(QueueHandle) -> Status> = Next::new();

/// After a [`snapshot`](crate::runtime::snapshot), through which the hooks call on.
pub fn install() {
    let stores: [Store; 4] = [store_signal::<0>, store_signal::<1>, store_signal::<2>, store_signal::<3>];
    // SAFETY: each hook has the type of its function.
    unsafe {
        for ((next, name), hook) in NEXT_STORE.iter().zip(Signal::STORES).zip(stores) {
            next.hook(name, hook);
        }
        for &Entry { name, .. } in table::entries() {
            match name.strip_prefix("hsa_queue_").and_then(|name| name.split_once("_write_index_")) {
                Some(("load", _)) => table::replace(name, load_index as *const ()),
                Some(("store", _)) => table::replace(name, store_index as *const ()),
                Some(("add", _)) => table::replace(name, add_index as *const ()),
                Some(("cas", _)) => table::replace(name, exchange_index as *const ()),
                _ => None,
            };
        }
        table::replace("hsa_amd_profiling_set_profiler_enabled", keep_profiling_on as *const ());
        NEXT_CREATE.hook("hsa_queue_create", create);
        NEXT_DESTROY.hook(DESTROY, destroy);
    }
}

/// Whether another tool has put back a table from before our hooks. Queues can then be destroyed unseen.
pub fn have_been_removed() -> bool {
    table::entry(DESTROY)
        .is_some_and(|entry| [entry.original, NEXT_DESTROY.get() as usize].contains(&entry.get()))
}

#[inline(never)]
fn caller_outside_hip() -> Caller {
    let record = || control::is_recording().then(|| caller::record_submission(OPERATIONS.reserve_packets))?;
    let origin = guard(record).flatten();
    origin.map_or(Caller::Unrecorded, |origin| Caller::Other { origin, thread: caller::this_thread() })
}

/// `None` if the queue has no gate.
#[inline(always)]
unsafe fn reserve(handle: QueueHandle, change: impl FnOnce(u64) -> u64) -> Option<u64> {
    // SAFETY: the program is using the queue.
    let queue = unsafe { registry::find_or_adopt(handle) }?;
    caller::submit_as(
        #[inline(always)]
        |call| match call {
            Some(call) => queue.reserve(handle, call, change),
            None => queue.reserve(handle, &caller_outside_hip(), change),
        },
    )
}

unsafe extern "C" fn add_index(handle: QueueHandle, count: u64) -> u64 {
    // SAFETY: the call is done by the gate, or passed on.
    unsafe {
        reserve(handle, |index| index.wrapping_add(count))
            .unwrap_or_else(|| hsa().map_or(0, |hsa| (hsa.queue_add_write_index_scacq_screl)(handle, count)))
    }
}

unsafe extern "C" fn exchange_index(handle: QueueHandle, expected: u64, new: u64) -> u64 {
    // SAFETY: the call is done by the gate, or passed on.
    unsafe {
        reserve(handle, |index| if index == expected { new } else { index }).unwrap_or_else(|| {
            hsa().map_or(0, |hsa| (hsa.queue_cas_write_index_scacq_screl)(handle, expected, new))
        })
    }
}

unsafe extern "C" fn store_index(handle: QueueHandle, new: u64) {
    // SAFETY: the call is done by the gate, or passed on.
    unsafe {
        if let (None, Some(hsa)) = (reserve(handle, |_| new), hsa()) {
            (hsa.queue_store_write_index_screlease)(handle, new);
        }
    }
}

unsafe extern "C" fn load_index(handle: QueueHandle) -> u64 {
    // SAFETY: the call is done by the gate, or passed on.
    unsafe {
        let ours = registry::by_doorbell(doorbell_of(handle)).and_then(|queue| queue.write_index(handle));
        ours.unwrap_or_else(|| hsa().map_or(0, |hsa| (hsa.queue_load_write_index_scacquire)(handle)))
    }
}

unsafe extern "C" fn store_signal<const WHICH: usize>(signal: Signal, value: i64) {
    let rung = registry::by_doorbell(signal).and_then(|queue| Some((queue, queue.ring(value as u64)?)));
    // SAFETY: the call is passed on unchanged.
    let Some((queue, leftover)) = rung else { return unsafe { NEXT_STORE[WHICH].get()(signal, value) } };
    if leftover.has_backlog {
        timer::hurry();
    }
    if leftover.needs_collecting {
        collector::if_free(|collector| collector.collect(queue, COLLECTED_IN_A_LAUNCH));
    }
}

unsafe extern "C" fn keep_profiling_on(handle: QueueHandle, _: i32) -> Status {
    // SAFETY: the call is passed on.
    hsa().map_or(SUCCESS, |hsa| unsafe { (hsa.amd_profiling_set_profiler_enabled)(handle, 1) })
}

/// A queue that is known from its creation can be watched for packets that never pass the gate. Before ROCm 6.2
/// this is also the only way to learn its GPU.
#[rustfmt::skip]
unsafe extern "C" fn create(
    agent: Agent, size: u32, kind: u32, callback: u64, data: u64, scratch: u32, lds: u32, handle: *mut QueueHandle,
) -> Status {
    // SAFETY: the call is passed on unchanged, and makes the queue if it succeeds.
    unsafe {
        let status = NEXT_CREATE.get()(agent, size, kind, callback, data, scratch, lds, handle);
        if status == SUCCESS
            && let Some(queue) = registry::adopt(*handle, agent, false)
            && let Some(entrance) = lock(&queue.entrance).as_mut()
        {
            entrance.hand_to_program();
        }
        status
    }
}

/// # Safety
/// The queue must be null or alive.
unsafe fn take_gate_away(handle: QueueHandle) -> Option<&'static Queue> {
    // SAFETY: the caller's promise.
    let queue = (handle != QueueHandle::default())
        .then(|| registry::by_doorbell(unsafe { doorbell_of(handle) }))??;
    queue.close();
    registry::remove(queue);
    Some(queue)
}

unsafe extern "C" fn destroy(handle: QueueHandle) -> Status {
    // SAFETY: the call is passed on unchanged.
    let (queue, status) = unsafe { (take_gate_away(handle), NEXT_DESTROY.get()(handle)) };
    if let Some(queue) = queue {
        collector::in_turn(|collector| collector.collect(queue, usize::MAX));
        guard(|| lock(&queue.in_flight).abandon());
        registry::reuse(queue);
    }
    status
}
