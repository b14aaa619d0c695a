//! The harness of the end-to-end tests. Everything here panics on failure, saying what went wrong.
//!
//! ```no_run
//! use e2e::{Hip, Program, Scratch};
//!
//! let scratch = Scratch::new();
//! let counts = Program::new("counts.hip").hip(Hip::V6).build();
//! let output = scratch.rocprof(["run", "-d", "out", "--"]).arg(counts).arg("50").gpu(Hip::V6).succeeds();
//! assert!(output.stderr.contains("alpha"));
//! assert_eq!(scratch.trace("out").count("select count(*) from slice where name glob 'alpha*'"), 50);
//! ```

mod captures;
mod cargo;
mod command;
mod dispatches;
mod outside;
mod program;
mod roctx;
mod sdk;
mod toolchain;
mod trace;

pub use cargo::{cdylib, rocprof_rs};
pub use command::{Cmd, Output, Running, Scratch, wait_until};
pub use dispatches::{Dispatch, assert_same_kernels};
pub use outside::Outside;
pub use program::{Program, source};
pub use roctx::Roctx;
pub use sdk::Sdk;
pub use toolchain::{Hip, checkout, installed, python, python312};
pub use trace::{Rows, Trace};
