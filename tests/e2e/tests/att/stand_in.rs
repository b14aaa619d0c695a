//! Runs `rocprof-rs run --att` on the stand-in for rocprofiler-sdk, `tests/programs/stand_in_sdk.c`.

use std::path::PathBuf;

use e2e::{Cmd, Program, Scratch, Sdk};

pub fn folder() -> PathBuf {
    Sdk::library().parent().unwrap().to_owned()
}

pub fn program() -> PathBuf {
    Program::new("att_replay.c").link(Sdk::library()).build()
}

/// The output goes to `out`. `script` has the words of `stand_in_replay`.
pub fn run(scratch: &Scratch, flags: &[&str], script: &str) -> Cmd {
    let command = scratch.rocprof(["run", "--att", "-d", "out"]).args(flags).arg("--").arg(program());
    command.args(script.split_whitespace()).env("LD_LIBRARY_PATH", folder())
}
