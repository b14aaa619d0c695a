//! Starts the host in a profiled process: from a constructor, or earlier if a preloaded plugin is called first.
//!
//! Starting at once, rather than at the first event, keeps `dlopen` and `malloc` out of signal handlers.

mod allocator;
mod environment;
mod exec;
mod loader;
mod next;
mod rank;
mod room;
mod seccomp;
mod spawn_actions;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

#[unsafe(no_mangle)]
extern "C" fn rocprof_rs_start_host_1() {
    rocprof_rs_host::start_in_program();
}

extern "C" fn construct() {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    if HAS_RUN.swap(true, Relaxed) {
        return;
    }
    rocprof_rs_host::find_sanitizer();
    // SAFETY: the program has not begun.
    unsafe { environment::take_back_additions() };
    exec::find_next_functions();
    loader::find_next_functions();
    rank::find_next_functions();
    seccomp::find_next_functions();
    rocprof_rs_host::start_in_program();
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = construct;
