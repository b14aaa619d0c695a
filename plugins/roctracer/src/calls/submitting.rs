//! A call that starts device work. It says whose the packets are that its thread submits, and sees what came of it.

use super::Tracer;
use super::arguments::Arguments;
use super::current::{Context, Current, Fields, address};
use super::signatures::Work;
use crate::queues;
use crate::runtime::handlers::{self, Outstanding};
use crate::work::caller::{self, Caller};
use crate::work::graph::{Likeness, Replay};
use crate::work::group::Group;
use crate::work::operations::{OPERATIONS, Untimed};
use crate::work::stream::Stream;
use crate::work::transfer::{self, DIRECTIONS, Side, Transfer};
use rocprof_rs_plugin_api::{Field, Key, Name, Origin};

pub struct Submitting {
    /// `None` for a function that is only known by its name, and so may use any stream.
    stream: Option<&'static Stream>,
    origin: Option<Origin>,
    /// Whether it is a copy or fill that has to do with a GPU's memory.
    needs_device: bool,
}

impl Submitting {
    pub const NONE: Self = Self { stream: None, origin: None, needs_device: false };
}

impl Work {
    /// Kernels are followed even if they are not selected, so that the view knows what it lacks.
    fn is_followed(self) -> bool {
        queues::has_gate()
            && match self {
                Self::Kernel | Self::Graph => true,
                Self::Copy => OPERATIONS.wants_copies(),
                Self::Fill => OPERATIONS.fill.is_selected(),
                Self::RecordEvent | Self::WaitForEvent | Self::CallHost => OPERATIONS.barrier.is_selected(),
            }
    }
}

impl Current {
    #[inline]
    pub(super) fn begin_work(&mut self, context: Context, work: Work) {
        let (Context { tracer, function, .. }, arguments) = (context, &self.arguments);
        let stream = (!function.signature.parameters.is_empty()).then(|| context.stream(arguments.stream));
        let (mut fields, geometry) = (Fields::new(), arguments.geometry());
        if let Some(geometry) = &geometry {
            fields.extend(geometry.fields());
            fields.push(Field::new(Key::SHARED_BYTES, arguments.shared_bytes));
        }
        fields.extend(arguments.stream.map(|stream| address(Key::STREAM, stream)));
        let (mut transfer, mut graph) = (None, None);
        match work {
            Work::Copy | Work::Fill => transfer = Some(self.describe_transfer(context, work, &mut fields)),
            Work::Graph => {
                let executable = tracer.graphs.executable(arguments.object);
                handlers::set_owner(Some(Outstanding::of(arguments.object)));
                fields.push(Field::new(Key::GRAPH, executable.graph.number));
                (graph, self.has_kernels) = (Some(executable.graph), executable.has_kernels);
            }
            Work::WaitForEvent => {
                let awaited = tracer.streams.work_of_event(arguments.event);
                fields.extend(awaited.map(|origin| Field::new(Key::WAITS_FOR, origin.0.get())));
            }
            Work::Kernel | Work::RecordEvent | Work::CallHost => {}
        }

        let origin = if work.is_followed() {
            self.has_span = true;
            function.operation.launch(&fields)
        } else {
            self.has_span = function.operation.is_wanted();
            self.has_span.then(|| function.operation.enter(&fields));
            None
        };
        (self.submitting.stream, self.submitting.origin) = (stream, origin);
        caller::begin_call(match (origin, graph) {
            (None, _) => Caller::Unrecorded,
            (Some(origin), Some(graph)) => Caller::Replay(Replay::new(origin, stream, graph)),
            (Some(origin), _) if work == Work::Kernel => Caller::Launch { origin, stream, geometry },
            // Without a size it is a batch, or a function that is new to us, and each copy speaks for itself.
            (Some(origin), _) if transfer.is_some() && self.arguments.bytes.is_none() => {
                Caller::Copies { origin, stream }
            }
            (Some(origin), _) => Caller::Group(Group::new(origin, stream, transfer)),
        });
    }

    /// A copy's stated direction may be wrong or left to HIP, so whose the memory is counts first.
    fn describe_transfer(&mut self, context: Context, work: Work, fields: &mut Fields) -> Transfer {
        let Arguments { source, destination, bytes, copy_kind, .. } = self.arguments;
        fields.extend(bytes.map(|bytes| Field::new(Key::BYTES, bytes)));
        if work == Work::Fill {
            self.submitting.needs_device = bytes != Some(0);
            return Transfer { sides: None, bytes: bytes.unwrap_or(0) };
        }
        let stated = copy_kind.or(context.function.copy_kind).map(|kind| kind as usize);
        let stated = stated.filter(|&kind| kind < DIRECTIONS.len());
        let side = |address, gpu_bit| match stated {
            Some(kind) if kind & gpu_bit == 0 => Side::at(address).or(Side::HOST),
            _ => Side::at(address),
        };
        let sides = [side(source, 2), side(destination, 1)];
        let direction = stated.or((!sides.contains(&Side::Unknown)).then(|| transfer::direction(sides)));
        fields.extend(direction.map(|direction| Field::new(Key::DIRECTION, DIRECTIONS[direction].1)));
        let is_on_gpu = |side: Side| side.gpu().is_some() || (side == Side::Unknown && stated.is_some());
        self.submitting.needs_device =
            sides.into_iter().any(is_on_gpu) && bytes != Some(0) && (source != destination || source == 0);
        Transfer { sides: Some(sides), bytes: bytes.unwrap_or(0) }
    }

    #[inline]
    pub(super) fn end_work(&mut self, context: Context, work: Work) {
        let (caller, has_submitted) = caller::end_call();
        let Submitting { stream, origin, .. } = self.submitting;
        if work == Work::Kernel && has_submitted && self.arguments.event == 0 {
            stream.inspect(|stream| stream.add_work(origin));
            self.has_span.then(|| context.function.operation.leave(&[]));
        } else {
            self.end_other_work(context, work, caller, has_submitted);
        }
    }

    fn end_other_work(&mut self, context: Context, work: Work, caller: Option<Caller>, has_submitted: bool) {
        let Submitting { stream, origin, .. } = self.submitting;
        let mut fields = Fields::new();
        handlers::set_owner(None);
        let has_work = match &caller {
            Some(Caller::Group(group)) => group.has_parts(),
            Some(Caller::Replay(replay)) => replay.has_work(),
            _ => has_submitted,
        };
        // What is submitted says itself that it is expected. Only a plain launch leaves that to the default.
        if origin.is_some() && !(work == Work::Kernel && has_work) {
            fields.push(Field::new(Key::WORK_EXPECTED, 0u32));
        }
        if stream.is_some_and(|stream| !has_submitted && self.capture(context, work, stream)) {
            fields.push(Field::new(Key::CAPTURED, true));
        } else {
            stream.inspect(|stream| self.follow_stream(context, work, stream, has_work));
            if !has_work && origin.is_some() {
                fields.extend(self.explain_lack_of_work(context, work));
            }
        }
        self.has_span.then(|| context.function.operation.leave(&fields));
    }

    /// Returns whether the call has gone into a graph.
    fn capture(&self, context: Context, work: Work, stream: &Stream) -> bool {
        let (Tracer { graphs, library, .. }, arguments) = (context.tracer, &self.arguments);
        match work {
            _ if !graphs.is_capturing() => return false,
            Work::RecordEvent => graphs.record_event(arguments.event, stream),
            Work::WaitForEvent => graphs.wait_for_event(arguments.event, stream),
            _ => {}
        }
        if !graphs.is_captured(stream) {
            return false;
        }
        let likeness = match work {
            // SAFETY: HIP has just used the same handle.
            Work::Kernel => unsafe { library.kernel_name(arguments.object, arguments.host_function) }
                .map(|symbol| Likeness::Kernel(Name::new(symbol.to_bytes()), arguments.geometry())),
            Work::Copy | Work::Fill if arguments.destination != 0 => {
                Some(Likeness::Transfer { destination: arguments.destination })
            }
            _ => None,
        };
        likeness.inspect(|&likeness| graphs.add_call(stream, likeness, self.submitting.origin));
        true
    }

    /// Keeps track of what a wait for this stream would be waiting for.
    fn follow_stream(&self, context: Context, work: Work, stream: &Stream, has_work: bool) {
        let origin = self.submitting.origin;
        match work {
            Work::WaitForEvent if !has_work => stream.deferred_wait.set(origin),
            Work::WaitForEvent | Work::RecordEvent if has_work => stream.deferred_wait.set(None),
            _ if has_work => stream.add_work(origin),
            _ => {}
        }
        if work != Work::WaitForEvent && self.arguments.event != 0 {
            context.tracer.streams.set_work_of_event(self.arguments.event, stream.last_work.get());
        }
    }

    /// A call that has failed says so. One that should have had work, and has not failed, has had work unseen.
    fn explain_lack_of_work(&self, context: Context, work: Work) -> Option<Field<'static>> {
        let why = match work {
            Work::Kernel if self.arguments.grid.is_some_and(|grid| !grid.contains(&0)) => {
                Untimed::UnseenLaunch
            }
            Work::Graph if self.has_kernels => Untimed::UnseenLaunch,
            Work::Copy if self.submitting.needs_device => Untimed::UnseenCopy,
            Work::Fill
                if self.submitting.needs_device && Side::at(self.arguments.destination).gpu().is_some() =>
            {
                Untimed::UnseenCopy
            }
            _ => return None,
        };
        if context.has_failed() {
            return Some(Field::new(Key::FAILED, true));
        }
        let gpu = self.submitting.stream.and_then(|stream| stream.gpu).or_else(|| context.current_gpu());
        why.report(gpu.filter(|_| context.tracer.submits_in_calls)?, 1, None);
        None
    }
}
