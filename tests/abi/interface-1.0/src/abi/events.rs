//! `events/1`: the hot path. Every function is lock-free, allocation-free and safe in a signal handler.

use super::{AbiTable, PluginId};
use crate::{Field, Name, Shape, Stack, Track};
use abi_stable::StableAbi;
use abi_stable::std_types::RSlice;
use std::sync::atomic::AtomicU32;

/// The host's state of an operation. It lives for ever, and only the host makes one.
#[repr(C)]
#[derive(Debug, StableAbi)]
pub struct OperationState {
    /// Zero while neither the buffer filter nor a subscriber selects the operation.
    pub selected: AtomicU32,
    /// For the host's own use.
    pub host_data: u32,
}

/// An event that is not tied to the emitting thread's nesting.
#[repr(C)]
#[derive(Clone, Copy, Debug, StableAbi)]
pub struct Record<'a> {
    /// How it lies in time.
    pub shape: Shape,
    /// Whether it only tells that work of its origin has arrived.
    pub hidden: bool,
    /// Its track.
    pub track: Track,
    /// Its name, [`Name::NONE`] or [`Record::NAMED_BY_TEXT`].
    pub name: Name,
    /// A sample's stack.
    pub stack: Stack,
    /// Its time, or [`Record::NOW`].
    pub begin: u64,
    /// A span's end.
    pub end: u64,
    /// For a start or stop, the span's id; otherwise its origin, or 0.
    pub id: u64,
    /// The value of a counter, sample or measure.
    pub value: f64,
    /// Its name, if it is named by text.
    pub text: RSlice<'a, u8>,
    /// Its details.
    pub fields: RSlice<'a, Field<'a>>,
}

impl Record<'_> {
    /// The time of an event that the host is to date.
    pub const NOW: u64 = u64::MAX;
    /// The name of an event that carries its own text.
    pub const NAMED_BY_TEXT: Name = Name(u32::MAX);
}

/// The functions behind [`Operation`](crate::Operation), which documents them.
#[repr(C)]
#[derive(StableAbi)]
#[allow(missing_docs)]
pub struct EventsTable {
    pub is_wanted: extern "C" fn(&'static OperationState) -> bool,
    pub push: extern "C" fn(&'static OperationState, text: RSlice<'_, u8>) -> u32,
    /// Gives -1 if no span is open.
    pub pop: extern "C" fn(&'static OperationState) -> i32,
    pub enter: extern "C" fn(&'static OperationState, RSlice<'_, Field<'_>>),
    /// Gives the origin, or 0.
    pub launch: extern "C" fn(&'static OperationState, RSlice<'_, Field<'_>>) -> u64,
    pub leave: extern "C" fn(&'static OperationState, RSlice<'_, Field<'_>>),
    pub emit: extern "C" fn(&'static OperationState, &Record<'_>),
    pub write_raw: extern "C" fn(PluginId, parts: RSlice<'_, RSlice<'_, u8>>) -> bool,
}

impl AbiTable for EventsTable {
    const ID: &'static str = "events/1";
}
