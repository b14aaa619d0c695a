//! Ordinary helpers that any plugin may use. None of them is part of the interface between host and plugin.

#![warn(missing_docs)]

mod demangle;

pub use demangle::demangle;
