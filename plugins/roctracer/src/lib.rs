//! Traces AMD's runtimes: kernels and copies from HSA's queues, and the calls of HIP and HSA.
//!
//! ROCr calls [`OnLoad`] as it starts, however late the program loaded it. From there the plugin hooks HSA's
//! function table and takes HIP's tracer callback. It links with no part of ROCm and loads none: it uses the copy
//! that the program brought.
//!
//! Imports go one way: `calls`, then `queues`, then `work`, then `runtime`.

mod calls;
mod exit;
mod options;
mod preflight;
mod queues;
mod registration;
mod runtime;
mod self_test;
mod sync;
mod timer;
mod work;

use options::Options;
use rocprof_rs_plugin_api::anyhow::ensure;
use rocprof_rs_plugin_api::{Component, Registered, Result, Severity, control, export_plugin, guard, note};
use runtime::{ApiTable, Next, Status, code_objects, devices, handlers, table};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};
use std::time::Duration;

export_plugin!("plugin.toml", component: Roctracer, preflight: preflight::Checks);

/// How long a flush waits for work that is still running.
const FLUSH_GRACE: Duration = Duration::from_millis(250);

/// What ROCr gave to [`OnLoad`]; null until then.
static HSA_TABLE: AtomicPtr<ApiTable> = AtomicPtr::new(std::ptr::null_mut());
/// Whether HSA is running with our hooks.
static IS_HOOKED: AtomicBool = AtomicBool::new(false);

struct Roctracer;

impl Component for Roctracer {
    const NAME: &'static str = "roctracer";
    const DEFERRED: bool = true;

    fn preinit() -> Result<()> {
        registration::mark_as_profiled();
        exit::watch_main_thread();
        Ok(())
    }

    fn setup() -> Result<Self> {
        ensure!(!HSA_TABLE.load(SeqCst).is_null(), "HSA has not started");
        control::follow_session();
        Ok(Self)
    }

    fn backend(&self) -> *mut c_void {
        HSA_TABLE.load(SeqCst).cast()
    }

    fn start(&self) -> Result<()> {
        if IS_HOOKED.load(SeqCst) {
            calls::hsa::hook_if_selected();
        }
        calls::recording_starts();
        Ok(())
    }

    /// The thread that stops the recording is not held up: work that it has launched is accepted when it ends.
    fn flush(&self) -> Result<()> {
        queues::drain(if control::is_recording() { FLUSH_GRACE } else { Duration::ZERO });
        Ok(())
    }

    fn shutdown(&self) -> Result<()> {
        exit::wait_for_work();
        Ok(())
    }

    fn forked(&self) -> Result<()> {
        sync::mark_as_forked();
        Ok(())
    }
}

/// Lets ROCr find this library even if the program has replaced `HSA_TOOLS_LIB`.
#[unsafe(no_mangle)]
static HSA_AMD_TOOL_PRIORITY: u32 = 1000;

/// Called by `hsa_init`, which must not be made to wait for HIP: HIP is waiting for it.
#[unsafe(no_mangle)]
#[allow(non_snake_case)]
extern "C" fn OnLoad(table: *mut ApiTable, _version: u64, _failures: u64, _names: *const c_void) -> bool {
    guard(|| {
        HSA_TABLE.store(table, SeqCst);
        // Other plugins' setup hooks come first, so the gate is above them, and knows what they subscribe to.
        if !preflight::is_diagnosing() && Roctracer::set_up() && !IS_HOOKED.swap(true, SeqCst) {
            // SAFETY: this is ROCr's table, which it has reset if HSA was shut down meanwhile.
            if let Err(error) = unsafe { hook_hsa(&*table) } {
                let text = format!(
                    "Kernels, copies and HSA calls are missing, since this HSA runtime cannot be traced: {error:#}. \
                     Look for a newer rocprof-rs."
                );
                note(Severity::Warning, &text);
            }
            calls::attach();
            exit::register_handler();
        }
    });
    true // otherwise ROCr would unload the library
}

unsafe fn hook_hsa(table: &ApiTable) -> Result<()> {
    // SAFETY: the caller has ROCr's table.
    unsafe { table::learn(table) }?;
    devices::discover(runtime::snapshot()?);
    // There is no gate without the thread that lets stalled packets go.
    timer::start(|| {
        calls::check_slot();
        queues::tend()
    })?;
    // SAFETY: each hook has the type of its function.
    unsafe {
        NEXT_INIT.hook("hsa_init", init);
        NEXT_SHUT_DOWN.hook("hsa_shut_down", shut_down);
    }
    code_objects::hook();
    handlers::hook();
    queues::install(&Options::read()?)?;
    calls::hsa::hook_if_selected();
    Ok(())
}

#[unsafe(no_mangle)]
#[allow(non_snake_case)]
extern "C" fn OnUnload() {
    if IS_HOOKED.swap(false, SeqCst) && !sync::is_forked() {
        queues::uninstall();
        code_objects::forget_all();
        calls::hsa::forget_hooks();
    }
}

static NEXT_INIT: Next<unsafe extern "C" fn() -> Status> = Next::new();
static NEXT_SHUT_DOWN: Next<unsafe extern "C" fn() -> Status> = Next::new();

/// Something else may have started HSA before the program loaded HIP, whose own start then comes here.
unsafe extern "C" fn init() -> Status {
    guard(calls::attach);
    // SAFETY: the call is passed on unchanged.
    unsafe { NEXT_INIT.get()() }
}

unsafe extern "C" fn shut_down() -> Status {
    guard(queues::settle);
    // SAFETY: the call is passed on unchanged.
    unsafe { NEXT_SHUT_DOWN.get()() }
}
