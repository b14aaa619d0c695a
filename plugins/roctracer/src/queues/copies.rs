//! Copies that HSA hands to a DMA engine. Each completes a signal of the caller's, which is borrowed.

use super::borrowed::{self, Engine, Pieces, Usability};
use crate::runtime::devices::{self, Device};
use crate::runtime::{Agent, Functions, Next, SUCCESS, Signal, Status, hsa};
use crate::sync::is_forked;
use crate::work::caller::{self, Caller};
use crate::work::operations::{OPERATIONS, Untimed};
use crate::work::stream::copy_track;
use crate::work::transfer::{Side, Transfer};
use crate::work::{Content, Piece, Site};
use rocprof_rs_plugin_api::{control, guard, now};
use std::cell::LazyCell;

type Copy = unsafe extern "C" fn(u64, Agent, u64, Agent, u64, u32, u64, Signal) -> Status;
type CopyOnEngine = unsafe extern "C" fn(u64, Agent, u64, Agent, u64, u32, u64, Signal, u32, bool) -> Status;
type CopyRectangle = unsafe extern "C" fn(
    *const u64,
    u64,
    *const u64,
    u64,
    *const [u32; 3],
    Agent,
    u32,
    u32,
    u64,
    Signal,
) -> Status;

static NEXT_COPY: Next<Copy> = Next::new();
static NEXT_ON_ENGINE: Next<CopyOnEngine> = Next::new();
static NEXT_RECTANGLE: Next<CopyRectangle> = Next::new();
static NEXT_BATCH: Next<unsafe extern "C" fn(*const BatchEntry, u32, u32, u64) -> Status> = Next::new();
static NEXT_ENABLE: Next<unsafe extern "C" fn(bool) -> Status> = Next::new();

pub fn hook() {
    // SAFETY: each hook has the type of its function.
    unsafe {
        NEXT_ENABLE.hook("hsa_amd_profiling_async_copy_enable", keep_timing_on);
        NEXT_COPY.hook("hsa_amd_memory_async_copy", copy);
        NEXT_ON_ENGINE.hook("hsa_amd_memory_async_copy_on_engine", copy_on_engine);
        NEXT_RECTANGLE.hook("hsa_amd_memory_async_copy_rect", copy_rectangle);
        NEXT_BATCH.hook("hsa_amd_memory_async_batch_copy", copy_batch);
    }
}

/// It must be on before the first copy.
pub fn switch_timing_on(hsa: &Functions) {
    // SAFETY: it takes no pointers.
    unsafe { (hsa.amd_profiling_async_copy_enable)(true) };
}

struct Request {
    /// Of the source and the destination; 0 where it is not known.
    addresses: [u64; 2],
    /// The sides by their agents. HIP names the GPU as both, to choose its engine, so the addresses count first.
    agents: [Side; 2],
    bytes: u64,
    signal: Signal,
}

impl Request {
    fn new([from, to]: [(u64, Agent); 2], bytes: u64, signal: Signal) -> Self {
        Self { addresses: [from.0, to.0], agents: [from.1, to.1].map(Side::of), bytes, signal }
    }

    /// Returns whether the signal has been borrowed.
    fn begin(&self) -> bool {
        if is_forked() || self.signal == Signal::NONE {
            return false;
        }
        let begin = || {
            let (usability, pieces) = (borrowed::prepare(self.signal, 1), self.pieces()?);
            pieces.iter().for_each(Piece::announce);
            if usability != Usability::Borrowable {
                pieces.into_iter().for_each(|piece| piece.finish(Err(Untimed::UnusableSignal)));
                return None;
            }
            borrowed::borrow(self.signal, pieces, Engine::Dma, now());
            Some(())
        };
        guard(begin).flatten().is_some()
    }

    /// HIP falls back on a kernel if a copy is refused.
    fn cancel(&self) {
        guard(|| borrowed::cancel(self.signal).into_iter().for_each(Piece::withdraw));
    }

    fn submit(&self, submit: impl FnOnce() -> Status) -> Status {
        let (is_borrowed, status) = (self.begin(), submit());
        if is_borrowed && status != SUCCESS {
            self.cancel();
        }
        status
    }

    fn pieces(&self) -> Option<Pieces> {
        let hsa = hsa().filter(|_| self.bytes > 0)?;
        let transfer = LazyCell::new(|| {
            Transfer { sides: Some(self.addresses.map(Side::at)), bytes: self.bytes }
                .completed_by(self.agents)
        });
        let (call, is_hsa_copy) = (caller::submit_as(|call| call.cloned()), OPERATIONS.wants_hsa_copies());
        let origin = ((call.is_none() || is_hsa_copy) && control::is_recording())
            .then(|| caller::record_submission(OPERATIONS.submit_copy))
            .flatten();
        let counts_as_hsa_copy = is_hsa_copy && !OPERATIONS.hsa_copies_are_detail;
        let other = || Some(Caller::Other { origin: origin?, thread: caller::this_thread() });
        let caller = call.or_else(other).filter(|_| OPERATIONS.wants_copies() && !counts_as_hsa_copy);

        let stream = caller.as_ref().and_then(Caller::stream);
        let gpus = || self.agents.into_iter().filter_map(Side::gpu);
        let is_streams =
            |gpu: &&Device| stream.and_then(|stream| stream.gpu).is_some_and(|own| own.node == gpu.node);
        let gpu = gpus().find(is_streams).or_else(|| gpus().next());

        let mut pieces = Pieces::new();
        if let Some((caller, gpu)) =
            caller.zip(gpu).filter(|(caller, _)| !matches!(caller, Caller::Unrecorded))
        {
            gpu.label_for_hsa(hsa);
            let site =
                Site { gpu, track: stream.map_or_else(|| copy_track(gpu), |stream| stream.track(gpu)) };
            pieces.extend(caller.transfer(site, || (*transfer, self.addresses[1])));
        }
        let any_gpu = gpu.or_else(|| devices::all().iter().find(|device| device.is_gpu));
        if let Some((origin, gpu)) = origin.zip(any_gpu).filter(|_| is_hsa_copy) {
            gpu.label_for_hsa(hsa);
            let site = Site { gpu, track: copy_track(gpu) };
            pieces.push(Piece { origin, site, content: Content::HsaCopy(*transfer), node: None });
        }
        Some(pieces).filter(|pieces| !pieces.is_empty())
    }
}

#[rustfmt::skip]
unsafe extern "C" fn copy(
    to: u64, to_agent: Agent, from: u64, from_agent: Agent, bytes: u64, count: u32, after: u64, signal: Signal,
) -> Status {
    // SAFETY: the call is passed on unchanged.
    let submit = || unsafe { NEXT_COPY.get()(to, to_agent, from, from_agent, bytes, count, after, signal) };
    Request::new([(from, from_agent), (to, to_agent)], bytes, signal).submit(submit)
}

#[rustfmt::skip]
unsafe extern "C" fn copy_on_engine(
    to: u64, to_agent: Agent, from: u64, from_agent: Agent, bytes: u64, count: u32, after: u64, signal: Signal,
    engine: u32, force: bool,
) -> Status {
    let next = NEXT_ON_ENGINE.get();
    // SAFETY: the call is passed on unchanged.
    let submit = || unsafe { next(to, to_agent, from, from_agent, bytes, count, after, signal, engine, force) };
    Request::new([(from, from_agent), (to, to_agent)], bytes, signal).submit(submit)
}

#[rustfmt::skip]
unsafe extern "C" fn copy_rectangle(
    to: *const u64, to_offset: u64, from: *const u64, from_offset: u64, range: *const [u32; 3], agent: Agent,
    direction: u32, count: u32, after: u64, signal: Signal,
) -> Status {
    // HSA numbers the directions as `DIRECTIONS` does.
    let agents = [2, 1].map(|gpu_bit| if direction & gpu_bit != 0 { Side::of(agent) } else { Side::HOST });
    // SAFETY: the pointers are null or valid, each end starts with its address, and the call is passed on unchanged.
    unsafe {
        let bytes = range.as_ref().map_or(0, |range| range.iter().fold(1u64, |all, &n| all.wrapping_mul(n.into())));
        let addresses = [from, to].map(|end| end.as_ref().copied().unwrap_or(0));
        Request { addresses, agents, bytes, signal }.submit(|| {
            NEXT_RECTANGLE.get()(to, to_offset, from, from_offset, range, agent, direction, count, after, signal)
        })
    }
}

/// Version 1 of `hsa_amd_memory_copy_op_t`, which ROCr has gained after 7.2.
#[repr(C)]
struct BatchEntry {
    version: u16,
    kind: u16,
    /// If it is not 0, the addresses and the size may be lists.
    list_length: u16,
    signal: Signal,
    source: u64,
    source_agent: Agent,
    destination_agent: Agent,
    destination: u64,
    bytes: u64,
    conditions: [u64; 9],
}

impl BatchEntry {
    /// Plain copies only: the other kinds, such as swaps, have no one direction.
    unsafe fn request(&self) -> Option<Request> {
        const PLAIN: u16 = 0;
        let (source, destination, bytes) = match (self.kind, usize::from(self.list_length)) {
            (PLAIN, 0) => (self.source, (self.destination, self.destination_agent), self.bytes),
            // SAFETY: each of these four words is then the address of a list of that length.
            (PLAIN, length) => unsafe {
                let list = |address: u64| {
                    std::slice::from_raw_parts((address as *const u64).as_ref()?, length).into()
                };
                let [sources, destinations, agents, sizes]: [Option<&[u64]>; 4] =
                    [self.source, self.destination, self.destination_agent.0, self.bytes].map(list);
                let bytes = sizes?.iter().fold(0u64, |all, &size| all.saturating_add(size));
                (sources?[0], (destinations?[0], Agent(agents?[0])), bytes)
            },
            _ => return None,
        };
        Some(Request::new([(source, self.source_agent), destination], bytes, self.signal))
    }
}

unsafe extern "C" fn copy_batch(entries: *const BatchEntry, length: u32, count: u32, after: u64) -> Status {
    // SAFETY: there are this many entries, of the size that their version says; the call is passed on unchanged.
    unsafe {
        let is_known = !entries.is_null() && length > 0 && (*entries).version == 1;
        let known = if is_known { std::slice::from_raw_parts(entries, length as usize) } else { &[] };
        let borrowed: Vec<_> =
            known.iter().filter_map(|entry| entry.request()).filter(Request::begin).collect();
        let status = NEXT_BATCH.get()(entries, length, count, after);
        if status != SUCCESS {
            borrowed.iter().for_each(Request::cancel);
        }
        status
    }
}

unsafe extern "C" fn keep_timing_on(_: bool) -> Status {
    // SAFETY: the call is passed on.
    unsafe { NEXT_ENABLE.get()(true) }
}
