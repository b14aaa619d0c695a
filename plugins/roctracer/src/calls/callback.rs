//! The function that HIP calls, and what it knows about the calling thread.

use super::hooks::Api;
use super::layout::{self, CallSite};
use super::{TRACER, Tracer};
use rocprof_rs_plugin_api::guard;
use std::cell::Cell;
use std::ffi::c_int;

pub type Callback = unsafe extern "C" fn(domain: u32, operation: u32, data: *mut u8) -> c_int;

const API: u32 = 3;

/// What a thread is in the middle of.
#[derive(Clone, Copy, PartialEq)]
pub enum Busy {
    No,
    /// A call with a role. Calls within it are HIP's own or ours, and are declined.
    InCall,
    /// The plugin's own calls, which are not the program's business.
    OwnCalls,
    /// The same, to see where HIP keeps its hooks.
    Probing(Option<u32>),
}

thread_local!(pub static BUSY: Cell<Busy> = const { Cell::new(Busy::No) });

/// Runs `action` in this state, and returns the state that it ends in.
pub fn while_busy(state: Busy, action: impl FnOnce()) -> Busy {
    let before = BUSY.replace(state);
    action();
    BUSY.replace(before)
}

/// Puts the caller's registers on the stack, as a [`CallSite`], and goes on to [`dispatch`].
#[unsafe(naked)]
pub unsafe extern "C" fn entry(domain: u32, operation: u32, data: *mut u8) -> c_int {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".irp register, rbp, rbx, r12, r13, r14, r15, rax",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov rcx, rsp",
        "call {dispatch}",
        "add rsp, 56",
        ".cfi_adjust_cfa_offset -56",
        "ret",
        ".cfi_endproc",
        dispatch = sym dispatch,
    )
}

/// Returns 0 to accept. HIP also asks whether its device work is to be timed, which it is not: that is done at
/// the queues.
unsafe extern "C" fn dispatch(domain: u32, operation: u32, data: *mut u8, site: &CallSite) -> c_int {
    // SAFETY: HIP passes the data of a call.
    let accept = || TRACER.get().is_some_and(|tracer| unsafe { on_call(tracer, operation, data, site) });
    if domain == API && guard(accept) == Some(true) { 0 } else { -1 }
}

#[inline]
unsafe fn on_call(tracer: &'static Tracer, id: u32, data: *mut u8, site: &CallSite) -> bool {
    // SAFETY: `data` and `site` belong to the call that is under way.
    unsafe {
        if let Some(api) = tracer.api.get() {
            return api.begin(tracer, id, data);
        }
        match BUSY.get() {
            Busy::No => tracer.api.get_or_init(|| Api::learn(tracer)).begin(tracer, id, data),
            Busy::Probing(None) => {
                BUSY.set(Busy::Probing(layout::hooks_offset(site, data as u64).map(|offset| offset as u32)));
                false
            }
            _ => false,
        }
    }
}
