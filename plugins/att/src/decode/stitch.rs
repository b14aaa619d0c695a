//! Pairs a wave's records with lines of the disassembly.
//!
//! From the entry point on, each record takes the next instruction that emits a token, and a taken
//! branch moves to its target. Where records and code part, the wave has no lines until its next
//! indirect jump.

use std::ops::Range;

use super::gfx9_wave::PERIOD;
use super::records::cycles;
use super::registers::Registers;
use super::wave::Wave;
use super::{Category, Generation, Health, Instruction};
use crate::code::{Class, Function, Listing, Position};

/// Instructions in a row that may go without a record before the wave counts as lost.
const MOST_PASSED_OVER: u32 = 1000;
/// Records that are compared to tell whether a barrier had a token, and which kernel a wave runs.
const BARRIER_LOOKAHEAD: usize = 64;
const PLACEMENT_LOOKAHEAD: usize = 2048;

pub struct Surroundings<'a> {
    pub generation: Generation,
    pub silent_barriers: bool,
    pub listing: &'a Listing<'a>,
    pub registers: &'a Registers,
}

/// Where a wave stands in its code.
pub struct Stitcher {
    position: Option<Position>,
    /// Instructions that were skipped for want of active lanes, and not yet waited for.
    skipped: u32,
    passed_over: u32,
    /// When the last record of the previous part ended.
    previous_end: i64,
}

impl Stitcher {
    pub fn new(begin: i64) -> Self {
        Self { position: None, skipped: 0, passed_over: 0, previous_end: begin }
    }
}

/// The finished records of one part of a wave. The buffers are reused.
#[derive(Default)]
pub struct Stitched {
    pub instructions: Vec<Instruction>,
    /// The times of the barriers that had no token.
    barriers: Vec<Range<i64>>,
}

/// What to do about an instruction and a record that are not an obvious pair.
enum Verdict {
    /// The instruction accounts for this many records.
    Takes(usize),
    Jumps,
    /// The instruction should have a record, but the record is another's.
    PassOver,
    /// The records were reordered; look again.
    Retry,
    /// The record belongs to no instruction.
    Foreign,
    Mismatch,
    /// There is no way on, through no fault of the stream.
    Stop,
}

impl Stitched {
    /// Moves `count` records, or one more, out of the wave, with their lines.
    pub fn stitch(&mut self, wave: &mut Wave, count: usize, around: &Surroundings, health: &mut Health) {
        self.instructions.clear();
        self.barriers.clear();
        let mut done = 0;
        while done < count {
            let index = wave.first_index + done;
            let mut landing = None;
            while let Some(passed) = wave.landings.pop_front_if(|landing| landing.index <= index) {
                landing = Some(passed);
            }
            let next_landing = wave.landings.front().map_or(usize::MAX, |next| next.index - wave.first_index);
            let records = &mut wave.instructions[..];
            let length = records.len().min(next_landing);
            let records = &mut records[done..length];
            if let Some(landing) = landing {
                let sample = &records[..records.len().min(PLACEMENT_LOOKAHEAD)];
                let fits = |function: &Function| agreement(function, 0, sample, around.generation).to_the_end;
                wave.stitcher.position =
                    landing.pc.and_then(|pc| around.listing.locate(around.registers.in_hindsight(pc), &fits));
            }
            let count = records.len().min(count - done);
            done += self.walk(&mut wave.stitcher, records, count, around, health);
        }
        wave.instructions.drain(..done);
        wave.first_index += done;
        if !self.barriers.is_empty() {
            wave.timeline.insert_waits(&self.barriers);
        }
        wave.stitcher.previous_end = self.previous_end(&wave.stitcher);
        health.instructions += self.instructions.len() as u64;
    }

    fn previous_end(&self, stitcher: &Stitcher) -> i64 {
        self.instructions.last().map_or(stitcher.previous_end, Instruction::end)
    }

    /// Stitches at least `count` of `records`, which hold no indirect jump. Returns how many.
    fn walk(
        &mut self,
        stitcher: &mut Stitcher,
        records: &mut [Instruction],
        count: usize,
        around: &Surroundings,
        health: &mut Health,
    ) -> usize {
        let mut done = 0;
        let mut position = stitcher.position.take();
        while done < count
            && let Some(Position { function, first_line, row }) = &mut position
        {
            let taken = self.take_obvious(&function.classes, *first_line, row, &records[done..count]);
            if taken > 0 {
                (done, stitcher.passed_over) = (done + taken, 0);
                if done == count {
                    break;
                }
            }
            if *row == function.classes.len() {
                position = around.listing.position(function.end());
                health.mismatches += u64::from(position.is_none());
                continue;
            }
            let line = *first_line + *row as u32;
            match self.judge(stitcher, function, *row, line, &mut records[done..], around) {
                Verdict::Takes(0) => *row += 1,
                Verdict::Takes(taken) => {
                    for record in &records[done..done + taken] {
                        self.instructions.push(Instruction { line, ..*record });
                    }
                    stitcher.passed_over = 0;
                    done += taken;
                    *row += 1;
                }
                Verdict::Jumps => {
                    self.instructions.push(Instruction { line, ..records[done] });
                    done += 1;
                    match function.rows[*row].target_row {
                        Some(target) => *row = target,
                        None => position = function.target(*row).and_then(|pc| around.listing.position(pc)),
                    }
                }
                Verdict::PassOver => {
                    health.mismatches += u64::from(stitcher.passed_over == 0);
                    stitcher.passed_over += 1;
                    *row += 1;
                }
                Verdict::Retry => {}
                Verdict::Foreign => {
                    self.instructions.push(records[done]);
                    done += 1;
                }
                Verdict::Mismatch => {
                    health.mismatches += 1;
                    position = None;
                }
                Verdict::Stop => position = None,
            }
        }
        stitcher.position = position;
        let lost = records.get(done..count).unwrap_or_default();
        health.unplaced_instructions +=
            lost.iter().filter(|record| !matches!(record.category, Category::Trap | Category::None)).count()
                as u64;
        self.instructions.extend_from_slice(lost);
        done + lost.len()
    }

    /// Stitches records for as long as there is nothing to decide, and returns how many.
    #[inline(never)]
    fn take_obvious(
        &mut self,
        classes: &[Class],
        first_line: u32,
        row: &mut usize,
        records: &[Instruction],
    ) -> usize {
        let (mut next, mut taken) = (*row, 0);
        while let (Some(&class), Some(record)) = (classes.get(next), records.get(taken)) {
            if obvious_pair(class, record.category) {
                self.instructions.push(Instruction { line: first_line + next as u32, ..*record });
                taken += 1;
            } else if class != Class::Silent {
                break;
            }
            next += 1;
        }
        *row = next;
        taken
    }

    fn judge(
        &mut self,
        stitcher: &mut Stitcher,
        function: &Function,
        row: usize,
        line: u32,
        records: &mut [Instruction],
        around: &Surroundings,
    ) -> Verdict {
        let (class, category) = (function.classes[row], records[0].category);
        let following = records.get(1).map(|record| record.category);
        let gfx9 = around.generation == Generation::Gfx9;
        match (class, category) {
            (_, Category::Trap) => Verdict::Foreign,
            (_, Category::None) => Verdict::Stop,
            (Class::Undecodable, _) => {
                around.listing.problem(format!(
                    "{} runs instructions that the disassembler rejects; a newer ROCm or LLVM may know them",
                    function.demangled
                ));
                Verdict::Stop
            }
            (Class::Branch, Category::BranchTaken) => Verdict::Jumps,
            (Class::Branch, _) => Verdict::Mismatch,
            (Class::BarrierWait, _)
                if around.silent_barriers && !barrier_has_token(function, row, records) =>
            {
                self.add_barrier(stitcher, line, &mut records[0]);
                Verdict::Takes(0)
            }
            // gfx9 sends a message on entering a barrier, and an immediate on leaving it.
            (Class::Barrier, Category::Message) if gfx9 && following == Some(Category::Immediate) => {
                Verdict::Takes(2)
            }
            (Class::ScaledMatrix, Category::Valu) => {
                add_scale_load(records, self.previous_end(stitcher));
                Verdict::Takes(1)
            }
            _ if class.is_immediate() && matches!(category, Category::Immediate | Category::Message) => {
                Verdict::Takes(1)
            }
            // gfx9 can report two instructions in the wrong order.
            _ if gfx9
                && following.is_some_and(|following| obvious_pair(class, following))
                && function.classes.get(row + 1).is_some_and(|&next| obvious_pair(next, category)) =>
            {
                records.swap(0, 1);
                Verdict::Retry
            }
            (_, Category::Immediate) if !gfx9 && class.can_be_skipped() => {
                stitcher.skipped = stitcher.skipped.saturating_add(1);
                Verdict::Takes(1)
            }
            (Class::WaitCount, _) if stitcher.skipped > 0 => {
                stitcher.skipped -= 1;
                Verdict::Takes(1)
            }
            _ if class == Class::WaitCount || function.rows[row].is_load() => Verdict::Mismatch,
            _ if stitcher.passed_over == MOST_PASSED_OVER => Verdict::Mismatch,
            _ => Verdict::PassOver,
        }
    }

    /// Makes up the record of a barrier, which fills the time before `next`.
    fn add_barrier(&mut self, stitcher: &Stitcher, line: u32, next: &mut Instruction) {
        let start = self.previous_end(stitcher);
        if next.time == start && next.duration > 1 {
            next.time += 1;
            next.duration -= 1;
        }
        let barrier = Instruction::new(start, Category::Immediate, next.time - start, 0);
        self.barriers.push(start..barrier.end());
        self.instructions.push(Instruction { line, ..barrier });
    }
}

#[inline(always)]
fn obvious_pair(class: Class, category: Category) -> bool {
    class.usual_categories() >> category as u16 & 1 == 1
}

/// A scaled matrix instruction first loads its scales, for which it has no token.
fn add_scale_load(records: &mut [Instruction], previous_end: i64) {
    let next_start = records.get(1).map_or(i64::MAX, |next| next.time);
    let record = &mut records[0];
    let mut end = record.end();
    let leaves_room = if record.time > previous_end {
        record.time -= PERIOD;
        end < next_start
    } else {
        end + PERIOD <= next_start
    };
    if leaves_room {
        end += PERIOD;
    }
    record.duration = cycles(end - record.time);
}

/// A barrier that is meant to be silent may send a token all the same. The records after it tell.
fn barrier_has_token(function: &Function, row: usize, records: &[Instruction]) -> bool {
    if records[0].category != Category::Immediate {
        return false;
    }
    let score = |skipped: usize| {
        let sample = &records[skipped..records.len().min(skipped + BARRIER_LOOKAHEAD)];
        let Agreement { exact, to_the_end } = agreement(function, row + 1, sample, Generation::Gfx12);
        (exact, to_the_end)
    };
    score(1) > score(0)
}

struct Agreement {
    /// Records that were just what their instruction usually emits.
    exact: usize,
    /// No record contradicted the code.
    to_the_end: bool,
}

/// Compares records with the code from `row` on, without changing anything.
fn agreement(
    function: &Function,
    mut row: usize,
    records: &[Instruction],
    generation: Generation,
) -> Agreement {
    let mut exact = 0;
    let mut categories = records.iter().map(|record| record.category).peekable();
    while let Some(&category) = categories.peek() {
        let Some(&class) = function.classes.get(row) else { return Agreement { exact, to_the_end: false } };
        match (class, category) {
            (Class::Silent, _) => row += 1,
            // What follows cannot be compared one to one.
            (Class::Undecodable | Class::Barrier | Class::BarrierWait, _)
            | (_, Category::Trap | Category::None) => {
                break;
            }
            (Class::Branch, Category::BranchTaken) => {
                let Some(target) = function.rows[row].target_row else { break };
                (row, exact) = (target, exact + 1);
                categories.next();
            }
            _ => {
                if obvious_pair(class, category) || (class, category) == (Class::ScaledMatrix, Category::Valu)
                {
                    exact += 1;
                } else if category != Category::Immediate
                    || !class.can_be_skipped()
                    || generation == Generation::Gfx9
                {
                    return Agreement { exact, to_the_end: false };
                }
                row += 1;
                categories.next();
            }
        }
    }
    Agreement { exact, to_the_end: true }
}
