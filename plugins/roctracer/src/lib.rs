//! Traces HIP and HSA: calls, kernels, copies and device memory.
//!
//! ROCr calls [`OnLoad`] inside HIP's first call, however late the program loaded HIP. From there the plugin
//! hooks HSA's function table (`hsa`) and takes HIP's tracer callback (`hip`). It links with no part of ROCm
//! and loads none: it uses the copy that the program brought.

mod devices;
mod exit;
mod hip;
mod hsa;
mod kernel_filter;
mod libraries;
mod preflight;
mod self_test;

use rocprof_rs_plugin_api::{Component, Registered, Result, control, export_plugin, guard, options};
use serde::Deserialize;
use std::ffi::c_void;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

export_plugin!("plugin.toml", component: Roctracer, preflight: preflight::Checks);

#[derive(Deserialize)]
struct Options {
    kernel_include_regex: Option<String>,
    kernel_exclude_regex: Option<String>,
    kernel_iteration_range: Vec<String>,
    hsa_core_only: bool,
    hsa_amd_only: bool,
    /// Nanoseconds.
    exit_timeout: u64,
}

/// What ROCr gave to [`OnLoad`]; null until then.
static HSA_TABLE: AtomicPtr<hsa::ApiTable> = AtomicPtr::new(std::ptr::null_mut());

struct Roctracer;

impl Component for Roctracer {
    const NAME: &'static str = "roctracer";
    const DEFERRED: bool = true;

    fn preinit() -> Result<()> {
        exit::watch_main_thread();
        Ok(())
    }

    fn setup() -> Result<Self> {
        // SAFETY: only `OnLoad` sets up, once it has stored ROCr's table.
        unsafe { hsa::attach(HSA_TABLE.load(SeqCst))? };
        hip::attach()?;
        control::follow_session();
        Ok(Self)
    }

    fn backend(&self) -> *mut c_void {
        HSA_TABLE.load(SeqCst).cast()
    }

    fn start(&self) -> Result<()> {
        hsa::trace_selected_domains();
        hip::recording_starts();
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        hip::flush();
        Ok(())
    }

    fn shutdown(&self) -> Result<()> {
        hip::finish();
        Ok(())
    }

    fn forked(&self) -> Result<()> {
        hip::forked();
        Ok(())
    }
}

/// Lets ROCr find this library even if the program has replaced `HSA_TOOLS_LIB`.
#[unsafe(no_mangle)]
static HSA_AMD_TOOL_PRIORITY: u32 = 1000;

/// Called by `hsa_init`, which must not be made to wait for HIP: HIP is waiting for it.
#[unsafe(no_mangle)]
#[allow(non_snake_case)]
extern "C" fn OnLoad(
    table: *mut hsa::ApiTable,
    _version: u64,
    _failures: u64,
    _names: *const c_void,
) -> bool {
    guard(|| {
        HSA_TABLE.store(table, SeqCst);
        if preflight::is_diagnosing() {
            return;
        }
        if Roctracer::with(|_| ()).is_some() {
            // SAFETY: this is ROCr's table, which it has reset if HSA was shut down meanwhile.
            unsafe { hsa::attach(table) }.ok();
            hip::attach().ok();
        } else {
            Roctracer::set_up();
        }
    });
    true // otherwise ROCr would unload the library
}

#[unsafe(no_mangle)]
#[allow(non_snake_case)]
extern "C" fn OnUnload() {
    guard(|| {
        hip::close();
        hsa::detach();
    });
}

impl Options {
    fn read() -> Result<Self> {
        options()
    }
}

/// A panic switches the whole plugin off, so a poisoned lock needs no care of its own.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Polls until the condition holds or `limit` has passed, and returns whether it holds.
fn wait_until(limit: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let mut start = None;
    while !holds() {
        let waited = start.get_or_insert_with(Instant::now).elapsed();
        if waited > limit {
            return false;
        }
        let pause = (waited / 8).clamp(Duration::from_micros(50), Duration::from_millis(2));
        // Unlike a sleep, this is no point at which the program's thread can be cancelled.
        drop(Condvar::new().wait_timeout(lock(&Mutex::new(())), pause));
    }
    true
}
