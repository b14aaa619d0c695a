//! Memory for a call that may be made where `malloc` is not safe, and that may never return.

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// Calls `action` with `size` zeroed bytes, or with none if there is no memory.
pub fn with_room<R>(size: usize, action: impl FnOnce(&mut [u8]) -> R) -> R {
    // The stack may be small, so it is the last resort.
    if !rocprof_rs_host::may_map_memory() {
        return alloca::with_alloca_zeroed(size, action);
    }
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the memory is fresh, and is unmapped only once the borrow has ended.
    unsafe {
        let Ok(start) = mmap_anonymous(std::ptr::null_mut(), size, access, MapFlags::PRIVATE) else {
            return action(&mut []);
        };
        let result = action(std::slice::from_raw_parts_mut(start.cast(), size));
        let _ = munmap(start, size);
        result
    }
}
