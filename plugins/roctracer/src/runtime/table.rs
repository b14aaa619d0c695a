//! ROCr's function table. Every HSA call, HIP's included, goes through it, so replacing an entry hooks one.

use rocprof_rs_plugin_api::Result;
use rocprof_rs_plugin_api::anyhow::ensure;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, SeqCst};

pub type Status = u32;
pub const SUCCESS: Status = 0;

/// Within a major version, ROCr only appends to a table.
const KNOWN_MAJOR_VERSION: u32 = 2;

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

pub struct Entry {
    pub name: &'static str,
    place: &'static AtomicUsize,
    /// The function that it had when we first saw it.
    pub original: usize,
}

impl Entry {
    pub fn get(&self) -> usize {
        self.place.load(SeqCst)
    }
}

static ENTRIES: OnceLock<Vec<Entry>> = OnceLock::new();

/// The functions of one table, in its order. The manifest lists them, as the last thing in it.
fn function_names(table: &str) -> impl Iterator<Item = &'static str> {
    let list = include_str!("../../plugin.toml").rsplit("operations = [").next().unwrap_or_default();
    list.split('"').filter(move |name| name.starts_with("hsa_") && table_of(name) == table)
}

pub fn table_of(function: &str) -> &'static str {
    if function.starts_with("hsa_amd_") { "amd" } else { "core" }
}

/// Finds the entries, unless they are known.
///
/// # Safety
/// `table` must be ROCr's own.
pub unsafe fn learn(table: &ApiTable) -> Result<()> {
    if ENTRIES.get().is_some() {
        return Ok(());
    }
    let mut entries = Vec::new();
    for (header, name) in [(table.core, "core"), (table.amd, "amd")] {
        // SAFETY: each table starts with a header that gives its size, and lives as long as ROCr.
        let functions = unsafe {
            let version = (*header).major_version;
            ensure!(version == KNOWN_MAJOR_VERSION, "its function table has the unknown version {version}");
            let count = ((*header).table_bytes as usize).saturating_sub(size_of::<Header>()) / 8;
            std::slice::from_raw_parts(header.add(1).cast::<AtomicUsize>(), count)
        };
        let entry =
            |(name, place): (_, &'static AtomicUsize)| Entry { name, place, original: place.load(SeqCst) };
        entries.extend(function_names(name).zip(functions).map(entry).filter(|entry| entry.original != 0));
    }
    ENTRIES.get_or_init(|| entries);
    Ok(())
}

pub fn entries() -> &'static [Entry] {
    ENTRIES.get().map_or(&[], Vec::as_slice)
}

pub fn entry(name: &str) -> Option<&'static Entry> {
    entries().iter().find(|entry| entry.name == name)
}

/// Puts `hook` in the place of the function `name`, if this runtime has it, and returns what was there.
///
/// # Safety
/// `F` must be the type of that function.
pub unsafe fn replace<F: Copy>(name: &str, hook: F) -> Option<usize> {
    // SAFETY: `F` is a function pointer.
    Some(entry(name)?.place.swap(unsafe { std::mem::transmute_copy(&hook) }, SeqCst))
}

/// The function that a hook has displaced.
pub struct Next<F>(AtomicUsize, PhantomData<F>);

impl<F: Copy> Next<F> {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0), PhantomData)
    }

    /// # Safety
    /// `F` must be the type of the function `name`.
    pub unsafe fn hook(&self, name: &str, hook: F) {
        if let Some(entry) = entry(name) {
            self.0.store(entry.get(), SeqCst);
            // SAFETY: the caller's promise.
            unsafe { replace(name, hook) };
        }
    }

    /// For the hook alone, which cannot be called before it is installed.
    #[inline]
    pub fn get(&self) -> F {
        // SAFETY: `hook` stored a function of this type.
        unsafe { std::mem::transmute_copy(&self.0.load(Acquire)) }
    }
}
