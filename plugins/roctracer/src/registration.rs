//! Gets below rocprofiler-sdk.
//!
//! Each of AMD's runtimes hands its function table to the register library, which gives it to the SDK, before
//! ROCr loads any other tool. This library is preloaded and stands in front of that call, so that the SDK's copy
//! of HSA's table has our lower hooks in it.

use crate::runtime::{ApiTable, libraries, table};
use crate::{Roctracer, queues};
use rocprof_rs_plugin_api::{Registered, guard};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

type Register =
    unsafe extern "C" fn(*const c_char, *const c_void, u32, *const *mut ApiTable, u64, u64) -> c_int;

const NAME: &CStr = c"rocprofiler_register_library_api_table";
/// What the register library returns when there is no tool.
const NO_TOOLS: c_int = 1;

static IS_PROFILED: AtomicBool = AtomicBool::new(false);

pub fn mark_as_profiled() {
    IS_PROFILED.store(true, SeqCst);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_register_library_api_table(
    runtime: *const c_char,
    import: *const c_void,
    version: u32,
    tables: *const *mut ApiTable,
    count: u64,
    identifier: u64,
) -> c_int {
    // SAFETY: the name is a C string, and ROCr gives its own table first.
    guard(|| unsafe {
        if !runtime.is_null() && CStr::from_ptr(runtime) == c"hsa" && count > 0 {
            Roctracer::with(|_| ()); // starts the host, if a constructor has come here before its own
            if IS_PROFILED.load(SeqCst) && table::learn(&**tables).is_ok() {
                queues::install_lower_hooks();
            }
        }
    });
    // SAFETY: that is the function's type, and the call is passed on unchanged.
    unsafe {
        match real_function() {
            Some(register) => register(runtime, import, version, tables, count, identifier),
            None => NO_TOOLS,
        }
    }
}

/// A runtime that Python has opened is outside the global scope, and so is its register library.
unsafe fn real_function() -> Option<Register> {
    // SAFETY: the name is a C string, and that is the function's type. Its caller keeps its library loaded.
    unsafe {
        std::mem::transmute::<*mut c_void, Option<Register>>(libc::dlsym(libc::RTLD_NEXT, NAME.as_ptr()))
            .or_else(|| {
                let library =
                    libraries::open_loaded(libraries::paths_of("librocprofiler-register").first()?)?;
                libraries::function(&library, NAME.to_str().ok()?)
            })
    }
}
