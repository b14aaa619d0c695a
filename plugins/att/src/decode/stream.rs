//! The state of decoding that generations share: who is resident, and handing waves to the sink.

use std::collections::HashMap;

use super::registers::Registers;
use super::stitch::{Stitched, Surroundings};
use super::wave::Wave;
use super::{Decoded, Generation, Health, Instruction, Occupancy, Pc, Sink, Slot, WavePart};
use crate::code::Listing;

/// A wave hands its records over when it has this many, which bounds memory.
const PART: usize = 4096;
/// It keeps this many back, because later tokens revise them and stitching looks ahead.
const KEPT: usize = 256;
/// An instruction adds at most three segments to the timeline.
const KEPT_SEGMENTS: usize = 4 * KEPT;
const PROGRESS_STEP: usize = 1 << 20;
/// More than a day of shader cycles. Only damage takes a clock there.
pub const TIME_LIMIT: i64 = 1 << 48;

#[derive(Clone, Copy)]
enum Resident {
    Running(u32),
    SwappedOut(u32),
    Gone,
}

pub struct Stream<'a> {
    pub generation: Generation,
    pub sink: &'a mut dyn Sink,
    pub registers: Registers,
    pub health: Health,
    /// Where the current token begins.
    pub offset: usize,
    /// gfx12 can be set to emit no token for `s_barrier_wait`.
    pub silent_barriers: bool,
    listing: &'a Listing<'a>,
    progress: &'a mut dyn FnMut(usize),
    residents: foldhash::HashMap<Slot, Resident>,
    kernels: Vec<Pc>,
    kernel_numbers: foldhash::HashMap<Pc, u32>,
    stitched: Stitched,
}

impl<'a> Stream<'a> {
    pub fn new(
        generation: Generation,
        listing: &'a Listing<'a>,
        sink: &'a mut dyn Sink,
        progress: &'a mut dyn FnMut(usize),
    ) -> Self {
        Self {
            generation,
            sink,
            registers: Registers::default(),
            health: Health::default(),
            offset: 0,
            silent_barriers: false,
            listing,
            progress,
            residents: HashMap::default(),
            kernels: Vec::new(),
            kernel_numbers: HashMap::default(),
            stitched: Stitched::default(),
        }
    }

    /// Reports progress up to `offset`, and returns the offset at which to do so again.
    pub fn progress(&mut self, offset: usize) -> usize {
        (self.progress)(offset);
        offset + PROGRESS_STEP
    }

    pub fn bad_token(&mut self) {
        self.health.bad_token(self.offset);
    }

    pub fn is_running(&self, slot: Slot) -> bool {
        matches!(self.residents.get(&slot), Some(Resident::Running(_)))
    }

    pub fn arrive(&mut self, slot: Slot, entry: Pc, time: i64) {
        let kernel = self.kernel_number(entry);
        if let Some(Resident::Running(previous)) = self.residents.insert(slot, Resident::Running(kernel)) {
            self.bad_token();
            self.report(slot, previous, false, (time - 1).max(0));
        }
        self.health.waves += 1;
        self.report(slot, kernel, true, time);
    }

    pub fn depart(&mut self, slot: Slot, time: i64) {
        match self.residents.insert(slot, Resident::Gone) {
            Some(Resident::Running(kernel)) => self.report(slot, kernel, false, time),
            // Saving a wave ends with an end token, and the wave will be back.
            Some(saved @ Resident::SwappedOut(_)) => drop(self.residents.insert(slot, saved)),
            Some(Resident::Gone) => self.bad_token(),
            None => {
                let kernel = self.kernel_number(Pc::default());
                for (start, time) in [(true, 0), (false, time)] {
                    self.sink.occupancy(Occupancy { time, slot, start, kernel, predates_trace: true });
                }
            }
        }
    }

    pub fn swap_out(&mut self, slot: Slot, time: i64) {
        if let Some(&Resident::Running(kernel)) = self.residents.get(&slot) {
            self.residents.insert(slot, Resident::SwappedOut(kernel));
            self.report(slot, kernel, false, time);
        }
    }

    pub fn swap_in(&mut self, slot: Slot, time: i64) {
        let kernel = match self.residents.get(&slot) {
            Some(Resident::Running(_)) => return,
            Some(&Resident::SwappedOut(kernel)) => kernel,
            _ => self.kernel_number(Pc::default()),
        };
        self.residents.insert(slot, Resident::Running(kernel));
        self.report(slot, kernel, true, time);
    }

    fn report(&mut self, slot: Slot, kernel: u32, start: bool, time: i64) {
        self.sink.occupancy(Occupancy { time, slot, start, kernel, predates_trace: false });
    }

    fn kernel_number(&mut self, entry: Pc) -> u32 {
        *self.kernel_numbers.entry(entry).or_insert_with(|| {
            self.kernels.push(entry);
            self.kernels.len() as u32 - 1
        })
    }

    /// To be called after a wave has gained an instruction.
    #[inline]
    pub fn relieve(&mut self, wave: &mut Wave) {
        if wave.instructions.len() >= PART + KEPT {
            self.hand_over(wave, false);
        }
    }

    pub fn retire(&mut self, mut wave: Wave) {
        self.hand_over(&mut wave, true);
    }

    #[inline(never)]
    fn hand_over(&mut self, wave: &mut Wave, last: bool) {
        let (kept, kept_segments) = if last { (0, 0) } else { (KEPT, KEPT_SEGMENTS) };
        let surroundings = Surroundings {
            generation: self.generation,
            silent_barriers: self.silent_barriers,
            listing: self.listing,
            registers: &self.registers,
        };
        self.stitched.stitch(wave, wave.instructions.len() - kept, &surroundings, &mut self.health);

        let instructions = &self.stitched.instructions;
        // Without an end token, a wave lasts until one issue period after its last instruction.
        let last_seen = || instructions.iter().map(Instruction::end).max().map_or(wave.begin, |end| end + 4);
        let segments = wave.timeline.segments.len().saturating_sub(kept_segments);
        self.sink.wave(&WavePart {
            generation: self.generation,
            slot: wave.slot,
            entry: self.registers.in_hindsight(wave.entry),
            begin: wave.begin,
            end: last.then(|| wave.end.unwrap_or_else(last_seen).max(wave.begin)),
            context_switches: wave.context_switches,
            instructions,
            timeline: &wave.timeline.segments[..segments],
        });
        wave.timeline.discard(segments);
    }

    pub fn finish(mut self) -> Decoded {
        self.health.unfinished_waves =
            self.residents.values().filter(|resident| matches!(resident, Resident::Running(_))).count()
                as u64;
        Decoded {
            generation: self.generation,
            kernels: self.kernels.iter().map(|&entry| self.registers.in_hindsight(entry)).collect(),
            realtime_frequency: self.registers.realtime_frequency,
            health: self.health,
        }
    }
}
