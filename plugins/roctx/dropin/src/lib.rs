//! A `libroctx64.so.4` for machines without ROCm. It keeps levels and ids; a profiler does the rest.

#[path = "../../src/unprofiled.rs"]
mod unprofiled;

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null;
use unprofiled::{Call, Tracer, tell_tracer};

/// rustc cannot give a symbol a version, so each export is a versioned jump to a private function.
macro_rules! exports {
    ($(fn $name:ident($($argument:tt: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[allow(non_snake_case)]
        extern "C" fn $name($($argument: $type),*) $(-> $result)? $body

        std::arch::global_asm!(
            concat!(".globl ", stringify!($name)),
            concat!(".type ", stringify!($name), ",@function"),
            concat!(".symver ", stringify!($name), ",", stringify!($name), "@@@ROCTX_4.1"),
            concat!(stringify!($name), ": jmp {}"),
            sym $name,
        );
    )*};
}

exports! {
    fn roctxMarkA(message: *const c_char) {
        tell_tracer(Call::Mark, message, 0);
    }
    fn roctxRangePushA(message: *const c_char) -> c_int {
        tell_tracer(Call::Push, message, 0);
        unprofiled::push()
    }
    fn roctxRangePop() -> c_int {
        tell_tracer(Call::Pop, null(), 0);
        unprofiled::pop()
    }
    fn roctxRangeStartA(message: *const c_char) -> u64 {
        let id = unprofiled::next_id();
        tell_tracer(Call::Start, message, id);
        id
    }
    fn roctxRangeStop(id: u64) {
        tell_tracer(Call::Stop, null(), id);
    }
    fn roctx_version_major() -> u32 { unprofiled::VERSION_MAJOR }
    fn roctx_version_minor() -> u32 { unprofiled::VERSION_MINOR }
    fn roctxRegisterTracerCallback(tracer: Tracer) {
        unprofiled::set_tracer(tracer);
    }
    fn roctxGetThreadId(target: *mut u64) -> c_int {
        // SAFETY: that is the function's contract.
        unsafe { unprofiled::store_thread_id(target) }
    }
    fn roctxProfilerPause(_: u64) -> c_int { 0 }
    fn roctxProfilerResume(_: u64) -> c_int { 0 }
    fn roctxNameOsThread(_: *const c_char) -> c_int { 0 }
    fn roctxNameHsaAgent(_: *const c_char, _: *const c_void) -> c_int { 0 }
    fn roctxNameHipDevice(_: *const c_char, _: c_int) -> c_int { 0 }
    fn roctxNameHipStream(_: *const c_char, _: *const c_void) -> c_int { 0 }
}
