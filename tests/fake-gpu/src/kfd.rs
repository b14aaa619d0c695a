//! The ioctls of `/dev/kfd`.

use crate::driver::{Outcome, driver};
use crate::settings::SETTINGS;
use crate::topology::FIRST_GPU_ID;
use crate::{clock, events::WaitEntry};
use std::ffi::c_void;
use std::time::Duration;

const GET_VERSION: u8 = 0x01;
const CREATE_QUEUE: u8 = 0x02;
const DESTROY_QUEUE: u8 = 0x03;
const SET_MEMORY_POLICY: u8 = 0x04;
const GET_CLOCK_COUNTERS: u8 = 0x05;
const UPDATE_QUEUE: u8 = 0x07;
const CREATE_EVENT: u8 = 0x08;
const DESTROY_EVENT: u8 = 0x09;
const SET_EVENT: u8 = 0x0a;
const RESET_EVENT: u8 = 0x0b;
const WAIT_EVENTS: u8 = 0x0c;
const SET_SCRATCH_BACKING_VA: u8 = 0x11;
const GET_TILE_CONFIG: u8 = 0x12;
const SET_TRAP_HANDLER: u8 = 0x13;
const GET_PROCESS_APERTURES: u8 = 0x14;
const ACQUIRE_VM: u8 = 0x15;
const ALLOC_MEMORY: u8 = 0x16;
const FREE_MEMORY: u8 = 0x17;
const MAP_MEMORY: u8 = 0x18;
const UNMAP_MEMORY: u8 = 0x19;
const SET_CU_MASK: u8 = 0x1a;
const ALLOC_QUEUE_GWS: u8 = 0x1e;
const SET_XNACK_MODE: u8 = 0x21;
const AVAILABLE_MEMORY: u8 = 0x23;
const RUNTIME_ENABLE: u8 = 0x25;

/// 1.14 turns event ages on. 1.15 would also turn on the virtual memory API, which needs DRM buffers.
const VERSION: [u32; 2] = [1, 14];

#[repr(C)]
struct ClockArgs {
    gpu_ticks: u64,
    cpu_ns: u64,
    system_ns: u64,
    system_frequency: u64,
    gpu_id: u32,
}

#[repr(C)]
struct Aperture {
    lds: [u64; 2],
    scratch: [u64; 2],
    gpu_vm: [u64; 2],
    gpu_id: u32,
}

#[repr(C)]
struct AperturesArgs {
    apertures: *mut Aperture,
    count: u32,
}

#[repr(C)]
struct MapArgs {
    handle: u64,
    gpu_ids: u64,
    devices: u32,
    successes: u32,
}

#[repr(C)]
struct AvailableArgs {
    bytes: u64,
    gpu_id: u32,
}

#[repr(C)]
struct WaitArgs {
    entries: *mut WaitEntry,
    count: u32,
    for_all: u32,
    timeout_ms: u32,
    timed_out: u32,
}

#[repr(C)]
struct UpdateQueueArgs {
    ring: u64,
    queue_id: u32,
    ring_size: u32,
    percentage: u32,
}

pub fn gpu_index(gpu_id: u32) -> Result<u32, i32> {
    gpu_id.checked_sub(FIRST_GPU_ID).filter(|&gpu| gpu < SETTINGS.gpus).ok_or(libc::EINVAL)
}

/// Goes by the command's number alone, because argument sizes differ between versions of the driver.
///
/// # Safety
/// `argument` must point to the structure that the driver defines for this command.
pub unsafe fn ioctl(number: u8, argument: *mut c_void) -> Outcome {
    let driver = driver();
    // SAFETY: each arm casts to its own command's structure.
    unsafe {
        match number {
            GET_VERSION => *argument.cast() = VERSION,
            GET_CLOCK_COUNTERS => read_clocks(&mut *argument.cast()),
            GET_PROCESS_APERTURES => list_apertures(&mut *argument.cast()),
            ALLOC_MEMORY => driver.memory.allocate(&mut *argument.cast())?,
            FREE_MEMORY => driver.memory.free(*argument.cast())?,
            MAP_MEMORY | UNMAP_MEMORY => {
                let args: &mut MapArgs = &mut *argument.cast();
                args.successes = args.devices;
            }
            AVAILABLE_MEMORY => {
                let args: &mut AvailableArgs = &mut *argument.cast();
                args.bytes = driver.memory.available(gpu_index(args.gpu_id)?);
            }
            CREATE_EVENT => driver.events.create(&mut *argument.cast())?,
            DESTROY_EVENT => driver.events.destroy(*argument.cast())?,
            SET_EVENT => driver.events.set(*argument.cast())?,
            RESET_EVENT => driver.events.reset(*argument.cast())?,
            WAIT_EVENTS => {
                let args: &mut WaitArgs = &mut *argument.cast();
                let entries = std::slice::from_raw_parts_mut(args.entries, args.count as usize);
                let timeout = Duration::from_millis(args.timeout_ms.into());
                args.timed_out = u32::from(!driver.events.wait(entries, args.for_all != 0, timeout)?);
            }
            CREATE_QUEUE => driver.processor.create_queue(&mut *argument.cast())?,
            DESTROY_QUEUE => driver.processor.destroy_queue(*argument.cast())?,
            UPDATE_QUEUE => {
                let args: &UpdateQueueArgs = &*argument.cast();
                driver.processor.pause_queue(args.queue_id, args.percentage == 0)?;
            }
            // A negative mode is a question, and a positive one would switch it on.
            SET_XNACK_MODE if *argument.cast::<i32>() > 0 => return Err(libc::EPERM),
            SET_XNACK_MODE => *argument.cast() = 0i32,
            ACQUIRE_VM | SET_MEMORY_POLICY | SET_SCRATCH_BACKING_VA | SET_TRAP_HANDLER | SET_CU_MASK => {}
            GET_TILE_CONFIG | ALLOC_QUEUE_GWS | RUNTIME_ENABLE => {}
            _ => return Err(libc::EINVAL),
        }
    }
    Ok(())
}

fn read_clocks(args: &mut ClockArgs) {
    args.system_ns = clock::now();
    args.system_frequency = 1_000_000_000;
    args.gpu_ticks = gpu_index(args.gpu_id).map_or(0, |gpu| clock::ticks(gpu, args.system_ns));
    args.cpu_ns = clock::read(libc::CLOCK_MONOTONIC_RAW);
}

/// With a GPU address space this large, the runtime picks addresses by plain `mmap`.
unsafe fn list_apertures(args: &mut AperturesArgs) {
    let window = |base: u64| [base, base + u64::from(u32::MAX)];
    for gpu in 0..SETTINGS.gpus.min(args.count) {
        let (lds, scratch, gpu_vm) = (window(1 << 48), window(2 << 48), [0x10000, (1 << 47) - 1]);
        let aperture = Aperture { lds, scratch, gpu_vm, gpu_id: FIRST_GPU_ID + gpu };
        // SAFETY: the caller made room for `count` entries.
        unsafe { args.apertures.add(gpu as usize).write(aperture) };
    }
    if args.count == 0 || args.count > SETTINGS.gpus {
        args.count = SETTINGS.gpus;
    }
}
