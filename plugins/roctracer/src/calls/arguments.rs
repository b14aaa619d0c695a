//! Reads a call's arguments, which HIP lays out as a C structure.

use super::library::Handle;
use crate::work::geometry::Geometry;

/// No list of parameters reaches further. This much is zeroed first, so what HIP does not fill reads as null.
pub const MAX_BYTES: usize = 208;

#[derive(Clone, Copy)]
pub enum Parameter {
    /// This many 8-byte words of no interest.
    Words(usize),
    Grid,
    GridInThreads,
    Block,
    Shared,
    Shared32,
    Stream,
    Source,
    Destination,
    CopyKind,
    /// A factor of the size in bytes.
    Size,
    /// A constant factor of it, which is no parameter.
    Times(u64),
    /// The memory, graph, module or function that the call acts on.
    Object,
    /// A kernel, by the address of its function on the host.
    HostFunction,
    /// The event that the call records or waits for.
    Event,
    /// A second graph.
    OtherGraph,
    /// Where the call puts what it makes.
    Output,
    /// Where it puts the pitch that it chooses: one more factor of the size.
    Pitch,
    /// Both, as a `hipPitchedPtr`.
    PitchedOutput,
    /// A pointer to a structure with these members.
    Through(&'static [Parameter]),
}

#[derive(Clone, Copy)]
pub struct Arguments {
    pub grid: Option<[u32; 3]>,
    pub block: [u32; 3],
    pub shared_bytes: u64,
    pub stream: Option<Handle>,
    pub source: u64,
    pub destination: u64,
    pub copy_kind: Option<u32>,
    pub bytes: Option<u64>,
    pub object: Handle,
    pub host_function: u64,
    pub event: Handle,
    pub other_graph: Handle,
    output: *const u64,
    output_before: Option<u64>,
    pitch: *const u64,
}

struct Cursor(*const u8);

impl Cursor {
    unsafe fn read<T: Copy>(&mut self) -> T {
        let at = self.0.map_addr(|address| address.next_multiple_of(align_of::<T>()));
        self.0 = at.wrapping_add(size_of::<T>());
        // SAFETY: the caller knows that a `T` comes next.
        unsafe { at.cast::<T>().read() }
    }

    fn skip_words(&mut self, count: usize) {
        self.0 = self.0.map_addr(|address| address.next_multiple_of(8) + 8 * count);
    }
}

unsafe fn read_output(at: *const u64) -> Option<u64> {
    // SAFETY: the caller knows that it is null or valid.
    (!at.is_null()).then(|| unsafe { at.read_unaligned() })
}

impl Arguments {
    pub const NONE: Self = Self {
        grid: None,
        block: [0; 3],
        shared_bytes: 0,
        stream: None,
        source: 0,
        destination: 0,
        copy_kind: None,
        bytes: None,
        object: 0,
        host_function: 0,
        event: 0,
        other_graph: 0,
        output: std::ptr::null(),
        output_before: None,
        pitch: std::ptr::null(),
    };

    /// # Safety
    /// `at` must be the arguments of a call under way that has these parameters.
    pub unsafe fn read(&mut self, at: *const u8, parameters: &[Parameter]) {
        let (mut cursor, mut grid_is_in_threads) = (Cursor(at), false);
        for &parameter in parameters {
            // SAFETY: the caller's promise. HIP is about to follow the same pointers, unless they are null.
            unsafe {
                match parameter {
                    Parameter::Words(count) => cursor.skip_words(count),
                    Parameter::Grid => self.grid = Some(cursor.read()),
                    Parameter::GridInThreads => (self.grid, grid_is_in_threads) = (Some(cursor.read()), true),
                    Parameter::Block => self.block = cursor.read(),
                    Parameter::Shared => self.shared_bytes = cursor.read(),
                    Parameter::Shared32 => self.shared_bytes = cursor.read::<u32>().into(),
                    Parameter::Stream => self.stream = Some(cursor.read()),
                    Parameter::Source => self.source = cursor.read(),
                    Parameter::Destination => self.destination = cursor.read(),
                    Parameter::CopyKind => self.copy_kind = Some(cursor.read()),
                    Parameter::Size => self.scale(cursor.read()),
                    Parameter::Times(factor) => self.scale(factor),
                    Parameter::Object => self.object = cursor.read(),
                    Parameter::HostFunction => self.host_function = cursor.read(),
                    Parameter::Event => self.event = cursor.read(),
                    Parameter::OtherGraph => self.other_graph = cursor.read(),
                    // HIP follows each output with room for a copy of its value.
                    Parameter::Output => [self.output, _] = cursor.read(),
                    Parameter::Pitch => [self.pitch, _] = cursor.read(),
                    Parameter::PitchedOutput => {
                        [self.output, _, _, _, _] = cursor.read();
                        self.pitch = if self.output.is_null() { self.output } else { self.output.add(1) };
                    }
                    Parameter::Through(members) => match cursor.read::<*const u8>() {
                        structure if structure.is_null() => {}
                        structure => self.read(structure, members),
                    },
                }
            }
        }
        // SAFETY: the program's outputs are valid until the call returns.
        self.output_before = unsafe { read_output(self.output) };
        if let Some(grid) = self.grid.as_mut().filter(|_| grid_is_in_threads) {
            grid.iter_mut()
                .zip(self.block)
                .for_each(|(threads, block)| *threads = threads.div_ceil(block.max(1)));
        }
    }

    pub fn geometry(&self) -> Option<Geometry> {
        Some(Geometry { grid: self.grid?, block: self.block })
    }

    fn scale(&mut self, factor: u64) {
        self.bytes = Some(self.bytes.unwrap_or(1).saturating_mul(factor));
    }

    /// What the call has made, if it succeeded. It completes the size too.
    ///
    /// HIP does not pass the result. A call that fails may leave its output as it was, but so does one that
    /// makes the same address again: `has_succeeded` then decides.
    ///
    /// # Safety
    /// The call must be about to return.
    pub unsafe fn take_output(&mut self, has_succeeded: impl FnOnce() -> bool) -> Option<Handle> {
        // SAFETY: the program's outputs are valid until the call returns.
        let (output, pitch) = unsafe { (read_output(self.output), read_output(self.pitch)) };
        if let Some(pitch) = pitch {
            self.scale(pitch);
        }
        output.filter(|&made| made != 0 && (output != self.output_before || has_succeeded()))
    }
}
