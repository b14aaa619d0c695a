//! Lives with the seccomp filters that a program installs. Just before each, the host reads the filter, makes the
//! buffers that it could not make later, and from then on keeps off the calls that would kill the program.

mod filter;

use super::published::Published;
use super::switch::gate;
use super::tables::shielded;
use super::{HOST, descendants, emit, fork};
use filter::{Outcome, worst_outcome};
use libc::*;
use rocprof_rs_capture::programs::Obstacle;
use rocprof_rs_capture::seccomp::{FILE_CALLS, SystemCalls, allows, fatal_calls, set_fatal_calls};
use rocprof_rs_plugin_api::abi::Callback;
use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

/// With [`FILE_CALLS`], what it takes to examine a program and to start a host and its collectors in it.
const START_CALLS: [c_long; 28] = [
    SYS_clock_gettime,
    SYS_faccessat,
    SYS_fcntl,
    SYS_futex,
    SYS_getcwd,
    SYS_getgid,
    SYS_getpid,
    SYS_getppid,
    SYS_getrandom,
    SYS_gettid,
    SYS_getuid,
    SYS_getxattr,
    SYS_lseek,
    SYS_munmap,
    SYS_prctl,
    SYS_read,
    SYS_readlink,
    SYS_readlinkat,
    SYS_rt_sigaction,
    SYS_rt_sigprocmask,
    SYS_rt_sigreturn,
    SYS_sched_yield,
    SYS_sigaltstack,
    SYS_statx,
    SYS_timer_create,
    SYS_timer_delete,
    SYS_timer_settime,
    SYS_uname,
];

static HOOKS: LazyLock<Published<Arc<Callback<SystemCalls>>>> = LazyLock::new(Published::default);
static HAS_RESERVED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The last child of a `vfork` by this thread whose own filter leaves no room for a host.
    static CONFINED_CHILD: Cell<Option<u32>> = const { Cell::new(None) };
}

pub(super) fn add_filter_hook(hook: Callback<SystemCalls>) {
    let hook = Arc::new(hook);
    HOOKS.update(|hooks| hooks.push(hook.clone()));
}

/// Whether a child of this process, which inherits its filters, can have a host of its own.
pub(super) fn allows_a_new_host() -> bool {
    allows(&FILE_CALLS)
        && allows(&START_CALLS)
        && CONFINED_CHILD.get().is_none_or(|pid| fork::pid() != Some(pid))
}

/// What a program is about to confine itself with.
#[derive(Clone, Copy)]
pub enum Confinement<'a> {
    Filter(&'a [sock_filter]),
    /// It allows only `read`, `write`, `exit` and `sigreturn`, and makes reading the time stamp counter fatal.
    Strict,
}

impl Confinement<'_> {
    fn outcome(&self, call: c_long) -> Outcome {
        let Self::Filter(filter) = self else { return Outcome::Fatal };
        let with = |index: usize, value: u64| {
            let mut arguments = [None; 6];
            arguments[index] = Some(value);
            worst_outcome(filter, call, arguments)
        };
        // Filters often forbid only some uses of these three.
        match call {
            libc::SYS_prctl => with(0, PR_GET_NAME as u64),
            libc::SYS_mmap | libc::SYS_mprotect => {
                with(2, PROT_READ as u64).max(with(2, (PROT_READ | PROT_WRITE) as u64))
            }
            libc::SYS_ioctl => with(1, FS_IOC_GETFLAGS).max(with(1, FS_IOC_SETFLAGS)),
            _ => worst_outcome(filter, call, [None; 6]),
        }
    }

    /// Gets ready, and calls `install`, which gives -1 if it fails.
    pub fn enter(self, install: impl FnOnce() -> c_long) -> c_long {
        let earlier = fatal_calls();
        if HOST.get().is_none() {
            return install();
        }
        // The child of a `vfork` would change its parent's memory, and is about to execute anyway.
        if fork::is_vfork_child() {
            if FILE_CALLS.iter().chain(&START_CALLS).any(|&call| self.outcome(call) == Outcome::Fatal) {
                CONFINED_CHILD.set(fork::pid());
            }
            return install();
        }
        let obstacle = shielded(|| self.prepare(earlier)).flatten();
        let result = install();
        match obstacle {
            _ if result == -1 => set_fatal_calls(earlier),
            Some(obstacle) => descendants::count_partial(obstacle),
            None => {}
        }
        result
    }

    fn prepare(&self, earlier: SystemCalls) -> Option<Obstacle> {
        fork::catch_up();
        let fatal =
            SystemCalls::from_fn(|call| earlier.has_any(&[call]) || self.outcome(call) == Outcome::Fatal);
        for hook in HOOKS.read(<[_]>::to_vec) {
            // SAFETY: the argument outlives the call, and an owned callback may be called from any thread.
            unsafe { hook.call(&fatal) };
        }
        let forbids_files = || FILE_CALLS.iter().any(|&call| self.outcome(call) != Outcome::Allowed);
        let obstacle = match self {
            Self::Strict => {
                gate::seal();
                emit::abandon_open_spans();
                Some(Obstacle::StrictSeccomp)
            }
            Self::Filter(_) if forbids_files() && !HAS_RESERVED.swap(true, Relaxed) => {
                emit::reserve_buffers();
                Some(Obstacle::FilterForbidsFiles)
            }
            Self::Filter(_) => None,
        };
        set_fatal_calls(fatal);
        obstacle
    }
}
