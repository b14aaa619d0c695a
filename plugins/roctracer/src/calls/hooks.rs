//! The domain `hip_api`: HIP's functions, and the hooks around each call.

use super::arguments;
use super::callback::{BUSY, Busy, while_busy};
use super::current::{Context, Current};
use super::signatures::{Role, Signature, Work};
use super::{TRACER, Tracer};
use crate::runtime::devices::{self, Device};
use crate::sync::is_forked;
use rocprof_rs_plugin_api::{Field, Key, Kind, Operation, Severity, control, guard, note};
use std::cell::RefCell;
use std::ffi::c_int;

/// Ids are dense but for a few retired ones, and the highest is below 600.
const MAX_ID: u32 = 2048;
const ARGUMENTS_OFFSET: usize = 16;
const ADVICE: &str = "Finished work is collected every 10 ms, so a process that is killed or crashes also lacks \
    the times of what ended in its last moment.";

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
    pub version: [c_int; 2],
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
        let (mut version, mut device_count) = ([0; 3], 0);
        let probed =
            while_busy(Busy::Probing(None), || (version, device_count) = (hip.version(), hip.device_count()));
        let [major, minor, patch] = version;
        let version = [major, minor];
        let hooks_offset = match probed {
            Busy::Probing(Some(offset)) => Some(offset as usize),
            // Some builds spread the code over several functions. For these releases the headers tell.
            _ if ([6, 0]..=[7, 2]).contains(&version) => Some(1536),
            _ => None,
        };
        rocprof_rs_plugin_api::tracing::debug!(
            ?version,
            ?hooks_offset,
            read_from_code = probed != Busy::Probing(None)
        );
        if hooks_offset.is_none() {
            let text = format!(
                "The tracer interface of HIP {major}.{minor} has an unknown layout. HIP calls are recorded as \
                 instants, without length or arguments, and GPU work has no stream. Look for a newer rocprof-rs."
            );
            note(Severity::Warning, &text);
        }
        let (mut gpus, mut functions) = (Vec::new(), Vec::new());
        let runtime = format!("HIP {major}.{minor}.{patch} ({})", hip.path.display());
        while_busy(Busy::OwnCalls, || {
            for ordinal in 0..device_count {
                let (bus_id, uuid) = hip.identity(ordinal);
                gpus.push(
                    devices::identify(&bus_id, &uuid, &gpus)
                        .inspect(|gpu| gpu.label(ordinal as u32, &runtime)),
                );
            }
            functions.extend((0..MAX_ID).map(|id| hip.api_name(id).map(Function::define)));
        });
        crate::exit::register_handler(); // again, since HIP has registered more destructors while starting
        Self { functions, hooks_offset, version, gpus }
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
        let has_role = match signature.role {
            _ if is_forked() => false,
            Role::Plain => false,
            // The wait for a graph's handlers is needed while nothing is recorded too, and so is each capture.
            Role::Starts(work) if work != Work::Graph => {
                control::is_recording() || tracer.graphs.is_capturing() || operation.is_wanted()
            }
            _ => true,
        };
        // Thread-local storage is slow in a library, so a call that is declined anyway does not look at it.
        if !(has_role || operation.is_wanted()) || BUSY.get() != Busy::No {
            return false;
        }
        let hooks: [Hook; 2] = if has_role {
            // SAFETY: the arguments have this much room before the hooks.
            unsafe { data.add(ARGUMENTS_OFFSET).write_bytes(0, arguments::MAX_BYTES) };
            [Some(enter), Some(leave)]
        } else {
            operation.enter(&[]);
            [None, Some(leave_plain)]
        };
        // SAFETY: this is where HIP reads them, and the id that it gives its commands.
        unsafe {
            data.cast::<u64>().write(0);
            data.add(hooks_offset).cast::<[Hook; 2]>().write(hooks);
        }
        true
    }
}

#[inline(always)]
fn with_function(id: u32, action: impl FnOnce(Context)) {
    guard(|| {
        let tracer = TRACER.get()?;
        let api = tracer.api.get()?;
        action(Context { tracer, api, function: api.function(id)? });
        Some(())
    });
}

unsafe extern "C" fn leave_plain(id: u32, _: *mut u8) {
    with_function(id, |context| context.function.operation.leave(&[]));
}

unsafe extern "C" fn enter(id: u32, data: *mut u8) {
    with_function(id, |context| {
        BUSY.set(Busy::InCall);
        CURRENT.with_borrow_mut(|call| {
            *call = Current::NONE;
            // SAFETY: HIP has just filled in the arguments.
            unsafe { call.arguments.read(data.add(ARGUMENTS_OFFSET), context.function.signature.parameters) };
            call.enter(context);
        });
    });
}

unsafe extern "C" fn leave(id: u32, _: *mut u8) {
    with_function(id, |context| {
        CURRENT.with_borrow_mut(|call| call.leave(context));
        BUSY.set(Busy::No);
    });
}
