//! What the decoder produces. Times are shader cycles, on a clock that is each stream's own.

/// The numbers are those of AMD's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    Gfx9 = 9,
    Gfx11 = 11,
    Gfx12 = 12,
}

/// A program counter: an ELF address in a code object, or an absolute address if `code_object` is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pc {
    pub code_object: u64,
    pub address: u64,
}

/// The unit that an instruction went to. The numbers are those of AMD's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Category {
    /// Issued, but the stream ended before it said what it was.
    None = 0,
    Smem = 1,
    Salu = 2,
    Vmem = 3,
    Flat = 4,
    Lds = 5,
    Valu = 6,
    BranchTaken = 7,
    BranchNotTaken = 8,
    /// Handled by the sequencer itself: waits, no-ops, and instructions skipped for want of lanes.
    Immediate = 9,
    /// A trap or a context switch; not an instruction of the kernel.
    Trap = 10,
    Message = 11,
    Bvh = 12,
}

impl Category {
    pub fn name(self) -> &'static str {
        match self {
            Category::None => "unfinished instruction",
            Category::Smem => "scalar memory instruction",
            Category::Salu => "scalar ALU instruction",
            Category::Vmem => "vector memory instruction",
            Category::Flat => "flat memory instruction",
            Category::Lds => "LDS instruction",
            Category::Valu => "vector ALU instruction",
            Category::BranchTaken => "branch taken",
            Category::BranchNotTaken => "branch not taken",
            Category::Immediate => "wait or no-op",
            Category::Trap => "trap or context switch",
            Category::Message => "message or end of program",
            Category::Bvh => "ray-tracing instruction",
        }
    }
}

/// What a wave is doing. The numbers are those of AMD's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Empty = 0,
    /// Started, with nothing issued yet.
    Idle = 1,
    Executing = 2,
    /// In a wait instruction or a barrier.
    Waiting = 3,
    /// Ready, but the unit that it needs is busy.
    Stalled = 4,
}

impl State {
    pub const COUNT: usize = 5;
    /// The states of a wave that exists, in the order in which they are shown.
    pub const LIVE: [State; 4] = [State::Executing, State::Waiting, State::Stalled, State::Idle];

    pub fn name(self) -> &'static str {
        match self {
            State::Empty => "empty",
            State::Idle => "idle",
            State::Executing => "executing",
            State::Waiting => "waiting",
            State::Stalled => "stalled",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub time: i64,
    /// Includes `stall`.
    pub duration: u32,
    pub stall: u32,
    /// Its line in the [`Listing`](crate::code::Listing), or 0 if that is not known.
    pub line: u32,
    pub category: Category,
}

impl Instruction {
    #[inline]
    pub(super) fn new(time: i64, category: Category, duration: i64, stall: i64) -> Self {
        Self { time, duration: cycles(duration), stall: cycles(stall), line: 0, category }
    }

    #[inline]
    pub fn end(&self) -> i64 {
        self.time + i64::from(self.duration)
    }

    pub(super) fn extend_to(&mut self, end: i64) {
        self.duration = self.duration.max(cycles(end - self.time));
    }
}

#[inline]
pub(super) fn cycles(span: i64) -> u32 {
    span.clamp(0, u32::MAX.into()) as u32
}

/// A stretch of a wave's timeline. It begins where the previous one ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub state: State,
    pub duration: i64,
}

/// A place for a wave within a shader engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    /// The compute unit. From gfx11 on: the workgroup processor, with the shader array in bit 7.
    pub cu: u8,
    pub simd: u8,
    pub slot: u8,
}

impl Slot {
    /// The number of slots that one compute unit can name.
    pub const PER_CU: usize = 128;

    /// Below [`Self::PER_CU`], and distinct for the waves of the traced compute unit.
    #[inline]
    pub fn index_in_cu(self) -> usize {
        usize::from(self.simd & 3) << 5 | usize::from(self.slot & 31)
    }
}

/// A wave's arrival or departure, on any compute unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occupancy {
    pub time: i64,
    pub slot: Slot,
    pub start: bool,
    /// Indexes [`Decoded::kernels`](super::Decoded::kernels).
    pub kernel: u32,
    /// The wave was there when tracing began. Its start, at time 0, is reported just before its end.
    pub predates_trace: bool,
}

/// The next instructions and states of a wave on the traced compute unit.
///
/// The parts of one slot's waves arrive in order; those of different slots interleave.
#[derive(Debug)]
pub struct WavePart<'a> {
    pub generation: Generation,
    pub slot: Slot,
    pub entry: Pc,
    pub begin: i64,
    /// Set in a wave's last part.
    pub end: Option<i64>,
    pub context_switches: u32,
    pub instructions: &'a [Instruction],
    pub timeline: &'a [Segment],
}

/// One sample of a bank of four performance counters (gfx9).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterSample {
    pub time: i64,
    pub values: [u16; 4],
    pub cu: u8,
    pub bank: u8,
}

/// Ties the shader clock to the GPU's constant-rate clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Realtime {
    pub shader_clock: i64,
    pub realtime_clock: u64,
}

/// Receives a stream's records as they are decoded.
pub trait Sink {
    fn wave(&mut self, part: &WavePart);
    fn occupancy(&mut self, _event: Occupancy) {}
    fn counters(&mut self, _sample: CounterSample) {}
    fn realtime(&mut self, _mark: Realtime) {}
}
