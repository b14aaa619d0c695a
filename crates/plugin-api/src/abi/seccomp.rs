//! `seccomp/1`: the filters that a program installs. For any thread, but not for signal handlers.

use super::{AbiTable, Callback};
use crate::seccomp::SystemCalls;
use abi_stable::StableAbi;

/// The functions behind [`seccomp`](crate::seccomp), which documents them.
#[repr(C)]
#[derive(StableAbi)]
#[allow(missing_docs)]
pub struct SeccompTable {
    pub add_filter_hook: extern "C" fn(Callback<SystemCalls>),
}

impl AbiTable for SeccompTable {
    const ID: &'static str = "seccomp/1";
}
