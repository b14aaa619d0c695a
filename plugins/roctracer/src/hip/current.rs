//! What the plugin records of, and learns from, a call that has a role.

use super::Tracer;
use super::arguments::Arguments;
use super::calls::Function;
use super::library::{Handle, NULL_STREAM};
use super::pending::{DISCARDED, Launch, UNRECORDED};
use super::signatures::{Role, Work};
use crate::devices::{self, Device, Side};
use crate::hsa::handlers::{self, Outstanding};
use crate::hsa::{self, code_objects};
use crate::lock;
use arrayvec::ArrayVec;
use rocprof_rs_plugin_api::{Field, Key, Origin, Value, control};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// How long destroying a graph or a stream waits for the launches that still use it.
const LONGEST_RETIREMENT: Duration = Duration::from_secs(30);

type Fields = ArrayVec<Field<'static>, 9>;

/// The call with a role that this thread is in.
pub struct Current {
    pub arguments: Arguments,
    /// The correlation id of the work that it starts; 0 if it is not one that does.
    pub id: u64,
    /// How many commands HIP has created for it: dispatches, copies and barriers.
    pub commands: [u32; 3],
    has_span: bool,
    graph_size: u32,
}

thread_local!(static HAS_STARTED_WORK: Cell<bool> = const { Cell::new(false) });

pub fn has_started_work() -> bool {
    HAS_STARTED_WORK.get()
}

fn address(key: Key, address: Handle) -> Field<'static> {
    Field { key, value: Value::Address(address) }
}

impl Current {
    pub const NONE: Self =
        Self { arguments: Arguments::NONE, id: 0, commands: [0; 3], has_span: false, graph_size: 0 };

    pub fn enter(&mut self, tracer: &Tracer, function: &Function) {
        let (Tracer { library, streams, .. }, arguments) = (tracer, &self.arguments);
        let stream = arguments.stream.unwrap_or(NULL_STREAM);
        match function.signature.role {
            Role::Starts(Work::Graph) => {
                handlers::set_owners(Some([arguments.object, stream].map(Outstanding::of)))
            }
            Role::DestroysGraph => Outstanding::of(arguments.object).wait(LONGEST_RETIREMENT),
            Role::DestroysStream => Outstanding::of(stream).wait(LONGEST_RETIREMENT),
            _ => {}
        }
        match function.signature.role {
            Role::Starts(work) if self.id & DISCARDED == 0 => return self.launch(tracer, function, work),
            Role::Starts(work) if self.id != UNRECORDED => {
                self.follow(tracer, function, work, None, Default::default())
            }
            Role::DestroysStream => streams.destroy(stream),
            Role::ResetsDevice => streams.destroy_all_on(library.current_device()),
            Role::BeginsCapture => streams.begin_capture(stream),
            Role::InstantiatesGraph => {
                // SAFETY: the program is passing the same graph to HIP.
                self.graph_size = unsafe { library.count_recorded_nodes(arguments.object) }
            }
            Role::AltersGraph | Role::DestroysGraph => {
                drop(lock(&tracer.graph_sizes).remove(&arguments.object))
            }
            Role::LoadsModule | Role::GetsFunction => drop(code_objects::take_last_loaded()),
            Role::UnloadsModule => tracer.kernels.module_unloaded(arguments.object),
            _ => {}
        }
        // Before the memory is free, and another thread can be given the same address.
        let freed = (function.signature.role == Role::Frees).then(|| tracer.memory.free(arguments.object));
        self.has_span = function.operation.is_wanted();
        if self.has_span {
            let mut fields = self.fields(function);
            if let Some(bytes) = freed {
                fields.push(address(Key::ADDRESS, self.arguments.object));
                fields.extend(bytes.map(|bytes| Field::new(Key::BYTES, -(bytes as i64))));
            }
            function.operation.enter(&fields);
        }
    }

    fn launch(&mut self, tracer: &Tracer, function: &Function, work: Work) {
        let mut fields = self.fields(function);
        let sides = if work == Work::Copy { self.sides(function) } else { [Side::Unknown; 2] };
        if work == Work::Copy && !sides.contains(&Side::Unknown) && self.copy_kind(function).is_none() {
            fields.push(devices::direction(sides[0], sides[1]).1[0]);
        }
        self.has_span = true;
        let origin = function.operation.launch(&fields);
        self.follow(tracer, function, work, origin, sides);
    }

    fn follow(
        &self,
        tracer: &Tracer,
        function: &Function,
        work: Work,
        origin: Option<Origin>,
        sides: [Side; 2],
    ) {
        // A function that is only known by its name may use any stream.
        let is_decoded = !function.signature.parameters.is_empty();
        let stream = is_decoded
            .then(|| tracer.streams.get(self.arguments.stream.unwrap_or(NULL_STREAM), &tracer.library));
        HAS_STARTED_WORK.set(true);
        if work == Work::Graph {
            tracer.has_timed_a_graph.store(true, Relaxed);
        }
        let bytes = self.arguments.bytes.unwrap_or(0);
        tracer.pending.add(
            self.id,
            Launch {
                origin,
                work,
                stream,
                sides,
                bytes,
                function: self.arguments.object,
                has_records: false,
            },
        );
    }

    fn copy_kind(&self, function: &Function) -> Option<usize> {
        let kind = self.arguments.copy_kind.or(function.copy_kind)? as usize;
        (kind < devices::DIRECTIONS.len()).then_some(kind)
    }

    /// HIP reports copies from and to pinned memory as copies within the device, so ask whose the memory is.
    fn sides(&self, function: &Function) -> [Side; 2] {
        let side = |address| {
            hsa::runtime().filter(|_| address != 0).map_or(Side::Unknown, |hsa| hsa.side_of(address))
        };
        let claimed = |gpu_bit| match self.copy_kind(function) {
            Some(kind) if kind & gpu_bit == 0 => Side::HOST,
            _ => Side::Unknown,
        };
        [side(self.arguments.source).or(claimed(2)), side(self.arguments.destination).or(claimed(1))]
    }

    fn fields(&self, function: &Function) -> Fields {
        let (arguments, mut fields) = (&self.arguments, Fields::new());
        if let Some(grid) = arguments.grid {
            let keys = [Key::GRID_X, Key::GRID_Y, Key::GRID_Z, Key::BLOCK_X, Key::BLOCK_Y, Key::BLOCK_Z];
            let sizes = [grid, arguments.block];
            fields
                .extend(keys.into_iter().zip(sizes.as_flattened()).map(|(key, &size)| Field::new(key, size)));
            fields.push(Field::new(Key::SHARED_BYTES, arguments.shared_bytes));
        }
        fields.extend(arguments.stream.map(|stream| address(Key::STREAM, stream)));
        if matches!(function.signature.role, Role::Starts(_)) {
            fields.extend(arguments.bytes.map(|bytes| Field::new(Key::BYTES, bytes)));
            fields.extend(
                self.copy_kind(function).map(|kind| Field::new(Key::DIRECTION, devices::DIRECTIONS[kind].1)),
            );
        }
        fields
    }

    pub fn leave(&mut self, tracer: &Tracer, function: &Function) {
        let Tracer { library, streams, kernels, memory, .. } = tracer;
        handlers::set_owners(None);
        // SAFETY: the call is about to return.
        let made = unsafe { self.arguments.take_output(|| !library.has_error()) };
        let Arguments { object, stream, bytes, .. } = self.arguments;
        let mut fields = Fields::new();
        match (function.signature.role, made) {
            (Role::Starts(work), _) if self.id != UNRECORDED => {
                let expected = self.records_expected(tracer, work);
                fields.extend(
                    (expected != 1 && self.id & DISCARDED == 0)
                        .then(|| Field::new(Key::WORK_EXPECTED, expected)),
                );
                tracer.pending.call_returned(self.id, self.commands);
            }
            (Role::Allocates { on_device }, Some(made)) => {
                let gpu = on_device.then(|| tracer.gpu_with(made)).flatten();
                memory.allocate(made, bytes.unwrap_or(0), gpu);
                fields.extend([address(Key::ADDRESS, made), Field::new(Key::BYTES, bytes.unwrap_or(0))]);
                fields.extend(gpu.map(|gpu| Field::new(Key::NODE, gpu.node)));
            }
            (Role::CreatesStream, Some(made)) => {
                streams.created(made, library.current_device());
                fields.push(address(Key::STREAM, made));
            }
            (Role::Waits, _) if !control::is_recording() => tracer.pending.let_drain(),
            (Role::ResetsDevice, _) => tracer.current_gpu().into_iter().for_each(|gpu| memory.reset(gpu)),
            (Role::EndsCapture, _) => streams.end_capture(stream.unwrap_or(NULL_STREAM)),
            (Role::InstantiatesGraph, Some(made)) => {
                lock(&tracer.graph_sizes).insert(made, self.graph_size);
            }
            (Role::LoadsModule, Some(module)) => kernels.module_loaded(module),
            (Role::GetsFunction, Some(function)) => kernels.function_found(object, function),
            _ => {}
        }
        if self.has_span {
            function.operation.leave(&fields);
        }
    }

    /// A call that failed, or that was captured into a graph, has created no command.
    fn records_expected(&self, tracer: &Tracer, work: Work) -> u32 {
        let [dispatches, copies, _] = self.commands;
        match work {
            Work::Kernel => dispatches.min(1),
            Work::Copy | Work::Fill => copies.min(1),
            Work::Graph if dispatches > 0 => {
                lock(&tracer.graph_sizes).get(&self.arguments.object).copied().unwrap_or(0)
            }
            Work::Graph | Work::Barrier => 0,
        }
    }
}

impl Tracer {
    fn current_gpu(&self) -> Option<&'static Device> {
        *self.api.get()?.gpus.get(usize::try_from(self.library.current_device()).ok()?)?
    }

    /// Memory from a stream's pool need not be on the current device.
    fn gpu_with(&self, memory: u64) -> Option<&'static Device> {
        match hsa::runtime().map(|hsa| hsa.side_of(memory)) {
            Some(Side::Gpu { node }) => devices::by_node(node),
            _ => self.current_gpu(),
        }
    }
}
