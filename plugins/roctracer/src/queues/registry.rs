//! The queues that have a gate. A queue goes by its doorbell, since one ring may have several handles.

use super::examiner::Examiner;
use super::queue::{Entrance, Queue};
use super::ring::{HsaRing, doorbell_of};
use crate::runtime::{Agent, Functions, QueueHandle, SUCCESS, Signal, devices, hsa};
use crate::sync::{is_forked, lock, slot_of};
use crate::work::kernels::Kernels;
use foldhash::HashMap;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{LazyLock, Mutex, OnceLock};

#[derive(Default)]
struct Registry {
    by_doorbell: HashMap<Signal, &'static Queue>,
    unused: Vec<&'static Queue>,
}

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);
/// Spares a launch the registry's lock. An entry counts only if its doorbell agrees.
static RECENT: [AtomicPtr<Queue>; 512] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 512];
static KERNELS: OnceLock<Kernels> = OnceLock::new();
static IS_ADOPTING: AtomicBool = AtomicBool::new(false);

pub fn start_adopting(kernels: Kernels) {
    KERNELS.get_or_init(|| kernels);
    IS_ADOPTING.store(true, Release);
}

/// Returns all queues, the unused too.
pub fn stop_adopting() -> Vec<&'static Queue> {
    IS_ADOPTING.store(false, Release);
    let Registry { by_doorbell, unused } = &mut *lock(&REGISTRY);
    by_doorbell.values().for_each(|queue| queue.doorbell.store(0, Release));
    unused.extend(by_doorbell.drain().map(|(_, queue)| queue));
    unused.clone()
}

pub fn all() -> Vec<&'static Queue> {
    lock(&REGISTRY).by_doorbell.values().copied().collect()
}

pub fn all_with_unused() -> Vec<&'static Queue> {
    let Registry { by_doorbell, unused } = &*lock(&REGISTRY);
    by_doorbell.values().chain(unused).copied().collect()
}

#[inline]
pub fn by_doorbell(doorbell: Signal) -> Option<&'static Queue> {
    if is_forked() || doorbell == Signal::NONE {
        return None;
    }
    let recent = &RECENT[slot_of::<512>(doorbell.0)];
    // SAFETY: it is null, or a queue that is never freed.
    match unsafe { recent.load(Acquire).as_ref() } {
        Some(queue) if queue.doorbell.load(Acquire) == doorbell.0 => Some(queue),
        _ => search(doorbell, recent),
    }
}

#[cold]
fn search(doorbell: Signal, recent: &AtomicPtr<Queue>) -> Option<&'static Queue> {
    let queue = *lock(&REGISTRY).by_doorbell.get(&doorbell)?;
    recent.store(std::ptr::from_ref(queue).cast_mut(), Release);
    Some(queue)
}

/// The queue, which gets a gate now if it has none. It then does not matter how the queue was made.
///
/// # Safety
/// The queue must be alive.
#[inline]
pub unsafe fn find_or_adopt(handle: QueueHandle) -> Option<&'static Queue> {
    // SAFETY: the caller's promise.
    unsafe { by_doorbell(doorbell_of(handle)).or_else(|| adopt(handle, agent_of(hsa()?, handle)?, false)) }
}

/// A queue that the host serves in software has none.
#[cold]
unsafe fn agent_of(hsa: &Functions, handle: QueueHandle) -> Option<Agent> {
    const AGENT: u32 = 0;
    let mut agent = Agent::default();
    // SAFETY: the queue is alive, and that is the attribute's type.
    (unsafe { hsa.amd_queue_get_info?(handle, AGENT, &mut agent) } == SUCCESS).then_some(agent)
}

/// # Safety
/// The queue must be alive.
#[cold]
pub unsafe fn adopt(handle: QueueHandle, agent: Agent, is_intercepted: bool) -> Option<&'static Queue> {
    let (hsa, kernels) = hsa().zip(KERNELS.get()).filter(|_| IS_ADOPTING.load(Acquire) && !is_forked())?;
    let gpu = devices::by_agent(agent).filter(|device| device.is_gpu)?;
    // SAFETY: the caller's promise; and the gate is taken away before the queue is destroyed.
    let (doorbell, ring) = unsafe {
        (hsa.amd_profiling_set_profiler_enabled)(handle, 1);
        (doorbell_of(handle), HsaRing::new(hsa, handle, is_intercepted))
    };
    let entrance = Entrance::new(hsa, ring, Examiner::new(hsa, kernels, gpu));
    let Registry { by_doorbell, unused } = &mut *lock(&REGISTRY);
    Some(by_doorbell.entry(doorbell).or_insert_with(|| {
        let queue = unused.pop().unwrap_or_else(|| Box::leak(Box::default()));
        *lock(&queue.entrance) = Some(entrance);
        queue.doorbell.store(doorbell.0, Release);
        queue
    }))
}

/// For a queue that has been closed, before its doorbell can be another's.
pub fn remove(queue: &'static Queue) {
    lock(&REGISTRY).by_doorbell.remove(&Signal(queue.doorbell.swap(0, Release)));
}

pub fn reuse(queue: &'static Queue) {
    lock(&REGISTRY).unused.push(queue);
}
