//! Signals as plain values. The launcher blocks them all and takes them one by one, so it has no handlers.

use libc::c_int;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::OnceLock;
use std::time::Duration;

/// The signals whose disposition the launcher, or Rust's runtime, changes.
const ADJUSTED: [c_int; 3] = [libc::SIGPIPE, libc::SIGXFSZ, libc::SIGCHLD];

#[derive(Clone, Copy)]
pub struct SignalSet(libc::sigset_t);

impl SignalSet {
    pub fn of(signals: impl IntoIterator<Item = c_int>) -> Self {
        let mut set = MaybeUninit::uninit();
        // SAFETY: `sigemptyset` initialises the set.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            signals.into_iter().for_each(|signal| _ = libc::sigaddset(set.as_mut_ptr(), signal));
            Self(set.assume_init())
        }
    }

    pub fn all() -> Self {
        Self::of(1..=libc::SIGRTMAX())
    }

    /// Blocks these in the calling thread, and in those that it starts from now on.
    pub fn block(&self) {
        self.apply(libc::SIG_BLOCK);
    }

    /// Returns the mask as it was.
    fn apply(&self, how: c_int) -> Self {
        let mut before = Self::of([]);
        // SAFETY: both sets are valid.
        unsafe { libc::pthread_sigmask(how, &self.0, &mut before.0) };
        before
    }

    /// Waits for one of these blocked signals.
    pub fn take(&self) -> c_int {
        loop {
            // SAFETY: the set is valid, and no details are asked for.
            let signal = unsafe { libc::sigwaitinfo(&self.0, ptr::null_mut()) };
            if signal > 0 {
                return signal;
            }
        }
    }

    /// Takes one of these blocked signals, if it is pending or comes in time.
    pub fn take_within(&self, limit: Duration) -> bool {
        let limit = libc::timespec { tv_sec: limit.as_secs() as _, tv_nsec: limit.subsec_nanos().into() };
        // SAFETY: the set and the time are valid, and no details are asked for.
        unsafe { libc::sigtimedwait(&self.0, ptr::null_mut(), &limit) > 0 }
    }
}

pub fn send(pid: libc::pid_t, signal: c_int) {
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(pid, signal) };
}

pub fn is_pending(signal: c_int) -> bool {
    let mut pending = SignalSet::of([]);
    // SAFETY: the set is valid.
    unsafe { libc::sigpending(&mut pending.0) == 0 && libc::sigismember(&pending.0, signal) == 1 }
}

pub fn is_ignored(signal: c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: this only reads the action, and all zeros is a valid one.
    unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

pub fn set_ignored(signal: c_int, is_ignored: bool) {
    // SAFETY: neither disposition runs any code.
    unsafe { libc::signal(signal, if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

/// Has the signal take its default effect on this process. A stop returns once the process is continued.
pub fn suffer(signal: c_int) {
    suffer_unless(signal, || false);
}

/// As [`suffer`], for a blocked signal. `is_moot` is asked while it is pending, so a `SIGCONT` that comes too
/// late for that question still cancels a stop.
pub fn suffer_unless(signal: c_int, is_moot: impl FnOnce() -> bool) {
    set_ignored(signal, false);
    // Raised before it is unblocked, it merges with a stop that is pending, instead of following it.
    // SAFETY: `raise` takes no pointers.
    unsafe { libc::raise(signal) };
    let set = SignalSet::of([signal]);
    if is_moot() {
        set.take_within(Duration::ZERO);
    } else {
        set.apply(libc::SIG_UNBLOCK).apply(libc::SIG_SETMASK);
    }
}

/// Ends this process by the signal. It leaves no core file, which could replace the program's.
pub fn die_by(signal: c_int) -> ! {
    // SAFETY: this `prctl` takes no pointers.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
    suffer(signal);
    // A container's first process is immune to its own signals.
    // SAFETY: `_exit` takes no pointers.
    unsafe { libc::_exit(128 + signal) }
}

/// What this process was started with, and so what the program would have had without us.
struct Inherited {
    mask: SignalSet,
    ignored: [bool; ADJUSTED.len()],
    closed_streams: [bool; 3],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

/// Runs before Rust's runtime ignores `SIGPIPE` and opens `/dev/null` on closed standard streams.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_INHERITED: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: `F_GETFD` takes no pointers.
        let closed_streams = [0, 1, 2].map(|stream| unsafe { libc::fcntl(stream, libc::F_GETFD) } < 0);
        let mask = SignalSet::of([]).apply(libc::SIG_BLOCK);
        _ = INHERITED.set(Inherited { mask, ignored: ADJUSTED.map(is_ignored), closed_streams });
    }
    note
};

/// Makes a file size limit an error instead of a death, and lets us wait for children.
pub fn adjust() {
    set_ignored(libc::SIGXFSZ, true);
    set_ignored(libc::SIGCHLD, false);
}

/// Undoes all that this process has changed. Call it last before `exec`.
pub fn restore_inherited() {
    let Some(inherited) = INHERITED.get() else { return };
    ADJUSTED.into_iter().zip(inherited.ignored).for_each(|(signal, was)| set_ignored(signal, was));
    for (stream, _) in (0..).zip(inherited.closed_streams).filter(|(_, was_closed)| *was_closed) {
        // SAFETY: it is the runtime's `/dev/null`, which nothing uses after `exec`.
        unsafe { libc::fcntl(stream, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    inherited.mask.apply(libc::SIG_SETMASK);
}
