//! The on-disk format of rocprof-rs, which `docs/capture-format.md` describes.

pub mod session;
