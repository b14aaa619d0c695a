//! The roctracer plugin, on AMD's real HIP and HSA runtimes over the emulator.

mod delivery;
mod filters;
mod graphs;
mod ways_in;
mod work;

use e2e::{Cmd, Hip, Output, Program, Scratch, Trace};

const KERNELS: &str = "select count(*) from slice where category = 'kernel_dispatch'";
/// Kernels that an arrow leads to, from a call that began no later than they did.
const LAUNCHED_KERNELS: &str = "select count(*) from flow join slice call on call.id = slice_out \
    join slice kernel on kernel.id = slice_in \
    where kernel.category = 'kernel_dispatch' and call.category = 'hip_api' and call.ts <= kernel.ts";

/// `rocprof-rs run -d out OPTIONS --` on the emulator.
fn profiler(scratch: &Scratch, hip: Hip, options: &[&str]) -> Cmd {
    scratch.rocprof(["run", "-d", "out"]).args(options).arg("--").gpu(hip)
}

/// The same, with a HIP program and its arguments.
fn profile(scratch: &Scratch, hip: Hip, options: &[&str], command: &[&str]) -> Cmd {
    profiler(scratch, hip, options).arg(Program::new(command[0]).hip(hip).build()).args(&command[1..])
}

/// Runs a command that must miss no record, nor wait for one that never comes.
#[track_caller]
fn complete(scratch: &Scratch, command: Cmd) -> (Output, Trace) {
    let output = command.env("ROCPROF_RS_LOG", "info").succeeds();
    assert!(!output.stderr.contains("waited in vain"), "{output}");
    assert!(!output.stderr.contains("missing") && !output.stderr.contains("exit_timeout"), "{output}");
    (output, scratch.trace("out"))
}

/// The SQL for these arguments of a slice.
fn arguments(names: &[&str]) -> String {
    names.iter().map(|name| format!("extract_arg(arg_set_id, 'debug.{name}')")).collect::<Vec<_>>().join(", ")
}

fn lines(rows: e2e::Rows) -> Vec<String> {
    rows.iter().map(|row| row.join(" ").trim_end().to_owned()).collect()
}
