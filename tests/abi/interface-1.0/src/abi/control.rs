//! `control/1`: pausing and windows. For any thread; only `is_recording` is for signal handlers.

use super::{AbiTable, Callback};
use crate::control::WindowStage;
use abi_stable::StableAbi;

/// The functions behind [`control`](crate::control), which documents them.
#[repr(C)]
#[derive(StableAbi)]
#[allow(missing_docs)]
pub struct ControlTable {
    pub is_recording: extern "C" fn() -> bool,
    /// Thread 0 is the whole process.
    pub set_paused: extern "C" fn(thread: u32, paused: bool) -> bool,
    pub follow_session: extern "C" fn(),
    pub add_stage_hook: extern "C" fn(Callback<WindowStage>),
}

impl AbiTable for ControlTable {
    const ID: &'static str = "control/1";
}
