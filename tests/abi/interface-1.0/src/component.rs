//! Collectors and their lifecycle.

use crate::Result;
use crate::glue::link;
use crate::glue::panics::guard;
use crate::glue::slot::Slot;
use abi_stable::StableAbi;
use std::ffi::c_void;
use std::fmt;

/// The process that a component runs in.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Place {
    /// Every profiled process.
    Program,
    /// The launcher, from just before the program executes until it has ended.
    Launcher,
}

/// A collector.
///
/// The host calls `preinit` on all components, then `setup`, then `start` and `stop` in turn as recording
/// is switched, and at the end `flush`, `stop`, `shutdown` and `global_finalize`. It never runs two hooks of
/// one component at once, but emitting goes on meanwhile. The value lives until the process ends.
///
/// A process that is killed runs no hook, and loses no event. After a panic the plugin gets no more calls.
pub trait Component: Send + Sync + Sized + 'static {
    /// What other plugins call it in [`hooks`](crate::hooks). Usually the plugin's name.
    const NAME: &'static str;
    /// Where it runs.
    const PLACE: Place = Place::Program;
    /// Whether `setup` waits for [`Registered::set_up`], because the backend arrives later or never.
    /// A `start` that comes earlier is delivered right after it.
    const DEFERRED: bool = false;

    /// Once, before any component is set up, on the thread that starts the host: the place to add hooks.
    fn preinit() -> Result<()> {
        Ok(())
    }

    /// Builds the component, usually before `main`. On an error it stays not set up and the user is told
    /// why; with [`Absent`] it is inert without complaint. It is not called again once it has succeeded.
    fn setup() -> Result<Self>;

    /// What to hand to the setup hooks of other plugins, such as a runtime's function table.
    fn backend(&self) -> *mut c_void {
        std::ptr::null_mut()
    }

    /// Recording begins; on any thread. The host itself discards events while it is off, so this is only
    /// for switching a producer. See [`follow_session`](crate::control::follow_session).
    fn start(&self) -> Result<()> {
        Ok(())
    }

    /// Recording ends; on any thread, after a `flush`.
    fn stop(&self) -> Result<()> {
        Ok(())
    }

    /// Emit whatever is held back; on any thread. It must not wait without a bound.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    /// Once, on the thread that exits, after the program's destructors. Emitting still works.
    fn shutdown(&self) -> Result<()> {
        Ok(())
    }

    /// Once, after every component has shut down.
    fn global_finalize(&self) -> Result<()> {
        Ok(())
    }

    /// In the child of a `fork`, on its only thread. Operations, names and tracks stay valid; locks that
    /// other threads held stay locked.
    fn forked(&self) -> Result<()> {
        Ok(())
    }
}

/// The error of a [`Component::setup`] whose backend is not on this machine.
#[derive(Debug)]
pub struct Absent(pub String);

impl fmt::Display for Absent {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Absent {}

/// Access to a component from the functions that a plugin exports. [`export_plugin!`](crate::export_plugin)
/// implements it.
pub trait Registered: Component {
    #[doc(hidden)]
    fn slot() -> &'static Slot<Self>;

    /// Calls `action` with the component, starting the host if this call comes before any constructor.
    ///
    /// Gives `None` if the process is not profiled, the component is not set up, or the plugin has
    /// panicked, now or earlier. An interposed function forwards its call in every case.
    #[inline(always)]
    fn with<R>(action: impl FnOnce(&'static Self) -> R) -> Option<R> {
        let component = match Self::slot().get() {
            Some(component) => component,
            None => {
                link::start_host();
                Self::slot().get()?
            }
        };
        guard(|| action(component))
    }

    /// Runs the setup of a [deferred](Component::DEFERRED) component and its hooks on this thread, unless
    /// it is set up already. Returns whether it is set up.
    fn set_up() -> bool {
        link::start_host().is_some_and(|link| (link.lifecycle.setup)(Self::NAME.into()))
    }
}
