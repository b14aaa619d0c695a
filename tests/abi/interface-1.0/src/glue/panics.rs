//! Keeps a plugin's panics away from the program. Each plugin has its own copy of this state, and of `std`.

use super::link;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static SWITCHED_OFF: AtomicBool = AtomicBool::new(false);

/// Runs `action`, unless the plugin has panicked before. A panic in it gives `None`.
///
/// Every `extern "C"` function of a plugin that can panic needs this or [`with`](crate::Registered::with).
#[inline(always)]
pub fn guard<R>(action: impl FnOnce() -> R) -> Option<R> {
    if SWITCHED_OFF.load(Relaxed) {
        return None;
    }
    panic::catch_unwind(AssertUnwindSafe(action)).ok()
}

/// Makes a panic on any thread switch the plugin off and go to the host, not to the program's stderr.
pub(super) fn report_to_host() {
    panic::set_hook(Box::new(|panic| {
        if let (false, Some(link)) = (SWITCHED_OFF.swap(true, Relaxed), link::connected()) {
            let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
            let message = format!("{}{place}", panic.payload_as_str().unwrap_or("no message"));
            (link.services.panicked)(link.plugin, message.as_str().into());
        }
    }));
}
