//! Sampled stacks and metrics, and the profiles that are made of them.

#[path = "sampling/control.rs"]
mod control;
#[path = "sampling/keeping.rs"]
mod keeping;
#[path = "sampling/latecomers.rs"]
mod latecomers;
#[path = "sampling/metrics.rs"]
mod metrics;
#[path = "sampling/outputs.rs"]
mod outputs;
#[path = "sampling/stacks.rs"]
mod stacks;
#[path = "sampling/symbols.rs"]
mod symbols;

use e2e::{Cmd, Program, Running, Scratch, rocprof_rs};
use std::path::PathBuf;

const OPTIMISED: [&str; 3] = ["-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Perf,
    Timer,
}

/// Makes a test for each mode from functions that take one.
macro_rules! in_both_modes {
    ($($test:ident),* $(,)?) => {
        mod perf {
            $(#[test] fn $test() { super::$test($crate::Mode::Perf) })*
        }
        mod timer {
            $(#[test] fn $test() { super::$test($crate::Mode::Timer) })*
        }
    };
}
use in_both_modes;

fn optimised(source: &str) -> Program {
    Program::new(source).flags(OPTIMISED)
}

fn cases() -> PathBuf {
    optimised("sampling_cases.c").build()
}

fn library(function: &str) -> Program {
    optimised("sampling_library.c").flags([format!("-DNAME={function}")]).shared(&format!("lib{function}.so"))
}

/// `rocprof-rs` without privilege. `perf_event_open` is `allow`ed, or made to `deny` or `kill`.
fn confined(scratch: &Scratch, how: &str) -> Cmd {
    scratch.command(Program::new("sampling_confine.c").build()).arg(how).arg(rocprof_rs())
}

/// A sampled run into `out`, to which the program is yet to be added. Timers come about as they do for users.
fn run(scratch: &Scratch, mode: Mode, flags: &[&str]) -> Cmd {
    let command = match mode {
        Mode::Perf => confined(scratch, "allow").args(["run", "--set", "plugins.sampling.mode=perf"]),
        Mode::Timer => confined(scratch, "deny").args(["run", "--sample"]),
    };
    command.args(["-d", "out", "-f", "folded,pftrace"]).args(flags).arg("--")
}

/// Waits for a stage of `sampling_cases`, does `action`, and lets the program go on.
fn at_stage(scratch: &Scratch, running: &Running, stage: &str, action: impl FnOnce()) {
    running.wait_for_stdout(stage);
    action();
    scratch.write(stage, "");
}

/// Each stack's names, joined by semicolons, and its nanoseconds.
#[derive(Debug)]
struct Folded(Vec<(String, u64)>);

impl Folded {
    fn read(scratch: &Scratch, file: &str) -> Self {
        let parse = |line: &str| {
            let (stack, nanoseconds) = line.rsplit_once(' ').expect("a count");
            (stack.to_owned(), nanoseconds.parse().expect("a number"))
        };
        Self(scratch.read(file).lines().map(parse).collect())
    }

    fn cpu(scratch: &Scratch) -> Self {
        Self::read(scratch, "out/cpu.folded")
    }

    fn total(&self) -> f64 {
        self.matching(|_| true)
    }

    /// The milliseconds of the stacks that `is_wanted`.
    fn matching(&self, is_wanted: impl Fn(&str) -> bool) -> f64 {
        self.0.iter().filter(|(stack, _)| is_wanted(stack)).map(|(_, time)| *time as f64 / 1e6).sum()
    }

    /// The milliseconds of the stacks that have these frames in a row.
    fn under(&self, frames: &str) -> f64 {
        self.matching(|stack| format!(";{stack};").contains(&format!(";{frames};")))
    }

    /// The programs count CPU time, as samples do, so a loaded machine changes little.
    #[track_caller]
    fn assert_spent(&self, frames: &str, milliseconds: f64) {
        let found = self.under(frames);
        let is_near = (0.6 * milliseconds..=1.5 * milliseconds).contains(&found);
        assert!(is_near, "{frames} has {found} ms, not {milliseconds}, in {self:#?}");
    }
}
