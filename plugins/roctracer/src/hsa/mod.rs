//! ROCr's function table. Every HSA call, HIP's included, goes through it, so replacing an entry hooks one.

mod api;
pub mod code_objects;
mod copies;
pub mod dispatch_times;
pub mod handlers;
mod runtime;

pub use runtime::{Agent, Runtime};

use rocprof_rs_plugin_api::anyhow::ensure;
use rocprof_rs_plugin_api::{Result, Severity, guard, note};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

pub type Status = u32;
pub const SUCCESS: Status = 0;

/// Within a major version, ROCr only appends to a table.
const KNOWN_MAJOR_VERSION: u32 = 2;

/// The functions of one table, in its order. The manifest lists them, as the last thing in it.
fn function_names(table: &str) -> impl Iterator<Item = &'static str> {
    let list = include_str!("../../plugin.toml").rsplit("operations = [").next().unwrap_or_default();
    list.split('"').filter(move |name| name.starts_with("hsa_") && table_of(name) == table)
}

fn table_of(function: &str) -> &'static str {
    if function.starts_with("hsa_amd_") { "amd" } else { "core" }
}

#[repr(C)]
struct Header {
    major_version: u32,
    table_bytes: u32,
    step_and_padding: [u32; 2],
}

/// `HsaApiTable`.
#[repr(C)]
pub struct ApiTable {
    header: Header,
    core: *mut Header,
    amd: *mut Header,
}

struct Entries(Vec<(&'static str, &'static AtomicUsize)>);

static ENTRIES: OnceLock<Entries> = OnceLock::new();
static RUNTIME: OnceLock<Runtime> = OnceLock::new();
static IS_HOOKED: AtomicBool = AtomicBool::new(false);

/// The function that a hook has displaced.
struct Next<F>(AtomicUsize, std::marker::PhantomData<F>);

impl<F: Copy> Next<F> {
    const fn new() -> Self {
        Self(AtomicUsize::new(0), std::marker::PhantomData)
    }

    /// # Safety
    /// `F` must be the type of the function `name`.
    unsafe fn hook(&self, name: &str, hook: F) {
        if let Some(entry) = ENTRIES.get().and_then(|entries| entries.find(name)) {
            // SAFETY: `F` is a function pointer.
            self.displace(entry, unsafe { std::mem::transmute_copy(&hook) });
        }
    }

    fn displace(&self, entry: &AtomicUsize, hook: usize) {
        self.0.store(entry.load(SeqCst), SeqCst);
        entry.store(hook, SeqCst);
    }

    /// For the hook alone, which cannot be called before it is installed.
    fn get(&self) -> F {
        // SAFETY: `displace` stored a function of this type.
        unsafe { std::mem::transmute_copy(&self.0.load(SeqCst)) }
    }
}

impl Entries {
    unsafe fn of(table: &ApiTable) -> Result<Self> {
        let mut entries = Vec::new();
        for (header, name) in [(table.core, "core"), (table.amd, "amd")] {
            // SAFETY: each table starts with a header that gives its size, and lives as long as ROCr.
            let functions = unsafe {
                let version = (*header).major_version;
                ensure!(
                    version == KNOWN_MAJOR_VERSION,
                    "its function table has the unknown version {version}"
                );
                let count = ((*header).table_bytes as usize).saturating_sub(size_of::<Header>()) / 8;
                std::slice::from_raw_parts(header.add(1).cast::<AtomicUsize>(), count)
            };
            entries.extend(
                function_names(name).zip(functions).filter(|(_, function)| function.load(SeqCst) != 0),
            );
        }
        Ok(Self(entries))
    }

    fn find(&self, name: &str) -> Option<&'static AtomicUsize> {
        self.0.iter().find(|(other, _)| *other == name).map(|&(_, entry)| entry)
    }
}

/// HSA's own functions, without our hooks.
pub fn runtime() -> Option<&'static Runtime> {
    RUNTIME.get()
}

/// Hooks the table. With one that it does not know, it leaves HSA alone and says what that costs.
///
/// # Safety
/// `table` must be the one that ROCr gave to `OnLoad`.
pub unsafe fn attach(table: *mut ApiTable) -> Result<()> {
    ensure!(!table.is_null(), "HSA has not started");
    if IS_HOOKED.swap(true, SeqCst) {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    let known = unsafe { Entries::of(&*table) }.and_then(|entries| Ok((Runtime::new(&entries)?, entries)));
    match known {
        Ok((runtime, entries)) => {
            ENTRIES.get_or_init(|| entries);
            crate::devices::discover(RUNTIME.get_or_init(|| runtime));
            // SAFETY: that is the function's type.
            unsafe { NEXT_INIT.hook("hsa_init", init) };
            code_objects::hook();
            handlers::hook();
            trace_selected_domains();
        }
        Err(error) => note(
            Severity::Warning,
            &format!(
                "HSA calls, GPU properties and kernels' registers are missing, since this HSA runtime is \
                 not supported: {error}. Look for a newer rocprof-rs."
            ),
        ),
    }
    Ok(())
}

/// ROCr resets its table when it shuts down, and a program may start it again.
pub fn detach() {
    code_objects::forget_all();
    for flag in [&IS_HOOKED, &api::IS_HOOKED, &copies::IS_HOOKED] {
        flag.store(false, SeqCst);
    }
}

/// These domains are off by default, and cost nothing until they are selected.
pub fn trace_selected_domains() {
    if let Some(entries) = ENTRIES.get().filter(|_| IS_HOOKED.load(SeqCst)) {
        copies::hook_if_selected();
        api::hook_if_selected(entries);
    }
}

static NEXT_INIT: Next<unsafe extern "C" fn() -> Status> = Next::new();

/// Something else may have started HSA before the program loaded HIP, whose own start then comes here.
unsafe extern "C" fn init() -> Status {
    guard(|| crate::hip::attach().ok());
    // SAFETY: the call is passed on unchanged.
    unsafe { NEXT_INIT.get()() }
}
