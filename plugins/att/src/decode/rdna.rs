//! The token loop of gfx11 and gfx12, which trace the waves of one SIMD.

use super::rdna_tables::{Field, GFX11, GFX12, Kind, Layout};
use super::rdna_wave::RdnaWave;
use super::registers::Pipe;
use super::stream::{Stream, TIME_LIMIT};
use super::wave::Wave;
use super::{Category, Generation, Pc, Realtime, Slot, bits, word_at};

/// The longest of the tokens that time instructions.
const COMMON_BITS: u8 = 24;
/// No cycle of a sound stream has this many tokens.
const TOKENS_IN_A_CYCLE: usize = 64;

/// A start token whose count field is one of these saves or restores a wave.
const CONTEXT_COUNTS: std::ops::Range<u64> = 66..90;
const SAVE_COUNTS: [u64; 4] = [66, 67, 70, 71];
const RESTORE_COUNTS: [u64; 6] = [68, 69, 72, 73, 74, 75];

pub fn decode(bytes: &[u8], stream: &mut Stream) {
    let gfx11 = stream.generation == Generation::Gfx11;
    let mut decoder = Decoder {
        bytes,
        layout: if gfx11 { &GFX11 } else { &GFX12 },
        stream,
        opcodes: [(Category::None, 0); 256],
        traced: (0, 0),
        waves: std::array::from_fn(|_| None),
        same_cycle: Vec::new(),
        latest_mark: None,
    };
    decoder.header(word_at(bytes, 0));
    if gfx11 {
        decoder.run::<true>();
    } else {
        decoder.run::<false>();
    }
    if let Some(mark) = decoder.latest_mark {
        decoder.stream.sink.realtime(mark);
    }
    for traced in decoder.waves.into_iter().flatten() {
        decoder.stream.retire(traced.wave);
    }
}

#[derive(Clone, Copy)]
struct Token {
    kind: Kind,
    /// The first 60 bits, at least.
    word: u64,
    /// Where it begins, in bits.
    position: usize,
    time: i64,
}

struct Decoder<'s, 'a> {
    bytes: &'s [u8],
    layout: &'static Layout,
    stream: &'s mut Stream<'a>,
    opcodes: [(Category, u16); 256],
    /// The workgroup processor and SIMD whose instructions are traced.
    traced: (u8, u8),
    waves: [Option<RdnaWave>; 32],
    same_cycle: Vec<Token>,
    latest_mark: Option<Realtime>,
}

#[inline(always)]
fn field(word: u64, (low, width): Field) -> u64 {
    bits(word, low, width)
}

fn cu(shader_array: u64, wgp: u64) -> u8 {
    (shader_array << 7 | wgp) as u8
}

impl Decoder<'_, '_> {
    /// With `LATE_READY` (gfx11), a ready token belongs to the cycle before its own, and so ahead
    /// of the tokens that share its cycle.
    fn run<const LATE_READY: bool>(&mut self) {
        let end = self.bytes.len() * 8;
        let (mut position, mut time, mut pause) = (0, 0, 0);
        loop {
            (position, time) = self.run_common::<LATE_READY>(position, time, pause);
            let word = self.bits_at(position);
            let spec = self.layout.tokens[usize::from(word as u8)];
            time += spec.delta(word);
            let token = Token { kind: spec.kind, word, position, time };
            position += usize::from(spec.bits);
            // The hardware writes whole blocks, so even a sound stream may end within a token.
            if position > end {
                return self.apply_same_cycle();
            }
            if position >= pause {
                pause = (self.stream.progress(position / 8) * 8).min(end.saturating_sub(64));
            }
            match spec.kind {
                Kind::Other => {}
                Kind::Timestamp => time = self.timestamp(token),
                Kind::WaveStartExtended => {
                    self.apply_rare(token.kind, token.position, time);
                    // Some extensions have further bytes, each marked by its lowest bit.
                    while self.bits_at(position) & 1 == 1 {
                        position += 8;
                    }
                }
                _ if LATE_READY => self.apply_in_order(token),
                _ => self.apply(token),
            }
        }
    }

    /// The same for the short tokens that make up nearly all of a stream, until another one or `pause`.
    /// It is kept small so that its state stays in registers.
    #[inline(never)]
    fn run_common<const LATE_READY: bool>(
        &mut self,
        mut position: usize,
        mut time: i64,
        pause: usize,
    ) -> (usize, i64) {
        let (bytes, table) = (self.bytes, &self.layout.tokens);
        let mut prefix = self.bits_at(position) as u8;
        while position < pause {
            let spec = &table[usize::from(prefix)];
            if spec.bits > COMMON_BITS {
                break;
            }
            let word = word_at(bytes, position / 8) >> (position % 8);
            time += spec.delta(word);
            // Taking the next prefix from this word spares the chain from token to token a load.
            prefix = (word >> spec.bits) as u8;
            if spec.kind != Kind::Other {
                let token = Token { kind: spec.kind, word, position, time };
                if LATE_READY { self.apply_in_order(token) } else { self.apply(token) }
            }
            position += usize::from(spec.bits);
        }
        (position, time)
    }

    /// All 64 bits from a position on.
    fn bits_at(&self, position: usize) -> u64 {
        let half = |position: usize| bits(word_at(self.bytes, position / 8), position as u32 % 8, 32);
        half(position) | half(position + 32) << 32
    }

    #[inline(always)]
    fn apply_in_order(&mut self, token: Token) {
        if self.same_cycle.last().is_some_and(|last| last.time < token.time)
            || self.same_cycle.len() == TOKENS_IN_A_CYCLE
        {
            self.apply_same_cycle();
        }
        if token.kind == Kind::ReadyMask {
            self.each_wave(token.word, |wave| wave.ready(token.time - 1));
        } else {
            self.same_cycle.push(token);
        }
    }

    #[inline(always)]
    fn apply_same_cycle(&mut self) {
        for index in 0..self.same_cycle.len() {
            self.apply(self.same_cycle[index]);
        }
        self.same_cycle.clear();
    }

    #[inline(always)]
    fn apply(&mut self, token: Token) {
        let Token { word, time, position, .. } = token;
        match token.kind {
            Kind::Valu => self.with_wave(bits(word, 7, 5), |wave| wave.issue(time, Category::Valu, 1)),
            Kind::Instruction => {
                let opcode = field(word, self.layout.opcode) as u8;
                let meaning = self.opcodes[usize::from(opcode)];
                self.with_wave(field(word, self.layout.instruction_slot), |wave| {
                    wave.instruction(time, opcode, meaning);
                });
            }
            Kind::Immediate => self.with_wave(bits(word, 7, 5), |wave| wave.immediate(time)),
            Kind::ImmediateMask => self.each_wave(word, |wave| wave.immediate(time)),
            Kind::ReadyMask => self.each_wave(word, |wave| wave.ready(time)),
            kind => self.apply_rare(kind, position, time),
        }
    }

    /// Tokens of a wave that started before the trace did are passed over.
    #[inline(always)]
    fn with_wave(&mut self, slot: u64, action: impl FnOnce(&mut RdnaWave)) {
        if let Some(traced) = &mut self.waves[slot as usize % 32] {
            action(traced);
            self.stream.relieve(&mut traced.wave);
        }
    }

    #[inline(always)]
    fn each_wave(&mut self, word: u64, action: impl Fn(&mut RdnaWave)) {
        let mut mask = bits(word, 8, 16);
        while mask != 0 {
            self.with_wave(mask.trailing_zeros().into(), &action);
            mask &= mask - 1;
        }
    }

    #[inline(never)]
    fn apply_rare(&mut self, kind: Kind, position: usize, time: i64) {
        let word = self.bits_at(position);
        self.stream.offset = position / 8;
        match kind {
            Kind::WaveStart | Kind::WaveStartExtended => self.wave_start(word, time),
            Kind::WaveEnd => {
                let cu = cu(bits(word, 8, 1), field(word, self.layout.end_wgp));
                let slot = Slot { cu, simd: bits(word, 9, 2) as u8, slot: bits(word, 15, 5) as u8 };
                // The wave stays in its slot, because the address of its last jump may still come.
                if let Some(Some(traced)) = self.traced_slot(slot) {
                    traced.end(time);
                }
                self.stream.depart(slot, time);
            }
            Kind::NewPc => {
                let address = bits(self.bits_at(position + 16), 0, self.layout.new_pc_bits) << 2;
                let pc = self.stream.registers.pc(address);
                self.with_wave(bits(word, 11, 5), |traced| {
                    if !traced.trapped {
                        traced.wave.land(pc);
                    }
                });
            }
            Kind::Register => {
                let pipe = Pipe::new(bits(word, 9, 2), bits(word, 7, 2));
                let (register, value) = ((word >> 16) as u16, (word >> 32) as u32);
                if bits(word, 15, 1) == 1 {
                    self.stream.registers.write_compute(pipe, register, value);
                } else {
                    self.stream.registers.write_other(pipe, register, value);
                }
            }
            Kind::Misc => {
                let saves_context = bits(word, 19, 1) == 1;
                self.waves.iter_mut().flatten().for_each(|traced| traced.trapped |= saves_context);
            }
            // Each buffer of a stream that was collected in several begins with a header.
            Kind::Header if bits(word, 0, 13) == bits(self.bits_at(0), 0, 13) => self.header(word),
            _ => self.stream.bad_token(),
        }
    }

    fn header(&mut self, word: u64) {
        self.traced = (cu(bits(word, 19, 1), bits(word, 15, 3)), bits(word, 13, 2) as u8);
        let double_rate = 1 << bits(word, 28, 3).saturating_sub(1);
        self.opcodes = self.layout.opcode_table(double_rate, 1 << bits(word, 33, 3));
        self.stream.silent_barriers = self.stream.generation == Generation::Gfx12 && bits(word, 59, 1) == 1;
    }

    /// Returns the time after the token.
    fn timestamp(&mut self, Token { position, time, .. }: Token) -> i64 {
        let word = self.bits_at(position);
        let (value, lost) = (field(word, self.layout.timestamp), bits(word, 8, 1) == 1);
        if field(word, self.layout.timestamp_is_realtime) == 1 {
            if !lost && value != 0 {
                self.realtime(Realtime { shader_clock: time, realtime_clock: value });
            }
            return time;
        }
        if time + value as i64 > TIME_LIMIT {
            self.stream.health.bad_token(position / 8);
            return time;
        }
        self.stream.health.losses += u64::from(lost);
        time + value as i64
    }

    /// The hardware can send two marks in one cycle. They become their mean.
    fn realtime(&mut self, mark: Realtime) {
        match &mut self.latest_mark {
            Some(last)
                if last.shader_clock >= mark.shader_clock || last.realtime_clock >= mark.realtime_clock =>
            {
                last.shader_clock = last.shader_clock.midpoint(mark.shader_clock);
                last.realtime_clock = last.realtime_clock.midpoint(mark.realtime_clock);
            }
            latest => latest.replace(mark).into_iter().for_each(|last| self.stream.sink.realtime(last)),
        }
    }

    fn traced_slot(&mut self, slot: Slot) -> Option<&mut Option<RdnaWave>> {
        ((slot.cu, slot.simd) == self.traced).then(|| &mut self.waves[usize::from(slot.slot)])
    }

    fn wave_start(&mut self, word: u64, time: i64) {
        let cu = cu(bits(word, 7, 1), field(word, self.layout.start_wgp));
        let slot = Slot { cu, simd: bits(word, 8, 2) as u8, slot: field(word, self.layout.start_slot) as u8 };
        match bits(word, 25, 7) {
            count if SAVE_COUNTS.contains(&count) => {
                self.switch_context(slot, |wave| wave.begin_trap(time, 1));
                self.stream.swap_out(slot, time);
            }
            count if RESTORE_COUNTS.contains(&count) => {
                // A wave may come back in another slot than it left.
                if self
                    .traced_slot(slot)
                    .is_some_and(|old| old.as_ref().is_none_or(|old| old.wave.end.is_some()))
                {
                    self.begin_wave(slot, Pc::default(), time);
                }
                self.switch_context(slot, |wave| wave.extend_trap(time + 1));
                self.stream.swap_in(slot, time);
            }
            count if CONTEXT_COUNTS.contains(&count) => {}
            _ => {
                let pipe = field(word, self.layout.start_pipe);
                let entry = self.stream.registers.entry(Pipe::new(pipe >> 2, pipe));
                self.stream.arrive(slot, entry, time);
                self.begin_wave(slot, entry, time);
            }
        }
    }

    fn begin_wave(&mut self, slot: Slot, entry: Pc, time: i64) {
        let new = || RdnaWave { wave: Wave::new(slot, entry, time), trapped: false };
        if let Some(previous) = self.traced_slot(slot).and_then(|traced| traced.replace(new())) {
            self.stream.retire(previous.wave);
        }
    }

    fn switch_context(&mut self, slot: Slot, record: impl FnOnce(&mut Wave)) {
        if self.traced_slot(slot).is_some() {
            self.with_wave(slot.slot.into(), |traced| {
                traced.trapped = true;
                traced.wave.context_switches = traced.wave.context_switches.saturating_add(1);
                record(&mut traced.wave);
            });
        }
    }
}
