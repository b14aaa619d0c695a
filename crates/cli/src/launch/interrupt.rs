//! What signals do while the launcher works on a capture: it leaves at once, and leaves no half file.

use super::signals::{self, SignalSet};
use crate::{console, output};
use libc::c_int;

/// What the keyboard sends.
pub const INTERRUPTS: [c_int; 2] = [libc::SIGINT, libc::SIGQUIT];
/// What a scheduler or a closing terminal sends.
pub const TERMINATIONS: [c_int; 2] = [libc::SIGTERM, libc::SIGHUP];

/// Starts watching. Other threads must have these signals blocked, or not have started.
/// `spares` may let a termination pass; `farewell` is printed on leaving.
pub fn watch(farewell: String, mut spares: impl FnMut() -> bool + Send + 'static) {
    let heeded = INTERRUPTS.into_iter().chain(TERMINATIONS).chain([libc::SIGTSTP]);
    let heeded = SignalSet::of(heeded.filter(|&signal| !signals::is_ignored(signal)));
    heeded.block();
    // Without a thread to spare, the work still ends by itself.
    _ = std::thread::Builder::new().name("signals".into()).spawn(move || {
        loop {
            match heeded.take() {
                libc::SIGTSTP => signals::suffer(libc::SIGTSTP),
                signal if TERMINATIONS.contains(&signal) && spares() => {}
                signal => {
                    console::warn(&farewell);
                    output::staging::abandon_all();
                    signals::die_by(signal);
                }
            }
        }
    });
}
