//! The state machine of one wave on gfx11 and gfx12, where one token times one instruction.

use super::rdna_tables::{OPCODE_INDIRECT_JUMP, OPCODE_RETURN_FROM_TRAP, OPCODE_TRAP};
use super::wave::Wave;
use super::{Category, Instruction, State};

pub struct RdnaWave {
    pub wave: Wave,
    /// In a trap handler or swapped out: its tokens are not the kernel's.
    pub trapped: bool,
}

impl RdnaWave {
    /// The wave has an instruction to issue, and stalls until it does.
    #[inline(always)]
    pub fn ready(&mut self, time: i64) {
        self.wave.timeline.enter(State::Stalled, time);
    }

    #[inline(always)]
    pub fn issue(&mut self, time: i64, category: Category, cycles: u16) {
        if self.trapped {
            return;
        }
        let timeline = &mut self.wave.timeline;
        let start = if timeline.state == State::Stalled { timeline.since.min(time) } else { time };
        let stall = time - start;
        self.wave.instructions.push(Instruction::new(start, category, stall + i64::from(cycles), stall));
        timeline.enter(State::Executing, time);
    }

    /// The token marks the instruction's end; it began when the previous one was done.
    #[inline(always)]
    pub fn immediate(&mut self, time: i64) {
        if self.trapped {
            return;
        }
        let Wave { instructions, timeline, .. } = &mut self.wave;
        let start = instructions.last().map_or(time, |previous| previous.end().min(time));
        instructions.push(Instruction::new(start, Category::Immediate, time + 1 - start, time - start));
        timeline.enter(State::Waiting, start);
        timeline.enter(State::Executing, time + 1);
    }

    #[inline(always)]
    pub fn instruction(&mut self, time: i64, opcode: u8, (category, cycles): (Category, u16)) {
        match (opcode, category) {
            (OPCODE_TRAP, _) => {
                self.wave.begin_trap(time, 1);
                self.trapped = true;
            }
            (OPCODE_RETURN_FROM_TRAP, _) => {
                self.wave.expect_landing(self.wave.next_index());
                self.wave.extend_trap(time + 1);
                self.trapped = false;
            }
            (_, Category::None) => {}
            (_, Category::Immediate) => self.immediate(time),
            _ => {
                self.issue(time, category, cycles);
                if opcode == OPCODE_INDIRECT_JUMP && !self.trapped {
                    self.wave.expect_landing(self.wave.next_index());
                }
            }
        }
    }

    pub fn end(&mut self, time: i64) {
        let wave = &mut self.wave;
        wave.timeline.enter(State::Empty, time);
        wave.end = Some(time);
        // `s_endpgm` has no token: it is whatever time is left.
        if let Some(start) = wave.instructions.last().map(Instruction::end)
            && start < time
            && !self.trapped
        {
            wave.instructions.push(Instruction::new(start, Category::Message, time - start, 0));
        }
    }
}
