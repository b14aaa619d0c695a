//! Domain and operation filters, and subscriptions to other plugins' domains.
//!
//! A filter selects an operation if it holds the domain, and either holds no operation of that domain or
//! holds this one. Filters may change at any time, from any thread. A request that fails changes nothing.

use crate::abi::{Callback, FilterStatus};
use crate::glue::link::link;
use crate::{Field, Kind};
use abi_stable::StableAbi;
use abi_stable::std_types::{RSlice, RStr};
use std::fmt;

/// Which of the two filters is meant.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Tracing {
    /// What this plugin's subscribers are called for. Each plugin has its own, and it starts empty.
    Callback,
    /// What is recorded in the capture. The process has one, and it starts as `[domains]` says.
    Buffer,
}

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FilterError {
    /// No plugin of this process declares the domain.
    DomainNotFound,
    /// The domain has no such operation.
    OperationNotFound,
}

impl fmt::Display for FilterError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::DomainNotFound => "no selected plugin has that domain",
            Self::OperationNotFound => "the domain has no such operation",
        })
    }
}

impl std::error::Error for FilterError {}

fn checked(status: FilterStatus) -> Result<(), FilterError> {
    match status {
        FilterStatus::Done => Ok(()),
        FilterStatus::DomainNotFound => Err(FilterError::DomainNotFound),
        FilterStatus::OperationNotFound => Err(FilterError::OperationNotFound),
    }
}

impl Tracing {
    /// Adds `domain` to the filter.
    pub fn add_domain(self, domain: &str) -> Result<(), FilterError> {
        checked((link().filters.set_domain)(link().plugin, self, domain.into(), true))
    }

    /// Takes `domain` out of the filter. Its selection of operations is kept.
    pub fn remove_domain(self, domain: &str) -> Result<(), FilterError> {
        checked((link().filters.set_domain)(link().plugin, self, domain.into(), false))
    }

    /// Adds `operations` to the selection within `domain`, all or none. It does not add the domain.
    pub fn add_domain_op(self, domain: &str, operations: &[&str]) -> Result<(), FilterError> {
        let operations: Vec<RStr> = operations.iter().map(|&name| name.into()).collect();
        checked((link().filters.add_operations)(link().plugin, self, domain.into(), operations[..].into()))
    }

    /// Whether the filter holds `domain`.
    pub fn has_domain(self, domain: &str) -> bool {
        (link().filters.has_domain)(link().plugin, self, domain.into())
    }

    /// Whether the filter selects `operation`. An unknown one is never selected.
    pub fn has_domain_op(self, domain: &str, operation: &str) -> bool {
        (link().filters.has_operation)(link().plugin, self, domain.into(), operation.into())
    }
}

/// The moment that a subscriber is called at.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Phase {
    /// A span opens.
    Enter,
    /// A span closes.
    Exit,
    /// Any other event.
    Event,
}

/// What a subscriber is told. It is borrowed for the call.
#[repr(C)]
#[derive(Debug, StableAbi)]
pub struct Call<'a> {
    /// The moment.
    pub phase: Phase,
    /// What the operation means.
    pub kind: Kind,
    /// The operation's name.
    pub operation: RStr<'a>,
    /// The event's own text, if it has one.
    pub text: RSlice<'a, u8>,
    /// The fields given at this moment.
    pub fields: RSlice<'a, Field<'a>>,
}

/// A subscription, which lasts until it is cancelled.
#[derive(Debug)]
pub struct Subscription(u64);

/// Calls `subscriber` on the emitting thread for what this plugin's [callback filter](Tracing::Callback)
/// selects of `domain`, and adds the domain to that filter. Time windows do not apply. What a subscriber
/// emits is recorded, but reaches no subscriber.
pub fn subscribe(
    domain: &str,
    subscriber: impl Fn(&Call) + Send + Sync + 'static,
) -> Result<Subscription, FilterError> {
    let callback = Callback::owning(move |call: &Call<'static>| {
        subscriber(call);
        true
    });
    match (link().filters.subscribe)(link().plugin, domain.into(), callback) {
        0 => Err(FilterError::DomainNotFound),
        id => Ok(Subscription(id)),
    }
}

impl Subscription {
    /// Ends it. Calls that have begun on other threads run to their end.
    pub fn cancel(self) {
        (link().filters.unsubscribe)(self.0);
    }
}
