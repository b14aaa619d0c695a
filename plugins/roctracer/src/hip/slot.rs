//! HIP has one slot for a tracer, and the last to register has it. The program's own profiler comes first:
//! we never take the slot from another, but we say what that costs, and take it back once it is free.

use super::callback::{self, Callback};
use super::layout;
use super::library::Library;
use rocprof_rs_plugin_api::{Severity, note};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

pub struct Slot {
    /// HIP has no getter. If its variable cannot be found, the slot is taken to be ours.
    variable: Option<&'static AtomicUsize>,
    is_lost: AtomicBool,
}

#[derive(PartialEq)]
pub enum Holder {
    Us,
    /// We have just taken it back; calls have gone by unseen.
    UsAgain,
    Another,
}

fn ours() -> usize {
    callback::entry as Callback as usize
}

impl Slot {
    pub fn find(library: &Library) -> Self {
        // SAFETY: the library stays loaded, and the address is that of its atomic function pointer.
        let variable =
            unsafe { layout::slot_address(library.address_of_register()).map(|at| &*(at as *const _)) };
        Self { variable, is_lost: AtomicBool::new(false) }
    }

    fn content(&self) -> Option<usize> {
        self.variable.map(|variable| variable.load(SeqCst))
    }

    pub fn take(&self, library: &Library) {
        match self.content() {
            None | Some(0) => library.register(callback::entry),
            Some(_) => drop(self.check(library)),
        }
    }

    pub fn check(&self, library: &Library) -> Holder {
        let Some(content) = self.content().filter(|&content| content != ours()) else { return Holder::Us };
        if !self.is_lost.swap(content != 0, SeqCst) {
            note(Severity::Warning, &explanation(content));
        }
        if content != 0 {
            return Holder::Another;
        }
        library.register(callback::entry);
        Holder::UsAgain
    }
}

fn explanation(callback: usize) -> String {
    // SAFETY: `dladdr` only looks the address up, and gives a C string if it succeeds.
    let tool = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_known = libc::dladdr(callback as *const _, &mut info) != 0;
        is_known.then(|| format!(" ({})", std::ffi::CStr::from_ptr(info.dli_fname).to_string_lossy()))
    };
    format!(
        "Another tool{} took HIP's only tracer slot. All HIP calls and GPU work are missing for as long as it \
         held the slot. Switch off the program's own profiler (roctracer, or torch.profiler) for this run.",
        tool.unwrap_or_default()
    )
}
