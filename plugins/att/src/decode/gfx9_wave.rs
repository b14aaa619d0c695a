//! The state machine of one wave on gfx9.
//!
//! An instruction takes two tokens there: one when it issues, and a later one with its kind.

use std::collections::VecDeque;

use super::Category::{self, *};
use super::records::cycles;
use super::wave::Wave;
use super::{Instruction, Pc, Slot, State};

/// Each SIMD has its turn to issue once in this many cycles.
pub const PERIOD: i64 = 4;

const STALL: u8 = 1;
const ISSUED: u8 = 2;

const KIND_INDIRECT_JUMP: u8 = 7;
const KIND_TRAP: u8 = 29;
/// More instructions than this are never between their two tokens.
const MOST_IN_FLIGHT: usize = 64;

/// The category of a kind of instruction, and the cycles by which its second token lags.
fn meaning(kind: u8) -> Option<(Category, u8)> {
    Some(match kind {
        0 | 16 => (Smem, 5),
        1 | 17 => (Salu, 5),
        2 | 3 => (Vmem, 0),
        4 | 14 => (Flat, 0),
        5 | 18 | 28 => (Valu, 2),
        6 => (Lds, 1),
        KIND_INDIRECT_JUMP => (Salu, 0),
        12 => (BranchTaken, 1),
        13 => (BranchNotTaken, 1),
        15 => (Message, 1),
        KIND_TRAP => (Category::Trap, 0),
        _ => return Option::None,
    })
}

/// The kinds of memory instruction that kinds 19 and up replay after a page fault.
const REPLAYED: [u8; 6] = [0, 16, 2, 3, 4, 14];
const FIRST_REPLAY: u8 = 19;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trap {
    None,
    SaveRequested,
    SwappedOut,
    /// In a handler, which ends with an indirect jump.
    AwaitingReturn,
}

struct InFlight {
    index: usize,
    stalled_since: Option<i64>,
}

pub struct Gfx9Wave {
    pub wave: Wave,
    pub trap: Trap,
    stalled_since: Option<i64>,
    in_flight: VecDeque<InFlight>,
    /// The number of the latest instruction of each kind.
    latest: [Option<usize>; 32],
}

/// Makes `previous` end by `time`, as far as its one period allows.
fn remove_overlap(previous: &mut Instruction, time: i64) {
    if time < previous.end() {
        previous.duration = cycles((time - previous.time).max(PERIOD));
        previous.stall = previous.stall.min(previous.duration);
    }
}

impl Gfx9Wave {
    pub fn new(slot: Slot, entry: Pc, time: i64) -> Self {
        Self {
            wave: Wave::new(slot, entry, time),
            trap: Trap::None,
            stalled_since: Option::None,
            in_flight: VecDeque::new(),
            latest: [Option::None; 32],
        }
    }

    /// Applies this wave's two bits of an issue token.
    #[inline]
    pub fn issue(&mut self, status: u8, time: i64) {
        if self.trap != Trap::None {
            return;
        }
        let wave = &mut self.wave;
        match status {
            STALL => {
                self.stalled_since = Some(time);
                wave.timeline.enter(State::Stalled, time);
            }
            ISSUED => {
                if self.in_flight.len() == MOST_IN_FLIGHT {
                    self.in_flight.pop_front();
                }
                let stalled_since = self.stalled_since.take_if(|since| *since < time);
                self.in_flight.push_back(InFlight { index: wave.next_index(), stalled_since });
                wave.instructions.push(Instruction::new(time, None, 0, 0));
                wave.timeline.enter(State::Executing, time);
            }
            _ => {
                let mut start = time;
                if let Some(previous) = wave.instructions.last_mut().filter(|last| last.category != None) {
                    remove_overlap(previous, time);
                    start = previous.end().min(time);
                }
                let duration = time + PERIOD - start;
                wave.instructions.push(Instruction::new(start, Immediate, duration, duration));
                wave.timeline.wait_separately(start..time + PERIOD);
            }
        }
    }

    /// Applies the second token of the oldest instruction in flight.
    #[inline]
    pub fn complete(&mut self, kind: u8, time: i64, phase: &mut u8) {
        if self.trap == Trap::AwaitingReturn && kind == KIND_INDIRECT_JUMP {
            self.wave.expect_landing(self.wave.next_index());
            self.wave.extend_trap(time + PERIOD);
            self.trap = Trap::None;
            return;
        }
        if self.trap != Trap::None {
            return;
        }
        let Some(InFlight { index, stalled_since }) = self.in_flight.pop_front() else { return };
        let Some(issued) = self.wave.instruction(index).map(|instruction| instruction.time) else { return };

        // Overlap shows that the lag has been counted from the wrong cycle of the period.
        if let [.., previous, _] = self.wave.instructions[..]
            && issued < previous.end()
        {
            *phase = (*phase + 1) % 4;
        }
        let previous = index.checked_sub(1).and_then(|previous| self.wave.instruction(previous));
        let previous_end = previous.map_or(0, |previous| {
            remove_overlap(previous, issued);
            previous.end()
        });
        let Some((category, lag)) = meaning(kind) else {
            return self.replay(kind, time, InFlight { index, stalled_since });
        };
        let lag = i64::from((*phase + self.wave.slot.simd) % 4 + lag) / PERIOD * PERIOD;
        let end = issued + PERIOD + (time - issued - lag).max(0);
        let start = stalled_since.map_or(issued, |since| since.max(previous_end));
        self.wave.instructions[index - self.wave.first_index] =
            Instruction::new(start, category, (end - start).max(PERIOD), issued - start);
        self.latest[usize::from(kind % 32)] = Some(index);
        match kind {
            KIND_INDIRECT_JUMP => self.wave.expect_landing(index + 1),
            KIND_TRAP => self.trap = Trap::AwaitingReturn,
            _ => {}
        }
    }

    /// What issued was no instruction of the kernel. If it replayed one, that one stalled until now.
    #[cold]
    fn replay(&mut self, kind: u8, time: i64, issue: InFlight) {
        let original = REPLAYED.get(usize::from(kind.wrapping_sub(FIRST_REPLAY)));
        if let Some(index) = original.and_then(|&kind| self.latest[usize::from(kind)].take())
            && index + 1 < issue.index
            && let Some(original) = self.wave.instruction(index)
        {
            let before = original.duration;
            original.extend_to(time + PERIOD);
            original.stall = original.stall.saturating_add(original.duration - before);
        }
        self.wave.instructions.remove(issue.index - self.wave.first_index);
        self.in_flight.iter_mut().for_each(|later| later.index -= 1);
        let next_stall =
            self.in_flight.front_mut().map_or(&mut self.stalled_since, |next| &mut next.stalled_since);
        *next_stall = next_stall.or(issue.stalled_since);
    }

    /// Applies a start token that saves or restores this wave.
    pub fn switch_context(&mut self, time: i64) {
        match self.trap {
            Trap::SaveRequested => {
                self.wave.context_switches = self.wave.context_switches.saturating_add(1);
                self.wave.begin_trap(time, PERIOD);
                self.trap = Trap::SwappedOut;
            }
            Trap::SwappedOut => self.trap = Trap::AwaitingReturn,
            Trap::None | Trap::AwaitingReturn => {}
        }
    }

    /// `s_endpgm` waits for the wave's stores, from the end of the instruction before it.
    pub fn end(&mut self, time: i64) {
        let wave = &mut self.wave;
        wave.end = Some(time);
        match &mut wave.instructions[..] {
            [.., previous, last] if last.category == Message => {
                let wait = previous.end().min(last.time)..last.time + i64::from(last.stall) + PERIOD;
                *last = Instruction::new(wait.start, Message, wait.end - wait.start, 0);
                wave.timeline.rewind(wait.start);
                wave.timeline.wait_separately(wait);
            }
            _ => wave.timeline.enter(State::Empty, time),
        }
    }
}
