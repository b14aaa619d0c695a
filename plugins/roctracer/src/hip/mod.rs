//! HIP's tracer callback: API calls on the calling thread, and device records on a thread of the runtime.

mod arguments;
mod callback;
mod calls;
mod courier;
mod current;
mod graph_times;
mod kernels;
mod layout;
mod library;
mod memory;
mod pending;
mod records;
mod ring;
mod signatures;
mod slot;
mod streams;

use crate::kernel_filter::KernelFilter;
use crate::{Options, libraries, lock};
use library::{Handle, Library};
use rocprof_rs_plugin_api::anyhow::Context;
use rocprof_rs_plugin_api::{Result, Severity, control, guard, note};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

/// How the name of HIP's file starts.
pub const LIBRARY: &str = "libamdhip64";

struct Tracer {
    library: Library,
    slot: slot::Slot,
    /// What can only be learned once HIP has started.
    api: OnceLock<calls::Api>,
    streams: streams::Streams,
    pending: pending::Pending,
    records: records::Records,
    kernels: kernels::Kernels,
    memory: memory::Memory,
    /// How many device records a replay of each graph gives at least.
    graph_sizes: Mutex<foldhash::HashMap<Handle, u32>>,
    has_timed_a_graph: AtomicBool,
    courier: courier::Courier,
    /// A forked child cannot use its parent's GPU, and may have inherited our locks in any state.
    is_forked: AtomicBool,
}

static TRACER: OnceLock<Tracer> = OnceLock::new();

/// Takes the callback of the HIP that the program has loaded, if any. It makes no HIP call.
pub fn attach() -> Result<()> {
    static ATTACHING: Mutex<()> = Mutex::new(());
    let paths = libraries::paths_of(LIBRARY);
    let Some(path) = paths.first() else { return Ok(()) };
    if paths.len() > 1 {
        let text = format!(
            "The program has loaded {} copies of HIP, and only {} is traced. Make it use one.",
            paths.len(),
            path.display()
        );
        note(Severity::Warning, &text);
    }
    if TRACER.get().is_some() {
        return Ok(());
    }
    let library = Library::open(path).with_context(|| format!("cannot trace {}", path.display()));
    let library = library.inspect_err(|error| note(Severity::Error, &format!("{error:#}")))?;
    let _attaching = lock(&ATTACHING);
    if TRACER.get().is_none() {
        let tracer = Tracer::new(library, &Options::read()?)?;
        let tracer = TRACER.get_or_init(|| tracer);
        tracer.slot.take(&tracer.library);
        tracer.courier.start(tracer)?;
        finish_at_exit();
    }
    Ok(())
}

impl Tracer {
    fn new(library: Library, options: &Options) -> Result<Self> {
        Ok(Self {
            slot: slot::Slot::find(&library),
            library,
            api: OnceLock::new(),
            streams: Default::default(),
            pending: Default::default(),
            records: records::Records::new(),
            kernels: kernels::Kernels::new(KernelFilter::new(options)?),
            memory: memory::Memory::new(),
            graph_sizes: Default::default(),
            courier: courier::Courier::new(Duration::from_nanos(options.exit_timeout)),
            has_timed_a_graph: AtomicBool::new(false),
            is_forked: AtomicBool::new(false),
        })
    }
}

/// Handlers run in reverse order, so this one comes before whatever HIP has registered so far.
fn finish_at_exit() {
    extern "C" fn handler() {
        guard(finish);
    }
    // SAFETY: the host never unloads a plugin.
    unsafe { libc::atexit(handler) };
}

fn own_tracer() -> Option<&'static Tracer> {
    TRACER.get().filter(|tracer| !tracer.is_forked.load(Relaxed))
}

fn courier() -> Option<&'static courier::Courier> {
    own_tracer().map(|tracer| &tracer.courier)
}

pub fn recording_starts() {
    own_tracer().inspect(|tracer| tracer.memory.restate());
}

/// Fetches the records of the work that is done. A thread that feeds the GPU is not held up when it stops
/// the recording: those records are still accepted when they come.
pub fn flush() {
    if control::is_recording() || !current::has_started_work() {
        own_tracer().filter(|tracer| !tracer.pending.is_empty()).inspect(|tracer| tracer.courier.flush());
    }
}

/// Waits for the work that is still running too, and then leaves HIP alone.
pub fn finish() {
    courier().inspect(|courier| courier.finish());
}

/// From now on HIP may be tearing itself down, so nothing calls it unasked.
pub fn exit_begins() {
    courier().inspect(|courier| courier.stop_rounds());
}

/// HSA has shut down, so HIP has too.
pub fn close() {
    courier().inspect(|courier| courier.close());
}

pub fn forked() {
    TRACER.get().inspect(|tracer| tracer.is_forked.store(true, Relaxed));
}

/// The GPU that the program knows as device 0.
pub fn first_gpu() -> Option<&'static crate::devices::Device> {
    *TRACER.get()?.api.get()?.gpus.first()?
}
