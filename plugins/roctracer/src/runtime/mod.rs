//! The program's copy of ROCr, AMD's HSA runtime: its function table, devices, code and signals.

pub mod code_objects;
pub mod devices;
mod functions;
pub mod handlers;
pub mod libraries;
mod signal;
pub mod table;

pub use functions::{Agent, Functions, QueueHandle, hsa, snapshot};
pub use signal::Signal;
pub use table::{ApiTable, Next, SUCCESS, Status};

/// How the names of the runtimes' files start.
pub const HSA_LIBRARY: &str = "libhsa-runtime64";
pub const HIP_LIBRARY: &str = "libamdhip64";
