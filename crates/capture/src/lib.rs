//! The on-disk format of rocprof-rs, which `docs/capture-format.md` describes.
//!
//! A thread appends records to a ring of chunks in a mapped file, so a record is in the kernel's hands as
//! soon as it is stored. The launcher moves full chunks to a plain file; if it falls behind or is gone, the
//! thread moves them itself. The reader takes chunks from wherever they are.

pub mod backlog;
pub mod clock;
pub mod control;
pub mod format;
mod listing;
pub mod liveness;
pub mod losses;
mod mapping;
pub mod programs;
pub mod race_detectors;
pub mod read;
mod resolved;
pub mod seccomp;
pub mod session;
pub mod write;
