//! The roctracer plugin, on AMD's real HIP and HSA runtimes over the emulator.

mod clocks;
mod delivery;
mod filters;
mod graphs;
mod queues;
mod ways_in;
mod work;

use e2e::{Cmd, Hip, Output, Program, Scratch, Trace, assert_same_kernels};
use serde_json::Value;

const KERNELS: &str = "select count(*) from slice where category = 'kernel_dispatch'";
/// Kernels that an arrow leads to, from a call that began before they did. The view has moved none of them.
const LAUNCHED_KERNELS: &str = "select count(*) from flow join slice call on call.id = slice_out \
    join slice kernel on kernel.id = slice_in \
    where kernel.category = 'kernel_dispatch' and call.category = 'hip_api' and call.ts < kernel.ts \
    and extract_arg(kernel.arg_set_id, 'debug.clock_offset_ns') is null";

/// `rocprof-rs run -d out OPTIONS --` on the emulator.
fn profiler(scratch: &Scratch, hip: Hip, options: &[&str]) -> Cmd {
    scratch.rocprof(["run", "-d", "out"]).args(options).arg("--").gpu(hip)
}

/// The same, with a HIP program and its arguments.
fn profile(scratch: &Scratch, hip: Hip, options: &[&str], command: &[&str]) -> Cmd {
    profiler(scratch, hip, options).arg(Program::new(command[0]).hip(hip).build()).args(&command[1..])
}

/// A scene of `hip_scenes.hip`, with the emulator's log in `log`.
fn scene(scratch: &Scratch, hip: Hip, options: &[&str], words: &str) -> Cmd {
    let program = Program::new("hip_scenes.hip").hip(hip).roctx().build();
    profiler(scratch, hip, options).arg(program).args(words.split(' ')).env("FAKE_GPU_DISPATCHES", "log")
}

const TO_CSV: [&str; 4] = ["-f", "csv", "-o", "app"];
const KERNELS_CSV: &str = "out/app_kernel_trace.csv";

/// After a run with [`TO_CSV`]: the trace has exactly the kernels that ran, which are `count`.
#[track_caller]
fn assert_all_kernels(scratch: &Scratch, count: usize) {
    let ran = scratch.dispatches("log");
    assert_eq!(ran.len(), count);
    assert_same_kernels(&scratch.traced_kernels(KERNELS_CSV), &ran);
}

fn report(scratch: &Scratch, options: &[&str]) -> Value {
    let output = scratch.rocprof(["report", "out", "--json"]).args(options).succeeds();
    serde_json::from_str(&output.stdout).expect("JSON")
}

/// A line for each item of a list in the report, with the values of these keys.
fn rows(list: &Value, keys: &[&str]) -> Vec<String> {
    let cell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let row = |item: &Value| keys.iter().map(|&key| cell(&item[key])).collect::<Vec<_>>().join(" ");
    list.as_array().expect("a list").iter().map(row).collect()
}

/// Runs a command that must lack nothing, and need no clock corrected.
#[track_caller]
fn complete(scratch: &Scratch, command: Cmd) -> (Output, Trace) {
    let output = command.succeeds();
    for lack in ["missing", "exit_timeout", "unfinished", "That GPU's idle time", "The clock of"] {
        assert!(!output.stderr.contains(lack), "{output}");
    }
    (output, scratch.trace("out"))
}

/// The SQL for these arguments of a slice.
fn arguments(names: &[&str]) -> String {
    names.iter().map(|name| format!("extract_arg(arg_set_id, 'debug.{name}')")).collect::<Vec<_>>().join(", ")
}

fn lines(rows: e2e::Rows) -> Vec<String> {
    rows.iter().map(|row| row.join(" ").trim_end().to_owned()).collect()
}
