//! Controls a running session from outside, for `rocprof-rs ctl`. Only its owner can open the control page.

use super::gate::{dated, session as bits};
use anyhow::{Result, ensure};
use rocprof_rs_capture::clock::Machine;
use rocprof_rs_capture::control::{Control, Follower};
use rocprof_rs_capture::liveness::{Liveness, has_process};
use rocprof_rs_capture::session::Session;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

const FLUSH_PATIENCE: Duration = Duration::from_secs(10);
/// A follower that dies rings no bell.
const DEATH_CHECK: Duration = Duration::from_millis(100);

/// The switches that all processes of a session share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// Whether the launcher or any profiled process is still there.
    pub is_live: bool,
    /// Whether `--paused` or `ctl stop` holds.
    pub is_paused: bool,
    /// Whether there are windows, and none that the launcher times is open.
    pub is_outside_window: bool,
    /// Processes that record all the same, in a window of their own or because they resumed themselves.
    pub processes_recording_alone: u32,
    pub dropped: u64,
}

/// A mapping is shared only within one machine.
fn open(session: &Session) -> Result<Control> {
    let host = &session.machine.host;
    ensure!(
        *host == Machine::this().host,
        "{} was started on {host}: run the command there",
        session.dir.display()
    );
    Control::open(&session.dir)
}

/// Sets the manual switch of every process.
pub fn switch(session: &Session, is_on: bool) -> Result<()> {
    let control = open(session)?;
    let board = &control.page().board;
    let command = |word: u32| {
        Some(word.wrapping_add(bits::ONE_COMMAND) & !bits::PAUSED | if is_on { 0 } else { bits::PAUSED })
    };
    board
        .switched_at
        .store(dated(is_on, || _ = board.switches.fetch_update(SeqCst, SeqCst, command)), SeqCst);
    board.changed.ring();
    Ok(())
}

/// Has every process that follows the session flush its components, and waits for them.
pub fn flush(session: &Session) -> Result<()> {
    let control = open(session)?;
    let (page, began) = (control.page(), Instant::now());
    let asked = page.board.flushes_asked.fetch_add(1, SeqCst).wrapping_add(1);
    page.board.changed.ring();
    let is_behind = |seat: &&Follower| {
        has_process(seat.pid.load(SeqCst)) && (seat.flushes_done.load(SeqCst).wrapping_sub(asked) as i32) < 0
    };
    while let rung = page.board.flushed.count()
        && let Some(seat) = page.followers().iter().find(is_behind)
    {
        let (pid, seconds) = (seat.pid.load(SeqCst), FLUSH_PATIENCE.as_secs());
        ensure!(
            began.elapsed() < FLUSH_PATIENCE,
            "process {pid} has not flushed after {seconds} s; it may be stopped"
        );
        page.board.flushed.wait(rung, DEATH_CHECK);
    }
    Ok(())
}

pub fn status(session: &Session) -> Result<Status> {
    // Before opening the page, which would itself count.
    let is_live = session.liveness() == Liveness::Alive;
    let control = open(session)?;
    let word = control.page().board.switches.load(SeqCst);
    Ok(Status {
        is_live,
        is_paused: word & bits::PAUSED != 0,
        is_outside_window: word & bits::WINDOW_SHUT != 0,
        processes_recording_alone: (word & bits::SOLOISTS) / bits::ONE_SOLOIST,
        dropped: control.page().losses.dropped.load(SeqCst),
    })
}
