//! Queues that another tool intercepts, as rocprofiler-sdk does.
//!
//! While the SDK records, it moves any signal that it finds in a kernel's packet to a barrier behind it, so a
//! signal of ours would time the barrier. ROCr runs interceptors from the last registered to the first. Ours is
//! registered as the queue is made, so it sees each packet after the other tool, and borrows that tool's signal.

use super::hooks::Create;
use super::packet::Packet;
use super::queue::Queue;
use super::registry;
use crate::runtime::{Agent, Next, QueueHandle, SUCCESS, Status, hsa, table};
use rocprof_rs_plugin_api::guard;

type Write = unsafe extern "C" fn(*const Packet, u64);
type Interceptor = unsafe extern "C" fn(*const Packet, u64, u64, *const Queue, Write);
type Register = unsafe extern "C" fn(QueueHandle, Interceptor, *const Queue) -> Status;

static NEXT_CREATE: Next<Create> = Next::new();

pub fn hook() {
    // SAFETY: the hook has the type of its function.
    unsafe { NEXT_CREATE.hook("hsa_amd_queue_intercept_create", create) };
}

#[rustfmt::skip]
unsafe extern "C" fn create(
    agent: Agent, size: u32, kind: u32, callback: u64, data: u64, scratch: u32, lds: u32, handle: *mut QueueHandle,
) -> Status {
    // SAFETY: the call is passed on unchanged, and makes the queue if it succeeds. The entry has that type.
    unsafe {
        let status = NEXT_CREATE.get()(agent, size, kind, callback, data, scratch, lds, handle);
        if status == SUCCESS
            && let Some(register) = table::entry("hsa_amd_queue_intercept_register")
            && let Some(queue) = registry::adopt(*handle, agent, true)
        {
            std::mem::transmute::<usize, Register>(register.get())(*handle, intercept, queue);
        }
        status
    }
}

unsafe extern "C" fn intercept(
    packets: *const Packet,
    count: u64,
    _: u64,
    queue: *const Queue,
    write: Write,
) {
    // SAFETY: ROCr passes this many packets, and the queue from above, which is never freed.
    let (originals, queue) = unsafe { (std::slice::from_raw_parts(packets, count as usize), &*queue) };
    let timed = guard(|| {
        let (hsa, mut packets) = (hsa()?, originals.to_vec());
        packets
            .iter_mut()
            .filter(|packet| packet.is_kernel())
            .for_each(|kernel| queue.intercepted(hsa, kernel));
        Some(packets)
    });
    // SAFETY: they are as many. They go on in one call, since after an overflow a second would break their order.
    unsafe { write(timed.flatten().as_deref().unwrap_or(originals).as_ptr(), count) }
}
