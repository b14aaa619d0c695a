//! The token and opcode tables of gfx11 and gfx12.
//!
//! Tokens are whole nibbles, least significant first. A prefix of up to eight bits selects the
//! kind, and most kinds carry the number of cycles since the previous token.

use super::Category::{self, *};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Counts only for its length and its time.
    Other,
    Unknown,
    Valu,
    Instruction,
    Immediate,
    ImmediateMask,
    ReadyMask,
    NewPc,
    WaveStart,
    WaveStartExtended,
    WaveEnd,
    Register,
    Timestamp,
    Misc,
    Header,
}

#[derive(Clone, Copy)]
#[repr(align(8))]
pub struct Token {
    pub kind: Kind,
    pub bits: u8,
    delta_shift: u8,
    delta_bias: u8,
    delta_mask: u16,
}

impl Token {
    /// The cycles since the previous token.
    #[inline(always)]
    pub fn delta(&self, word: u64) -> i64 {
        (word >> self.delta_shift & u64::from(self.delta_mask)) as i64 + i64::from(self.delta_bias)
    }
}

/// A bit field: its lowest bit and its width.
pub type Field = (u32, u32);

/// Prefix, prefix bits, kind, token bits, time delta. A later row overrides an earlier one.
type TokenRow = (u8, u32, Kind, u8, Field);

const TIME_PREFIX: u8 = 0b1000;

const SHARED_TOKENS: &[TokenRow] = &[
    (0b0000, 4, Kind::Other, 4, (0, 0)),     // padding
    (0b00000000, 8, Kind::Other, 8, (0, 0)), // two nibbles of it in one step
    (TIME_PREFIX, 4, Kind::Other, 8, (4, 4)),
    (0b1110, 4, Kind::Other, 8, (4, 2)), // an ALU instruction completed
    (0b1111, 4, Kind::Other, 8, (4, 2)), // a memory instruction completed
    (0b011, 3, Kind::Valu, 12, (3, 3)),
    (0b1101, 4, Kind::Immediate, 12, (4, 3)),
    (0b00100, 5, Kind::ImmediateMask, 24, (5, 3)),
    (0b10100, 5, Kind::ReadyMask, 24, (5, 3)),
    (0b01100, 5, Kind::WaveStart, 32, (5, 2)),
    (0b10101, 5, Kind::WaveEnd, 20, (5, 3)),
    (0b1001, 4, Kind::Register, 64, (4, 3)),
    (0b0010001, 7, Kind::Header, 64, (0, 0)),
    (0b1010001, 7, Kind::Misc, 24, (7, 9)),
    (0b0110001, 7, Kind::Other, 48, (7, 2)),  // utilisation counters
    (0b1110001, 7, Kind::Other, 64, (7, 3)),  // dispatch initiator
    (0b01100001, 8, Kind::Other, 24, (8, 3)), // event
    (0b11100001, 8, Kind::Other, 32, (8, 3)), // event with an id
];

const GFX11_TOKENS: &[TokenRow] = &[
    (0b010, 3, Kind::Instruction, 20, (4, 3)),
    (0b0100001, 7, Kind::NewPc, 64, (8, 3)),
    (0b11100, 5, Kind::WaveStart, 48, (5, 2)),
    (0b0000001, 7, Kind::Timestamp, 48, (0, 0)),
    (0b00101, 5, Kind::Other, 20, (5, 3)), // wave allocation
    (0b00110, 5, Kind::Other, 52, (5, 3)), // shader data
    (0b10110, 5, Kind::Other, 28, (5, 3)), // short shader data
];

const GFX12_TOKENS: &[TokenRow] = &[
    (0b010, 3, Kind::Instruction, 20, (3, 3)),
    (0b0100001, 7, Kind::NewPc, 72, (8, 3)),
    (0b11100, 5, Kind::WaveStartExtended, 40, (5, 2)),
    (0b0000001, 7, Kind::Timestamp, 64, (0, 0)),
    (0b00101, 5, Kind::Other, 24, (5, 3)),   // wave allocation
    (0b00110, 5, Kind::Other, 52, (5, 3)),   // what the next rows leave of gfx11's shader data
    (0b10110, 5, Kind::Other, 28, (5, 3)),   // the same
    (0b0000110, 7, Kind::Other, 56, (7, 3)), // shader data
    (0b1000110, 7, Kind::Other, 32, (7, 3)), // short shader data
    (0b1100110, 7, Kind::Other, 24, (7, 3)), // active lanes of one wave
    (0b010110, 6, Kind::Other, 48, (6, 3)),  // active lanes of three waves
];

const fn add_tokens(mut table: [Token; 256], mut rows: &[TokenRow]) -> [Token; 256] {
    while let [(prefix, prefix_bits, kind, bits, (shift, width)), rest @ ..] = rows {
        let mut index = *prefix as usize;
        while index < table.len() {
            table[index] = Token {
                kind: *kind,
                bits: *bits,
                delta_shift: *shift as u8,
                delta_bias: if *prefix == TIME_PREFIX { 4 } else { 0 },
                delta_mask: (1 << *width) - 1,
            };
            index += 1 << *prefix_bits;
        }
        rows = rest;
    }
    table
}

const fn token_table(rows: &[TokenRow]) -> [Token; 256] {
    let unknown = Token { kind: Kind::Unknown, bits: 4, delta_shift: 0, delta_bias: 0, delta_mask: 0 };
    add_tokens(add_tokens([unknown; 256], SHARED_TOKENS), rows)
}

pub const OPCODE_INDIRECT_JUMP: u8 = 5;
pub const OPCODE_TRAP: u8 = 6;
pub const OPCODE_RETURN_FROM_TRAP: u8 = 117;

/// How long the opcodes of a row occupy their unit.
enum Cycles {
    Each(&'static [u16]),
    /// The first opcode takes this many, and each of the given number one more than the last.
    Rising(u16, usize),
    /// The header's double-precision rate, and that times its derating.
    DoubleRate,
    DeratedDoubleRate,
}
use Cycles::*;

/// First opcode, category, cycles. Opcodes without a row, such as the neighbouring SIMD's, give no record.
type OpcodeRow = (usize, Category, Cycles);

const SHARED_OPCODES: &[OpcodeRow] = &[
    (0, Salu, Each(&[1])),
    (1, Smem, Each(&[1, 1])),
    (3, BranchTaken, Each(&[1])),
    (4, BranchNotTaken, Each(&[1])),
    (5, Salu, Each(&[1])),
    (7, Salu, Each(&[1])),
    (8, Trap, Each(&[1])),
    (9, Message, Each(&[1])),
    (11, Valu, Each(&[4, 1, 2, 4, 16])),
    (18, Valu, Each(&[1])),
    (19, Immediate, Each(&[1])),
    (28, Flat, Rising(2, 5)),
    (33, Vmem, Rising(1, 2)), // global and scratch loads
    (35, Vmem, Rising(1, 6)), // and stores
    (41, Lds, Each(&[1])),
    (42, Lds, Rising(1, 5)),
    (47, Vmem, Rising(1, 2)),  // buffer loads
    (49, Vmem, Rising(1, 6)),  // and stores
    (55, Vmem, Rising(1, 12)), // image samples
    (68, Vmem, Rising(1, 4)),  // loads
    (72, Vmem, Rising(2, 7)),  // and stores
    (103, Bvh, Each(&[8, 9, 11, 12])),
    (110, Lds, Each(&[1, 1])),
    (114, Salu, Each(&[1])),
    (115, Valu, Rising(1, 2)),
];

const GFX11_OPCODES: &[OpcodeRow] =
    &[(10, Valu, DoubleRate), (16, Valu, Each(&[1, 1])), (112, Salu, Each(&[1, 1])), (118, Lds, Each(&[6]))];

const GFX12_OPCODES: &[OpcodeRow] = &[
    (10, Valu, Each(&[1])),
    (118, Bvh, Each(&[6])),
    (121, Bvh, Each(&[10])),
    (122, Message, Each(&[1])),
    (135, Salu, Each(&[1, 1, 1])),
    (138, Message, Each(&[1])),
    (140, Valu, Each(&[8, 16, 32, 64])), // matrix instructions
    (146, Valu, DoubleRate),
    (147, Valu, DeratedDoubleRate),
    (150, Smem, Each(&[1, 1])),
    (152, Salu, Each(&[3])),
    (153, Valu, Each(&[1])),
    (155, Salu, Each(&[2, 5])),
    (222, Vmem, Rising(1, 34)), // block stores
];

/// Everything that differs between gfx11 and gfx12, but for the order of ready tokens.
pub struct Layout {
    pub tokens: [Token; 256],
    opcodes: &'static [OpcodeRow],
    pub instruction_slot: Field,
    pub opcode: Field,
    pub start_wgp: Field,
    pub start_slot: Field,
    /// Two bits of pipe, then one of micro-engine.
    pub start_pipe: Field,
    pub end_wgp: Field,
    pub timestamp: Field,
    pub timestamp_is_realtime: Field,
    pub new_pc_bits: u32,
}

pub static GFX11: Layout = Layout {
    tokens: token_table(GFX11_TOKENS),
    opcodes: GFX11_OPCODES,
    instruction_slot: (8, 5),
    opcode: (13, 7),
    start_wgp: (10, 3),
    start_slot: (13, 5),
    start_pipe: (21, 3),
    end_wgp: (11, 3),
    timestamp: (12, 36),
    timestamp_is_realtime: (9, 1),
    new_pc_bits: 46,
};

pub static GFX12: Layout = Layout {
    tokens: token_table(GFX12_TOKENS),
    opcodes: GFX12_OPCODES,
    instruction_slot: (7, 5),
    opcode: (12, 8),
    start_wgp: (10, 4),
    start_slot: (15, 5),
    start_pipe: (20, 3),
    end_wgp: (11, 4),
    timestamp: (12, 52),
    timestamp_is_realtime: (7, 1),
    new_pc_bits: 55,
};

impl Layout {
    /// The category and cycles of every opcode, on a GPU with the given double-precision rates.
    pub fn opcode_table(&self, double_rate: u16, derating: u16) -> [(Category, u16); 256] {
        let mut table = [(None, 0); 256];
        for (first, category, cycles) in SHARED_OPCODES.iter().chain(self.opcodes) {
            let cycles = match *cycles {
                Each(cycles) => cycles.to_vec(),
                Rising(from, count) => (from..).take(count).collect(),
                DoubleRate => vec![double_rate],
                DeratedDoubleRate => vec![double_rate * derating],
            };
            for (entry, cycles) in table[*first..].iter_mut().zip(cycles) {
                *entry = (*category, cycles);
            }
        }
        table
    }
}
