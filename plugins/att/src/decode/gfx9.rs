//! The token loop of gfx9, which traces the four SIMDs of one compute unit.
//!
//! The low nibble of a token gives its kind. Time advances in periods of four cycles.

use std::collections::BTreeMap;

use super::gfx9_wave::{Gfx9Wave, PERIOD, Trap};
use super::registers::Pipe;
use super::stream::{Stream, TIME_LIMIT};
use super::{CounterSample, HEADER_BYTES, Pc, Realtime, Slot, bits, word_at};

const TOKEN_BYTES: [usize; 16] = [2, 8, 8, 4, 2, 6, 2, 2, 2, 2, 2, 8, 6, 4, 8, 6];
const MISC: u64 = 0;
const TIMESTAMP: u64 = 1;
const REGISTER: u64 = 2;
const WAVE_START: u64 = 3;
const COMPUTE_REGISTER: u64 = 5;
const WAVE_END: u64 = 6;
const INSTRUCTION: u64 = 10;
const NEW_PC: u64 = 11;
const ISSUE: u64 = 13;
const COUNTERS: u64 = 14;
const PRIVILEGED_COMPUTE_REGISTER: u64 = 15;

const MISC_TIME_RESET: u64 = 1;
const MISC_PACKET_LOST: u64 = 2;
const MISC_SAVE_CONTEXT: u64 = 6;

const SLOTS: usize = 10;
/// A start token whose count field is above this saves or restores a wave.
const LARGEST_LAUNCH_COUNT: u64 = 64;

pub fn decode(bytes: &[u8], stream: &mut Stream) {
    let mut decoder = Decoder {
        stream,
        traced_cu: bits(word_at(bytes, 0), 20, 5) as u8,
        waves: Default::default(),
        phase: 3,
        last_samples: BTreeMap::new(),
    };
    decoder.run(bytes);
    decoder.finish();
}

struct Decoder<'s, 'a> {
    stream: &'s mut Stream<'a>,
    traced_cu: u8,
    waves: [[Option<Gfx9Wave>; SLOTS]; 4],
    /// Which SIMD issues first in a period. The stream does not say; the waves learn it.
    phase: u8,
    /// When each compute unit's counter banks last reported.
    last_samples: BTreeMap<(u8, u8), i64>,
}

fn is_time_reset(word: u64) -> bool {
    word & 15 == MISC && bits(word, 13, 3) == MISC_TIME_RESET
}

/// The offset and contents of the timestamp that belongs to a time reset, or of the next reset.
fn find_timestamp(bytes: &[u8], mut offset: usize) -> Option<(usize, u64)> {
    loop {
        let word = word_at(bytes, offset);
        let next = offset + TOKEN_BYTES[word as usize & 15];
        if next > bytes.len() {
            return None;
        }
        if word & 15 == TIMESTAMP || is_time_reset(word) {
            return Some((offset, word));
        }
        offset = next;
    }
}

impl Decoder<'_, '_> {
    fn run(&mut self, bytes: &[u8]) {
        let (mut next, mut time, mut pause) = (HEADER_BYTES, 0, 0);
        // The counter's value at time 0, and the token that was read ahead of its turn.
        let (mut origin, mut used_up) = (None, 0);
        while next < bytes.len() {
            let offset = next;
            let word = word_at(bytes, offset);
            next += TOKEN_BYTES[word as usize & 15];
            if next > bytes.len() {
                break;
            }
            if offset >= pause {
                pause = self.stream.progress(offset);
            }
            if offset == used_up {
                continue;
            }
            self.stream.offset = offset;
            time += PERIOD * bits(word, 4, if word & 15 == MISC { 8 } else { 1 }) as i64;
            if !is_time_reset(word) {
                self.apply(word, time);
            } else if let Some((offset, stamp)) = find_timestamp(bytes, next) {
                used_up = offset;
                if stamp & 15 == TIMESTAMP {
                    let counter = (stamp >> 16) as i64;
                    match (counter - *origin.get_or_insert(counter - time + PERIOD)) & -PERIOD {
                        ..=0 => {}
                        TIME_LIMIT.. => self.stream.bad_token(),
                        stamped => time = stamped,
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn apply(&mut self, word: u64, time: i64) {
        let pipe = || Pipe::new(bits(word, 7, 2) + 1, bits(word, 5, 2));
        match word & 15 {
            ISSUE => self.issue(word, time),
            INSTRUCTION => {
                let Some(slot) = self.instruction_slot(word) else { return };
                // After a loss, or if tracing began late, a wave's start may be missing.
                let traced = self.waves[usize::from(slot.simd)][usize::from(slot.slot)]
                    .get_or_insert_with(|| Gfx9Wave::new(slot, Pc::default(), time));
                traced.complete(bits(word, 11, 5) as u8, time, &mut self.phase);
            }
            NEW_PC => {
                let pc = self.stream.registers.pc(word >> 16 << 2);
                if let Some(traced) = self.instruction_slot(word).and_then(|slot| self.wave(slot).as_mut())
                    && traced.trap == Trap::None
                {
                    traced.wave.land(pc);
                }
            }
            WAVE_START | WAVE_END => self.wave_start_or_end(word, time),
            COMPUTE_REGISTER | PRIVILEGED_COMPUTE_REGISTER => {
                self.stream.registers.write_compute(pipe(), bits(word, 9, 7) as u16, (word >> 16) as u32);
            }
            REGISTER => {
                let (register, value) = ((word >> 16) as u16, (word >> 32) as u32);
                if let Some(realtime_clock) = self.stream.registers.write_other(pipe(), register, value) {
                    self.stream.sink.realtime(Realtime { shader_clock: time, realtime_clock });
                }
            }
            COUNTERS if bits(word, 5, 1) == 0 => self.counters(word, time),
            MISC if bits(word, 13, 3) == MISC_PACKET_LOST => self.stream.health.losses += 1,
            MISC if bits(word, 13, 3) == MISC_SAVE_CONTEXT => {
                self.waves
                    .iter_mut()
                    .flatten()
                    .flatten()
                    .for_each(|traced| traced.trap = Trap::SaveRequested);
            }
            _ => {}
        }
    }

    fn wave(&mut self, slot: Slot) -> &mut Option<Gfx9Wave> {
        &mut self.waves[usize::from(slot.simd)][usize::from(slot.slot)]
    }

    fn checked_slot(&mut self, cu: u8, simd: u64, slot: u64) -> Option<Slot> {
        if slot >= SLOTS as u64 {
            self.stream.bad_token();
            return None;
        }
        Some(Slot { cu, simd: simd as u8, slot: slot as u8 })
    }

    fn instruction_slot(&mut self, word: u64) -> Option<Slot> {
        self.checked_slot(self.traced_cu, bits(word, 9, 2), bits(word, 5, 4))
    }

    /// An issue token has two bits for each wave of a SIMD.
    #[inline(always)]
    fn issue(&mut self, word: u64, time: i64) {
        let mut fields = bits(word, 8, 2 * SLOTS as u32);
        while fields != 0 {
            let shift = fields.trailing_zeros() & !1;
            if let Some(traced) = &mut self.waves[bits(word, 5, 2) as usize][shift as usize / 2] {
                traced.issue(bits(fields, shift, 2) as u8, time);
                self.stream.relieve(&mut traced.wave);
            }
            fields &= !(3 << shift);
        }
    }

    fn wave_start_or_end(&mut self, word: u64, time: i64) {
        let Some(slot) = self.checked_slot(bits(word, 6, 4) as u8, bits(word, 14, 2), bits(word, 10, 4))
        else {
            return;
        };
        let is_traced = slot.cu == self.traced_cu && bits(word, 5, 1) == 0;
        if word & 15 == WAVE_END {
            if is_traced && let Some(traced) = self.wave(slot) {
                // The end token of a wave that is being saved does not end it.
                if traced.trap != Trap::None {
                    return;
                }
                traced.end(time);
                self.retire(slot);
            }
            self.stream.depart(slot, time);
        } else if bits(word, 22, 7) <= LARGEST_LAUNCH_COUNT {
            let entry = self.stream.registers.entry(Pipe::new(bits(word, 18, 2), bits(word, 16, 2)));
            // One launch may take several start tokens.
            if !self.stream.is_running(slot) {
                self.stream.arrive(slot, entry, time);
            }
            if is_traced {
                self.wave(slot).get_or_insert_with(|| Gfx9Wave::new(slot, entry, time));
            }
        } else if !is_traced {
            self.stream.swap_in(slot, time);
        } else if let Some(traced) = &mut self.waves[usize::from(slot.simd)][usize::from(slot.slot)] {
            traced.switch_context(time);
            self.stream.relieve(&mut traced.wave);
        }
    }

    fn retire(&mut self, slot: Slot) {
        if let Some(traced) = self.wave(slot).take() {
            self.stream.retire(traced.wave);
        }
    }

    /// The hardware sends nothing while counters are zero, so zeros are filled in around gaps.
    fn counters(&mut self, word: u64, time: i64) {
        let (cu, bank) = (bits(word, 6, 4) as u8, bits(word, 10, 2) as u8);
        let time = time - PERIOD * i64::from(cu);
        let interval = self.stream.registers.counter_interval;
        if interval > 0
            && self.last_samples.insert((cu, bank), time).is_some_and(|last| time > last + interval)
        {
            self.stream.sink.counters(CounterSample { time, values: [0; 4], cu, bank });
        }
        let values = [12, 25, 38, 51].map(|low| bits(word, low, 13) as u16);
        self.stream.sink.counters(CounterSample { time, values, cu, bank });
    }

    fn finish(self) {
        for ((cu, bank), last) in self.last_samples {
            let time = last + self.stream.registers.counter_interval;
            self.stream.sink.counters(CounterSample { time, values: [0; 4], cu, bank });
        }
        for traced in self.waves.into_iter().flatten().flatten() {
            self.stream.retire(traced.wave);
        }
    }
}
