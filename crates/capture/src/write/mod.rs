//! Writing a capture.
//!
//! Appending takes no lock, does not allocate, and makes its system calls itself rather than through libc.
//! So it is safe in signal handlers, leaves `errno` alone, and never meets a function that the program or a
//! plugin interposes. No descriptor stays open, so a program that closes them all loses nothing.

mod cursor;
mod descriptor;
mod drain;
mod encode;
mod files;
mod handoff;
mod recorder;
mod ring;
mod stream;
mod thread_writer;

// The model check of `handoff` puts other atomics in their place.
use std::sync::atomic;

pub use drain::Drain;
pub use recorder::{RawFolder, RawWriter, Recorder};
pub use thread_writer::{Op, Opening, ThreadWriter};
