//! Windows that follow ranges. Each process counts its own, and records on all threads while one is open.

use super::gate;
use crate::runtime::fork;
use crate::window::{MOST_RANGE_WINDOWS, Window};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use wildmatch::WildMatch;

struct Watch {
    pattern: WildMatch,
    /// The matches that open it, counted from 0.
    wanted: Range<u64>,
    seen: AtomicU64,
}

static WATCHES: OnceLock<Vec<Watch>> = OnceLock::new();
/// The ids of started ranges that hold a window open.
static STARTED: [AtomicU64; 64] = [const { AtomicU64::new(0) }; 64];

pub fn watch(windows: &[Window]) {
    let watches = windows.iter().filter_map(|window| match window {
        Window::Range(window) => Some(Watch {
            pattern: WildMatch::new(&window.pattern),
            wanted: window.skip..window.count.map_or(u64::MAX, |count| window.skip.saturating_add(count)),
            seen: AtomicU64::new(0),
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
    /// Counts the range if it matches, and returns whether it is one to record.
    fn admits(&self, text: &[u8]) -> bool {
        self.seen.load(Relaxed) < self.wanted.end
            && self.pattern.matches(text.utf8_chunks().next().map_or("", |chunk| chunk.valid()))
            && self.wanted.contains(&self.seen.fetch_add(1, Relaxed))
    }
}

pub fn start(id: u64, text: &[u8]) {
    fork::catch_up();
    let is_admitted = watches().iter().filter(|watch| watch.admits(text)).count() > 0;
    if is_admitted
        && id != 0
        && STARTED.iter().any(|slot| slot.compare_exchange(0, id, SeqCst, SeqCst).is_ok())
    {
        gate::count_open_range(1);
    }
}

pub fn stop(id: u64) {
    fork::catch_up();
    let release =
        |slot: &AtomicU64| slot.load(Relaxed) == id && slot.compare_exchange(id, 0, SeqCst, SeqCst).is_ok();
    if id != 0 && gate::has_open_ranges() && STARTED.iter().any(release) {
        gate::count_open_range(-1);
    }
}

/// For each window, the domain and level of the range with which this thread holds it open.
/// Ranges inside that one are part of it, and are not counted.
#[derive(Default)]
pub struct OpenWindows([Option<(u8, u32)>; MOST_RANGE_WINDOWS]);

impl OpenWindows {
    /// Opens the windows that a new range is due for, and returns them as bits.
    pub fn open_for(&self, text: &[u8]) -> u8 {
        let due = watches()
            .iter()
            .zip(self.0)
            .enumerate()
            .filter(|(_, (watch, held))| held.is_none() && watch.admits(text));
        due.inspect(|_| gate::count_open_range(1)).map(|(index, _)| 1 << index).sum()
    }

    pub fn remember(&mut self, opened: u8, domain: u8, level: u32) {
        for (_, held) in self.0.iter_mut().enumerate().filter(|(index, _)| opened >> index & 1 != 0) {
            *held = Some((domain, level));
        }
    }

    pub fn close_at(&mut self, domain: u8, level: u32) {
        self.close(|held| *held == (domain, level));
    }

    pub fn close_all(&mut self) {
        self.close(|_| true);
    }

    fn close(&mut self, is_over: impl Fn(&(u8, u32)) -> bool) {
        for held in &mut self.0[..watches().len()] {
            if held.take_if(|held| is_over(held)).is_some() {
                gate::count_open_range(-1);
            }
        }
    }
}
