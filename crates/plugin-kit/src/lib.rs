//! Ordinary helpers that any plugin may use. None of them is part of the interface between host and plugin.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod demangle;
mod kernel_filter;

pub use demangle::demangle;
pub use kernel_filter::KernelFilter;
