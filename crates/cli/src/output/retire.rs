//! Moves an earlier run's output to `previous-N`.
//!
//! All ranks of a job may do so at once, on many machines and without locks. They agree on N through a file
//! in the old capture, and then each does all the moves: a move that comes late finds its target taken.

use super::ledger::Ledger;
use super::run_file::RunFile;
use rocprof_rs_capture::session::CAPTURE_DIR;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

const PREFIX: &str = "previous-";

/// The answer of whichever launcher came first to a question about the capture of `run`.
/// `None` means to look again: that capture has gone, or the answer is still being written.
pub fn agree(
    capture: &Path,
    run: &RunFile,
    question: &str,
    own: impl FnOnce() -> u64,
) -> io::Result<Option<u64>> {
    let path = answer_file(capture, run, question);
    if !path.exists() {
        let answer = format!("{}\n", own());
        match File::create_new(&path) {
            Ok(mut file) => file.write_all(answer.as_bytes()).inspect_err(|_| _ = fs::remove_file(&path))?,
            Err(error) if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) => {}
            Err(error) => return Err(error),
        }
    }
    let answer = fs::read_to_string(&path).ok().and_then(|text| text.strip_suffix('\n')?.parse().ok());
    if RunFile::read(capture)?.as_ref() == Some(run) {
        return Ok(answer);
    }
    _ = fs::remove_file(&path);
    Ok(None)
}

fn answer_file(capture: &Path, run: &RunFile, question: &str) -> PathBuf {
    capture.join(format!("{question}-{:x}.agreed", run.made))
}

/// Returns where the output went, if it is this launcher that moved the capture.
pub fn retire(directory: &Path, run: &RunFile) -> io::Result<Option<PathBuf>> {
    let capture = directory.join(CAPTURE_DIR);
    let ledger = Ledger::open(directory);
    let Some(number) = agree(&capture, run, "previous", || next_number(directory))? else { return Ok(None) };
    let previous = directory.join(format!("{PREFIX}{number}"));
    for file in ledger.owned() {
        move_once(directory, &previous, file)?;
        let folders = file.ancestors().skip(1).filter(|folder| folder.file_name().is_some());
        // Only an empty folder can go.
        folders.for_each(|folder| _ = fs::remove_dir(directory.join(folder)));
    }
    let is_ours = move_once(directory, &previous, CAPTURE_DIR.as_ref())?;
    // The capture may be copied back one day, and must then be moved anew.
    _ = fs::remove_file(answer_file(&previous.join(CAPTURE_DIR), run, "previous"));
    Ok(is_ours.then_some(previous))
}

/// Whether an earlier run had exports in the folder of this name.
pub fn has_used(directory: &Path, folder: &Path) -> bool {
    earlier_runs(directory).any(|(_, previous)| previous.join(folder).is_dir())
}

fn move_once(directory: &Path, previous: &Path, name: &Path) -> io::Result<bool> {
    let target = previous.join(name);
    let is_moved = || target.symlink_metadata().is_ok();
    if is_moved() {
        return Ok(false);
    }
    match super::move_file(&directory.join(name), &target) {
        Err(_) if is_moved() => Ok(false),
        moved => moved.map(|()| true),
    }
}

fn next_number(directory: &Path) -> u64 {
    earlier_runs(directory).map(|(number, _)| number).max().map_or(1, |highest| u64::from(highest) + 1)
}

/// Each `previous-N`, with its N.
fn earlier_runs(directory: &Path) -> impl Iterator<Item = (u32, PathBuf)> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        Some((entry.file_name().to_str()?.strip_prefix(PREFIX)?.parse().ok()?, entry.path()))
    })
}
