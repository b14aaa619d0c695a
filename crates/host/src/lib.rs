//! The host: it reads the configuration, finds and loads plugins, and drives them.

mod environment;
pub mod plan;
pub mod rank;
mod runtime;
pub mod secrets;
pub mod window;

#[cfg(feature = "config")]
mod aliases;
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

pub use environment::PRELOAD;
pub use rocprof_rs_capture::programs::Obstacle;
pub use runtime::{
    Host, Recording, SESSION_VARIABLE, deep_binding, descendants, find_sanitizer, flush_before_leaving,
    may_map_memory, next_function, remote, seccomp, start_in_program, update_rank,
};
