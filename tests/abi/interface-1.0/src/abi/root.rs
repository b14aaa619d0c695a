//! The one symbol that a plugin exports, and the look-up of tables.

use abi_stable::StableAbi;
use abi_stable::std_types::{RResult, RSlice, RStr, RString};
use abi_stable::type_layout::TypeLayout;
use std::ffi::{CStr, c_void};

/// The major version of the interface. The manifest states it as `abi`.
pub const ABI_VERSION: u32 = 1;
/// The ELF section that holds a plugin's manifest, as TOML.
pub const MANIFEST_SECTION: &str = ".rocprof_rs.manifest";
/// The name of a plugin's [`Root`].
pub const ROOT_SYMBOL: &CStr = c"rocprof_rs_plugin_1";
/// The `extern "C" fn()` that starts the host of a profiled process, if it has not started.
pub const HOST_START_SYMBOL: &CStr = c"rocprof_rs_start_host_1";

/// A table that can be looked up.
pub trait AbiTable: StableAbi + Sync + 'static {
    /// Its id. Third parties put their own name first, as in `acme.queues/1`.
    const ID: &'static str;
}

/// The host's number for a plugin.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct PluginId(pub u32);

/// A table with its id and layout.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct TableRef {
    id: RStr<'static>,
    layout: &'static TypeLayout,
    table: *const c_void,
}

// SAFETY: it points to a static `AbiTable`, which is `Sync`.
unsafe impl Sync for TableRef {}
// SAFETY: as above.
unsafe impl Send for TableRef {}

impl TableRef {
    /// Publishes `table`.
    pub const fn new<T: AbiTable>(table: &'static T) -> Self {
        Self { id: RStr::from_str(T::ID), layout: T::LAYOUT, table: (table as *const T).cast() }
    }

    /// The table's id.
    pub fn id(&self) -> &'static str {
        self.id.as_str()
    }

    /// The table's layout.
    pub fn layout(&self) -> &'static TypeLayout {
        self.layout
    }

    /// The table itself.
    pub fn address(&self) -> *const c_void {
        self.table
    }
}

/// The host's one service: the table `id`, or null if it has none or its layout is not `expected`.
#[repr(transparent)]
#[derive(Clone, Copy, StableAbi)]
pub struct Query(extern "C" fn(id: RStr<'_>, expected: &'static TypeLayout) -> *const c_void);

impl Query {
    /// # Safety
    /// `look_up` must return null or a table that has the expected layout and lives for ever.
    pub const unsafe fn new(look_up: extern "C" fn(RStr<'_>, &'static TypeLayout) -> *const c_void) -> Self {
        Self(look_up)
    }

    /// The host's table `T`, if it has one.
    pub fn get<T: AbiTable>(self) -> Option<&'static T> {
        // SAFETY: the promise of `new`.
        unsafe { (self.0)(T::ID.into(), T::LAYOUT).cast::<T>().as_ref() }
    }
}

/// A table that this host may lack. One that the plugin cannot do without goes in the manifest's `requires`.
pub fn query<T: AbiTable>() -> Option<&'static T> {
    crate::glue::link::link().query.get()
}

/// What a plugin exports as [`ROOT_SYMBOL`].
#[repr(C)]
#[derive(StableAbi)]
pub struct Root {
    /// This struct's layout, as the plugin saw it.
    pub layout: &'static TypeLayout,
    /// The text of the [`MANIFEST_SECTION`].
    pub manifest: RSlice<'static, u8>,
    /// The plugin's tables. The host ignores those that it does not know.
    pub tables: RSlice<'static, TableRef>,
    /// Called once, before any function of those tables.
    pub init: extern "C" fn(query: Query, plugin: PluginId) -> RResult<(), RString>,
}

impl Root {
    /// The plugin's table `T`, if it has one.
    ///
    /// # Safety
    /// The layout of that table must have been checked.
    pub unsafe fn table<T: AbiTable>(&self) -> Option<&'static T> {
        // SAFETY: tables live for ever; the rest is the caller's promise.
        unsafe { self.tables.iter().find(|table| table.id() == T::ID)?.address().cast::<T>().as_ref() }
    }
}
