//! Forking and waiting.

use anyhow::{Context, Result};
use libc::pid_t;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, ExitStatus};

/// Runs `body` in a child, and returns its pid and a socket to it. The process must have one thread.
pub fn fork(body: impl FnOnce(UnixStream)) -> Result<(pid_t, UnixStream)> {
    let (ours, theirs) = UnixStream::pair().context("cannot create a socket")?;
    // SAFETY: with a single thread, no lock is held in the child.
    match unsafe { libc::fork() } {
        ..0 => Err(io::Error::last_os_error()).context("cannot start a process"),
        0 => {
            drop(ours);
            _ = catch_unwind(AssertUnwindSafe(|| body(theirs)));
            // SAFETY: `_exit` takes no pointers.
            unsafe { libc::_exit(127) }
        }
        pid => Ok((pid, ours)),
    }
}

/// Replaces this process, handing on what it inherited. It returns only if that fails.
pub fn exec(command: &mut Command) -> io::Error {
    let restore = || {
        super::signals::restore_inherited();
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe calls.
    unsafe { command.pre_exec(restore) }.exec()
}

/// The next change of a child's state, as `waitpid` tells it.
pub fn wait(pid: pid_t, options: i32) -> Option<(pid_t, ExitStatus)> {
    let mut status = 0;
    // SAFETY: `status` is valid for the call.
    let changed = unsafe { libc::waitpid(pid, &mut status, options) };
    (changed > 0).then(|| (changed, ExitStatus::from_raw(status)))
}

/// Whether a child that had stopped has since been continued or has ended. `wait` will still tell which.
pub fn has_gone_on(child: pid_t) -> bool {
    let changes = WaitIdOptions::CONTINUED | WaitIdOptions::EXITED;
    let peek =
        |child| waitid(WaitId::Pid(child), changes | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).ok()?;
    Pid::from_raw(child).and_then(peek).is_some()
}

/// The process group of `pid`, or of this process for 0.
pub fn group_of(pid: pid_t) -> pid_t {
    // SAFETY: `getpgid` takes no pointers.
    unsafe { libc::getpgid(pid) }
}

pub fn give_own_group(child: pid_t) {
    // SAFETY: `setpgid` takes no pointers.
    unsafe { libc::setpgid(child, child) };
}

/// The session of this process.
pub fn session() -> pid_t {
    // SAFETY: `getsid` takes no pointers.
    unsafe { libc::getsid(0) }
}

/// Whether a shell is waiting for this process, or for the program's group, on a terminal.
pub fn is_in_foreground_with(program: pid_t) -> bool {
    std::fs::File::open("/dev/tty").is_ok_and(|terminal| {
        // SAFETY: `tcgetpgrp` takes no pointers.
        let foreground = unsafe { libc::tcgetpgrp(terminal.as_raw_fd()) };
        [0, program].map(group_of).contains(&foreground)
    })
}

/// Lets go of standard streams, so that a pipe's other end sees only the program open and close them.
pub fn release_streams(streams: &[i32]) {
    if let Ok(null) = std::fs::File::options().read(true).write(true).open("/dev/null") {
        // SAFETY: the streams stay open, on another file.
        streams.iter().for_each(|&stream| _ = unsafe { libc::dup2(null.as_raw_fd(), stream) });
    }
}
