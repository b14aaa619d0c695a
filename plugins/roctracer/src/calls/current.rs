//! What the plugin records of, and learns from, a call that has a role. Calls that start work go on in `submitting`.

use super::Tracer;
use super::arguments::Arguments;
use super::hooks::{Api, Function};
use super::library::{Handle, NULL_STREAM};
use super::signatures::Role;
use super::submitting::Submitting;
use crate::queues;
use crate::runtime::devices::Device;
use crate::runtime::handlers::Outstanding;
use crate::work::stream::Stream;
use crate::work::transfer::Side;
use arrayvec::ArrayVec;
use rocprof_rs_plugin_api::{Field, Key, Severity, Value, note};
use std::ffi::c_int;
use std::ops::Range;
use std::time::Duration;

/// The releases that read a graph's kernel names after its launch has ended, if any tracer is attached.
const READS_DESTROYED_GRAPHS: Range<[c_int; 2]> = [7, 0]..[7, 16];
/// How long destroying a graph then waits for its launches.
const LONGEST_RETIREMENT: Duration = Duration::from_secs(30);

pub type Fields = ArrayVec<Field<'static>, 10>;

/// What is known of a call before its arguments.
#[derive(Clone, Copy)]
pub struct Context {
    pub tracer: &'static Tracer,
    pub api: &'static Api,
    pub function: &'static Function,
}

/// The call with a role that this thread is in.
pub struct Current {
    pub arguments: Arguments,
    pub has_span: bool,
    /// Of a graph that is being instantiated or launched.
    pub has_kernels: bool,
    pub submitting: Submitting,
}

pub fn address(key: Key, address: Handle) -> Field<'static> {
    Field { key, value: Value::Address(address) }
}

impl Context {
    #[inline]
    pub fn stream(self, handle: Option<Handle>) -> &'static Stream {
        self.tracer.streams.get(handle.unwrap_or(NULL_STREAM), &self.tracer.library, &self.api.gpus)
    }

    pub fn current_gpu(self) -> Option<&'static Device> {
        *self.api.gpus.get(usize::try_from(self.tracer.library.current_device()).ok()?)?
    }

    pub fn has_failed(self) -> bool {
        self.tracer.library.has_failed(self.api.version[0])
    }
}

impl Current {
    pub const NONE: Self = Self {
        arguments: Arguments::NONE,
        has_span: false,
        has_kernels: false,
        submitting: Submitting::NONE,
    };

    #[inline]
    pub fn enter(&mut self, context: Context) {
        match context.function.signature.role {
            Role::Starts(work) => self.begin_work(context, work),
            role => self.enter_other(context, role),
        }
    }

    #[inline]
    pub fn leave(&mut self, context: Context) {
        match context.function.signature.role {
            Role::Starts(work) => self.end_work(context, work),
            role => self.leave_other(context, role),
        }
    }

    fn enter_other(&mut self, context: Context, role: Role) {
        let (Tracer { library, streams, graphs, memory, .. }, operation) =
            (context.tracer, context.function.operation);
        let Arguments { object, stream, event, .. } = self.arguments;
        let mut fields = Fields::from_iter(stream.map(|stream| address(Key::STREAM, stream)));
        match role {
            Role::DestroysStream => {
                if graphs.is_capturing() {
                    graphs.end_capture(context.stream(stream), None);
                }
                streams.destroy(stream.unwrap_or(NULL_STREAM));
            }
            Role::DestroysEvent => streams.set_work_of_event(event, None),
            // SAFETY: the program is passing the same graph to HIP.
            Role::InstantiatesGraph => self.has_kernels = unsafe { library.has_kernel_node(object) },
            Role::DestroysGraph => graphs.destroy_graph(object),
            Role::AltersExecutable => graphs.alter(object),
            Role::DestroysExecutable => graphs.destroy_executable(object),
            // Before the memory is free, and another thread can be given the same address.
            Role::Frees => {
                fields.push(address(Key::ADDRESS, object));
                fields.extend(memory.free(object).map(|bytes| Field::new(Key::BYTES, -(bytes as i64))));
            }
            _ => {}
        }
        self.has_span = operation.is_wanted();
        if self.has_span {
            operation.enter(&fields);
        }
        if role == Role::DestroysExecutable
            && READS_DESTROYED_GRAPHS.contains(&context.api.version)
            && !Outstanding::of(object).wait(LONGEST_RETIREMENT)
        {
            let text = format!(
                "hipGraphExecDestroy waited {LONGEST_RETIREMENT:?} in vain for a launch of its graph. Under any tracer, \
                 this HIP may crash once that launch ends. Let the program wait for a graph before it destroys it."
            );
            note(Severity::Warning, &text);
        }
    }

    fn leave_other(&mut self, context: Context, role: Role) {
        let Tracer { streams, graphs, memory, .. } = context.tracer;
        // SAFETY: the call is about to return.
        let made = unsafe { self.arguments.take_output(|| !context.has_failed()) };
        let Arguments { object, other_graph, stream, bytes, .. } = self.arguments;
        let mut fields = Fields::new();
        match (role, made) {
            (Role::Allocates { on_device }, made) => {
                // Memory from a stream's pool need not be on the current device.
                let gpu = on_device
                    .then(|| Side::at(made.unwrap_or(0)).gpu().or_else(|| context.current_gpu()))
                    .flatten();
                match (made, bytes.unwrap_or(0)) {
                    (Some(made), bytes) => {
                        memory.allocate(made, bytes, gpu);
                        fields.extend([address(Key::ADDRESS, made), Field::new(Key::BYTES, bytes)]);
                    }
                    (None, 0) if !context.has_failed() => {}
                    (None, bytes) => fields
                        .extend([Field::new(Key::FAILED, true), Field::new(Key::REQUESTED_BYTES, bytes)]),
                }
                fields.extend(gpu.map(|gpu| Field::new(Key::NODE, gpu.node)));
            }
            (Role::CreatesStream, Some(made)) => {
                context.stream(Some(made));
                fields.push(address(Key::STREAM, made));
            }
            (Role::Waits, _) => queues::wait_has_ended(),
            (Role::ResetsDevice, _) => {
                context
                    .current_gpu()
                    .inspect(|gpu| streams.destroy_all_on(gpu))
                    .inspect(|gpu| memory.reset(gpu));
            }
            (Role::BeginsCapture, _) if !context.has_failed() => graphs.begin_capture(context.stream(stream)),
            (Role::EndsCapture, made) => graphs.end_capture(context.stream(stream), made),
            (Role::ClonesGraph, Some(made)) => graphs.clone_graph(object, made),
            (Role::InstantiatesGraph, Some(made)) => {
                fields.push(Field::new(Key::GRAPH, graphs.instantiate(object, made, self.has_kernels)))
            }
            (Role::UpdatesExecutable, _) if !context.has_failed() => graphs.update(object, other_graph),
            _ => {}
        }
        if matches!(role, Role::Allocates { .. } | Role::Frees)
            && stream.is_some()
            && graphs.is_capturing()
            && graphs.is_captured(context.stream(stream))
        {
            fields.push(Field::new(Key::CAPTURED, true));
        }
        if self.has_span {
            context.function.operation.leave(&fields);
        }
    }
}
