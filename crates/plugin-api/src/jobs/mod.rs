//! The roles that run in the launcher, one job at a time.
//!
//! A job's request and reply cross the ABI as JSON in which unknown keys are ignored, so both can grow.

mod export;
mod ingest;
mod preflight;

pub use export::{Align, Export, ExportReply, ExportRequest, Exporter, OutputFile, Table};
pub use ingest::{Import, ImportRequest, Importer, Resolve, ResolveReply, ResolveRequest, Resolver};
pub use preflight::{Check, Doctor, EnvironmentChange, Launch, LaunchReply, LaunchRequest, Preflight};

/// The names that jobs are asked for by.
pub mod names {
    /// [`Exporter::export`](super::Exporter::export).
    pub const EXPORT: &str = "export";
    /// [`Importer::import`](super::Importer::import).
    pub const IMPORT: &str = "import";
    /// [`Resolver::resolve`](super::Resolver::resolve).
    pub const RESOLVE: &str = "resolve";
    /// [`Preflight::before_launch`](super::Preflight::before_launch).
    pub const BEFORE_LAUNCH: &str = "before-launch";
    /// [`Preflight::diagnose`](super::Preflight::diagnose).
    pub const DIAGNOSE: &str = "diagnose";
    /// [`Preflight::self_test`](super::Preflight::self_test).
    pub const SELF_TEST: &str = "self-test";
    /// Panics, so that `rocprof-rs plugin check` can see the panic contained. Every plugin runs it.
    pub const PANIC: &str = "panic";
}
