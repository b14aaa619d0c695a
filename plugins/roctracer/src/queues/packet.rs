//! AQL packets: the 64-byte commands in a queue.

use crate::runtime::Signal;
use crate::work::geometry::Extent;
use crate::work::kernels::Nature;
use crate::work::transfer::{Side, Transfer};

// Packet types, and the formats of the vendor's type.
const VENDOR: u8 = 0;
pub const INVALID: u8 = 1;
const KERNEL: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
const VALUE_BARRIER: u8 = 2;
const EXTENDED_KERNEL: u8 = 3;

/// With the fields of a dispatch. Every type has the first and the last.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Packet {
    header: [u8; 4],
    block: [u16; 3],
    reserved: u16,
    grid: [u32; 3],
    scratch_bytes: u32,
    lds_bytes: u32,
    pub kernel_object: u64,
    pub arguments: u64,
    correlation: u64,
    pub signal: Signal,
}

const _: () = assert!(size_of::<Packet>() == 64);

impl Packet {
    #[inline]
    pub fn is_kernel(&self) -> bool {
        matches!(self.header, [KERNEL, ..] | [VENDOR, _, EXTENDED_KERNEL, _])
    }

    #[inline]
    pub fn is_barrier(&self) -> bool {
        matches!(self.header, [BARRIER_AND | BARRIER_OR, ..] | [VENDOR, _, VALUE_BARRIER, _])
    }

    /// Its barrier bit: whether it starts only once all packets before it have ended.
    #[inline]
    pub fn follows_all(&self) -> bool {
        self.header[1] & 1 != 0
    }

    /// Of a barrier: whether it waits for a signal, and not only for the packets before it.
    pub fn has_dependency(&self) -> bool {
        (self.block[2], self.reserved, self.grid[0]) != (0, 0, 0)
    }

    #[inline]
    pub fn extent(&self) -> Extent {
        let threads = if self.header[0] == KERNEL {
            self.grid
        } else {
            // An extended dispatch counts clusters, in 32, 16 and 16 bits, and gives their sizes in blocks.
            let clusters = [self.grid[0], self.grid[1] & 0xffff, self.grid[1] >> 16];
            let blocks = self.grid[2].to_le_bytes();
            [0, 1, 2].map(|axis| {
                clusters[axis].saturating_mul(u32::from(blocks[axis]) * u32::from(self.block[axis]))
            })
        };
        Extent { threads, block: self.block, lds_bytes: self.lds_bytes }
    }

    /// What the runtime's kernel for a plain buffer copies or fills, and its destination. A size is taken only
    /// if the arguments around it agree with it, since they have changed between releases.
    ///
    /// # Safety
    /// The packet must be that kernel's, and not have run.
    pub unsafe fn buffer_transfer(&self, nature: Nature) -> (Transfer, u64) {
        // SAFETY: the CPU has written the arguments, so it can read them; both kernels have five words or more.
        let words = unsafe { (self.arguments as *const [u64; 5]).read_unaligned() };
        if nature == Nature::Copy {
            let [source, destination, bytes, remainder, end] = words;
            let agrees = destination.wrapping_add(bytes) == end.wrapping_add(u64::from(remainder as u32));
            let sides = Some([source, destination].map(Side::at));
            (Transfer { sides, bytes: if agrees { bytes } else { 0 } }, destination)
        } else {
            let [destination, pattern, sizes, end, _] = words;
            let alignment = sizes >> 32;
            let agrees = pattern != 0 && alignment.is_power_of_two() && alignment <= 16;
            (
                Transfer { sides: None, bytes: if agrees { end.saturating_sub(destination) } else { 0 } },
                destination,
            )
        }
    }
}
