//! The start of `exit`, which is the last moment at which the runtimes are certainly whole: the main
//! thread's thread-local destructors run before all exit handlers.

use crate::{HSA_TABLE, hip, libraries};
use rocprof_rs_plugin_api::{Severity, guard, note};
use std::sync::atomic::Ordering::SeqCst;

struct Watch;

impl Drop for Watch {
    fn drop(&mut self) {
        guard(|| {
            hip::exit_begins();
            if HSA_TABLE.load(SeqCst).is_null() {
                explain_absence();
            }
        });
    }
}

pub fn watch_main_thread() {
    thread_local!(static WATCH: Watch = const { Watch });
    // SAFETY: `gettid` has no preconditions.
    if unsafe { libc::syscall(libc::SYS_gettid) } as u32 == std::process::id() {
        WATCH.with(|_| ());
    }
}

fn hsa_is_running() -> bool {
    const VERSION_MAJOR: u32 = 0;
    let libraries = libraries::paths_of("libhsa-runtime64");
    libraries.iter().filter_map(|path| libraries::open_loaded(path)).any(|hsa| {
        type GetInfo = unsafe extern "C" fn(u32, *mut u16) -> u32;
        // SAFETY: that is the function's type. It fails if HSA has not been started.
        unsafe {
            libraries::function::<GetInfo>(&hsa, "hsa_system_get_info")
                .is_some_and(|get_info| get_info(VERSION_MAJOR, &mut 0) == 0)
        }
    })
}

/// A process that loads HIP and never starts it, as many helper processes do, has missed nothing.
fn explain_absence() {
    if hsa_is_running() {
        note(
            Severity::Warning,
            "No HIP call or GPU work of a process was recorded: its HSA runtime started without loading \
             rocprof-rs. Check that the program leaves HSA_TOOLS_LIB and HSA_TOOLS_ROCPROFILER_V1_TOOLS=1 in \
             its environment.",
        );
    } else if !libraries::paths_of(hip::LIBRARY).is_empty()
        && let Err(error) = crate::preflight::open_driver()
    {
        let text = format!("HIP was loaded, but there is no GPU to trace: {error}. See `rocprof-rs doctor`.");
        note(Severity::Warning, &text);
    }
}
