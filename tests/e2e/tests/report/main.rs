//! The report, the diff and the CSV files, for programs with a planted answer.

mod answers;
mod bounded;
mod diff;
mod findings;
mod html;
mod memory;
mod names;
mod rocprofv3;
mod steps;

use e2e::{Cmd, Hip, Program, Scratch};
use serde_json::Value;

const MS: u64 = 1_000_000;

/// `rocprof-rs run FLAGS -- workloads ARGUMENTS`. Spaces separate the words of both.
fn run(scratch: &Scratch, flags: &str, arguments: &str) -> Cmd {
    let command = scratch.rocprof(["run"]).args(flags.split_whitespace()).arg("--");
    command.arg(Program::new("workloads.hip").roctx().build()).args(arguments.split_whitespace()).gpu(Hip::V6)
}

/// `rocprof-rs run FLAGS -- report_script SCRIPT`. In the script, `_` after `push=` stands for a space.
fn play(scratch: &Scratch, flags: &str, script: &str) -> Cmd {
    let command = scratch.rocprof(["run"]).args(shlex::split(flags).expect("flags")).arg("--");
    let spaced = |word: &str| if word.starts_with("push=") { word.replace('_', " ") } else { word.into() };
    let program = Program::new("report_script.hip").roctx().build();
    command.arg(program).args(script.split_whitespace().map(spaced)).gpu(Hip::V6)
}

/// `rocprof-rs ARGUMENTS --json`.
fn json(scratch: &Scratch, arguments: &str) -> Value {
    let output = scratch.rocprof(shlex::split(arguments).expect("arguments")).arg("--json").succeeds();
    serde_json::from_str(&output.stdout).expect("JSON")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().expect("a list")
}

/// The item of a list whose `key` is `wanted`.
#[track_caller]
fn find<'a>(items: &'a Value, key: &str, wanted: &str) -> &'a Value {
    list(items).iter().find(|item| item[key] == wanted).unwrap_or_else(|| panic!("no {wanted} in {items}"))
}

#[track_caller]
fn row<'a>(report: &'a Value, table: &str, name: &str) -> &'a Value {
    find(&find(&report["tables"], "title", table)["rows"], "name", name)
}

#[track_caller]
fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a count"))
}

fn problems(report: &Value) -> Vec<&str> {
    list(&report["findings"]).iter().filter_map(|finding| finding["problem"].as_str()).collect()
}
