//! The binary interface between host and plugin. Plugin authors do not need it.
//!
//! A plugin exports one [`Root`]. Everything else is a frozen `#[repr(C)]` table of functions with an id such
//! as `events/1`, which the other side looks up together with the layout that it expects. A released table,
//! and every type in it, never changes: a change is a new id, and hosts go on serving the old one. So an old
//! plugin loads in a new host, and a new plugin in an old host unless it requires a table that is not there.
//!
//! No function unwinds. Arguments are borrowed for the call unless they say otherwise. Plugins are never
//! unloaded, so tables and callbacks stay valid until the process ends.

mod callback;
mod components;
mod control;
mod definitions;
mod events;
mod filters;
mod jobs;
mod lifecycle;
mod root;
mod seccomp;
mod services;
mod storage;

pub use abi_stable::StableAbi;
pub use abi_stable::std_types::{RErr, RNone, ROk, ROption, RResult, RSlice, RSome, RStr, RString, RVec};
pub use callback::Callback;
pub use components::{ComponentEntry, ComponentsTable, Outcome, Step};
pub use control::ControlTable;
pub use definitions::DefinitionsTable;
pub use events::{EventsTable, OperationState, Record};
pub use filters::{FilterStatus, FiltersTable};
pub use jobs::{JobsTable, ViewHandle};
pub use lifecycle::{HookEvent, HookList, LifecycleTable};
pub use root::{
    ABI_VERSION, AbiTable, HOST_START_SYMBOL, MANIFEST_SECTION, PluginId, Query, ROOT_SYMBOL, Root, TableRef,
    query,
};
pub use seccomp::SeccompTable;
pub use services::{RawRecord, ServicesTable};
pub use storage::StorageTable;
