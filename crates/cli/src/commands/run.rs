//! `rocprof-rs run`

use anyhow::{Result, bail};
use std::ffi::OsString;
use std::process::ExitCode;

/// Profile a program, then write its trace and print a summary
#[derive(clap::Args)]
pub struct Run {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Run {
    pub fn execute(self) -> Result<ExitCode> {
        bail!("cannot run {:?}: this build has no recorder", self.command[0])
    }
}
