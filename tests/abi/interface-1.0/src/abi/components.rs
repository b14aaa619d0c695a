//! `components/1`: a plugin's collectors.

use super::AbiTable;
use crate::Place;
use abi_stable::StableAbi;
use abi_stable::std_types::{RStr, RString, RVec};
use std::ffi::c_void;

/// A method of [`Component`](crate::Component), which says when it is called.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[allow(missing_docs)]
pub enum Step {
    Preinit,
    Setup,
    Start,
    Stop,
    Flush,
    Shutdown,
    GlobalFinalize,
    Forked,
}

/// How a step went.
#[repr(u8)]
#[derive(Debug, PartialEq, Eq, StableAbi)]
pub enum Outcome {
    /// Well.
    Done,
    /// The backend is not on this machine.
    Absent(RString),
    /// It failed, for this reason.
    Failed(RString),
    /// The plugin has panicked, and has told the host.
    Panicked,
}

/// One collector.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct ComponentEntry {
    /// Its name.
    pub name: RStr<'static>,
    /// Where it runs.
    pub place: Place,
    /// Whether the plugin itself asks for its setup.
    pub deferred: bool,
    /// Runs one step.
    pub run: extern "C" fn(Step) -> Outcome,
    /// What to hand to its hooks.
    pub backend: extern "C" fn() -> *mut c_void,
}

/// The list of a plugin's collectors.
#[repr(C)]
#[derive(StableAbi)]
pub struct ComponentsTable {
    /// All of them, in order of name.
    pub list: extern "C" fn() -> RVec<ComponentEntry>,
}

impl AbiTable for ComponentsTable {
    const ID: &'static str = "components/1";
}
