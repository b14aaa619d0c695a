//! The functions of both ROCTx libraries. Their callers pass null or a C string for every message and name.

use crate::unprofiled::{self, Call, Tracer};
use crate::{Roctx, other_tools};
use rocprof_rs_plugin_api::{Key, Registered, Track, TrackSpec, control, label_tracks};
use std::ffi::{CStr, c_char, c_int, c_void};

/// A message, borrowed for the call.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Text(pub *const c_char);

impl Text {
    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        // SAFETY: only the program makes a `Text`, by calling ROCTx, whose contract this is.
        if self.0.is_null() { &[] } else { unsafe { CStr::from_ptr(self.0) }.to_bytes() }
    }
}

/// Exports functions, and lists them for look-ups by name.
macro_rules! exports {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {
        $(#[unsafe(no_mangle)] extern "C" fn $name($($argument: $type),*) $(-> $result)? $body)*

        pub fn address_of(name: &CStr) -> Option<*mut c_void> {
            [$((stringify!($name), $name as *mut c_void)),*]
                .into_iter()
                .find_map(|(known, address)| (known.as_bytes() == name.to_bytes()).then_some(address))
        }
    };
}

/// Passes a call of the new library on to its next implementation, whose result does not matter.
macro_rules! pass_on {
    ($name:literal, $($argument:ident: $type:ty),*) => {
        // SAFETY: the function of that name has these arguments.
        unsafe { other_tools::pass_on($name, |next: extern "C" fn($($type),*) -> c_int| _ = next($($argument),*)) }
    };
}

#[inline(always)]
fn record<R>(call: Call, message: Text, id: u64, emit: impl FnOnce(&Roctx) -> R) -> Option<R> {
    if other_tools::tell(call, message, id) { Roctx::with(emit) } else { None }
}

fn status(has_succeeded: Option<bool>) -> c_int {
    if has_succeeded == Some(false) { -1 } else { 0 }
}

fn set_paused(thread: u64, switch: fn(Option<u32>) -> bool) -> c_int {
    status(Roctx::with(|_| {
        u32::try_from(thread).is_ok_and(|thread| switch(Some(thread).filter(|&id| id != 0)))
    }))
}

fn label(key: Key, value: Option<u64>, name: Text) -> c_int {
    let value = value.filter(|_| !name.0.is_null());
    status(Roctx::with(|_| value.map(|value| label_tracks(key, value, name.bytes())).is_some()))
}

exports! {
    fn roctxMarkA(message: Text) {
        record(Call::Mark, message, 0, |roctx| {
            if roctx.mark.is_wanted() {
                roctx.mark.event().text(message.bytes()).instant();
            }
        });
    }

    fn roctxRangePushA(message: Text) -> c_int {
        record(Call::Push, message, 0, |roctx| roctx.push.push(message.bytes()) as c_int).unwrap_or_else(unprofiled::push)
    }

    fn roctxRangePop() -> c_int {
        let pop = |roctx: &Roctx| roctx.push.pop().map_or(-1, |level| level as c_int);
        record(Call::Pop, Text(std::ptr::null()), 0, pop).unwrap_or_else(unprofiled::pop)
    }

    fn roctxRangeStartA(message: Text) -> u64 {
        let id = other_tools::range_id(message);
        record(Call::Start, message, id, |roctx| roctx.start.event().text(message.bytes()).start(id));
        id
    }

    fn roctxRangeStop(id: u64) {
        record(Call::Stop, Text(std::ptr::null()), id, |roctx| roctx.start.event().stop(id));
    }

    fn roctx_version_major() -> u32 {
        unprofiled::VERSION_MAJOR
    }

    fn roctx_version_minor() -> u32 {
        unprofiled::VERSION_MINOR
    }

    fn roctxRegisterTracerCallback(tracer: Tracer) {
        other_tools::set_tracer(tracer);
    }

    fn roctxGetThreadId(target: *mut u64) -> c_int {
        // SAFETY: that is the function's contract.
        unsafe { unprofiled::store_thread_id(target) }
    }

    fn roctxProfilerPause(thread: u64) -> c_int {
        pass_on!(c"roctxProfilerPause", thread: u64);
        set_paused(thread, control::pause)
    }

    fn roctxProfilerResume(thread: u64) -> c_int {
        pass_on!(c"roctxProfilerResume", thread: u64);
        set_paused(thread, control::resume)
    }

    fn roctxNameOsThread(name: Text) -> c_int {
        pass_on!(c"roctxNameOsThread", name: Text);
        let thread = TrackSpec::thread(Track::CURRENT, unprofiled::thread_id() as u32);
        status(Roctx::with(|_| !name.0.is_null() && thread.named(name.bytes()).define() != Track::CURRENT))
    }

    fn roctxNameHsaAgent(name: Text, agent: Option<&u64>) -> c_int {
        pass_on!(c"roctxNameHsaAgent", name: Text, agent: Option<&u64>);
        label(Key::AGENT, agent.copied(), name)
    }

    fn roctxNameHipDevice(name: Text, ordinal: c_int) -> c_int {
        pass_on!(c"roctxNameHipDevice", name: Text, ordinal: c_int);
        label(Key::DEVICE_ORDINAL, ordinal.try_into().ok(), name)
    }

    fn roctxNameHipStream(name: Text, stream: usize) -> c_int {
        pass_on!(c"roctxNameHipStream", name: Text, stream: usize);
        label(Key::STREAM, Some(stream as u64), name)
    }
}
