//! A wave in progress: the records that may still change, on every generation.

use std::collections::VecDeque;

use super::stitch::Stitcher;
use super::timeline::Timeline;
use super::{Category, Instruction, Pc, Slot};

/// A point at which the wave's program counter was set: its entry, or an indirect jump.
pub struct Landing {
    /// The number of the first instruction that runs there.
    pub index: usize,
    /// A token of its own brings the address, a little later.
    pub pc: Option<Pc>,
}

pub struct Wave {
    pub slot: Slot,
    pub entry: Pc,
    pub begin: i64,
    /// Set by the wave's end token.
    pub end: Option<i64>,
    pub context_switches: u32,
    /// The instructions that have not been handed over, and the number of the first one.
    pub instructions: Vec<Instruction>,
    pub first_index: usize,
    pub landings: VecDeque<Landing>,
    pub timeline: Timeline,
    pub stitcher: Stitcher,
}

impl Wave {
    /// `entry` is the default if the wave's start was not seen.
    pub fn new(slot: Slot, entry: Pc, begin: i64) -> Self {
        Self {
            slot,
            entry,
            begin,
            end: None,
            context_switches: 0,
            instructions: Vec::new(),
            first_index: 0,
            landings: VecDeque::from([Landing { index: 0, pc: Some(entry) }]),
            timeline: Timeline::new(begin),
            stitcher: Stitcher::new(begin),
        }
    }

    /// The number that the next instruction gets.
    pub fn next_index(&self) -> usize {
        self.first_index + self.instructions.len()
    }

    /// The instruction with this number, unless it has been handed over.
    pub fn instruction(&mut self, index: usize) -> Option<&mut Instruction> {
        self.instructions.get_mut(index.checked_sub(self.first_index)?)
    }

    /// Instruction `index` will run at an address that is still to come.
    pub fn expect_landing(&mut self, index: usize) {
        if self.landings.back().is_none_or(|last| last.index != index || last.pc.is_some()) {
            self.push_landing(Landing { index, pc: None });
        }
    }

    pub fn land(&mut self, pc: Pc) {
        match self.landings.iter_mut().rev().take_while(|landing| landing.pc.is_none()).last() {
            Some(oldest_open) => oldest_open.pc = Some(pc),
            None => self.push_landing(Landing { index: self.next_index(), pc: Some(pc) }),
        }
    }

    fn push_landing(&mut self, landing: Landing) {
        self.landings.pop_back_if(|last| last.index == landing.index);
        self.landings.push_back(landing);
    }

    /// The wave leaves its kernel for a trap handler, or is swapped out.
    pub fn begin_trap(&mut self, time: i64, cycles: i64) {
        self.instructions.push(Instruction::new(time, Category::Trap, cycles, 0));
    }

    pub fn extend_trap(&mut self, end: i64) {
        if let Some(trap) = self.instructions.last_mut().filter(|last| last.category == Category::Trap) {
            trap.extend_to(end);
        }
    }
}
