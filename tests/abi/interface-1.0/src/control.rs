//! Pausing, and time windows.

use crate::abi::Callback;
use crate::glue::link::link;
use abi_stable::StableAbi;

/// Whether this thread's events are being recorded: a window is open, and nothing has paused it.
#[inline]
pub fn is_recording() -> bool {
    (link().control.is_recording)()
}

/// Pauses recording in this process, or in one of its threads. Repeating it changes nothing.
/// Returns false if too many threads (256) are paused.
pub fn pause(thread: Option<u32>) -> bool {
    (link().control.set_paused)(thread.unwrap_or(0), true)
}

/// Undoes [`pause`]. For the process, it also undoes `--paused` and `ctl stop`.
pub fn resume(thread: Option<u32>) -> bool {
    (link().control.set_paused)(thread.unwrap_or(0), false)
}

/// Has the host keep a thread in this process, which calls `start`, `stop` and `flush` when a window or
/// `rocprof-rs ctl` asks. Without it, windows and `ctl` still decide what is recorded, but the hooks follow
/// only switches that the process makes itself: programs can notice a thread, so there is none by default.
/// The launcher always follows. The child of a `fork` has to ask again.
pub fn follow_session() {
    (link().control.follow_session)();
}

/// A step of each repetition of a clock window.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Stage {
    /// Once, first.
    Init,
    /// At least once, then every 100 ms, during the delay.
    Wait,
    /// Once, as the window opens.
    Start,
    /// At least once, then every 100 ms, while it is open.
    Collect,
    /// Once, as it closes; always, if it opened.
    Stop,
}

/// The window that a stage hook is called for.
#[repr(C)]
#[derive(Clone, Copy, Debug, StableAbi)]
pub struct WindowStage {
    /// The step.
    pub stage: Stage,
    /// The window's clock, as its `clockid_t`.
    pub clock: i32,
    /// The window's position in the configuration, from 0.
    pub index: u32,
    /// The repetition, from 0.
    pub count: u64,
    /// How many repetitions there are; 0 is for ever.
    pub repeat: u64,
    /// Nanoseconds before each opening.
    pub delay: u64,
    /// Nanoseconds that it stays open; `u64::MAX` is until exit.
    pub duration: u64,
}

/// Calls `hook` at every stage of every clock window, on the thread that starts the host and then on one of
/// its own. If it returns false, that window ends for this process and the next one begins. Add it in
/// `preinit` or `setup`, and return quickly.
pub fn add_stage_hook(hook: impl Fn(&WindowStage) -> bool + Send + Sync + 'static) {
    (link().control.add_stage_hook)(Callback::owning(hook));
}
