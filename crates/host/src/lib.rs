//! The host: it reads the configuration, finds and loads plugins, and drives them.

mod environment;
pub mod plan;
pub mod rank;
mod runtime;
pub mod secrets;
pub mod window;

#[cfg(feature = "config")]
pub mod config;
#[cfg(feature = "config")]
pub mod discovery;
#[cfg(feature = "config")]
pub mod manifest;
#[cfg(feature = "config")]
pub mod places;
#[cfg(feature = "config")]
pub mod suggest;

pub use runtime::{
    Host, Recording, SESSION_VARIABLE, descendants, flush_before_leaving, is_vfork_child, remote,
    start_in_program,
};
