//! The plugin's side of the ABI: what [`export_plugin!`](crate::export_plugin) expands to.

pub mod components;
pub mod jobs;
pub mod link;
pub mod log;
pub mod panics;
pub mod slot;

pub use inventory;

use crate::abi::{PluginId, Query, RResult, RSlice, RString, Root, StableAbi, TableRef};

static TABLES: [TableRef; 2] = [TableRef::new(&components::TABLE), TableRef::new(&jobs::TABLE)];

/// The root of a plugin with this manifest.
pub const fn root(manifest: &'static [u8]) -> Root {
    Root {
        layout: Root::LAYOUT,
        manifest: RSlice::from_slice(manifest),
        tables: RSlice::from_slice(&TABLES),
        init,
    }
}

extern "C" fn init(query: Query, plugin: PluginId) -> RResult<(), RString> {
    let connected = link::connect(query, plugin).map(|link| {
        panics::report_to_host();
        log::forward(link);
    });
    connected.map_err(Into::into).into()
}

/// The bytes of `text` as an array, which can be placed in a section.
pub const fn manifest_bytes<const N: usize>(text: &str) -> [u8; N] {
    *text.as_bytes().first_chunk().expect("N is the length of the text")
}

/// Makes this crate a plugin. Use it once.
///
/// It takes the manifest's path from the crate's root, and the types that have each role. A plugin may have
/// several components, and one type for each of the other roles. Panics are caught at every entry.
///
/// ```text
/// export_plugin!("plugin.toml", component: Timer, component: Poller, resolver: Unwinder, exporter: Writer,
///                importer: Reader, preflight: Checks);
/// ```
#[macro_export]
macro_rules! export_plugin {
    ($manifest:literal $(, $role:ident: $type:ty)* $(,)?) => {
        const _: () = {
            const TEXT: &str = concat!(
                "abi = 1\nversion = \"", env!("CARGO_PKG_VERSION"), "\"\n",
                include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $manifest)),
            );
            #[used]
            #[unsafe(link_section = ".rocprof_rs.manifest")]
            static MANIFEST: [u8; TEXT.len()] = $crate::glue::manifest_bytes(TEXT);
            #[unsafe(export_name = "rocprof_rs_plugin_1")]
            static ROOT: $crate::abi::Root = $crate::glue::root(&MANIFEST);
        };
        $($crate::register_role!($role, $type);)*
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! register_role {
    (component, $type:ty) => {
        impl $crate::Registered for $type {
            #[inline(always)]
            fn slot() -> &'static $crate::glue::slot::Slot<Self> {
                static SLOT: $crate::glue::slot::Slot<$type> = $crate::glue::slot::Slot::empty();
                &SLOT
            }
        }
        $crate::glue::inventory::submit!($crate::glue::components::Registration::of::<$type>());
    };
    ($role:ident, $type:ty) => {
        $crate::glue::inventory::submit!($crate::glue::jobs::Registration::$role::<$type>());
    };
}
