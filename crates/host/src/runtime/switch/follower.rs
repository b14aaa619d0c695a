//! The host's own threads: one keeps the windows' time, and one answers changes and `ctl`.
//!
//! They are apart so that a slow component cannot delay an edge. A profiled process has neither unless it
//! needs them.

use super::schedule::{STAGE_INTERVAL, Schedule};
use super::{MEMBERSHIP, Role, gate};
use crate::runtime::signals::Blocked;
use crate::runtime::sync::wait_until;
use crate::runtime::{Host, fork, lock, sanitizers, seccomp};
use rocprof_rs_capture::control::{Bell, Follower, Page};
use rocprof_rs_capture::liveness::has_process;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const IDLE_CHECK: Duration = Duration::from_secs(1);
/// How long the end of a process waits for stage hooks.
const STOP_PATIENCE: Duration = Duration::from_millis(200);
/// How long `_exit` and `exec` wait for a flush. A signal handler may have interrupted what the flush needs.
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

const LONGEST_COMMAND_DELAY_NS: u64 = 10_000_000_000;

static LAST_FLUSH_IS_DUE: AtomicBool = AtomicBool::new(false);
static LAST_FLUSH_DONE: Bell = Bell::new();
static IS_FOLLOWING: AtomicBool = AtomicBool::new(false);
static IS_KEEPING_TIME: AtomicBool = AtomicBool::new(false);
static IS_LEAVING: AtomicBool = AtomicBool::new(false);
static LEAVING: Bell = Bell::new();
static OWN_THREADS: AtomicU32 = AtomicU32::new(0);

/// Starts a thread that takes none of the program's signals.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
    let _blocked = Blocked::all();
    std::thread::Builder::new().name(name.to_owned()).spawn(move || {
        OWN_THREADS.fetch_add(1, SeqCst);
        sanitizers::exempt(work);
        OWN_THREADS.fetch_sub(1, SeqCst);
    })
}

/// A program whose main thread has called `pthread_exit` ends with its last thread, which must not be ours.
fn is_program_over() -> bool {
    if !seccomp::allows_a_new_host() {
        return false;
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let threads = field("Threads:").and_then(|count| count.parse::<u32>().ok());
    field("State:").is_some_and(|state| state.starts_with('Z'))
        && threads.is_some_and(|all| all <= OWN_THREADS.load(SeqCst) + 1)
}

pub fn update_components() {
    Host::get().components().follow(gate::is_process_recording);
}

pub fn set_paused(thread: u32, is_paused: bool) -> bool {
    static TURN: Mutex<()> = Mutex::new(());
    fork::catch_up();
    if thread != 0 {
        let (_no_fork, _turn) = (fork::hold_off(), lock(&TURN));
        return gate::set_thread_paused(thread, is_paused);
    }
    gate::set_process_paused(is_paused);
    update_components();
    true
}

pub fn start() {
    let Some(member) = MEMBERSHIP.get().filter(|_| !IS_FOLLOWING.swap(true, SeqCst)) else { return };
    let flushes_done = member.control.board.flushes_asked.load(SeqCst);
    let seat = take_seat(member.control, flushes_done);
    if let Err(error) =
        spawn("rocprof-control", move || follow(member.control, member.role, seat, flushes_done))
    {
        tracing::warn!("cannot follow the session: {error}");
        give_up_seat();
    }
}

/// Without a seat the process still flushes, but `ctl` does not wait for it.
fn take_seat(control: &'static Page, flushes_done: u32) -> Option<&'static Follower> {
    let seat = control.followers().iter().find(|seat| {
        seat.pid.fetch_update(SeqCst, SeqCst, |holder| (!has_process(holder)).then(std::process::id)).is_ok()
    });
    seat.inspect(|seat| seat.flushes_done.store(flushes_done, SeqCst))
}

/// Also for a seat that this pid had before an `exec`.
pub fn give_up_seat() {
    let Some(pid) = fork::pid() else { return };
    let seats = MEMBERSHIP.get().map_or(&[][..], |member| member.control.followers());
    seats.iter().filter(|seat| seat.pid.load(SeqCst) == pid).for_each(|seat| seat.pid.store(0, SeqCst));
}

fn follow(control: &Page, role: Role, seat: Option<&Follower>, mut flushes_done: u32) {
    let board = &control.board;
    let mut rung = board.changed.count();
    while !IS_LEAVING.load(SeqCst) {
        // The timekeeper records its own edges, with their own times.
        if role == Role::Launcher
            && let time @ 1.. = board.switched_at.swap(0, SeqCst)
        {
            // `ctl` may have read the clock of another time namespace.
            let now = rocprof_rs_capture::clock::now();
            gate::record_session_edge(if now.wrapping_sub(time) < LONGEST_COMMAND_DELAY_NS {
                time
            } else {
                now
            });
        }
        update_components();
        let asked = board.flushes_asked.load(SeqCst);
        if std::mem::replace(&mut flushes_done, asked) != asked {
            Host::get().components().flush();
            seat.inspect(|seat| seat.flushes_done.store(asked, SeqCst));
            board.flushed.ring();
        }
        if LAST_FLUSH_IS_DUE.load(SeqCst) {
            Host::get().components().flush();
            LAST_FLUSH_IS_DUE.store(false, SeqCst);
            LAST_FLUSH_DONE.ring();
        }
        board.changed.wait(rung, IDLE_CHECK);
        if std::mem::replace(&mut rung, board.changed.count()) == rung && is_program_over() {
            return;
        }
    }
}

/// For a process that is about to end, or execute another program, without its exit handlers. The work is done
/// on the host's thread, if there is one, so this is safe in a signal handler.
pub fn flush_before_leaving() {
    let has_thread = IS_FOLLOWING.load(SeqCst) && !IS_LEAVING.load(SeqCst) && fork::is_own_process();
    if let Some(member) = MEMBERSHIP.get().filter(|_| has_thread) {
        LAST_FLUSH_IS_DUE.store(true, SeqCst);
        member.control.board.changed.ring();
        wait_until(&LAST_FLUSH_DONE, FLUSH_PATIENCE, || !LAST_FLUSH_IS_DUE.load(SeqCst));
    }
}

pub fn keep_time(mut schedule: Schedule) {
    IS_KEEPING_TIME.store(true, SeqCst);
    let thread = spawn("rocprof-windows", move || {
        let mut last_stage = Instant::now();
        while let rung = LEAVING.count()
            && !IS_LEAVING.load(SeqCst)
            && let Some(sleep) = schedule.advance()
        {
            if last_stage.elapsed() < STAGE_INTERVAL {
                LEAVING.wait(rung, sleep);
            } else if is_program_over() {
                break;
            } else {
                schedule.repeat_stage();
                last_stage = Instant::now();
            }
        }
        schedule.finish();
        IS_KEEPING_TIME.store(false, SeqCst);
        LEAVING.ring();
    });
    if let Err(error) = thread {
        IS_KEEPING_TIME.store(false, SeqCst);
        Host::get().note(
            rocprof_rs_plugin_api::Severity::Error,
            "",
            &format!("time windows have stopped: {error}"),
        );
    }
}

/// The process is ending. Only stage hooks are waited for, briefly, so that an open window gets its `Stop`.
pub fn leave() {
    IS_LEAVING.store(true, SeqCst);
    LEAVING.ring();
    wait_until(&LEAVING, STOP_PATIENCE, || !IS_KEEPING_TIME.load(SeqCst));
    give_up_seat();
    gate::leave();
}

/// In the child of a fork.
pub fn forget_threads() {
    IS_FOLLOWING.store(false, SeqCst);
    IS_KEEPING_TIME.store(false, SeqCst);
    OWN_THREADS.store(0, SeqCst);
}
