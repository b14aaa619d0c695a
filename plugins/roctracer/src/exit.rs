//! The end of the process: waiting for its last work, and explaining why it had none.

use crate::options::Options;
use crate::runtime::handlers::Outstanding;
use crate::runtime::{HIP_LIBRARY, HSA_LIBRARY, libraries};
use crate::sync::is_forked;
use crate::{HSA_TABLE, queues};
use rocprof_rs_plugin_api::{Severity, guard, note};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

/// HIP's handlers of finished work return within microseconds, unless the machine is busy.
const LONGEST_HANDLER: Duration = Duration::from_millis(100);

/// Handlers run in reverse order, so this one comes before whatever the runtimes have registered so far.
pub fn register_handler() {
    extern "C" fn handler() {
        guard(wait_for_work);
    }
    // SAFETY: the host never unloads a plugin.
    unsafe { libc::atexit(handler) };
}

/// It is called several times as the process exits, since destructors launch work too. Once a wait has been in
/// vain, it is not repeated.
pub fn wait_for_work() {
    static WAITS_FOR_GPU: AtomicBool = AtomicBool::new(true);
    static WAITS_FOR_HANDLERS: AtomicBool = AtomicBool::new(true);
    if is_forked() {
        return;
    }
    let limit = Duration::from_nanos(Options::read().map_or(0, |options| options.exit_timeout));
    if !WAITS_FOR_GPU.load(SeqCst) {
        queues::drain(Duration::ZERO);
    } else if !queues::drain(limit) {
        WAITS_FOR_GPU.store(false, SeqCst);
        let text = format!(
            "The GPU was still busy {limit:?} after the program began to exit, so its last work is missing. If it \
             was not hung, raise plugins.roctracer.exit_timeout."
        );
        note(Severity::Warning, &text);
    }
    if WAITS_FOR_HANDLERS.load(SeqCst) && !libraries::paths_of(HIP_LIBRARY).is_empty() {
        WAITS_FOR_HANDLERS.store(Outstanding::in_all().wait(LONGEST_HANDLER), SeqCst);
    }
}

/// The main thread's thread-local destructors run before all exit handlers, which makes this the last moment at
/// which the runtimes are certainly whole.
struct Watch;

impl Drop for Watch {
    fn drop(&mut self) {
        guard(|| if HSA_TABLE.load(SeqCst).is_null() { explain_absence() } else { wait_for_work() });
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
    let libraries = libraries::paths_of(HSA_LIBRARY);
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
    } else if !libraries::paths_of(HIP_LIBRARY).is_empty()
        && let Err(error) = crate::preflight::open_driver()
    {
        let text = format!("HIP was loaded, but there is no GPU to trace: {error}. See `rocprof-rs doctor`.");
        note(Severity::Warning, &text);
    }
}
