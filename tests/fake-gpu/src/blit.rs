//! The runtimes' own copy and fill kernels. They are not optional: ROCr uploads all code with one.

use crate::driver::driver;

/// ROCr's three kernels have no names. Each ends its arguments with the grid size, at a different offset,
/// and the two copies pass (source, destination) pairs that are all equally far apart.
///
/// # Safety
/// `arguments` must be those of one of these kernels, or null.
pub unsafe fn run_rocr_kernel(arguments: *const u64, items: u32) {
    if arguments.is_null() {
        return;
    }
    let memory = &driver().memory;
    // SAFETY: ROCr gives each dispatch room for the longest of the three argument lists.
    unsafe {
        let address = |index| *arguments.add(index);
        let word = |index| *arguments.cast::<u32>().add(index);
        let distance = |pair: usize| address(2 * pair + 1).wrapping_sub(address(2 * pair));
        let has_pairs = distance(0) == distance(1) && distance(0) == distance(2);
        if !has_pairs && word(7) == items && address(0) <= address(1) && address(1) <= address(2) {
            memory.fill(address(0), address(2) - address(0), &word(6).to_ne_bytes());
        } else if has_pairs && word(12) == items && distance(3) != distance(0) {
            memory.copy(address(0), address(1), address(4) - address(0));
        } else if has_pairs && word(20) == items {
            memory.copy(address(0), address(1), address(8) - address(0));
        }
    }
}

/// # Safety
/// `arguments` must be those of HIP's kernel `__amd_rocclr_{name}`.
pub unsafe fn run_hip_kernel(name: &str, arguments: *const u64) {
    let memory = &driver().memory;
    // SAFETY: each arm reads the arguments that its kernel has.
    unsafe {
        let argument = |index| *arguments.add(index);
        match name {
            "copyBuffer.kd" => memory.copy(argument(0), argument(1), argument(2)),
            "fillBufferAligned.kd" => {
                let [count, element_bytes] = *arguments.add(2).cast::<[u32; 2]>();
                let pattern =
                    std::slice::from_raw_parts(memory.host(argument(1)), (count * element_bytes) as usize);
                memory.fill(argument(0), argument(3) - argument(0), pattern);
            }
            "copyBufferRect.kd" => copy_rectangle(&*arguments.cast(), 1),
            "copyBufferRectAligned.kd" => copy_rectangle(&*arguments.cast(), argument(15)),
            _ => {}
        }
    }
}

/// Pitches and offset are counted in elements.
#[repr(C)]
struct Side {
    row_pitch: u64,
    slice_pitch: u64,
    offset: u64,
    padding: u64,
}

#[repr(C)]
struct RectangleArguments {
    source: u64,
    destination: u64,
    padding: [u64; 2],
    from: Side,
    to: Side,
    size: [u64; 3],
}

unsafe fn copy_rectangle(copy: &RectangleArguments, element_bytes: u64) {
    let [width, height, depth] = copy.size;
    for (z, y) in (0..depth).flat_map(|z| (0..height).map(move |y| (z, y))) {
        let row = |side: &Side| (side.offset + y * side.row_pitch + z * side.slice_pitch) * element_bytes;
        let (from, to) = (copy.source + row(&copy.from), copy.destination + row(&copy.to));
        // SAFETY: HIP has checked that the rectangle lies in both buffers.
        unsafe { driver().memory.copy(from, to, width * element_bytes) };
    }
}
