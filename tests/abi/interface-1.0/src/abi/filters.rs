//! `filters/1`: filters and subscriptions. For any thread, and from inside a subscriber.

use super::{AbiTable, Callback, PluginId};
use crate::filter::{Call, Tracing};
use abi_stable::StableAbi;
use abi_stable::std_types::{RSlice, RStr};

/// The result of a change to a filter.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[allow(missing_docs)]
pub enum FilterStatus {
    Done,
    DomainNotFound,
    OperationNotFound,
}

/// The functions behind [`filter`](crate::filter), which documents them.
#[repr(C)]
#[derive(StableAbi)]
#[allow(missing_docs)]
pub struct FiltersTable {
    pub set_domain: extern "C" fn(PluginId, Tracing, domain: RStr<'_>, on: bool) -> FilterStatus,
    pub add_operations:
        extern "C" fn(PluginId, Tracing, domain: RStr<'_>, RSlice<'_, RStr<'_>>) -> FilterStatus,
    pub has_domain: extern "C" fn(PluginId, Tracing, domain: RStr<'_>) -> bool,
    pub has_operation: extern "C" fn(PluginId, Tracing, domain: RStr<'_>, operation: RStr<'_>) -> bool,
    /// Gives the subscription's id, or 0 for an unknown domain.
    pub subscribe: extern "C" fn(PluginId, domain: RStr<'_>, Callback<Call<'static>>) -> u64,
    pub unsubscribe: extern "C" fn(id: u64),
}

impl AbiTable for FiltersTable {
    const ID: &'static str = "filters/1";
}
