//! HIP has one slot for a tracer, and the last to register has it. The program's own profiler comes first:
//! we never take the slot from another, but we say what that costs, and take it back once it is free.

use super::callback::{self, Callback};
use super::layout;
use super::library::Library;
use crate::runtime::libraries;
use rocprof_rs_plugin_api::{Severity, note};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

pub struct Slot {
    /// HIP has no getter. If its variable cannot be found, the slot is taken to be ours.
    variable: Option<&'static AtomicUsize>,
    is_lost: AtomicBool,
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
            None | Some(0) => library.register(Some(callback::entry)),
            Some(_) => drop(self.check(library)),
        }
    }

    /// Returns whether calls have gone by unseen.
    pub fn check(&self, library: &Library) -> bool {
        let Some(content) = self.content().filter(|&content| content != ours()) else { return false };
        if !self.is_lost.swap(content != 0, SeqCst) {
            note(Severity::Warning, &explanation(content));
        }
        if content == 0 {
            library.register(Some(callback::entry));
        }
        true
    }

    pub fn release(&self, library: &Library) {
        if self.content().is_none_or(|content| content == ours()) {
            library.register(None);
        }
    }
}

fn explanation(callback: usize) -> String {
    let tool = libraries::path_around(callback as u64).map(|path| format!(" ({})", path.display()));
    format!(
        "Another tool{} took HIP's only tracer slot. HIP calls are missing for as long as it held the slot, and \
         the GPU work of that time has no stream. Switch off the program's own profiler (roctracer, or \
         torch.profiler) for this run.",
        tool.unwrap_or_default()
    )
}
