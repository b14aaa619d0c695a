//! For collectors that make system calls of their own, in programs that may forbid themselves some.

use crate::abi::{Callback, SeccompTable};
use crate::glue::link::link;
use abi_stable::StableAbi;
use std::ffi::c_long;

/// A set of x86-64 system calls, with a bit for each number.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
pub struct SystemCalls(pub [u64; 8]);

impl SystemCalls {
    /// The calls for which `is_member` holds.
    pub fn from_fn(mut is_member: impl FnMut(c_long) -> bool) -> Self {
        Self(std::array::from_fn(|word| {
            (0..64).filter(|bit| is_member(64 * word as c_long + bit)).fold(0, |bits, bit| bits | 1 << bit)
        }))
    }

    /// Whether any of these numbers, such as `libc::SYS_openat`, is in the set.
    pub fn has_any(&self, calls: &[c_long]) -> bool {
        let has =
            |&call: &c_long| self.0.get(call as usize / 64).is_some_and(|word| word >> (call % 64) & 1 != 0);
        calls.iter().any(has)
    }
}

/// Calls `hook` just before the program installs a seccomp filter, on the thread that does so. It gets all the
/// calls that may kill the program from then on, and is the last chance to make them. Add it in `setup`.
///
/// Emitting events is always safe. A host that does not watch for filters never calls the hook.
pub fn before_filter(hook: impl Fn(&SystemCalls) + Send + Sync + 'static) {
    if let Some(table) = link().query.get::<SeccompTable>() {
        (table.add_filter_hook)(Callback::owning(move |calls: &SystemCalls| {
            hook(calls);
            true
        }));
    }
}
