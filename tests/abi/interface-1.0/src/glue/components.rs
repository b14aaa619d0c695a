//! Serves `components/1` from the components that the plugin registered.

use super::panics::guard;
use crate::abi::{ComponentEntry, ComponentsTable, Outcome, RStr, RVec, Step};
use crate::{Absent, Registered, Result};
use std::ffi::c_void;

/// One component of this library.
pub struct Registration(ComponentEntry);

inventory::collect!(Registration);

impl Registration {
    /// The entry for `C`.
    pub const fn of<C: Registered>() -> Self {
        let name = RStr::from_str(C::NAME);
        Self(ComponentEntry {
            name,
            place: C::PLACE,
            deferred: C::DEFERRED,
            run: run::<C>,
            backend: backend::<C>,
        })
    }
}

/// The table.
pub static TABLE: ComponentsTable = ComponentsTable { list };

extern "C" fn list() -> RVec<ComponentEntry> {
    let mut entries: Vec<_> = inventory::iter::<Registration>().map(|registration| registration.0).collect();
    entries.sort_by_key(|entry| entry.name);
    entries.into()
}

extern "C" fn run<C: Registered>(step: Step) -> Outcome {
    let outcome = guard(|| match run_step::<C>(step) {
        Ok(()) => Outcome::Done,
        Err(error) if error.is::<Absent>() => Outcome::Absent(format!("{error:#}").into()),
        Err(error) => Outcome::Failed(format!("{error:#}").into()),
    });
    outcome.unwrap_or(Outcome::Panicked)
}

fn run_step<C: Registered>(step: Step) -> Result<()> {
    let method = match step {
        Step::Preinit => return C::preinit(),
        Step::Setup => return C::setup().map(|component| C::slot().set(component)),
        Step::Start => C::start,
        Step::Stop => C::stop,
        Step::Flush => C::flush,
        Step::Shutdown => C::shutdown,
        Step::GlobalFinalize => C::global_finalize,
        Step::Forked => C::forked,
    };
    C::slot().get().map_or(Ok(()), method)
}

extern "C" fn backend<C: Registered>() -> *mut c_void {
    guard(|| C::slot().get().map(C::backend)).flatten().unwrap_or_default()
}
