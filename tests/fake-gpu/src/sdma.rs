//! Copy-engine queues: rings of commands of varying length, whose indices count bytes and never wrap.

use crate::clock;
use crate::driver::driver;
use crate::processor::{Ring, Step};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

// Opcode in the low byte, sub-opcode in the next.
const PADDING: u16 = 0;
const COPY: u16 = 1;
const COPY_RECTANGLE: u16 = 0x401;
const STORE: u16 = 5;
const INTERRUPT: u16 = 6;
const POLL: u16 = 8;
const ATOMIC_ADD: u16 = 10;
const FILL: u16 = 11;
const STORE_CLOCK: u16 = 0x20d;

/// # Safety
/// The queue must not have been destroyed.
pub unsafe fn step(ring: &Ring) -> Step {
    let at = ring.read_index.load(Relaxed);
    if at >= ring.write_index.load(Acquire) {
        return Step::Waiting;
    }
    let (offset, words_left) = (at % ring.bytes, (ring.bytes - at % ring.bytes) / 4);
    // SAFETY: the runtime has written a whole command here, and never lets one straddle the ring's end.
    let length = unsafe {
        run(ring.gpu, std::slice::from_raw_parts((ring.address + offset) as *const u32, words_left as usize))
    };
    let Some(words) = length else { return Step::Waiting };
    ring.read_index.store(at + 4 * u64::from(words), Release);
    Step::Advanced
}

fn join(words: &[u32]) -> u64 {
    u64::from(words[0]) | u64::from(words[1]) << 32
}

/// Returns the command's length in words, or `None` if it has to wait.
unsafe fn run(gpu: u32, words: &[u32]) -> Option<u32> {
    let memory = &driver().memory;
    let target = || memory.host(join(&words[1..]));
    // SAFETY: the addresses in a command are those of live buffers and signals.
    unsafe {
        match words[0] as u16 {
            PADDING => Some(1 + (words[0] >> 16 & 0x3fff)),
            COPY => {
                memory.copy(join(&words[3..]), join(&words[5..]), u64::from(words[1] & 0x3fff_ffff) + 1);
                Some(7)
            }
            COPY_RECTANGLE => {
                let shift = words[0] >> 29;
                let bytes = u64::from((words[11] & 0x3fff) + 1) << shift;
                for z in 0..=words[12] & 0x7ff {
                    for y in 0..=words[11] >> 16 & 0x3fff {
                        memory.copy(row(&words[1..], y, z, shift), row(&words[6..], y, z, shift), bytes);
                    }
                }
                Some(13)
            }
            STORE => {
                AtomicU32::from_ptr(target().cast()).store(words[3], Release);
                Some(4)
            }
            INTERRUPT => {
                let _ = driver().events.set(words[1] & 0xfff_ffff); // fails if it has been destroyed
                Some(2)
            }
            POLL if words[0] >> 31 == 0 => Some(6), // a host cache flush
            POLL => (AtomicU32::from_ptr(target().cast()).load(Acquire) & words[4] == words[3]).then_some(6),
            ATOMIC_ADD => {
                AtomicU64::from_ptr(target().cast()).fetch_add(join(&words[3..]), SeqCst);
                Some(8)
            }
            FILL => {
                memory.fill(join(&words[1..]), u64::from(words[4] & 0x3f_fffc) + 4, &words[3].to_ne_bytes());
                Some(5)
            }
            STORE_CLOCK => {
                AtomicU64::from_ptr(target().cast()).store(clock::work_ticks(gpu, clock::now()), Release);
                Some(3)
            }
            _ => {
                eprintln!("fake-gpu: unknown SDMA command {:#x}", words[0]);
                std::process::abort()
            }
        }
    }
}

/// One side of a rectangle is its address, x and y, z and pitch - 1, and slice pitch - 1, in elements.
fn row(side: &[u32], y: u32, z: u32, element_shift: u32) -> u64 {
    let x = u64::from(side[2] & 0x3fff);
    let rows = u64::from((side[2] >> 16 & 0x3fff) + y) * u64::from((side[3] >> 13) + 1);
    let slices = u64::from((side[3] & 0x7ff) + z) * u64::from((side[4] & 0xfff_ffff) + 1);
    join(side) + ((x + rows + slices) << element_shift)
}
