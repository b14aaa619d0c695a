//! A sink that keeps everything, with each wave put together from its parts.

use std::collections::HashMap;

use rocprof_rs_plugin_att::code::Listing;
use rocprof_rs_plugin_att::decode::*;

#[derive(Debug, PartialEq)]
pub struct Wave {
    pub slot: Slot,
    pub begin: i64,
    pub end: i64,
    pub context_switches: u32,
    pub instructions: Vec<Instruction>,
    pub timeline: Vec<Segment>,
}

#[derive(Default)]
pub struct Recorded {
    /// In order of start.
    pub waves: Vec<Wave>,
    pub occupancy: Vec<Occupancy>,
    pub counters: Vec<CounterSample>,
    pub realtime: Vec<Realtime>,
    pub largest_part: usize,
    open: HashMap<Slot, (Vec<Instruction>, Vec<Segment>)>,
}

impl Sink for Recorded {
    fn wave(&mut self, part: &WavePart) {
        self.largest_part = self.largest_part.max(part.instructions.len());
        let (mut instructions, mut timeline) = self.open.remove(&part.slot).unwrap_or_default();
        instructions.extend(part.instructions);
        timeline.extend(part.timeline);
        let WavePart { slot, begin, context_switches, .. } = *part;
        match part.end {
            Some(end) => self.waves.push(Wave { slot, begin, end, context_switches, instructions, timeline }),
            None => drop(self.open.insert(slot, (instructions, timeline))),
        }
    }

    fn occupancy(&mut self, event: Occupancy) {
        self.occupancy.push(event);
    }

    fn counters(&mut self, sample: CounterSample) {
        self.counters.push(sample);
    }

    fn realtime(&mut self, mark: Realtime) {
        self.realtime.push(mark);
    }
}

pub fn record(stream: &[u8], listing: &Listing) -> anyhow::Result<(Recorded, Decoded)> {
    let mut recorded = Recorded::default();
    let decoded = decode(stream, listing, &mut recorded, &mut |_| ())?;
    assert!(recorded.open.is_empty(), "a wave had no last part");
    recorded.waves.sort_by_key(|wave| (wave.begin, wave.slot));
    Ok((recorded, decoded))
}

/// The ELF address and text of each line. Labels have neither.
pub fn lines(listing: &Listing) -> Vec<Option<(u64, String)>> {
    let mut lines = Vec::new();
    for listed in listing.functions() {
        lines.resize(listed.first_line as usize, None);
        lines.extend(listed.function.rows.iter().map(|row| Some((row.address, row.text.clone()))));
    }
    lines
}
