//! Other components' lifecycles, and labelled hooks on them.
//!
//! Setup hooks run right after a component's `setup` has succeeded, and shutdown hooks right before its
//! `shutdown`, on the same thread and in the order that they were added. Labels may repeat. The lists may be
//! changed from any thread and from inside a hook: a hook removed before its turn does not run, and one added
//! once its list has begun to run is too late. Adding in [`preinit`](crate::Component::preinit) is never late.

use crate::abi::{Callback, HookEvent, HookList};
use crate::glue::link::link;
use std::ffi::c_void;
use std::marker::PhantomData;

/// Runs `hook` once `component` is set up, with its [`backend`](crate::Component::backend).
/// Returns false if this process has no such component.
pub fn add_setup(component: &str, label: &str, hook: impl Fn(*mut c_void) + Send + Sync + 'static) -> bool {
    add(HookList::Setup, component, label, move |event| hook(event.backend))
}

/// Runs `hook` before `component` shuts down. Returns false if this process has no such component.
pub fn add_shutdown(component: &str, label: &str, hook: impl Fn() + Send + Sync + 'static) -> bool {
    add(HookList::Shutdown, component, label, move |_| hook())
}

fn add(
    list: HookList,
    component: &str,
    label: &str,
    hook: impl Fn(&HookEvent) + Send + Sync + 'static,
) -> bool {
    let callback = Callback::owning(move |event| {
        hook(event);
        true
    });
    (link().lifecycle.add_hook)(component.into(), list, label.into(), callback)
}

/// Removes the first setup hook called `label`, and returns whether there was one.
pub fn remove_setup(component: &str, label: &str) -> bool {
    (link().lifecycle.remove_hook)(component.into(), HookList::Setup, label.into())
}

/// Removes the first shutdown hook called `label`, and returns whether there was one.
pub fn remove_shutdown(component: &str, label: &str) -> bool {
    (link().lifecycle.remove_hook)(component.into(), HookList::Shutdown, label.into())
}

/// Whether the setup of `component` has succeeded and it has not shut down.
pub fn is_setup(component: &str) -> bool {
    (link().lifecycle.is_setup)(component.into())
}

/// Counts one start of `component`. The first calls its `start`. The host holds one while it records.
pub fn start(component: &str) {
    (link().lifecycle.start)(component.into());
}

/// Takes back one [`start`]; the last calls `flush` and `stop`. Without a start, it does nothing.
pub fn stop(component: &str) {
    (link().lifecycle.stop)(component.into());
}

/// Flushes every component of this process. Returns false if a [`FlushGuard`] prevented it.
pub fn flush() -> bool {
    (link().lifecycle.flush)()
}

/// Marks a callback that a flush must not interrupt or re-enter. The host holds one around subscribers.
///
/// A flush waits up to a second for other threads' guards. On a thread that holds one, as when a callback
/// calls `exit`, it is skipped.
pub fn protect_flush_activity() -> FlushGuard {
    (link().lifecycle.protect_flush)();
    FlushGuard(PhantomData)
}

/// See [`protect_flush_activity`].
#[must_use = "the protection ends when this is dropped"]
pub struct FlushGuard(PhantomData<*const ()>);

impl Drop for FlushGuard {
    fn drop(&mut self) {
        (link().lifecycle.release_flush)();
    }
}
