//! What each instruction cost, summed by rocprofv3's rule, and the CSV file of those sums.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use crate::code::Listing;
use crate::decode::{Category, Instruction, Occupancy, Sink, Slot, State, WavePart};

/// All but `hits` are in cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub hits: u64,
    /// Includes `stall`.
    pub latency: u64,
    pub stall: u64,
    /// The gap before the instruction.
    pub idle: u64,
}

impl Cost {
    #[inline]
    fn count(&mut self, instruction: &Instruction, idle: i64) {
        self.hits += 1;
        self.latency += u64::from(instruction.duration);
        self.stall += u64::from(instruction.stall);
        self.idle = self.idle.saturating_add(idle.max(0) as u64);
    }

    pub fn merge(&mut self, other: &Cost) {
        self.hits += other.hits;
        self.latency = self.latency.saturating_add(other.latency);
        self.stall = self.stall.saturating_add(other.stall);
        self.idle = self.idle.saturating_add(other.idle);
    }
}

#[derive(Default)]
pub struct Totals {
    by_line: Vec<Cost>,
    /// Records that have no line.
    pub unplaced: BTreeMap<Category, Cost>,
    /// Waves that started anywhere, and waves whose instructions were traced.
    pub waves: u64,
    pub traced_waves: u64,
    /// The cycles that traced waves spent in each state.
    pub states: [u64; State::COUNT],
    /// For each slot with a wave under way, when its instructions so far were over.
    busy_until: Vec<Option<i64>>,
}

impl Totals {
    pub fn line(&self, line: u32) -> Cost {
        self.by_line.get(line as usize).copied().unwrap_or_default()
    }

    pub fn merge(&mut self, other: &Totals) {
        self.by_line.resize(self.by_line.len().max(other.by_line.len()), Cost::default());
        self.by_line.iter_mut().zip(&other.by_line).for_each(|(ours, theirs)| ours.merge(theirs));
        other
            .unplaced
            .iter()
            .for_each(|(&category, cost)| self.unplaced.entry(category).or_default().merge(cost));
        self.waves += other.waves;
        self.traced_waves += other.traced_waves;
        self.states = std::array::from_fn(|state| self.states[state].saturating_add(other.states[state]));
    }
}

impl Sink for Totals {
    fn wave(&mut self, part: &WavePart) {
        self.busy_until.resize(Slot::PER_CU, None);
        let under_way = self.busy_until[part.slot.index_in_cu()].take();
        if under_way.is_none() && part.instructions.is_empty() {
            return;
        }
        let mut busy_until = under_way.unwrap_or(part.begin);
        for instruction in part.instructions {
            let line = instruction.line as usize;
            if line == 0 {
                self.unplaced.entry(instruction.category).or_default().count(instruction, 0);
                continue;
            }
            if line >= self.by_line.len() {
                self.by_line.resize(line + 1, Cost::default());
            }
            self.by_line[line].count(instruction, instruction.time - busy_until);
            busy_until = busy_until.max(instruction.end());
        }
        for segment in part.timeline {
            let cycles = &mut self.states[segment.state as usize];
            *cycles = cycles.saturating_add_signed(segment.duration);
        }
        match part.end {
            Some(_) => self.traced_waves += 1,
            None => self.busy_until[part.slot.index_in_cu()] = Some(busy_until),
        }
    }

    fn occupancy(&mut self, event: Occupancy) {
        self.waves += u64::from(event.start);
    }
}

pub fn write_csv(path: &Path, listing: &Listing, totals: &Totals) -> Result<()> {
    let mut csv = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_path(path)?;
    csv.write_record(["CodeObj", "Vaddr", "Instruction", "Hitcount", "Latency", "Stall", "Idle", "Source"])?;
    let mut functions = listing.functions();
    functions.sort_by_key(|listed| listed.function.start);
    for listed in functions {
        let function = &listed.function;
        let mut write = |address, text: &str, Cost { hits, latency, stall, idle }, source| {
            csv.serialize((
                function.start.code_object,
                address,
                text,
                hits,
                latency,
                stall,
                idle,
                as_text(source),
            ))
        };
        write(
            function.start.address,
            &format!("; {}", function.symbol),
            Cost::default(),
            &function.demangled,
        )?;
        for (line, row) in listed.lines() {
            write(row.address, &row.text, totals.line(line), &row.source)?;
        }
    }
    Ok(csv.flush()?)
}

/// Keeps a spreadsheet from taking a name or a path for a formula.
fn as_text(cell: &str) -> Cow<'_, str> {
    if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{cell}").into() } else { cell.into() }
}
