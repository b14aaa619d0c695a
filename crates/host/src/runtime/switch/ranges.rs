//! Windows that follow ranges. Each process counts its own, and records on all threads from the start of the
//! first counted range to the end of the last. A process without such ranges records while another does.

use super::gate;
use crate::runtime::fork;
use crate::window::{MOST_RANGE_WINDOWS, Window};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use wildmatch::WildMatch;

struct Watch {
    pattern: WildMatch,
    /// The matches that open it, counted from 0.
    wanted: Range<u64>,
    seen: AtomicU64,
    /// Whether it holds the window open for a counted range that is still to come.
    awaits_more: AtomicBool,
}

static WATCHES: OnceLock<Vec<Watch>> = OnceLock::new();
/// The ids of started ranges that hold a window open.
static STARTED: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];

/// Where an id may be. Ids mostly count up, so the first is nearly always free.
fn slots_of(id: u64) -> impl Iterator<Item = &'static AtomicU64> {
    // A prime spreads ids that are addresses.
    (0..64).map(move |step| &STARTED[((id % 4093) as usize + step) % STARTED.len()])
}
/// How many forks lie behind this process. A range that was open at a fork holds only the parent's window.
static FORKS: AtomicU64 = AtomicU64::new(0);

pub fn watch(windows: &[Window]) {
    let watches = windows.iter().filter_map(|window| match window {
        Window::Range(window) => Some(Watch {
            pattern: WildMatch::new(&window.pattern),
            wanted: window.skip..window.count.map_or(u64::MAX, |count| window.skip.saturating_add(count)),
            seen: AtomicU64::new(0),
            awaits_more: AtomicBool::new(false),
        }),
        Window::Clock(_) => None,
    });
    let _ = WATCHES.set(watches.take(MOST_RANGE_WINDOWS).collect());
}

fn watches() -> &'static [Watch] {
    WATCHES.get().map_or(&[], Vec::as_slice)
}

pub fn exist() -> bool {
    !watches().is_empty()
}

impl Watch {
    /// Counts the range if it matches. If it is one to record, it now holds the window open, and must let go.
    fn admits(&self, text: &[u8]) -> bool {
        let is_match = self.seen.load(Relaxed) < self.wanted.end
            && self.pattern.matches(text.utf8_chunks().next().map_or("", |chunk| chunk.valid()));
        if !is_match {
            return false;
        }
        gate::follow_other_processes(false);
        if !self.wanted.contains(&self.seen.fetch_add(1, SeqCst)) {
            return false;
        }
        gate::count_open_range(1);
        self.await_more(true);
        if self.seen.load(SeqCst) >= self.wanted.end {
            self.await_more(false);
        }
        true
    }

    fn await_more(&self, awaits_more: bool) {
        if self.awaits_more.load(SeqCst) != awaits_more
            && self.awaits_more.swap(awaits_more, SeqCst) != awaits_more
        {
            gate::count_open_range(if awaits_more { 1 } else { -1 });
        }
    }
}

/// The child of a fork may never see the last counted range, so it follows the process that does.
pub fn restart_in_child() {
    watches().iter().for_each(|watch| watch.awaits_more.store(false, SeqCst));
    STARTED.iter().for_each(|slot| slot.store(0, Relaxed));
    FORKS.fetch_add(1, Relaxed);
    gate::follow_other_processes(exist());
}

pub fn start(id: u64, text: &[u8]) {
    fork::catch_up();
    let holds = watches().iter().filter(|watch| watch.admits(text)).count();
    let is_kept =
        holds > 0 && id != 0 && slots_of(id).any(|slot| slot.compare_exchange(0, id, SeqCst, SeqCst).is_ok());
    (usize::from(is_kept)..holds).for_each(|_| gate::count_open_range(-1));
}

pub fn stop(id: u64) {
    fork::catch_up();
    let release =
        |slot: &AtomicU64| slot.load(Relaxed) == id && slot.compare_exchange(id, 0, SeqCst, SeqCst).is_ok();
    if id != 0 && gate::has_open_ranges() && slots_of(id).any(release) {
        gate::count_open_range(-1);
    }
}

/// For each window, the domain and level of the range with which this thread holds it open, and [`FORKS`] then.
/// Ranges inside that one are part of it, and are not counted.
#[derive(Default)]
pub struct OpenWindows([Option<(u8, u32, u64)>; MOST_RANGE_WINDOWS]);

impl OpenWindows {
    /// Opens the windows that a new range is due for, and returns them as bits.
    pub fn open_for(&self, text: &[u8]) -> u8 {
        let due = watches()
            .iter()
            .zip(self.0)
            .enumerate()
            .filter(|(_, (watch, held))| held.is_none() && watch.admits(text));
        due.map(|(index, _)| 1 << index).sum()
    }

    pub fn remember(&mut self, opened: u8, domain: u8, level: u32) {
        for (_, held) in self.0.iter_mut().enumerate().filter(|(index, _)| opened >> index & 1 != 0) {
            *held = Some((domain, level, FORKS.load(Relaxed)));
        }
    }

    pub fn close_at(&mut self, domain: u8, level: u32) {
        self.close(|held| (held.0, held.1) == (domain, level));
    }

    pub fn close_all(&mut self) {
        self.close(|_| true);
    }

    fn close(&mut self, is_over: impl Fn(&(u8, u32, u64)) -> bool) {
        for held in &mut self.0[..watches().len()] {
            if held.take_if(|held| is_over(held)).is_some_and(|held| held.2 == FORKS.load(Relaxed)) {
                gate::count_open_range(-1);
            }
        }
    }
}
