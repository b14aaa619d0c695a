//! What the command says on stderr, and its progress bar.

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rocprof_rs_plugin_api::Severity;
use rocprof_rs_report::printable;
use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Work that is done sooner than this shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(300);

static QUIET: AtomicBool = AtomicBool::new(false);
static PROGRESS: Mutex<Progress> = Mutex::new(Progress { since: None, bar: None });

struct Progress {
    since: Option<Instant>,
    bar: Option<ProgressBar>,
}

pub fn set_quiet(is_quiet: bool) {
    QUIET.store(is_quiet, Ordering::Relaxed);
}

pub fn is_quiet() -> bool {
    QUIET.load(Ordering::Relaxed)
}

fn progress_state() -> MutexGuard<'static, Progress> {
    PROGRESS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes to stderr in one piece, since ranks share it. A closed stderr is no reason to fail.
pub fn write(text: &str) {
    let mut progress = progress_state();
    progress.bar.take().inspect(|bar| bar.finish_and_clear());
    _ = io::stderr().write_all(text.as_bytes());
}

pub fn say(severity: Severity, text: impl Display) {
    let label = match severity {
        Severity::Info if is_quiet() => return,
        Severity::Info => "",
        Severity::Warning => "warning: ",
        Severity::Error => "error: ",
    };
    let lines: Vec<_> = text.to_string().lines().map(|line| printable(line).into_owned()).collect();
    write(&format!("rocprof-rs: {label}{}\n", lines.join("\n")));
}

pub fn tell(text: impl Display) {
    say(Severity::Info, text);
}

pub fn warn(text: impl Display) {
    say(Severity::Warning, text);
}

/// Writes a command's result to stdout. A reader that has seen enough, such as `head`, is no error.
pub fn result(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(anyhow::anyhow!("cannot write to stdout: {error}"))
        }
        _ => Ok(()),
    }
}

/// Shows how far some work has come, on a terminal. `done == total` ends the display.
pub fn progress(label: &str, done: u64, total: u64) {
    if is_quiet() {
        return;
    }
    let mut progress = progress_state();
    if done >= total {
        *progress = Progress { since: None, bar: None };
    } else if progress.since.get_or_insert_with(Instant::now).elapsed() > BAR_DELAY
        && (progress.bar.is_some() || io::stderr().is_terminal())
    {
        let bar = progress.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{msg} [{wide_bar}] {percent:>3}%, {eta} left");
            let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
            ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear)
        });
        bar.set_message(printable(label).into_owned());
        bar.set_length(total);
        bar.set_position(done);
    }
}

/// A path as one word of a command that the user can paste.
pub fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), Into::into)
}
