//! A list of labelled hooks.

use crate::runtime::published::Published;
use crate::runtime::sync::atomic::{AtomicBool, Ordering::SeqCst};
use rocprof_rs_plugin_api::abi::{Callback, HookEvent};
use std::sync::Arc;

#[derive(Default)]
pub struct Hooks {
    list: Published<Arc<Hook>>,
    /// Most lists stay empty, and then need no epoch.
    was_used: AtomicBool,
}

struct Hook {
    label: Box<str>,
    is_removed: AtomicBool,
    callback: Callback<HookEvent>,
}

impl Hooks {
    pub fn add(&self, label: &str, callback: Callback<HookEvent>) {
        let hook = Arc::new(Hook { label: label.into(), is_removed: AtomicBool::new(false), callback });
        self.was_used.store(true, SeqCst);
        self.list.update(|list| list.push(hook.clone()));
    }

    pub fn remove(&self, label: &str) -> bool {
        let removed = self
            .list
            .update(|list| list.iter().position(|hook| *hook.label == *label).map(|at| list.remove(at)));
        removed.inspect(|hook| hook.is_removed.store(true, SeqCst)).is_some()
    }

    /// Runs the hooks that are in the list now, unless they are removed before their turn.
    pub fn run(&self, event: &HookEvent) {
        let hooks = if self.was_used.load(SeqCst) { self.list.read(<[_]>::to_vec) } else { Vec::new() };
        for hook in hooks.iter().filter(|hook| !hook.is_removed.load(SeqCst)) {
            // SAFETY: the event outlives the call, and an owned callback may be called from any thread.
            unsafe { hook.callback.call(event) };
        }
    }
}
