//! A file mapped into memory that other processes share.

use rustix::fd::AsFd;
use rustix::io::Result;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use std::ptr::{self, NonNull};

/// Types that another process may change at any moment.
///
/// # Safety
/// The type must consist of atomic integers only.
pub unsafe trait Shared {}

// SAFETY: it is an atomic integer.
unsafe impl Shared for std::sync::atomic::AtomicU32 {}

/// The mapping outlives the descriptor, and so does a `flock` taken through that descriptor.
pub struct Mapping {
    start: NonNull<u8>,
    length: usize,
}

// SAFETY: it only hands out atomics and raw pointers.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// `length` may reach past the file's end; that part must not be touched until the file has grown.
    pub fn new(file: impl AsFd, length: usize) -> Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { mm::mmap(ptr::null_mut(), length, access, MapFlags::SHARED, file, 0) }?;
        crate::race_detectors::ignore(start as usize, length);
        Ok(Self { start: NonNull::new(start.cast()).ok_or(rustix::io::Errno::NOMEM)?, length })
    }

    /// What lies at `offset`, as a `T`.
    pub fn get<T: Shared>(&self, offset: usize) -> &T {
        assert!(offset.is_multiple_of(align_of::<T>()));
        // SAFETY: it is in bounds and aligned, and any bytes make a valid `Shared` value.
        unsafe { &*self.at(offset, size_of::<T>()).cast() }
    }

    /// The address of `length` bytes at `offset`.
    pub fn at(&self, offset: usize, length: usize) -> *mut u8 {
        assert!(offset + length <= self.length);
        self.start.as_ptr().wrapping_add(offset)
    }

    /// Copies out bytes that their writer may be changing; the caller checks afterwards that it was not.
    pub fn copy_to(&self, offset: usize, target: &mut [u8]) {
        // SAFETY: `at` checks the bounds, and `target` is private memory.
        unsafe { ptr::copy_nonoverlapping(self.at(offset, target.len()), target.as_mut_ptr(), target.len()) }
    }

    /// Takes a range's page faults in one call. Kernels before 5.14 refuse, and take them one by one.
    pub fn prefault(&self, offset: usize, length: usize) {
        // SAFETY: this advice changes no content.
        let _ = unsafe { mm::madvise(self.at(offset, length).cast(), length, Advice::LinuxPopulateWrite) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if crate::seccomp::allows(&[libc::SYS_munmap]) {
            // SAFETY: the range is this mapping, and borrows of it have ended.
            let _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.length) };
        }
    }
}
