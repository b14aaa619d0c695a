//! `services/1`: options, messages and storage. For any thread; only `now` is for signal handlers.

use super::{AbiTable, Callback, PluginId};
use crate::Severity;
use abi_stable::StableAbi;
use abi_stable::std_types::{RResult, RSlice, RStr, RString, RVec};

/// What a collector gave to [`write_raw`](crate::write_raw).
#[repr(C)]
#[derive(Debug, StableAbi)]
pub struct RawRecord<'a> {
    /// The process that wrote it.
    pub pid: u32,
    /// Its content.
    pub bytes: RSlice<'a, u8>,
}

/// The functions behind the free functions at the top of this crate.
#[repr(C)]
#[derive(StableAbi)]
#[allow(missing_docs)]
pub struct ServicesTable {
    /// A JSON object.
    pub options: extern "C" fn(PluginId) -> RString,
    pub note: extern "C" fn(PluginId, Severity, text: RStr<'_>),
    /// The most detailed level that is shown: 0 none, 1 error, up to 5 trace.
    pub log_level: extern "C" fn() -> u8,
    pub log: extern "C" fn(PluginId, level: u8, target: RStr<'_>, text: RStr<'_>),
    /// The plugin has panicked, and must get no more calls.
    pub panicked: extern "C" fn(PluginId, message: RStr<'_>),
    /// Returns once the host has set up its components, or at once on the thread that is doing so.
    pub await_start: extern "C" fn(),
    pub now: extern "C" fn() -> u64,
    /// Gives 0 outside the launcher of a run.
    pub program_pid: extern "C" fn() -> u32,
    pub progress: extern "C" fn(label: RStr<'_>, done: u64, total: u64),
    pub attachment_dir: extern "C" fn(PluginId) -> RResult<RVec<u8>, RString>,
    /// Only during the plugin's resolve job.
    pub raw_records: extern "C" fn(PluginId, &Callback<RawRecord<'static>>) -> RResult<(), RString>,
}

impl AbiTable for ServicesTable {
    const ID: &'static str = "services/1";
}
