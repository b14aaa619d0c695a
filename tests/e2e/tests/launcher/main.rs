//! What the launcher promises: no trace is lost, and the program cannot tell that we are there.

mod clusters;
mod command_line;
mod control;
mod copies;
mod directories;
mod disk;
mod endings;
mod environments;
mod limits;
mod processes;
mod signals;
mod terminal;

use e2e::{Cmd, Program, Scratch, rocprof_rs};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// Slices with the process of each, for SQL.
const WITH_PROCESS: &str = "slice join thread_track on track_id = thread_track.id join thread using (utid) join process using (upid)";

/// A C program of `tests/programs/launcher`.
fn source(name: &str) -> Program {
    Program::new(format!("launcher/{name}.c")).roctx()
}

fn program(name: &str) -> PathBuf {
    source(name).build()
}

/// `rocprof-rs run -d out FLAGS --`
fn run(scratch: &Scratch, flags: &[&str]) -> Cmd {
    scratch.rocprof(["run", "-d", "out"]).args(flags).arg("--")
}

/// A shell script, in which `rocprof-rs` is on the path and `$ENDING` is that program.
fn script(scratch: &Scratch, text: &str) -> Cmd {
    with_tools(scratch.command("bash").args(["-c", text]))
}

fn with_tools(command: Cmd) -> Cmd {
    let mut folders = vec![rocprof_rs().parent().unwrap().to_owned()];
    folders.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
    command.env("PATH", std::env::join_paths(folders).unwrap()).env("ENDING", program("ending"))
}

/// How many finished slices of each name the directory's trace has.
#[track_caller]
fn slices<const N: usize>(scratch: &Scratch, directory: &str, names: [&str; N]) -> [i64; N] {
    let queries = names.map(|name| format!("select count(*) from slice where name = '{name}' and dur >= 0"));
    scratch.trace(directory).counts(queries.each_ref().map(String::as_str))
}

#[track_caller]
fn report(scratch: &Scratch, directory: &str) -> Value {
    serde_json::from_str(&scratch.rocprof(["report", directory, "--json"]).succeeds().stdout).unwrap()
}

/// How many ranges of this name a report counts. It is much quicker than loading a trace.
#[track_caller]
fn ranges_in(report: &Value, name: &str) -> u64 {
    let tables = report["tables"].as_array().unwrap().iter().filter(|table| table["subject"] == "ranges");
    let rows = tables.flat_map(|table| table["rows"].as_array().unwrap());
    rows.filter(|row| row["name"] == name).map(|row| row["count"].as_u64().unwrap()).sum()
}

/// The names in a folder, in order.
fn listing(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// The paths of all files under a folder.
fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = listing(folder).into_iter().map(|name| folder.join(name));
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
