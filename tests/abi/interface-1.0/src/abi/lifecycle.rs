//! `lifecycle/1`: the components of the process, by name. For any thread, and from inside any hook.

use super::{AbiTable, Callback};
use abi_stable::StableAbi;
use abi_stable::std_types::RStr;
use std::ffi::c_void;

/// One of a component's two lists of hooks.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[allow(missing_docs)]
pub enum HookList {
    Setup,
    Shutdown,
}

/// What a hook is told.
#[repr(C)]
#[derive(Debug, StableAbi)]
pub struct HookEvent {
    /// The component's [`backend`](crate::Component::backend).
    pub backend: *mut c_void,
}

/// The functions behind [`hooks`](crate::hooks), which documents them.
#[repr(C)]
#[derive(StableAbi)]
#[allow(missing_docs)]
pub struct LifecycleTable {
    pub setup: extern "C" fn(component: RStr<'_>) -> bool,
    pub is_setup: extern "C" fn(component: RStr<'_>) -> bool,
    pub start: extern "C" fn(component: RStr<'_>),
    pub stop: extern "C" fn(component: RStr<'_>),
    pub flush: extern "C" fn() -> bool,
    pub add_hook: extern "C" fn(component: RStr<'_>, HookList, label: RStr<'_>, Callback<HookEvent>) -> bool,
    pub remove_hook: extern "C" fn(component: RStr<'_>, HookList, label: RStr<'_>) -> bool,
    pub protect_flush: extern "C" fn(),
    /// On the thread that called `protect_flush`.
    pub release_flush: extern "C" fn(),
}

impl AbiTable for LifecycleTable {
    const ID: &'static str = "lifecycle/1";
}
