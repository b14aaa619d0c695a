//! The memory of a sampled thread. It comes straight from the kernel, since it is used where a sanitizer or an
//! allocator does not know the thread yet, and in the signal handler.

use std::io;
use std::ptr::null_mut;

const PAGE: usize = 4096;

/// Zeroed pages, which cost nothing until they are touched.
pub struct Pages {
    start: *mut u8,
    length: usize,
}

impl Pages {
    pub fn new(length: usize) -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK | libc::MAP_NORESERVE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        match unsafe { libc::syscall(libc::SYS_mmap, 0usize, length, access, flags, -1, 0usize) } {
            -1 => Err(io::Error::last_os_error()),
            start => Ok(Self { start: start as *mut u8, length }),
        }
    }

    /// For stacks: the first page faults when it is touched.
    pub fn guarded(length: usize) -> io::Result<Self> {
        // SAFETY: the page is ours, and not in use.
        Self::new(length).inspect(|pages| unsafe {
            _ = libc::syscall(libc::SYS_mprotect, pages.start, PAGE, libc::PROT_NONE)
        })
    }

    pub fn at(&self, offset: usize) -> *mut u8 {
        self.start.wrapping_add(offset)
    }

    /// Not for guarded pages.
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the range is this mapping.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping, and borrows of it have ended.
        unsafe { libc::syscall(libc::SYS_munmap, self.start, self.length) };
    }
}

pub const NO_SIGNAL_STACK: libc::stack_t =
    libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

/// Returns the calling thread's alternate signal stack.
///
/// # Safety
/// `new` must be memory that stays the thread's until it is replaced.
pub unsafe fn exchange_signal_stack(new: Option<&libc::stack_t>) -> io::Result<libc::stack_t> {
    let (new, mut old) = (new.map_or(std::ptr::null(), std::ptr::from_ref), NO_SIGNAL_STACK);
    // SAFETY: the caller's promise, and the call writes one `stack_t`.
    match unsafe { libc::syscall(libc::SYS_sigaltstack, new, &raw mut old) } {
        0 => Ok(old),
        _ => Err(io::Error::last_os_error()),
    }
}
