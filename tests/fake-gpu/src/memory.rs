//! GPU memory. GPU addresses equal CPU addresses, except for pinned user memory, which gets an alias.

use crate::driver::Outcome;
use crate::kfd::gpu_index;
use crate::settings::MAX_GPUS;
use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

pub const VRAM_BYTES: u64 = 16 << 30;
pub const PAGE: u64 = 4096;
const FLAG_VRAM: u32 = 1;
const FLAG_USER_POINTER: u32 = 4;

#[repr(C)]
pub struct AllocArgs {
    address: u64,
    size: u64,
    handle: u64,
    /// For user memory this is an input: the CPU address.
    mmap_offset: u64,
    gpu_id: u32,
    flags: u32,
}

#[derive(Clone, Copy)]
pub struct Buffer {
    pub address: u64,
    size: u64,
    cpu_address: u64,
    /// The GPU in whose VRAM it lies.
    pub vram_of: Option<u32>,
}

#[derive(Default)]
pub struct Memory(Mutex<Buffers>);

#[derive(Default)]
struct Buffers {
    by_address_and_handle: BTreeMap<(u64, u64), Buffer>,
    address_of_handle: HashMap<u64, u64>,
    vram_used: [u64; MAX_GPUS as usize],
    last_handle: u64,
}

impl Memory {
    pub fn allocate(&self, args: &mut AllocArgs) -> Outcome {
        let gpu = gpu_index(args.gpu_id)?;
        let mut buffers = self.0.lock().unwrap();
        let vram_of = (args.flags & FLAG_VRAM != 0).then_some(gpu);
        if vram_of.is_some() {
            let used = &mut buffers.vram_used[gpu as usize];
            if args.size > VRAM_BYTES - *used {
                return Err(libc::ENOMEM);
            }
            *used += args.size;
        }
        buffers.last_handle += 1;
        args.handle = buffers.last_handle;
        let cpu_address = if args.flags & FLAG_USER_POINTER != 0 {
            args.mmap_offset
        } else {
            args.mmap_offset = args.handle * PAGE;
            args.address
        };
        let buffer = Buffer { address: args.address, size: args.size, cpu_address, vram_of };
        buffers.by_address_and_handle.insert((args.address, args.handle), buffer);
        buffers.address_of_handle.insert(args.handle, args.address);
        Ok(())
    }

    pub fn free(&self, handle: u64) -> Outcome {
        let mut buffers = self.0.lock().unwrap();
        let address = buffers.address_of_handle.remove(&handle).ok_or(libc::EINVAL)?;
        let buffer = buffers.by_address_and_handle.remove(&(address, handle)).ok_or(libc::EINVAL)?;
        if let Some(gpu) = buffer.vram_of {
            buffers.vram_used[gpu as usize] -= buffer.size;
        }
        Ok(())
    }

    pub fn available(&self, gpu: u32) -> u64 {
        VRAM_BYTES - self.0.lock().unwrap().vram_used[gpu as usize]
    }

    pub fn buffer_at(&self, address: u64) -> Option<Buffer> {
        let buffers = self.0.lock().unwrap();
        let (_, buffer) = buffers.by_address_and_handle.range(..=(address, u64::MAX)).next_back()?;
        (address - buffer.address < buffer.size).then_some(*buffer)
    }

    /// Where the CPU finds what the GPU sees at `address`.
    pub fn host(&self, address: u64) -> *mut u8 {
        let translate = |buffer: Buffer| buffer.cpu_address + (address - buffer.address);
        self.buffer_at(address).map_or(address, translate) as *mut u8
    }

    /// # Safety
    /// Both GPU addresses must have `bytes` of memory behind them.
    pub unsafe fn copy(&self, from: u64, to: u64, bytes: u64) {
        // SAFETY: the caller's promise.
        unsafe { std::ptr::copy(self.host(from), self.host(to), bytes as usize) }
    }

    /// # Safety
    /// The GPU address must have `bytes` of memory behind it, apart from `pattern`.
    pub unsafe fn fill(&self, to: u64, bytes: u64, pattern: &[u8]) {
        // SAFETY: the caller's promise.
        let target = unsafe { std::slice::from_raw_parts_mut(self.host(to), bytes as usize) };
        let mut done = pattern.len().min(target.len());
        target[..done].copy_from_slice(&pattern[..done]);
        while done > 0 && done < target.len() {
            let step = done.min(target.len() - done);
            target.copy_within(..step, done);
            done += step;
        }
    }
}
