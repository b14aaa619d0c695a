//! Writes thread traces token by token, for the kernels of `kernels.S`. It shares no code with the decoder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub const OBJECT_ID: u64 = 7;
pub const LOAD_ADDRESS: u64 = 0x7f12_3456_0000;
/// ELF addresses.
pub const SCALE: u64 = 0x4000;
pub const CALLER: u64 = 0x4100;
pub const CALLEE: u64 = 0x4200;
pub const MEET: u64 = 0x4300;
pub const MATRIX: u64 = 0x4400;
pub const TWIN: u64 = 0x5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gpu {
    Gfx942,
    Gfx1100,
    Gfx1201,
}

impl Gpu {
    pub const ALL: [Gpu; 3] = [Gpu::Gfx942, Gpu::Gfx1100, Gpu::Gfx1201];

    pub fn name(self) -> &'static str {
        ["gfx942", "gfx1100", "gfx1201"][self as usize]
    }

    /// `kernels.S`, assembled with debug information.
    pub fn code_object(self) -> &'static [u8] {
        static BUILT: [OnceLock<Vec<u8>>; 3] = [const { OnceLock::new() }; 3];
        BUILT[self as usize].get_or_init(|| compile(&support_file("kernels.S"), self.name(), &[]))
    }
}

pub fn support_file(name: &str) -> PathBuf {
    let mut folders =
        Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().map(|up| up.join("plugins/att/tests/support"));
    folders.find(|folder| folder.is_dir()).expect("the checkout").join(name)
}

pub fn compile(source: &Path, target: &str, flags: &[&str]) -> Vec<u8> {
    let output = tempfile::NamedTempFile::new().unwrap();
    let status = Command::new("clang-19")
        .args([
            "--target=amdgcn-amd-amdhsa",
            "-nogpulib",
            "-g",
            "-O2",
            "-Xlinker",
            "--section-start=.text=0x4000",
        ])
        .arg(format!("-mcpu={target}"))
        .args(flags)
        .args([source, Path::new("-o"), output.path()])
        .status();
    assert!(status.expect("clang-19 is missing: run scripts/setup").success());
    fs::read(output.path()).unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Smem,
    Vmem,
    Valu,
    Taken,
    NotTaken,
    IndirectJump,
    Message,
    Trap,
    ReturnFromTrap,
    /// gfx9: a page fault makes a vector load issue again.
    ReplayedLoad,
    /// Ends at its token, and lasts from the end of the instruction before it.
    Immediate,
}

/// One shader engine's stream. Compute unit 0 is traced, waves are on its SIMD 0, and times are multiples of 4.
#[derive(Clone)]
pub struct Trace {
    gpu: Gpu,
    bytes: Vec<u8>,
    nibbles: usize,
    time: u64,
}

impl Trace {
    /// A stream that does not announce its code object.
    pub fn unmarked(gpu: Gpu) -> Self {
        let mut trace = Self { gpu, bytes: Vec::new(), nibbles: 0, time: 0 };
        trace.token(64, [0x11 | 5 << 13 | 0xf << 16, 0x11 | 3 << 7, 0x11 | 4 << 7 | 1 << 59][gpu as usize]);
        trace
    }

    pub fn new(gpu: Gpu) -> Self {
        let mut trace = Self::unmarked(gpu);
        trace.user_data(2, u32::from_le_bytes(*b"\0ROC").into());
        trace.announce(OBJECT_ID, LOAD_ADDRESS, true);
        trace
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn token(&mut self, bits: u32, value: u128) -> &mut Self {
        for nibble in (0..bits).step_by(4).map(|shift| (value >> shift) as u8 & 15) {
            match self.nibbles % 2 {
                0 => self.bytes.push(nibble),
                _ => self.bytes[self.nibbles / 2] |= nibble << 4,
            }
            self.nibbles += 1;
        }
        self
    }

    /// Moves the clock on to `time`.
    pub fn at(&mut self, time: u64) -> &mut Self {
        while self.time < time {
            let step = (time - self.time).min(if self.gpu == Gpu::Gfx942 { 1020 } else { u32::MAX.into() });
            self.time += step;
            let step = u128::from(step);
            match self.gpu {
                Gpu::Gfx942 => self.token(16, (step / 4) << 4),
                _ if (4..20).contains(&step) => self.token(8, 0b1000 | (step - 4) << 4),
                Gpu::Gfx1100 => self.token(48, 1 | step << 12),
                Gpu::Gfx1201 => self.token(64, 1 | step << 12),
            };
        }
        self
    }

    /// Writes a USERDATA register.
    pub fn user_data(&mut self, register: u128, value: u64) -> &mut Self {
        let kind = if self.gpu == Gpu::Gfx942 { 2 } else { 0b1001 };
        self.token(64, kind | (0xc340 + register) << 16 | u128::from(value as u32) << 32)
    }

    pub fn announce(&mut self, id: u64, address: u64, loaded: bool) -> &mut Self {
        for (field, value) in
            [(1, 0x8000), (2, address), (3, address >> 32), (0, id << 2 | u64::from(!loaded))]
        {
            self.user_data(2, 4 | field << 8).user_data(2, value);
        }
        self
    }

    /// Later waves begin at this ELF address.
    pub fn kernel(&mut self, address: u64) -> &mut Self {
        let program = (LOAD_ADDRESS + address) >> 8;
        for (register, value) in [(0xc, program as u32), (0xd, (program >> 32) as u32)] {
            let value = u128::from(value);
            match self.gpu {
                Gpu::Gfx942 => self.token(48, 5 | 1 << 7 | register << 9 | value << 16),
                _ => self.token(64, 0b1001 | 1 << 15 | register << 16 | value << 32),
            };
        }
        self
    }

    /// A start token. Some values of `count` save or restore a wave.
    pub fn start_on(&mut self, cu: u128, slot: u128, count: u128) -> &mut Self {
        match self.gpu {
            Gpu::Gfx942 => self.token(32, 3 | cu << 6 | slot << 10 | count << 22),
            Gpu::Gfx1100 => self.token(32, 0b01100 | cu << 10 | slot << 13 | count << 25),
            Gpu::Gfx1201 => self.token(32, 0b01100 | cu << 10 | slot << 15 | count << 25),
        }
    }

    pub fn end_on(&mut self, cu: u128, slot: u128) -> &mut Self {
        match self.gpu {
            Gpu::Gfx942 => self.token(16, 6 | cu << 6 | slot << 10),
            _ => self.token(20, 0b10101 | cu << 11 | slot << 15),
        }
    }

    pub fn start(&mut self, slot: u128) -> &mut Self {
        self.start_on(0, slot, 0)
    }

    /// `s_endpgm` and the wave's end.
    pub fn end(&mut self, slot: u128) -> &mut Self {
        if self.gpu == Gpu::Gfx942 {
            self.issue(slot, Op::Message);
        }
        self.end_on(0, slot)
    }

    /// The wave stalls from now until its next instruction issues.
    pub fn stall(&mut self, slot: u128) -> &mut Self {
        match self.gpu {
            Gpu::Gfx942 => self.token(32, 13 | 1 << (8 + 2 * slot)),
            Gpu::Gfx1100 => {
                self.time += 1;
                self.token(24, 0b10100 | 1 << 5 | 1 << (8 + slot))
            }
            Gpu::Gfx1201 => self.token(24, 0b10100 | 1 << (8 + slot)),
        }
    }

    pub fn issue(&mut self, slot: u128, op: Op) -> &mut Self {
        let (gfx9_kind, opcode) = match op {
            Op::Smem => (0, 1),
            Op::Vmem => (2, 33),
            Op::Valu => (5, 12),
            Op::Taken => (12, 3),
            Op::NotTaken => (13, 4),
            Op::IndirectJump => (7, 5),
            Op::Message => (15, 9),
            Op::Trap => (29, 6),
            Op::ReturnFromTrap => (7, 117),
            Op::ReplayedLoad => (21, 0),
            Op::Immediate => (0, 0),
        };
        match (self.gpu, op) {
            (Gpu::Gfx942, Op::Immediate) => self.token(32, 13 | 3 << (8 + 2 * slot)),
            (Gpu::Gfx942, _) => {
                self.token(32, 13 | 2 << (8 + 2 * slot)).token(16, 10 | slot << 5 | gfx9_kind << 11)
            }
            (_, Op::Immediate) => self.token(12, 0b1101 | slot << 7),
            (_, Op::Valu) => self.token(12, 0b011 | slot << 7),
            (Gpu::Gfx1100, _) => self.token(20, 0b010 | slot << 8 | opcode << 13),
            (Gpu::Gfx1201, _) => self.token(20, 0b010 | slot << 7 | opcode << 12),
        }
    }

    /// Says which ELF address an indirect jump went to.
    pub fn land(&mut self, slot: u128, address: u64) -> &mut Self {
        let pc = u128::from((LOAD_ADDRESS + address) >> 2) << 16;
        match self.gpu {
            Gpu::Gfx942 => self.token(64, 11 | slot << 5 | pc),
            Gpu::Gfx1100 => self.token(64, 0b0100001 | slot << 11 | pc),
            Gpu::Gfx1201 => self.token(72, 0b0100001 | slot << 11 | pc),
        }
    }

    /// Issues `ops` eight cycles apart.
    pub fn run(&mut self, slot: u128, ops: &[Op]) -> &mut Self {
        for &op in ops {
            self.after(8).issue(slot, op);
        }
        self
    }

    pub fn after(&mut self, cycles: u64) -> &mut Self {
        self.at(self.time / 4 * 4 + cycles)
    }

    /// A whole wave of `scale`. It idles 20 cycles and has its arguments 40 later. Each round of its loop
    /// takes 132: the load is there after 100, and the addition stalls for 12.
    pub fn scale_wave(&mut self, slot: u128, rounds: usize) -> &mut Self {
        self.start(slot).after(20).issue(slot, Op::Smem).after(40).issue(slot, Op::Immediate);
        for round in 1..=rounds {
            self.after(8).issue(slot, Op::Vmem).after(100).issue(slot, Op::Immediate);
            self.after(4).stall(slot).after(12).issue(slot, Op::Valu);
            self.run(slot, &[if round < rounds { Op::Taken } else { Op::NotTaken }]);
        }
        self.after(16).end(slot)
    }

    /// Two waves of `scale` of three rounds each, from cycle 100 on, and an untraced one beside them.
    pub fn sample(mut self) -> Self {
        self.kernel(SCALE).at(100).start_on(1, 0, 0).scale_wave(2, 3).after(8).scale_wave(2, 3).end_on(1, 0);
        self
    }

    /// Writes the stream and its code object into `folder`, under rocprofv3's names.
    pub fn save(&self, folder: &Path, dispatch: u32) {
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join(format!("42_9_shader_engine_0_{dispatch}.att")), &self.bytes).unwrap();
        let object = format!("42_{}_code_object_id_{OBJECT_ID}.out", self.gpu.name());
        fs::write(folder.join(object), self.gpu.code_object()).unwrap();
    }
}
