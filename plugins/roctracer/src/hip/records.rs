//! Device records: the domains `kernel_dispatch`, `memory_copy` and `barrier`, and the tracker `roctracer_data`.

use super::Tracer;
use super::graph_times::Mender;
use super::kernels::Nature;
use super::pending::{DISCARDED, Launch, UNRECORDED};
use super::signatures::Work;
use crate::devices::{self, DIRECTIONS, Side};
use crate::hsa::dispatch_times::Times;
use arrayvec::ArrayVec;
use rocprof_rs_plugin_api::{
    Field, Key, Kind, Name, Operation, Origin, Track, TrackSpec, Tracker, hooks, pci_address,
};
use std::ffi::c_char;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

// HIP's three device operations.
pub const DISPATCH: u32 = 0;
pub const COPY: u32 = 1;
pub const BARRIER: u32 = 2;

// The OpenCL commands that HIP is built on.
const GRAPH_KERNEL: u32 = 0x11f1;
const READ: [u32; 3] = [0x11f3, 0x11f6, 0x1201];
const WRITE: [u32; 3] = [0x11f4, 0x11f7, 0x1202];
const FILL: [u32; 2] = [0x1207, 0x1208];

/// Where the numbers of queues start, for work whose stream is unknown. Those of streams stay far below.
const FIRST_QUEUE_INDEX: u64 = 1 << 31;

#[repr(C)]
pub struct Record {
    domain: u32,
    command: u32,
    operation: u32,
    correlation_id: u64,
    begin: u64,
    end: u64,
    node: u32,
    queue: u64,
    /// Of a dispatch, the kernel's name; of a copy, its size, or 0.
    name_or_bytes: u64,
}

/// An operation, and what the tracker calls it.
#[derive(Clone, Copy)]
struct Activity(Operation, Name);

pub struct Records {
    kernel: Operation,
    communication: Operation,
    copies: [Activity; 4],
    fill: Activity,
    barrier: Operation,
    device_time: Tracker,
    count: AtomicU64,
}

/// A record, as it is to be emitted.
struct Described {
    operation: Operation,
    name: Name,
    fields: ArrayVec<Field<'static>, 5>,
    is_kept: bool,
}

struct Finished {
    described: Described,
    origin: Option<Origin>,
    track: Track,
}

// Without a destructor, since records also arrive on a thread that is exiting.
thread_local!(static MENDER: ManuallyDrop<Mender<Finished>> = const { ManuallyDrop::new(Mender::new()) });

impl Records {
    pub fn new() -> Self {
        let transfer = |name, kind| Activity(Operation::new("memory_copy", name, kind), Name::new(name));
        Self {
            kernel: Operation::new("kernel_dispatch", "Kernel", Kind::KERNEL),
            communication: Operation::new("kernel_dispatch", "Communication", Kind::COMMUNICATION),
            copies: DIRECTIONS.map(|(name, _)| transfer(name, Kind::COPY)),
            fill: transfer("FillBuffer", Kind::FILL),
            barrier: Operation::new("barrier", "Barrier", Kind::BARRIER),
            device_time: Tracker::new("roctracer_data", "Device time of kernels and copies", "ns"),
            count: 0.into(),
        }
    }

    /// Whether the filters select anything that this work gives.
    pub fn wants(&self, work: Work) -> bool {
        match work {
            Work::Kernel => self.kernel.is_selected() || self.communication.is_selected(),
            Work::Copy => self.copies.iter().any(|copy| copy.0.is_selected()),
            Work::Fill => self.fill.0.is_selected(),
            Work::Barrier => self.barrier.is_selected(),
            Work::Graph => [Work::Kernel, Work::Copy, Work::Fill].into_iter().any(|work| self.wants(work)),
        }
    }

    /// Changes as records arrive.
    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    /// # Safety
    /// The record must be one that HIP is delivering.
    pub unsafe fn deliver(&self, tracer: &Tracer, record: &Record) {
        if record.correlation_id == UNRECORDED {
            return;
        }
        let _guard = hooks::protect_flush_activity();
        self.count.store(self.count() + 1, Relaxed);
        let graph_id = (record.command == GRAPH_KERNEL).then_some(record.correlation_id);
        let emit = |(work, times): (Finished, Times)| self.emit(&work, times);
        MENDER.with(|mender| mender.finish(graph_id)).into_iter().for_each(emit);
        tracer.pending.deliver(record.correlation_id, record.operation, |launch| {
            // A launch lacks an origin if it is only followed, or if recording stopped just as it was made.
            let origin = launch.and_then(|launch| launch.origin);
            if record.correlation_id & DISCARDED != 0 || (origin.is_none() && launch.is_some()) {
                return;
            }
            // SAFETY: the caller's promise.
            let Some(described) = (unsafe { self.describe(tracer, record, launch) }) else { return };
            let (work, times) =
                (Finished { described, origin, track: track(record, launch) }, times(record, launch));
            match graph_id {
                Some(id) => MENDER.with(|mender| mender.pair(id, work, times)).into_iter().for_each(emit),
                None => emit((work, times)),
            }
        });
    }

    unsafe fn describe(
        &self,
        tracer: &Tracer,
        record: &Record,
        launch: Option<&Launch>,
    ) -> Option<Described> {
        let plain =
            |Activity(operation, name)| Described { operation, name, fields: ArrayVec::new(), is_kept: true };
        Some(match record.operation {
            DISPATCH => {
                let (name, is_in_graph) =
                    (record.name_or_bytes as *const c_char, record.command == GRAPH_KERNEL);
                // SAFETY: the name is null, or valid while the record is being delivered.
                let kernel = unsafe {
                    tracer.kernels.ran(
                        &tracer.library,
                        name,
                        is_in_graph,
                        record.node,
                        launch.map_or(0, |launch| launch.function),
                    )
                };
                let operation = match kernel.nature {
                    Nature::Fill => return Some(plain(self.fill)),
                    Nature::Copy => return Some(self.copy(record.node, [Side::Unknown; 2], 0)),
                    Nature::Communication => self.communication,
                    Nature::Computation => self.kernel,
                };
                let fields = kernel.resources.into_iter().flatten().collect();
                Described { operation, name: kernel.name, fields, is_kept: kernel.is_kept }
            }
            COPY => {
                // HIP gives some sizes as 0, and a graph's call has none.
                let asked = launch.map_or(0, |launch| launch.bytes);
                let bytes = if record.name_or_bytes == 0 { asked } else { record.name_or_bytes };
                let [source, destination] = launch.map_or([Side::Unknown; 2], |launch| launch.sides);
                match record.command {
                    command if FILL.contains(&command) => plain(self.fill).sized(bytes),
                    command if READ.contains(&command) => self.copy(record.node, [source, Side::HOST], bytes),
                    command if WRITE.contains(&command) => {
                        self.copy(record.node, [Side::HOST, destination], bytes)
                    }
                    _ => self.copy(record.node, [source, destination], bytes),
                }
            }
            // Other markers, and a call's second, are HIP's own bookkeeping.
            BARRIER if launch.is_some_and(|launch| launch.work == Work::Barrier && !launch.has_records) => {
                plain(Activity(self.barrier, Name::NONE))
            }
            _ => return None,
        })
    }

    /// Memory that HIP copies on the device, and whose owner is unknown, is taken to be that device's.
    fn copy(&self, node: u32, sides: [Side; 2], bytes: u64) -> Described {
        let [source, destination] = sides.map(|side| side.or(Side::Gpu { node }));
        let (direction, fields) = devices::direction(source, destination);
        let Activity(operation, name) = self.copies[direction];
        Described { operation, name, fields: fields.into_iter().collect(), is_kept: true }.sized(bytes)
    }

    fn emit(&self, &Finished { ref described, origin, track }: &Finished, [begin, end]: Times) {
        let event = described.operation.event();
        let event = if let Some(origin) = origin { event.origin(origin) } else { event };
        if !described.is_kept || !described.operation.is_selected() {
            return event.hidden().span(begin, end);
        }
        event.on(track).name(described.name).fields(&described.fields).span(begin, end);
        if described.name != Name::NONE {
            self.device_time.record(described.name, (end - begin) as f64, origin);
        }
    }
}

/// HIP 6 dates a barrier from its call to the arrival of its record. It waits only once the work before it is done.
fn times(record: &Record, launch: Option<&Launch>) -> Times {
    let [begin, end] = [record.begin.min(record.end), record.begin.max(record.end)];
    match launch.and_then(|launch| launch.stream.as_deref()) {
        Some(stream) if record.operation != BARRIER => stream.last_end.store(end, Relaxed),
        Some(stream) if (begin..end).contains(&stream.last_end.load(Relaxed)) => {
            return [stream.last_end.load(Relaxed), end];
        }
        _ => {}
    }
    [begin, end]
}

impl Described {
    fn sized(mut self, bytes: u64) -> Self {
        self.fields.extend((bytes != 0).then(|| Field::new(Key::BYTES, bytes)));
        self
    }
}

fn track(record: &Record, launch: Option<&Launch>) -> Track {
    let device = || match devices::by_node(record.node) {
        Some(device) => device.track,
        None => TrackSpec::device(pci_address(u32::MAX, record.node))
            .named(&format!("GPU node {}", record.node))
            .define(),
    };
    match launch.and_then(|launch| launch.stream.as_ref()) {
        Some(stream) => stream.track(record.node, device),
        None => TrackSpec::queue(device(), FIRST_QUEUE_INDEX + record.queue)
            .named(&format!("Queue {}", record.queue))
            .define(),
    }
}
