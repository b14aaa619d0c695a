//! Seeded random damage to streams and code objects. `fuzz/` searches further, guided by coverage.

mod support;

use fastrand::Rng;
use rocprof_rs_plugin_att::code::{Choice, Disassembler, Listing};
use support::fuzzed::decode_anything;
use support::generator::{Gpu, MEET, Op, SCALE, Trace};

fn mutated(original: &[u8], kept: usize, random: &mut Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..8) {
        let at = random.usize(kept..bytes.len());
        match random.u8(..3) {
            0 => bytes[at] = random.u8(..),
            1 => bytes[at] ^= 1 << random.u8(..8),
            _ => {
                let from = random.usize(kept..bytes.len());
                let length = random.usize(..64).min(bytes.len() - at.max(from));
                bytes.copy_within(from..from + length, at);
            }
        }
    }
    bytes
}

#[test]
fn damaged_streams_are_survived() {
    let mut random = Rng::with_seed(1);
    for gpu in Gpu::ALL {
        let short = Trace::new(gpu).sample();
        let long = Trace::unmarked(gpu).kernel(SCALE).scale_wave(1, 2500).clone();
        for (trace, rounds) in [(short, 5000), (long, 100)] {
            (0..rounds).for_each(|_| decode_anything(&mutated(trace.bytes(), 8, &mut random)));
        }
    }
}

#[test]
fn tokens_in_any_order_are_survived() {
    use Op::*;
    let mut random = Rng::with_seed(2);
    let ops = [
        Smem,
        Vmem,
        Valu,
        Taken,
        NotTaken,
        IndirectJump,
        Message,
        Trap,
        ReturnFromTrap,
        ReplayedLoad,
        Immediate,
    ];
    for gpu in Gpu::ALL.into_iter().cycle().take(60) {
        let mut trace = Trace::new(gpu);
        trace.kernel(SCALE).start(0);
        for _ in 0..20_000 {
            match random.u32(..10_000) {
                0 => trace.end(0).start(0),
                1..10 => trace.start_on(0, 0, random.u128(66..76)),
                10..500 => trace.land(0, [SCALE, MEET][random.usize(..2)] + 4 * random.u64(..4)),
                500..1500 => trace.stall(0).after(4),
                _ => trace.after(4 * random.u64(..3)).issue(0, ops[random.usize(..ops.len())]),
            };
        }
        decode_anything(trace.bytes());
    }
}

#[test]
fn damaged_code_objects_are_survived() {
    let mut random = Rng::with_seed(3);
    for gpu in Gpu::ALL {
        let (trace, mut opened) = (Trace::new(gpu).sample(), 0);
        for _ in 0..150 {
            let elf = gpu.code_object();
            // Most of the file is padding. Its tables and debug information are at the end.
            let kept = if random.bool() { 0 } else { elf.len() - 2500 };
            if let Ok(library) = support::library(&mutated(elf, kept, &mut random)) {
                let (recorded, _) =
                    support::recorded::record(trace.bytes(), &Listing::new(&library)).unwrap();
                assert_eq!(recorded.waves.len(), 2);
                opened += 1;
            }
        }
        assert!(opened > 30);
    }
}

#[test]
fn bytes_that_crash_llvm_are_listed_as_data() {
    let (nop, crash) = (0xbf80_0000_u32.to_le_bytes(), [0x6d, 0xee, 0xb3, 0xeb, 0xc2, 0x09, 0x84, 0xff]);
    let code = [&nop[..], &crash, &nop, &nop].concat();
    let instructions = Disassembler::for_target("gfx942", Choice::Llvm).unwrap().disassemble(&code).unwrap();
    let nop = (4, "s_nop 0".to_owned());
    assert_eq!(
        (&instructions[0], &instructions[1], instructions.last()),
        (&nop, &(4, String::new()), Some(&nop))
    );
}
