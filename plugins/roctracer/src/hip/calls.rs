//! The domain `hip_api`, and what the plugin learns from the program's calls.

use super::arguments::{self, Arguments};
use super::callback::{BUSY, Busy, while_busy};
use super::library::{Handle, NULL_STREAM};
use super::pending::{DISCARDED, Launch, UNRECORDED};
use super::records::DISPATCH;
use super::signatures::{Role, Signature, Work};
use super::{TRACER, Tracer};
use crate::devices::{self, Device, Side};
use crate::hsa::{self, code_objects};
use crate::lock;
use arrayvec::ArrayVec;
use rocprof_rs_plugin_api::{Field, Key, Kind, Operation, Origin, Severity, Value, control, guard, note};
use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

/// Ids are dense but for a few retired ones, and the highest is below 600.
const MAX_ID: u32 = 2048;
/// The first release in which neither of the two faults with timed graphs has been seen.
const FIRST_WITH_SOUND_GRAPHS: (c_int, c_int) = (7, 2);
const ARGUMENTS_OFFSET: usize = 16;
const ADVICE: &str = "HIP hands over a device record only once the work has ended, and holds it for up to \
    0.2 s more. Work that was running or queued when the process ended has none: synchronise before leaving, \
    or raise plugins.roctracer.exit_timeout.";

type Hook = Option<unsafe extern "C" fn(u32, *mut u8)>;
pub type Fields = ArrayVec<Field<'static>, 9>;

struct Function {
    operation: Operation,
    signature: Signature,
    /// The direction that its name gives, as a `hipMemcpyKind`.
    copy_kind: Option<u32>,
}

pub struct Api {
    functions: Vec<Option<Function>>,
    hooks_offset: Option<usize>,
    version: (c_int, c_int),
    /// By the program's ordinals.
    pub gpus: Vec<Option<&'static Device>>,
}

/// The call with a role that this thread is in.
struct Current {
    arguments: Arguments,
    /// The correlation id of the work that it starts; 0 if it is not one that does.
    id: u64,
    /// How many commands HIP has created for it: dispatches, copies and barriers.
    commands: [u32; 3],
    has_span: bool,
    graph_size: u32,
}

thread_local! {
    static CURRENT: RefCell<Current> = const {
        RefCell::new(Current { arguments: Arguments::NONE, id: 0, commands: [0; 3], has_span: false, graph_size: 0 })
    };
}

thread_local!(static HAS_STARTED_WORK: Cell<bool> = const { Cell::new(false) });

pub fn has_started_work() -> bool {
    HAS_STARTED_WORK.get()
}

impl Function {
    fn define(name: &str) -> Self {
        let signature = Signature::of(name);
        let kind = signature.kind(name);
        let mut properties = Vec::new();
        if matches!(signature.role, Role::Starts(_)) {
            properties.push(Field::new(Key::ADVICE, ADVICE));
        }
        if matches!(kind, Kind::SYNC | Kind::TRANSFER) {
            let waits = !name.ends_with("Async") && signature.role != Role::Starts(Work::Fill);
            properties.push(Field::new(Key::BLOCKING, waits));
        }
        let named_kinds = [("HtoD", 1), ("HtoA", 1), ("DtoH", 2), ("AtoH", 2), ("DtoD", 3), ("Peer", 3)];
        let copy_kind = named_kinds.iter().find(|(part, _)| name.contains(part)).map(|&(_, kind)| kind);
        Self { operation: Operation::with_fields("hip_api", name, kind, &properties), signature, copy_kind }
    }
}

impl Api {
    /// Runs on entry to the program's first call.
    #[cold]
    pub fn learn(tracer: &Tracer) -> Self {
        let hip = &tracer.library;
        let (mut version, mut device_count) = ((0, 0), 0);
        let probed =
            while_busy(Busy::Probing(None), || (version, device_count) = (hip.version(), hip.device_count()));
        let hooks_offset = match probed {
            Busy::Probing(Some(offset)) => Some(offset as usize),
            // Some builds spread the code over several functions. For these releases the headers tell.
            _ if ((6, 0)..=(7, 2)).contains(&version) => Some(1536),
            _ => None,
        };
        rocprof_rs_plugin_api::tracing::debug!(
            ?version,
            ?hooks_offset,
            read_from_code = probed != Busy::Probing(None)
        );
        if hooks_offset.is_none() {
            let text = format!(
                "The tracer interface of HIP {}.{} has an unknown layout. HIP calls are recorded as instants, \
                 without length or arguments. GPU work is not tied to its launch, and what HIP holds back is \
                 lost if the process is killed. Look for a newer rocprof-rs.",
                version.0, version.1
            );
            note(Severity::Warning, &text);
        }
        let (mut gpus, mut functions) = (Vec::new(), Vec::new());
        while_busy(Busy::OwnCalls, || {
            for ordinal in 0..device_count {
                let (bus_id, uuid) = hip.identity(ordinal);
                gpus.push(devices::claim(ordinal as u32, &bus_id, &uuid, &gpus));
            }
            functions.extend((0..MAX_ID).map(|id| hip.api_name(id).map(Function::define)));
        });
        super::finish_at_exit(); // again, since HIP has registered more destructors while starting
        if version < FIRST_WITH_SOUND_GRAPHS {
            hsa::dispatch_times::hook();
        }
        Self { functions, hooks_offset, version, gpus }
    }

    pub fn sees_arguments(&self) -> bool {
        self.hooks_offset.is_some()
    }

    /// Whether work that is not recorded must be timed all the same: see [`wants_command`]. Besides, older HIPs
    /// leave the signals of a timed replay in the graph's packets, where an untimed one would fire them again.
    fn must_time(&self, tracer: &Tracer, work: Work) -> bool {
        !tracer.pending.is_empty()
            || (work == Work::Graph
                && self.version < FIRST_WITH_SOUND_GRAPHS
                && tracer.has_timed_a_graph.load(Relaxed))
    }

    fn function(&self, id: u32) -> Option<&Function> {
        self.functions.get(id as usize)?.as_ref()
    }

    /// Returns whether to accept the call, having then filled in `data`.
    #[inline]
    pub unsafe fn begin(&self, tracer: &Tracer, id: u32, data: *mut u8) -> bool {
        let Some(Function { operation, signature, .. }) = self.function(id) else { return false };
        let Some(hooks_offset) = self.hooks_offset else {
            operation.event().instant();
            return false;
        };
        let (correlation_id, hooks): (u64, [Hook; 2]) =
            if signature.role == Role::Plain || tracer.is_forked.load(Relaxed) {
                if !operation.is_wanted() {
                    return false;
                }
                operation.enter(&[]);
                (0, [None, Some(leave_plain)])
            } else {
                let id = match signature.role {
                    Role::Starts(work) if tracer.records.wants(work) && control::is_recording() => {
                        tracer.pending.new_id()
                    }
                    Role::Starts(work @ (Work::Kernel | Work::Graph)) if self.must_time(tracer, work) => {
                        tracer.pending.new_id() | DISCARDED
                    }
                    Role::Starts(_) => UNRECORDED,
                    _ => 0,
                };
                // SAFETY: the arguments have this much room before the hooks.
                unsafe { data.add(ARGUMENTS_OFFSET).write_bytes(0, arguments::MAX_BYTES) };
                (id, [Some(enter), Some(leave)])
            };
        // SAFETY: this is where HIP reads them.
        unsafe {
            data.cast::<u64>().write(correlation_id);
            data.add(hooks_offset).cast::<[Hook; 2]>().write(hooks);
        }
        true
    }
}

#[inline(always)]
fn with_function(id: u32, action: impl FnOnce(&'static Tracer, &Function)) {
    guard(|| {
        let tracer = TRACER.get()?;
        action(tracer, tracer.api.get()?.function(id)?);
        Some(())
    });
}

unsafe extern "C" fn leave_plain(id: u32, _: *mut u8) {
    with_function(id, |_, function| function.operation.leave(&[]));
}

unsafe extern "C" fn enter(id: u32, data: *mut u8) {
    with_function(id, |tracer, function| {
        BUSY.set(Busy::InCall);
        let mut call =
            Current { arguments: Arguments::NONE, id: 0, commands: [0; 3], has_span: false, graph_size: 0 };
        // SAFETY: HIP has just filled in the arguments, behind the id that `begin` wrote.
        unsafe {
            call.id = data.cast::<u64>().read();
            call.arguments.read(data.add(ARGUMENTS_OFFSET), function.signature.parameters);
        }
        call.enter(tracer, function);
        CURRENT.set(call);
    });
}

unsafe extern "C" fn leave(id: u32, _: *mut u8) {
    with_function(id, |tracer, function| {
        let mut call = CURRENT.with_borrow_mut(|call| std::mem::replace(call, Current { id: 0, ..*call }));
        call.leave(tracer, function);
        BUSY.set(Busy::No);
    });
}

/// HIP asks when it creates a command, on the calling thread, so the questions tell what records to expect.
///
/// It asks about dispatches at other times too, and the two cannot be told apart: when it delivers a record,
/// and when a launch recycles the signal that holds an earlier kernel's times. A no there loses the record,
/// or hangs a graph. So the answer is no only while no timed work at all is under way. Until then, kernels
/// that are not recorded are timed, followed and discarded.
pub fn wants_command(tracer: &Tracer, operation: u32) -> bool {
    let of_current_call = |call: &mut Current| match call.id {
        0 => None,
        UNRECORDED => Some(operation == DISPATCH && !tracer.pending.is_empty()),
        _ => call.commands.get_mut(operation as usize).map(|count| *count += 1).map(|()| true),
    };
    CURRENT
        .with_borrow_mut(of_current_call)
        .unwrap_or_else(|| operation == DISPATCH || control::is_recording())
}

fn address(key: Key, address: Handle) -> Field<'static> {
    Field { key, value: Value::Address(address) }
}

impl Current {
    fn enter(&mut self, tracer: &Tracer, function: &Function) {
        let (Tracer { library, streams, .. }, arguments) = (tracer, &self.arguments);
        let stream = arguments.stream.unwrap_or(NULL_STREAM);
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
            Role::AltersGraph => drop(lock(&tracer.graph_sizes).remove(&arguments.object)),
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
        tracer
            .pending
            .add(self.id, Launch { origin, work, stream, sides, bytes, function: self.arguments.object });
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

    fn leave(&mut self, tracer: &Tracer, function: &Function) {
        let Tracer { library, streams, kernels, memory, .. } = tracer;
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
