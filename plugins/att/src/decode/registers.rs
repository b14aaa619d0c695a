//! Traced register writes: the entry point of each pipe's kernel, and the markers by which a
//! profiler announces code objects and clock rates.

use std::collections::BTreeMap;

use super::{Pc, bits};

const PROGRAM_LOW: u16 = 0xc;
const PROGRAM_HIGH: u16 = 0xd;
const USERDATA2: u16 = 0xc342;
const USERDATA3: u16 = 0xc343;

/// The first write to USERDATA2 by a profiler that uses markers.
const MARKERS_FOLLOW: u32 = u32::from_le_bytes(*b"\0ROC");
const OPCODE_CODE_OBJECT: u64 = 4;
const OPCODE_REALTIME: u32 = 5;
const OPCODE_AGENT_INFO: u64 = 6;

/// One of the eight queues' pipes, from a token's micro-engine and pipe fields.
#[derive(Clone, Copy)]
pub struct Pipe(usize);

impl Pipe {
    pub fn new(engine: u64, pipe: u64) -> Self {
        Self(((engine & 1) << 2 | pipe & 3) as usize)
    }
}

#[derive(Clone, Copy, Default)]
struct PipeState {
    program: u64,
    id: u64,
    address: u64,
    size: u64,
}

/// Code objects by load address: their size and id.
#[derive(Default)]
struct AddressMap(BTreeMap<u64, (u64, u64)>);

impl AddressMap {
    fn pc(&self, address: u64) -> Pc {
        match self.0.range(..=address).next_back() {
            Some((base, &(size, id))) if address - base < size => {
                Pc { code_object: id, address: address - base }
            }
            _ => Pc { code_object: 0, address },
        }
    }
}

#[derive(Default)]
pub struct Registers {
    pipes: [PipeState; 8],
    markers_enabled: bool,
    /// The kind of code-object field that the next write holds.
    awaited_field: Option<u64>,
    load_addresses: BTreeMap<u64, u64>,
    loaded: AddressMap,
    loaded_from_start: AddressMap,
    realtime_words: Option<Vec<u32>>,
    pub realtime_frequency: Option<u64>,
    /// Cycles between counter samples, or 0.
    pub counter_interval: i64,
}

impl Registers {
    pub fn write_compute(&mut self, pipe: Pipe, register: u16, value: u32) {
        let program = &mut self.pipes[pipe.0].program;
        match register {
            PROGRAM_LOW => set_low(program, value),
            PROGRAM_HIGH => set_high(program, value),
            _ => {}
        }
    }

    /// Returns a reading of the realtime clock when this write completes one (gfx9).
    pub fn write_other(&mut self, pipe: Pipe, register: u16, value: u32) -> Option<u64> {
        match register {
            USERDATA2 if value == MARKERS_FOLLOW && !self.markers_enabled => self.markers_enabled = true,
            USERDATA2 if self.markers_enabled => self.marker(pipe, value),
            USERDATA3 if self.markers_enabled => return self.realtime_word(value),
            _ => {}
        }
        None
    }

    /// Where a wave that `pipe` launches now begins.
    pub fn entry(&self, pipe: Pipe) -> Pc {
        self.pc(bits(self.pipes[pipe.0].program << 8, 0, 48))
    }

    pub fn pc(&self, address: u64) -> Pc {
        self.loaded.pc(address)
    }

    /// Tries an absolute address again: an object that was always loaded may be announced late.
    pub fn in_hindsight(&self, pc: Pc) -> Pc {
        if pc.code_object == 0 { self.loaded_from_start.pc(pc.address) } else { pc }
    }

    fn marker(&mut self, pipe: Pipe, value: u32) {
        let state = &mut self.pipes[pipe.0];
        match self.awaited_field.take() {
            None => self.marker_header(value.into()),
            Some(0) => self.load_or_unload(pipe, value.into()),
            Some(1) => set_low(&mut state.size, value),
            Some(2) => set_low(&mut state.address, value),
            Some(3) => set_high(&mut state.address, value),
            Some(4) => set_high(&mut state.size, value),
            Some(5) => set_low(&mut state.id, value),
            Some(6) => set_high(&mut state.id, value),
            Some(_) => {}
        }
    }

    fn marker_header(&mut self, header: u64) {
        match (bits(header, 0, 8), bits(header, 8, 4), bits(header, 12, 20)) {
            (OPCODE_CODE_OBJECT, field, 0) => self.awaited_field = Some(field),
            (OPCODE_AGENT_INFO, 0, kilohertz) => self.realtime_frequency = Some(kilohertz * 1000),
            (OPCODE_AGENT_INFO, 1, cycles) => self.counter_interval = cycles as i64,
            _ => {}
        }
    }

    fn load_or_unload(&mut self, pipe: Pipe, tail: u64) {
        let (unload, from_start, short_id) = (tail & 1 != 0, tail & 2 != 0, tail >> 2);
        let PipeState { id, address, size, .. } = self.pipes[pipe.0];
        let id = if short_id == 0 { id } else { short_id };
        if unload {
            if let Some(address) = self.load_addresses.remove(&id) {
                self.loaded.0.remove(&address);
            }
        } else if *self.load_addresses.entry(id).or_insert(address) == address {
            self.loaded.0.insert(address, (size, id));
            if from_start {
                self.loaded_from_start.0.insert(address, (size, id));
            }
        }
    }

    /// A reading is an opcode, a full timestamp, then the low half of a later, more exact one.
    fn realtime_word(&mut self, value: u32) -> Option<u64> {
        let Some(words) = &mut self.realtime_words else {
            self.realtime_words = (value == OPCODE_REALTIME).then(Vec::new);
            return None;
        };
        let &[low, high] = words.as_slice() else {
            words.push(value);
            return None;
        };
        self.realtime_words = None;
        Some(u64::from(high.wrapping_add((value < low).into())) << 32 | u64::from(value))
    }
}

fn set_low(register: &mut u64, value: u32) {
    *register = *register >> 32 << 32 | u64::from(value);
}

fn set_high(register: &mut u64, value: u32) {
    *register = bits(*register, 0, 32) | u64::from(value) << 32;
}
