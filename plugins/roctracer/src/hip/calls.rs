//! The domain `hip_api`: HIP's functions, and the hooks around each call.

use super::arguments;
use super::callback::{BUSY, Busy, while_busy};
use super::current::Current;
use super::pending::{DISCARDED, UNRECORDED};
use super::records::DISPATCH;
use super::signatures::{Role, Signature, Work};
use super::{TRACER, Tracer};
use crate::devices::{self, Device};
use crate::hsa;
use rocprof_rs_plugin_api::{Field, Key, Kind, Operation, Severity, control, guard, note};
use std::cell::RefCell;
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

/// Ids are dense but for a few retired ones, and the highest is below 600.
const MAX_ID: u32 = 2048;
/// The first release in which neither of the two faults with timed graphs has been seen.
const FIRST_WITH_SOUND_GRAPHS: (c_int, c_int) = (7, 2);
const ARGUMENTS_OFFSET: usize = 16;
const ADVICE: &str = "HIP hands over a device record only once the work has ended, and holds it for up to \
    0.2 s more. So a process that is killed or crashes lacks its last records. One that leaves by _exit or exec \
    lacks those of work that it has not waited for.";

type Hook = Option<unsafe extern "C" fn(u32, *mut u8)>;

pub struct Function {
    pub operation: Operation,
    pub signature: Signature,
    /// The direction that its name gives, as a `hipMemcpyKind`.
    pub copy_kind: Option<u32>,
}

pub struct Api {
    functions: Vec<Option<Function>>,
    hooks_offset: Option<usize>,
    version: (c_int, c_int),
    /// By the program's ordinals.
    pub gpus: Vec<Option<&'static Device>>,
}

thread_local!(static CURRENT: RefCell<Current> = const { RefCell::new(Current::NONE) });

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
        let role = if tracer.is_forked.load(Relaxed) { Role::Plain } else { signature.role };
        let correlation_id =
            if let Role::Starts(work) = role { self.correlation_id(tracer, work) } else { 0 };
        let hooks: [Hook; 2] = if role == Role::Plain {
            if !operation.is_wanted() {
                return false;
            }
            operation.enter(&[]);
            [None, Some(leave_plain)]
        } else if correlation_id == UNRECORDED && !operation.is_wanted() && role != Role::Starts(Work::Graph)
        {
            CURRENT.with_borrow_mut(|call| call.id = UNRECORDED);
            BUSY.set(Busy::InCall);
            [None, Some(leave_unrecorded)]
        } else {
            // SAFETY: the arguments have this much room before the hooks.
            unsafe { data.add(ARGUMENTS_OFFSET).write_bytes(0, arguments::MAX_BYTES) };
            [Some(enter), Some(leave)]
        };
        // SAFETY: this is where HIP reads them.
        unsafe {
            data.cast::<u64>().write(correlation_id);
            data.add(hooks_offset).cast::<[Hook; 2]>().write(hooks);
        }
        true
    }

    fn correlation_id(&self, tracer: &Tracer, work: Work) -> u64 {
        match work {
            _ if tracer.records.wants(work) && control::is_recording() => tracer.pending.new_id(),
            Work::Kernel | Work::Graph if self.must_time(tracer, work) => tracer.pending.new_id() | DISCARDED,
            _ => UNRECORDED,
        }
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

unsafe extern "C" fn leave_unrecorded(_: u32, _: *mut u8) {
    CURRENT.with_borrow_mut(|call| call.id = 0);
    BUSY.set(Busy::No);
}

unsafe extern "C" fn enter(id: u32, data: *mut u8) {
    with_function(id, |tracer, function| {
        BUSY.set(Busy::InCall);
        let mut call = Current::NONE;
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
        let mut call = CURRENT.with_borrow_mut(|call| std::mem::replace(call, Current::NONE));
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
