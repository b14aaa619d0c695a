//! Runs `rocprof-rs run --att` on the stand-in for rocprofiler-sdk, `tests/programs/stand_in_sdk.c`.

use std::path::PathBuf;

use e2e::{Cmd, Program, Scratch};

/// `ROCPROF_RS_SDK_INCLUDE` may name the `include` folder of a real ROCm, to build with AMD's headers.
fn library() -> PathBuf {
    let headers = std::env::var("ROCPROF_RS_SDK_INCLUDE").ok();
    let flags = headers.iter().flat_map(|folder| ["-DSDK_HEADERS", "-D__HIP_PLATFORM_AMD__", "-I", folder]);
    Program::new("stand_in_sdk.c").flags(flags).shared("librocprofiler-sdk.so.1").build()
}

pub fn folder() -> PathBuf {
    library().parent().unwrap().to_owned()
}

pub fn program() -> PathBuf {
    Program::new("att_replay.c").link(library()).build()
}

/// The output goes to `out`. `script` has the words of `stand_in_replay`.
pub fn run(scratch: &Scratch, flags: &[&str], script: &str) -> Cmd {
    let command = scratch.rocprof(["run", "--att", "-d", "out"]).args(flags).arg("--").arg(program());
    command.args(script.split_whitespace()).env("LD_LIBRARY_PATH", folder())
}
