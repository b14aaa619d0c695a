//! Whether this thread is recording: a function of two words, the session's and the process's own.
//!
//! Recording is on while a window is open, the manual switch is on, and the thread is not paused. `ctl` sets
//! the manual switch for all processes and the program sets it for itself; the later of the two holds.

use super::Role;
use crate::runtime::emit;
use rocprof_rs_capture::clock;
use rocprof_rs_capture::control::{Page, Switchboard};
use rocprof_rs_capture::format::EdgeScope;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

/// The bits of the session's word.
pub mod session {
    pub const WINDOW_SHUT: u32 = 1;
    pub const PAUSED: u32 = 1 << 1;
    /// The first two bits have been given their starting values.
    pub const BEGUN: u32 = 1 << 2;
    /// Counts the processes that record while the session as a whole does not.
    pub const ONE_SOLOIST: u32 = 1 << 3;
    pub const SOLOISTS: u32 = 0xffff & !(ONE_SOLOIST - 1);
    /// Counts the commands of `ctl`.
    pub const ONE_COMMAND: u32 = 1 << 16;
    pub const COMMANDS: u32 = !0xffff;

    pub fn is_on(word: u32) -> bool {
        word & (WINDOW_SHUT | PAUSED) == 0
    }
}

/// The bits of the process's word. While it is 0, the session's alone decides.
mod own {
    /// Nothing is being recorded in this process at all.
    pub const SEALED: u64 = 1;
    /// An importer or resolver is at work, whose events are not of the present.
    pub const IN_JOB: u64 = 1 << 1;
    pub const IS_LAUNCHER: u64 = 1 << 2;
    pub const HAS_PAUSED_THREADS: u64 = 1 << 3;
    pub const IGNORES_SESSION_WINDOW: u64 = 1 << 4;
    pub const CLOCK_WINDOW_OPEN: u64 = 1 << 5;
    /// The program has set the manual switch, after the command whose number is in `COMMANDS`.
    pub const HAS_SWITCHED: u64 = 1 << 6;
    pub const PAUSED: u64 = 1 << 7;
    /// It has no ranges that a window follows, and so is in that window while any other process is.
    pub const FOLLOWS_OTHERS: u64 = 1 << 8;
    pub const COMMANDS: u64 = super::session::COMMANDS as u64;
    /// Counts the ranges that hold a window open.
    pub const ONE_OPEN_RANGE: u64 = 1 << 32;
    pub const OPEN_RANGES: u64 = !(ONE_OPEN_RANGE - 1);
}

static NO_SESSION: AtomicU32 = AtomicU32::new(0);
static SESSION: AtomicPtr<AtomicU32> = AtomicPtr::new((&raw const NO_SESSION).cast_mut());
static OWN: AtomicU64 = AtomicU64::new(own::SEALED);
static BOARD: OnceLock<&'static Switchboard> = OnceLock::new();
static PAUSED_THREADS: [AtomicU32; 256] = [const { AtomicU32::new(0) }; 256];
static IS_SOLOIST: AtomicBool = AtomicBool::new(false);
/// In the launcher, the state that its last edge recorded.
static SESSION_WAS_ON: AtomicBool = AtomicBool::new(true);

#[inline(always)]
fn session_word() -> &'static AtomicU32 {
    // SAFETY: it only ever points to a static, or into a control page that is never unmapped.
    unsafe { &*SESSION.load(Acquire) }
}

#[inline(always)]
pub fn is_open() -> bool {
    let (session, own) = (session_word().load(Relaxed), OWN.load(Relaxed));
    if own == 0 {
        return session::is_on(session);
    }
    is_process_on(session, own) && (own & own::HAS_PAUSED_THREADS == 0 || !is_this_thread_paused())
}

#[inline(always)]
fn is_process_on(session: u32, own: u64) -> bool {
    if own & (own::SEALED | own::IN_JOB | own::IS_LAUNCHER) != 0 {
        let is_anyone_on = session::is_on(session) || session & session::SOLOISTS != 0;
        return own & own::SEALED == 0 && (own & own::IN_JOB != 0 || is_anyone_on);
    }
    let has_last_word = own & own::HAS_SWITCHED != 0 && (own ^ u64::from(session)) & own::COMMANDS == 0;
    let is_paused = if has_last_word { own & own::PAUSED != 0 } else { session & session::PAUSED != 0 };
    let is_in_session_window = session & session::WINDOW_SHUT == 0 && own & own::IGNORES_SESSION_WINDOW == 0;
    let is_in_anothers_window = own & own::FOLLOWS_OTHERS != 0 && session & session::SOLOISTS != 0;
    !is_paused
        && (is_in_session_window
            || is_in_anothers_window
            || own & (own::CLOCK_WINDOW_OPEN | own::OPEN_RANGES) != 0)
}

pub fn is_process_recording() -> bool {
    is_process_on(session_word().load(SeqCst), OWN.load(SeqCst))
}

#[cold]
fn is_this_thread_paused() -> bool {
    let thread = rustix::thread::gettid().as_raw_nonzero().get() as u32;
    PAUSED_THREADS.iter().any(|paused| paused.load(Relaxed) == thread)
}

pub fn connect(control: &'static Page, role: Role, has_windows: bool, is_paused: bool) {
    let board = *BOARD.get_or_init(|| &control.board);
    let start = session::BEGUN
        | if has_windows { session::WINDOW_SHUT } else { 0 }
        | if is_paused { session::PAUSED } else { 0 };
    let _ = board.switches.fetch_update(SeqCst, SeqCst, |word| begun(word, start));
    SESSION.store(ptr::from_ref(&board.switches).cast_mut(), Release);
    SESSION_WAS_ON.store(session::is_on(start), SeqCst);
    OWN.store(if role == Role::Launcher { own::IS_LAUNCHER } else { 0 }, SeqCst);
}

/// The first process sets the starting values, though not over a command that `ctl` has given already.
fn begun(word: u32, start: u32) -> Option<u32> {
    let start = if word & session::COMMANDS == 0 { start } else { start & !session::PAUSED };
    (word & session::BEGUN == 0).then_some(word | start)
}

pub fn seal() {
    OWN.store(own::SEALED, SeqCst);
}

pub fn open_for_job() {
    OWN.store(own::IN_JOB, SeqCst);
}

fn with_bit(word: u64, bit: u64, is_set: bool) -> u64 {
    if is_set { word | bit } else { word & !bit }
}

/// Runs `switch`, and returns a time such that every event that it admits lies on the recorded side of it.
pub fn dated(is_opening: bool, switch: impl FnOnce()) -> u64 {
    let before = clock::now();
    switch();
    if is_opening { before } else { clock::now() }
}

/// In the launcher.
pub fn set_session_window(is_open: bool) {
    let switch = |word| Some(word & !session::WINDOW_SHUT | if is_open { 0 } else { session::WINDOW_SHUT });
    record_session_edge(dated(is_open, || _ = session_word().fetch_update(SeqCst, SeqCst, switch)));
    BOARD.get().inspect(|board| board.changed.ring());
}

/// In the launcher: records an edge if the session's state is no longer that of the last.
pub fn record_session_edge(time: u64) {
    let is_on = session::is_on(session_word().load(SeqCst));
    if SESSION_WAS_ON.swap(is_on, SeqCst) != is_on {
        emit::recorder().edge(time, is_on, EdgeScope::Session);
    }
}

/// Changes the process's word. It neither allocates nor waits, since a range can call it from inside an event.
fn change_own(change: impl Fn(u64, u32) -> u64) {
    let (before, session) = (clock::now(), session_word().load(SeqCst));
    let mut new = 0;
    let old = OWN.fetch_update(SeqCst, SeqCst, |old| {
        new = change(old, session);
        Some(new)
    });
    // Processes that follow others must not keep each other recording.
    let is_on_by_itself = |own| is_process_on(session, own & !own::FOLLOWS_OTHERS);
    let is_on = is_on_by_itself(new);
    if old.is_ok_and(|old| is_on_by_itself(old) != is_on) {
        emit::recorder().edge(if is_on { before } else { clock::now() }, is_on, EdgeScope::Process);
        announce(is_on && !session::is_on(session));
    }
}

/// Tells followers of a change, and the launcher's collectors whether this process needs them.
fn announce(is_soloist: bool) {
    let Some(board) = BOARD.get() else { return };
    if IS_SOLOIST.swap(is_soloist, SeqCst) != is_soloist {
        let step = if is_soloist { session::ONE_SOLOIST } else { session::ONE_SOLOIST.wrapping_neg() };
        let count = |word: u32| Some(word & !session::SOLOISTS | word.wrapping_add(step) & session::SOLOISTS);
        let _ = board.switches.fetch_update(SeqCst, SeqCst, count);
    }
    board.changed.ring();
}

/// The process is ending, and needs the launcher's collectors no longer.
pub fn leave() {
    if IS_SOLOIST.load(SeqCst) {
        announce(false);
    }
}

pub fn ignore_session_window() {
    change_own(|own, _| own | own::IGNORES_SESSION_WINDOW);
}

pub fn set_own_clock_window(is_open: bool) {
    change_own(|own, _| with_bit(own, own::CLOCK_WINDOW_OPEN, is_open));
}

/// Counts a range that holds a window open, or its end. In one word, an end cannot shut another thread's window.
pub fn count_open_range(change: i64) {
    change_own(|own, _| own.wrapping_add_signed(change * own::ONE_OPEN_RANGE as i64));
}

pub fn follow_other_processes(follows: bool) {
    if (OWN.load(Relaxed) & own::FOLLOWS_OTHERS != 0) != follows {
        change_own(|own, _| with_bit(own, own::FOLLOWS_OTHERS, follows));
    }
}

pub fn has_open_ranges() -> bool {
    OWN.load(Relaxed) & own::OPEN_RANGES != 0
}

pub fn set_process_paused(is_paused: bool) {
    change_own(|own, session| {
        with_bit(
            own & !own::COMMANDS | u64::from(session) & own::COMMANDS | own::HAS_SWITCHED,
            own::PAUSED,
            is_paused,
        )
    });
}

/// Callers take turns. Returns false if there is no room for another paused thread.
pub fn set_thread_paused(thread: u32, is_paused: bool) -> bool {
    let find = |wanted| PAUSED_THREADS.iter().find(|slot| slot.load(SeqCst) == wanted);
    let slot = match (find(thread), is_paused) {
        (Some(slot), false) => slot,
        (None, true) => {
            let has_ended = |slot: &&AtomicU32| {
                !std::path::Path::new(&format!("/proc/self/task/{}", slot.load(SeqCst))).exists()
            };
            let Some(slot) = find(0).or_else(|| PAUSED_THREADS.iter().find(has_ended)) else { return false };
            slot
        }
        _ => return true,
    };
    let time = dated(!is_paused, || {
        slot.store(if is_paused { thread } else { 0 }, SeqCst);
        let has_paused = PAUSED_THREADS.iter().any(|slot| slot.load(SeqCst) != 0);
        change_own(|own, _| with_bit(own, own::HAS_PAUSED_THREADS, has_paused));
    });
    emit::recorder().edge(time, !is_paused, EdgeScope::Thread(thread));
    true
}

/// The child of a fork keeps its parent's switches, but has other threads and its own account of them.
pub fn restart_in_child() {
    PAUSED_THREADS.iter().for_each(|slot| slot.store(0, Relaxed));
    OWN.fetch_and(!(own::HAS_PAUSED_THREADS | own::CLOCK_WINDOW_OPEN | own::OPEN_RANGES), SeqCst);
    IS_SOLOIST.store(false, SeqCst);
}
