//! Tells a signal for the launcher alone from one that the program got too.
//!
//! A terminal, `mpirun` and Slurm signal a whole process group or job; `kill` and `docker stop` signal one
//! process. Only the second kind must be passed on, and nothing in a signal says which it is. So idle
//! processes stand beside the program with all signals blocked: what is pending there went to it too.

use super::process;
use super::signals::{self, SignalSet};
use anyhow::Result;
use libc::{c_char, c_int, pid_t};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// A scheduler signals a job's processes one after another, and may come to the witness last.
pub const PATIENCE: Duration = Duration::from_millis(100);
/// Only a witness that someone has stopped takes this long.
const ANSWER_LIMIT: Duration = Duration::from_secs(5);

pub struct Witnesses {
    in_group: Witness,
    /// It stands for a program that has left the launcher's process group, as shells and `timeout` do.
    outside: Witness,
}

struct Witness {
    pid: pid_t,
    /// `None` once it has failed to answer.
    socket: Option<UnixStream>,
}

impl Witnesses {
    /// All signals must be blocked. The last `program_words` arguments of this process are the program's.
    pub fn start(program_words: usize) -> Result<Self> {
        let (in_group, outside) = (Witness::start(program_words)?, Witness::start(program_words)?);
        process::give_own_group(outside.pid);
        Ok(Self { in_group, outside })
    }

    /// Whether the signal that the launcher has just taken went to the program too.
    pub fn reached(&mut self, program: pid_t, signal: c_int) -> bool {
        let Self { in_group, outside } = self;
        let is_in_group = process::group_of(program) == process::group_of(0);
        let (peer, other) = if is_in_group { (in_group, outside) } else { (outside, in_group) };
        let has_reached = peer.ask(signal, true);
        // Repeats merge while they are pending at the witness, so they must merge here too.
        while has_reached && SignalSet::of([signal]).take_within(Duration::ZERO) {
            peer.ask(signal, false);
        }
        other.ask(signal, false);
        has_reached
    }
}

impl Witness {
    fn start(program_words: usize) -> Result<Self> {
        let (pid, socket) = process::fork(|mut socket| {
            process::release_streams(&[0, 1, 2]);
            drop_our_name(program_words);
            let mut question = [0; 2];
            while socket.read_exact(&mut question).is_ok() {
                let [signal, is_patient] = question;
                let saw_it = SignalSet::of([signal.into()]).take_within(PATIENCE * is_patient.into());
                _ = socket.write_all(&[saw_it.into()]);
            }
        })?;
        socket.set_read_timeout(Some(ANSWER_LIMIT))?;
        Ok(Self { pid, socket: Some(socket) })
    }

    /// Takes the signal from it, if it has it.
    fn ask(&mut self, signal: c_int, is_patient: bool) -> bool {
        let mut answer = [0];
        self.socket.take_if(|socket| {
            let asked = socket.write_all(&[signal as u8, is_patient.into()]);
            asked.and_then(|()| socket.read_exact(&mut answer)).is_err()
        });
        answer == [1]
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        signals::send(self.pid, libc::SIGKILL);
        process::wait(self.pid, 0);
    }
}

/// A signal sent by the launcher's name misses the program, so it must miss the witness too.
fn drop_our_name(program_words: usize) {
    unsafe extern "C" {
        static program_invocation_name: *mut c_char;
    }
    let ours: usize = std::env::args_os().rev().skip(program_words).map(|word| word.len() + 1).sum();
    // SAFETY: the arguments lie one after another from `argv[0]` on, and this process reads them no more.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
        program_invocation_name.write_bytes(b' ', ours);
        program_invocation_name.copy_from(c"(witness)".as_ptr(), "(witness)".len().min(ours));
    }
}
