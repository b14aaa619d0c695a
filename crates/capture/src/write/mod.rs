//! Writing a capture.
//!
//! Appending takes no lock, does not allocate, and makes its system calls itself rather than through libc.
//! So it is safe in signal handlers, leaves `errno` alone, and never meets a function that the program or a
//! plugin interposes. No descriptor stays open, so a program that closes them all loses nothing.

mod cursor;
mod drain;
mod encode;
mod files;
mod recorder;
mod ring;
mod stream;
mod thread_writer;

pub use drain::Drain;
pub use recorder::{RawFolder, RawWriter, Recorder};
pub use thread_writer::{Op, Opening, ThreadWriter};
