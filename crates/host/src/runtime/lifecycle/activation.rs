//! The state of one component: set up once, started while its count is above zero, shut down once.
//!
//! One word holds it all. The thread that sets `DRIVEN` runs the component's steps, one at a time, and before
//! it lets go brings the component in line with the count. So `start` and `stop` never wait, and are safe
//! from inside a step. The other calls wait their turn, within a bound, and refuse to re-enter.

use crate::runtime::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use crate::runtime::sync::{Bell, this_thread, wait_until};
use rocprof_rs_plugin_api::abi::{HookList, Step};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(5);

const DRIVEN: u64 = 1;
const SET_UP: u64 = 2;
const STARTED: u64 = 4;
const SHUT_DOWN: u64 = 8;
/// The host's own start, apart from the count so that a plugin's unmatched stop cannot take it.
const HELD: u64 = 16;
const ONE_START: u64 = 32;

pub trait Steps {
    /// Returns whether it succeeded.
    fn run(&self, step: Step) -> bool;
    fn run_hooks(&self, list: HookList);
}

#[derive(Default)]
pub struct Activation {
    word: AtomicU64,
    driver: AtomicUsize,
    released: Bell,
}

impl Activation {
    fn has(&self, flag: u64) -> bool {
        self.word.load(SeqCst) & flag != 0
    }

    pub fn is_set_up(&self) -> bool {
        self.has(SET_UP)
    }

    pub fn set_up(&self, steps: &impl Steps) -> bool {
        self.in_turn(steps, || {
            if !self.has(SET_UP | SHUT_DOWN) && steps.run(Step::Setup) {
                self.word.fetch_or(SET_UP, SeqCst);
                steps.run_hooks(HookList::Setup);
            }
        });
        self.is_set_up()
    }

    pub fn start(&self, steps: &impl Steps) {
        self.change(steps, |word| word + ONE_START);
    }

    pub fn stop(&self, steps: &impl Steps) {
        self.change(steps, |word| word.checked_sub(ONE_START).unwrap_or(word));
    }

    pub fn hold(&self, is_held: bool, steps: &impl Steps) {
        self.change(steps, |word| if is_held { word | HELD } else { word & !HELD });
    }

    pub fn flush(&self, steps: &impl Steps) {
        self.in_turn(steps, || self.is_set_up() && steps.run(Step::Flush));
    }

    /// Returns whether this call shut the component down.
    pub fn shut_down(&self, steps: &impl Steps) -> bool {
        let was_set_up = self.in_turn(steps, || {
            let word = self.word.fetch_or(SHUT_DOWN, SeqCst);
            if word & SET_UP != 0 {
                steps.run(Step::Flush);
                if word & STARTED != 0 {
                    steps.run(Step::Stop);
                }
                steps.run_hooks(HookList::Shutdown);
                steps.run(Step::Shutdown);
                self.word.fetch_and(!(SET_UP | STARTED), SeqCst);
            }
            word & SET_UP != 0
        });
        was_set_up == Some(true)
    }

    /// In the child of a fork, where a driver other than this thread is gone.
    pub fn forget_other_threads(&self) {
        if self.driver.load(SeqCst) != this_thread() {
            self.driver.store(0, SeqCst);
            self.word.fetch_and(!DRIVEN, SeqCst);
        }
    }

    fn change(&self, steps: &impl Steps, change: impl Fn(u64) -> u64) {
        let before = self.word.fetch_update(SeqCst, SeqCst, |word| Some(change(word) | DRIVEN));
        if before.is_ok_and(|word| word & DRIVEN == 0) {
            self.driver.store(this_thread(), SeqCst);
            self.settle_and_release(steps);
        }
    }

    fn in_turn<R>(&self, steps: &impl Steps, action: impl FnOnce() -> R) -> Option<R> {
        let take_turn = || !self.has(DRIVEN) && self.word.fetch_or(DRIVEN, SeqCst) & DRIVEN == 0;
        if self.driver.load(SeqCst) == this_thread() || !wait_until(&self.released, PATIENCE, take_turn) {
            return None;
        }
        self.driver.store(this_thread(), SeqCst);
        let result = action();
        self.settle_and_release(steps);
        Some(result)
    }

    fn settle_and_release(&self, steps: &impl Steps) {
        loop {
            let word = self.word.load(SeqCst);
            let should_run = word & SET_UP != 0 && word >= HELD;
            if should_run == (word & STARTED != 0) {
                self.driver.store(0, SeqCst);
                if self.word.compare_exchange(word, word & !DRIVEN, SeqCst, SeqCst).is_ok() {
                    return self.released.ring();
                }
                self.driver.store(this_thread(), SeqCst);
                continue;
            }
            let due: &[Step] = if should_run { &[Step::Start] } else { &[Step::Flush, Step::Stop] };
            for &step in due {
                steps.run(step);
            }
            self.word.fetch_xor(STARTED, SeqCst);
        }
    }
}
