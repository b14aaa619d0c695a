//! What a rocprof-rs plugin imports. `rocprof-rs plugin new NAME` makes a crate to start from.
//!
//! This collector marks the moments at which recording starts, and its test runs it:
//!
//! ```
//! use rocprof_rs_plugin_api::testing::{TestHost, json};
//! use rocprof_rs_plugin_api::{Component, Field, Key, Kind, Operation, Result, export_plugin, options};
//!
//! #[derive(serde::Deserialize)]
//! struct Options {
//!     label: String,
//! }
//!
//! struct Starts {
//!     mark: Operation,
//!     options: Options,
//! }
//!
//! impl Component for Starts {
//!     const NAME: &str = "starts";
//!
//!     fn setup() -> Result<Self> {
//!         Ok(Self { mark: Operation::new("starts", "start", Kind::MARK), options: options()? })
//!     }
//!
//!     fn start(&self) -> Result<()> {
//!         let fields = [Field::new(Key::new("pid"), std::process::id())];
//!         self.mark.event().text(&self.options.label).fields(&fields).instant();
//!         Ok(())
//!     }
//! }
//!
//! export_plugin!("example.toml", component: Starts);
//!
//! fn main() -> Result<()> {
//!     let host = TestHost::new(json!({ "label": "here we go" }))?;
//!     host.start()?;
//!     let events = host.finish()?;
//!     assert_eq!(events[0].name, "here we go");
//!     assert_eq!(events[0].fields["pid"], std::process::id());
//!     Ok(())
//! }
//! ```
//!
//! Its manifest declares what the user can set:
//!
//! ```toml
#![doc = include_str!("../example.toml")]
//! ```
//!
//! A plugin is a `cdylib` with a manifest, `plugin.toml`, and one or more of these roles:
//!
//! | Trait | Runs in | Does |
//! |---|---|---|
//! | [`Component`] | the program, or the launcher | Collects: emits events through an [`Operation`] |
//! | [`Importer`] | the launcher, on `import` | The same, from another tool's files |
//! | [`Resolver`] | the launcher, afterwards | Turns raw records and attached files into events |
//! | [`Exporter`] | the launcher, afterwards | Reads the [`view`]; writes files and summary tables |
//! | [`Preflight`] | the launcher, beforehand | Checks the machine and shapes the program's environment |
//!
//! [`export_plugin!`] ties them to the manifest. The free functions of this crate talk to the host,
//! so they are for use from the moment that the host first calls one of those traits.

#[cfg(panic = "abort")]
compile_error!(
    "a plugin must be built with panic = \"unwind\", or its panics would kill the profiled program"
);

pub mod abi;
mod component;
pub mod control;
mod emit;
pub mod filter;
#[doc(hidden)]
pub mod glue;
pub mod hooks;
pub mod jobs;
mod model;
pub mod seccomp;
mod services;
mod statistics;
#[cfg(feature = "testing")]
pub mod testing;
mod track;
mod tracker;
pub mod view;

pub use anyhow::{self, Error, Result};
pub use component::{Absent, Component, Place, Registered};
pub use emit::{EventBuilder, Operation, Origin, Scope};
pub use glue::panics::guard;
pub use jobs::{Doctor, Export, Exporter, Import, Importer, Launch, Preflight, Resolve, Resolver, Table};
pub use model::{Field, Key, Kind, Name, Shape, Value};
pub use serde_json;
pub use services::{
    Severity, attachment_dir, note, now, options, program_pid, progress, reserve_attachment,
    write_disposable_raw, write_raw,
};
pub use statistics::Statistics;
pub use tracing;
pub use track::{Frame, Stack, Track, TrackRole, TrackSpec, label_tracks, pci_address};
pub use tracker::{Lap, Tracker};
