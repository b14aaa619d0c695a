//! Writing a capture.
//!
//! Appending takes no lock, does not allocate, and makes its system calls itself rather than through libc.
//! So it is safe in signal handlers, leaves `errno` alone, and never meets a function that the program or a
//! plugin interposes. No descriptor stays open, so a program that closes them all loses nothing.

mod budget;
mod chunk_file;
mod cursor;
mod descriptor;
mod drain;
mod encode;
mod eviction;
mod files;
mod handoff;
mod open_spans;
mod orphans;
mod raw;
mod recorder;
mod ring;
mod stream;
mod thread_writer;

// The model check of `handoff` puts other atomics in their place.
use std::sync::atomic;

pub(crate) use budget::{Budget, disk_use};
pub use drain::Drain;
pub(crate) use eviction::remove_links;
pub use raw::{RawFolder, RawWriter};
pub use recorder::Recorder;
pub use thread_writer::{Op, Opening, ThreadWriter};
