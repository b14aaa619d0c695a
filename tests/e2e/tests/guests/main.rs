//! A program that runs unprofiled runs profiled, with the same output and status. What it could not record is
//! said, with the real cause.

mod accounting;
mod checkers;
mod confined;
mod libraries;
mod other_loaders;
mod threads;
mod time_namespace;

use e2e::{Cmd, Program, Scratch};
use serde_json::Value;
use std::ffi::OsStr;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Plain,
    Perf,
    Timer,
}

/// Makes a test for each mode from functions that take one.
macro_rules! in_all_modes {
    ($($test:ident),* $(,)?) => {
        mod plain {
            $(#[test] fn $test() { super::$test($crate::Mode::Plain) })*
        }
        mod perf {
            $(#[test] fn $test() { super::$test($crate::Mode::Perf) })*
        }
        mod timer {
            $(#[test] fn $test() { super::$test($crate::Mode::Timer) })*
        }
    };
}
use in_all_modes;

fn source(name: &str) -> Program {
    Program::new(format!("guests/{name}.c"))
}

fn threads() -> PathBuf {
    source("threads").roctx().flags(["-Wl,-z,now"]).build()
}

/// The arguments of a run into `out` that prints nothing but lines that begin with our name.
fn run_arguments(mode: Mode) -> Vec<&'static str> {
    let sampling: &[_] = match mode {
        Mode::Plain => &[],
        Mode::Perf => &["--sample", "--set", "plugins.sampling.mode=perf"],
        Mode::Timer => &["--sample", "--set", "plugins.sampling.mode=timer"],
    };
    [&["run", "-d", "out", "-f", "none"], sampling, &["--"]].concat()
}

fn run(scratch: &Scratch, mode: Mode) -> Cmd {
    scratch.rocprof(run_arguments(mode))
}

/// Runs the command with and without the profiler, and checks that it ends with `code` and behaves the same.
#[track_caller]
fn unharmed(mode: Mode, code: i32, command: &[&dyn AsRef<OsStr>]) -> Report {
    let scratch = Scratch::new();
    let alone = scratch.command(command[0]).args(&command[1..]).run();
    assert_eq!(alone.status.code(), Some(code), "unprofiled: {alone}");
    let profiled = run(&scratch, mode).args(command).run();
    let its_own: String =
        profiled.stderr.split_inclusive('\n').filter(|line| !line.starts_with("rocprof-rs")).collect();
    assert!(
        (profiled.status, &profiled.stdout, &its_own) == (alone.status, &alone.stdout, &alone.stderr),
        "unprofiled: {alone}\nprofiled: {profiled}"
    );
    Report::of(&scratch)
}

#[derive(Debug)]
struct Report(Value);

impl Report {
    #[track_caller]
    fn of(scratch: &Scratch) -> Self {
        Self(serde_json::from_str(&scratch.rocprof(["report", "out", "--json"]).succeeds().stdout).unwrap())
    }

    /// How many ranges are called "work".
    fn work(&self) -> u64 {
        let tables = self.0["tables"].as_array().unwrap().iter().filter(|table| table["subject"] == "ranges");
        let rows = tables.flat_map(|table| table["rows"].as_array().unwrap());
        rows.filter(|row| row["name"] == "work").map(|row| row["count"].as_u64().unwrap()).sum()
    }

    fn dropped(&self) -> u64 {
        self.0["run"]["dropped_events"].as_u64().unwrap()
    }

    /// The sampled CPU time in and under a function.
    fn milliseconds_in(&self, function: &str) -> u64 {
        let functions = self.0["profile"]["functions"].as_array().unwrap().iter();
        functions
            .filter(|row| row["name"] == function)
            .map(|row| row["total_ns"].as_u64().unwrap() / 1_000_000)
            .sum()
    }

    /// Each program that recorded nothing or a part, as "name count obstacle".
    fn obstacles(&self) -> Vec<String> {
        let describe = |program: &Value| {
            Some(format!(
                "{} {} {}",
                program["name"].as_str()?,
                program["count"],
                program["obstacle"].as_str()?
            ))
        };
        self.0["run"]["programs"].as_array().unwrap().iter().filter_map(describe).collect()
    }

    fn notes(&self) -> Vec<&str> {
        self.0["notes"].as_array().unwrap().iter().map(|note| note["text"].as_str().unwrap()).collect()
    }

    #[track_caller]
    fn assert_note(&self, parts: &[&str]) {
        let notes = self.notes();
        assert!(
            notes.iter().any(|note| parts.iter().all(|part| note.contains(part))),
            "no {parts:?} in {notes:#?}"
        );
    }
}
