//! Clock windows, one after another. Every edge is computed from the origin, so lateness never adds up.

use crate::runtime::published::Published;
use crate::window::{Clock, ClockWindow};
use rocprof_rs_capture::control::Page;
use rocprof_rs_plugin_api::abi::Callback;
use rocprof_rs_plugin_api::control::{Stage, WindowStage};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

/// How often `Wait` and `Collect` are repeated; also how soon a jump of the time of day is noticed.
pub const STAGE_INTERVAL: Duration = Duration::from_millis(100);
const SHORTEST_SLEEP: Duration = Duration::from_micros(20);
/// CPU time cannot be slept on together with a signal to stop, so it is polled, at most this often.
const SHORTEST_CPU_POLL: Duration = Duration::from_micros(500);

static STAGE_HOOKS: LazyLock<Published<Arc<Callback<WindowStage>>>> = LazyLock::new(Published::default);
static HAS_STAGE_HOOKS: AtomicBool = AtomicBool::new(false);

pub fn add_stage_hook(hook: Callback<WindowStage>) {
    let hook = Arc::new(hook);
    STAGE_HOOKS.update(|hooks| hooks.push(hook.clone()));
    HAS_STAGE_HOOKS.store(true, SeqCst);
}

pub fn has_stage_hooks() -> bool {
    HAS_STAGE_HOOKS.load(SeqCst)
}

/// Each clock's reading when the program began, by id.
pub type Origins = [u64; 8];

fn read(clock: Clock) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes `time`.
    unsafe { libc::clock_gettime(clock.id(), &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn store_origins(control: &Page) {
    for clock in Clock::all() {
        control.board.origins[clock.id() as usize].store(read(clock), SeqCst);
    }
}

/// The launcher's origins; without a launcher, those of this process. CPU time counts from 0.
pub fn origins(control: &Page) -> Origins {
    let mut origins = Origins::default();
    for clock in Clock::all().filter(|clock| !clock.is_per_process()) {
        let stored = control.board.origins[clock.id() as usize].load(SeqCst);
        origins[clock.id() as usize] = if stored == 0 { read(clock) } else { stored };
    }
    origins
}

pub struct Schedule {
    windows: &'static [ClockWindow],
    origins: Origins,
    switch: fn(bool),
    index: usize,
    count: u64,
    /// When this repetition's delay began, on its window's clock.
    began: u64,
    /// The last stage that ran in this repetition.
    stage: Option<Stage>,
}

impl Schedule {
    pub fn new(windows: &'static [ClockWindow], origins: Origins, switch: fn(bool)) -> Self {
        let began = windows.first().map_or(0, |window| origins[window.clock.id() as usize]);
        Self { windows, origins, switch, index: 0, count: 0, began, stage: None }
    }

    /// Does what is due, and returns how long to sleep; `None` once all windows are over.
    pub fn advance(&mut self) -> Option<Duration> {
        loop {
            let window = self.windows.get(self.index)?;
            let now = read(window.clock);
            let opens = self.began.saturating_add(window.delay);
            let closes = window.duration.map_or(u64::MAX, |duration| opens.saturating_add(duration));
            let goes_on = match self.stage {
                // A process that starts late, or was stopped, does not go through what it has missed.
                None if now >= closes => {
                    let period = closes - self.began;
                    self.next_repetition(window, (now - self.began) / period, period);
                    continue;
                }
                None => self.run(window, Stage::Init) && self.run(window, Stage::Wait),
                Some(Stage::Wait) if now >= opens => {
                    (self.switch)(true);
                    self.run(window, Stage::Start) && self.run(window, Stage::Collect)
                }
                Some(Stage::Collect) if now >= closes => {
                    let period = closes - self.began;
                    let is_last = self.count + 1 == window.repeat;
                    let following = if is_last { self.windows.get(self.index + 1) } else { Some(window) };
                    if following.is_none_or(|next| next.delay > 0) {
                        (self.switch)(false);
                    }
                    if self.run(window, Stage::Stop) {
                        self.next_repetition(window, 1, period);
                        continue;
                    }
                    false
                }
                Some(stage) => {
                    let deadline = if stage == Stage::Wait { opens } else { closes };
                    return Some(sleep_for(window.clock, deadline.saturating_sub(now)));
                }
            };
            if !goes_on {
                self.abandon(window);
            }
        }
    }

    /// After a sleep that no edge ended.
    pub fn repeat_stage(&mut self) {
        if let (Some(window), Some(stage)) = (self.windows.get(self.index), self.stage)
            && !self.run(window, stage)
        {
            self.abandon(window);
        }
    }

    /// The program is ending: an open window gets its `Stop`, but recording goes on to the very end.
    pub fn finish(&mut self) {
        if let (Some(window), Some(Stage::Collect)) = (self.windows.get(self.index), self.stage) {
            self.run(window, Stage::Stop);
        }
        self.index = self.windows.len();
    }

    fn abandon(&mut self, window: &ClockWindow) {
        (self.switch)(false);
        if matches!(self.stage, Some(Stage::Start | Stage::Collect)) {
            self.run(window, Stage::Stop);
        }
        self.began = read(window.clock);
        self.next_window(window);
    }

    fn next_repetition(&mut self, window: &ClockWindow, passed: u64, period: u64) {
        let passed = if window.repeat == 0 { passed } else { passed.min(window.repeat - self.count) };
        (self.stage, self.count) = (None, self.count + passed);
        self.began += passed * period;
        if self.count == window.repeat {
            self.next_window(window);
        }
        // It was left open for a window without delay, which has been missed as well.
        if self.windows.get(self.index).is_none_or(|next| next.delay > 0) {
            (self.switch)(false);
        }
    }

    fn next_window(&mut self, ended: &ClockWindow) {
        (self.stage, self.count, self.index) = (None, 0, self.index + 1);
        let Some(next) = self.windows.get(self.index).filter(|next| next.clock != ended.clock) else {
            return;
        };
        self.began = if next.clock.is_per_process() || ended.clock.is_per_process() {
            read(next.clock)
        } else {
            let elapsed = self.began.saturating_sub(self.origins[ended.clock.id() as usize]);
            self.origins[next.clock.id() as usize] + elapsed
        };
    }

    /// Every hook runs, even after one has said to stop.
    fn run(&mut self, window: &ClockWindow, stage: Stage) -> bool {
        self.stage = Some(stage);
        let argument = WindowStage {
            stage,
            clock: window.clock.id(),
            index: self.index as u32,
            count: self.count,
            repeat: window.repeat,
            delay: window.delay,
            duration: window.duration.unwrap_or(u64::MAX),
        };
        let hooks = if has_stage_hooks() { STAGE_HOOKS.read(<[_]>::to_vec) } else { Vec::new() };
        // SAFETY: the argument outlives the call, and an owned callback may be called from any thread.
        hooks.iter().filter(|hook| !unsafe { hook.call(&argument) }).count() == 0
    }
}

fn sleep_for(clock: Clock, left: u64) -> Duration {
    let left = Duration::from_nanos(left);
    let sleep = if clock.is_per_process() {
        // Every processor may be adding to it.
        let processors = rustix::thread::sched_getaffinity(None).map_or(1, |set| set.count().max(1));
        (left / processors).max(SHORTEST_CPU_POLL)
    } else {
        left.max(SHORTEST_SLEEP)
    };
    sleep.min(STAGE_INTERVAL)
}
