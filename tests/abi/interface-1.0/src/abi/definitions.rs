//! `definitions/1`: what events refer to by number. For any thread, but not for signal handlers.

use super::{AbiTable, OperationState, PluginId};
use crate::{Field, Frame, Key, Kind, Name, Stack, Track, TrackSpec};
use abi_stable::StableAbi;
use abi_stable::std_types::{RSlice, RStr};

/// The functions behind [`Name`], [`Operation::new`](crate::Operation::new), [`TrackSpec`] and [`Frame`].
#[repr(C)]
#[derive(StableAbi)]
#[allow(missing_docs)]
pub struct DefinitionsTable {
    pub name: extern "C" fn(text: RSlice<'_, u8>) -> Name,
    /// An empty domain is the plugin's own, which no filter switches off.
    pub operation: extern "C" fn(
        PluginId,
        domain: RStr<'_>,
        name: RStr<'_>,
        Kind,
        RSlice<'_, Field<'_>>,
    ) -> &'static OperationState,
    pub track: extern "C" fn(&TrackSpec<'_>) -> Track,
    pub label: extern "C" fn(Key, value: u64, name: RSlice<'_, u8>),
    pub frame: extern "C" fn(&Frame<'_>) -> Stack,
}

impl AbiTable for DefinitionsTable {
    const ID: &'static str = "definitions/1";
}
