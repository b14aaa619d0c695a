//! The connection to the host.

use crate::abi::{
    AbiTable, ControlTable, DefinitionsTable, EventsTable, FiltersTable, HOST_START_SYMBOL, LifecycleTable,
    PluginId, Query, ServicesTable, StorageTable,
};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The host's tables.
pub struct Link {
    pub(crate) plugin: PluginId,
    pub(crate) query: Query,
    pub(crate) events: &'static EventsTable,
    pub(crate) definitions: &'static DefinitionsTable,
    pub(crate) services: &'static ServicesTable,
    pub(crate) lifecycle: &'static LifecycleTable,
    pub(crate) filters: &'static FiltersTable,
    pub(crate) control: &'static ControlTable,
    pub(crate) storage: Option<&'static StorageTable>,
}

static LINK: OnceLock<Link> = OnceLock::new();

/// Looks up the tables that every host has, and those that a signal handler may need.
pub fn connect(query: Query, plugin: PluginId) -> Result<&'static Link, String> {
    fn required<T: AbiTable>(query: Query) -> Result<&'static T, String> {
        query
            .get()
            .ok_or_else(|| format!("the host lacks the table {}, or has it with another layout", T::ID))
    }
    let link = Link {
        plugin,
        query,
        events: required(query)?,
        definitions: required(query)?,
        services: required(query)?,
        lifecycle: required(query)?,
        filters: required(query)?,
        control: required(query)?,
        storage: query.get(),
    };
    Ok(LINK.get_or_init(|| link))
}

#[inline]
pub(crate) fn link() -> &'static Link {
    connected().expect("the plugin API was used before a host loaded the plugin")
}

#[inline]
pub(crate) fn connected() -> Option<&'static Link> {
    LINK.get()
}

/// Starts the host of a profiled process, or waits for the thread that is starting it. A preloaded plugin
/// needs this, since other libraries' constructors can call it before the host's has run.
#[cold]
pub(crate) fn start_host() -> Option<&'static Link> {
    static HOST_IS_ABSENT: AtomicBool = AtomicBool::new(false);
    if let Some(link) = connected() {
        (link.services.await_start)();
    } else if !HOST_IS_ABSENT.load(Relaxed) {
        // SAFETY: the name ends in a null, and the ABI gives the symbol this type.
        let start: Option<extern "C" fn()> =
            unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, HOST_START_SYMBOL.as_ptr())) };
        match start {
            Some(start) => start(),
            None => HOST_IS_ABSENT.store(true, Relaxed),
        }
    }
    connected()
}
