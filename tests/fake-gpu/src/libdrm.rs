//! The libdrm calls that the runtime makes. Each has libdrm's own safety contract.

use crate::clock::NS_PER_TICK;
use crate::interpose::{Device, device_of, open_device, open_render_node};
use crate::settings::MAX_GPUS;
use libc::{c_char, c_int};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// A device handle points at that device's descriptor.
type Handle = &'static AtomicI32;
static DESCRIPTORS: [AtomicI32; MAX_GPUS as usize] = [const { AtomicI32::new(-1) }; MAX_GPUS as usize];

#[unsafe(export_name = "drmOpenRender")]
extern "C" fn drm_open_render(minor: c_int) -> c_int {
    open_render_node(minor as u32)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_device_initialize(
    fd: c_int,
    major: *mut u32,
    minor: *mut u32,
    handle: *mut Handle,
) -> c_int {
    let Some(device @ Device::Render { gpu }) = device_of(fd) else { return -libc::EBADF };
    let descriptor = &DESCRIPTORS[usize::from(gpu)];
    if descriptor.load(Relaxed) < 0 {
        descriptor.store(open_device(device), Relaxed); // the caller closes the one that it passed
    }
    // SAFETY: all three are the caller's output parameters.
    unsafe { (*major, *minor, *handle) = (3, 57, descriptor) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_deinitialize(_: *const AtomicI32) -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(handle: Handle) -> c_int {
    handle.load(Relaxed)
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(_: Handle) -> *const c_char {
    c"Emulated AMD GPU".as_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_query_gpu_info(_: Handle, info: *mut [u32; 104]) -> c_int {
    const FAMILY_ID: usize = 3;
    const COUNTER_KHZ: usize = 18;
    const FAMILY_AI: u32 = 141;
    let mut words = [0; 104];
    words[FAMILY_ID] = FAMILY_AI;
    words[COUNTER_KHZ] = (1_000_000 / NS_PER_TICK) as u32;
    // SAFETY: `struct amdgpu_gpu_info` is this long.
    unsafe { info.write(words) };
    0
}
