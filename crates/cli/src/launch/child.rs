//! The program's process: held back until the recording is ready, then watched until it ends.

use super::interrupt::{INTERRUPTS, TERMINATIONS};
use super::program::{CannotRun, Program};
use super::signals::{self, SignalSet};
use super::witness::{self, Witnesses};
use super::{Environment, process};
use anyhow::Result;
use libc::{c_int, pid_t};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

const STOP_REQUESTS: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// A child that has not executed the program yet. If it is dropped, it never does.
pub struct Held<'a> {
    program: &'a Program,
    socket: UnixStream,
    child: Running,
}

pub struct Running {
    pid: pid_t,
    witnesses: Witnesses,
}

impl<'a> Held<'a> {
    /// Forks, so the process must still have one thread. From here on all its signals are blocked.
    pub fn new(program: &'a Program) -> Result<Self> {
        SignalSet::all().block();
        let (pid, socket) = process::fork(|mut socket| {
            let mut line = String::new();
            _ = BufReader::new(&socket).read_line(&mut line);
            if let Ok(environment) = serde_json::from_str::<Environment>(&line) {
                let error = program.exec(&environment);
                _ = socket.write_all(&error.raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes());
            }
        })?;
        let witnesses = Witnesses::start(program.command().len())?;
        Ok(Self { program, socket, child: Running { pid, witnesses } })
    }

    pub fn pid(&self) -> u32 {
        self.child.pid()
    }

    /// Returns once the child has executed the program, with these variables changed.
    pub fn release(mut self, environment: &Environment) -> Result<Running> {
        process::release_streams(&[0, 1]);
        // A child that was killed meanwhile is reported by `wait`, like any other.
        _ = self.socket.write_all(format!("{}\n", serde_json::to_string(environment)?).as_bytes());
        let mut error = [0; 4];
        match self.socket.read_exact(&mut error) {
            Ok(()) => {
                Err(CannotRun::new(self.program, &io::Error::from_raw_os_error(i32::from_ne_bytes(error)))
                    .into())
            }
            Err(_) => Ok(self.child),
        }
    }
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.pid as u32
    }

    /// Stands in for the program towards whoever started us, until it ends: passes on the signals that it
    /// did not get itself, and stops when it stops. `on_signal` sees each signal first.
    pub fn wait(mut self, mut on_signal: impl FnMut(c_int)) -> ExitStatus {
        // The first process of a container inherits all orphans, and has to reap them.
        let awaited = if std::process::id() == 1 { -1 } else { self.pid };
        let (mut last_seen, mut stopped_by) = (0, None);
        let mut is_asked_to_stop = false;
        loop {
            match SignalSet::all().take() {
                libc::SIGCHLD => {}
                // These two are about the launcher's own writes.
                libc::SIGPIPE | libc::SIGXFSZ => continue,
                signal => {
                    on_signal(signal);
                    last_seen = signal;
                    if !self.witnesses.reached(self.pid, signal) && !is_cancelled(signal) {
                        signals::send(self.pid, signal);
                    }
                    is_asked_to_stop =
                        signal != libc::SIGCONT && (is_asked_to_stop || STOP_REQUESTS.contains(&signal));
                }
            }
            let changes = libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED;
            while let Some((pid, status)) = process::wait(awaited, changes) {
                if pid == self.pid && (status.code().is_some() || status.signal().is_some()) {
                    take_stragglers(status, last_seen, on_signal);
                    return status;
                } else if pid == self.pid {
                    stopped_by = status.stopped_signal();
                }
            }
            // Whoever stops the program by its pid continues it the same way, which would not wake us.
            let shell_should_know = |&mut signal: &mut c_int| {
                is_asked_to_stop || (signal != libc::SIGSTOP && process::is_in_foreground_with(self.pid))
            };
            if !signals::is_pending(libc::SIGCONT)
                && let Some(signal) = stopped_by.take_if(shell_should_know)
            {
                let blockable = if signal == libc::SIGSTOP { libc::SIGTSTP } else { signal };
                signals::suffer_unless(blockable, || process::has_gone_on(self.pid));
            }
        }
    }
}

/// A stop and a continuation each cancel the other while it is pending, at the witnesses too.
fn is_cancelled(signal: c_int) -> bool {
    match signal {
        libc::SIGCONT => STOP_REQUESTS.into_iter().any(signals::is_pending),
        _ => STOP_REQUESTS.contains(&signal) && signals::is_pending(libc::SIGCONT),
    }
}

/// A signal for everyone may end the program before it comes to us. It must not then end the export.
fn take_stragglers(status: ExitStatus, last_seen: c_int, on_signal: impl FnMut(c_int)) {
    let has_come = |&signal: &c_int| {
        let may_be_on_its_way = status.signal() == Some(signal) && signal != last_seen;
        SignalSet::of([signal]).take_within(witness::PATIENCE * may_be_on_its_way.into())
    };
    INTERRUPTS.into_iter().chain(TERMINATIONS).filter(has_come).for_each(on_signal);
}
