//! `storage/1`: storing within the user's size limit. For any thread; `write_disposable_raw` is also for signal
//! handlers. A host may lack it.

use super::{AbiTable, PluginId, RSlice};
use abi_stable::StableAbi;

/// The functions behind [`write_disposable_raw`](crate::write_disposable_raw) and
/// [`reserve_attachment`](crate::reserve_attachment), which document them.
#[repr(C)]
#[derive(StableAbi)]
#[allow(missing_docs)]
pub struct StorageTable {
    pub write_disposable_raw: extern "C" fn(PluginId, parts: RSlice<RSlice<u8>>) -> bool,
    pub reserve_attachment: extern "C" fn(bytes: u64) -> bool,
}

impl AbiTable for StorageTable {
    const ID: &'static str = "storage/1";
}
