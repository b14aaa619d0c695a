//! The calls of HIP, through its tracer callback, and of HSA, through its table.

mod arguments;
mod callback;
mod current;
mod graphs;
mod hooks;
pub mod hsa;
mod layout;
mod library;
mod memory;
mod signatures;
mod slot;
mod streams;
mod submitting;

pub use library::split_version;

use crate::runtime::devices::Device;
use crate::runtime::{HIP_LIBRARY, libraries};
use crate::sync::{is_forked, lock};
use library::Library;
use rocprof_rs_plugin_api::{Severity, guard, note};
use std::sync::{Mutex, OnceLock};

struct Tracer {
    library: Library,
    slot: slot::Slot,
    /// What can only be learned once HIP has started.
    api: OnceLock<hooks::Api>,
    streams: streams::Streams,
    graphs: graphs::Graphs,
    memory: memory::Memory,
    /// Otherwise HIP hands its work to a thread of its own, and a call is not seen to submit any.
    submits_in_calls: bool,
}

static TRACER: OnceLock<Tracer> = OnceLock::new();

/// Takes the callback of the HIP that the program has loaded, if any. It makes no HIP call.
pub fn attach() {
    static ATTACHING: Mutex<()> = Mutex::new(());
    let paths = libraries::paths_of(HIP_LIBRARY);
    let Some(path) = paths.first() else { return };
    if paths.len() > 1 {
        let text = format!(
            "The program has loaded {} copies of HIP, and only the calls of {} are traced. Make it use one.",
            paths.len(),
            path.display()
        );
        note(Severity::Warning, &text);
    }
    if TRACER.get().is_some() {
        return;
    }
    let library = match Library::open(path) {
        Ok(library) => library,
        Err(error) => return note(Severity::Error, &format!("cannot trace {}: {error:#}", path.display())),
    };
    let _attaching = lock(&ATTACHING);
    if TRACER.get().is_none() {
        // Until the tracer is set, the callback declines all calls.
        let slot = slot::Slot::find(&library);
        slot.take(&library);
        TRACER.get_or_init(|| Tracer {
            slot,
            library,
            api: OnceLock::new(),
            streams: Default::default(),
            graphs: Default::default(),
            memory: memory::Memory::new(),
            submits_in_calls: std::env::var_os("AMD_DIRECT_DISPATCH").is_none_or(|value| value != "0"),
        });
    }
}

fn own_tracer() -> Option<&'static Tracer> {
    TRACER.get().filter(|_| !is_forked())
}

pub fn recording_starts() {
    if let Some(tracer) = own_tracer() {
        tracer.memory.restate();
        tracer.streams.forget_launches();
    }
}

/// For the timer. After a panic it gives the slot up: a tracer that no longer waits for graphs would crash HIP.
pub fn check_slot() {
    let Some(Tracer { slot, library, streams, graphs, .. }) = own_tracer() else { return };
    match guard(|| slot.check(library)) {
        Some(false) => {}
        Some(true) => {
            streams.forget_all();
            graphs.forget_all();
        }
        None => slot.release(library),
    }
}

/// The GPU that the program knows as device 0.
pub fn first_gpu() -> Option<&'static Device> {
    *TRACER.get()?.api.get()?.gpus.first()?
}
