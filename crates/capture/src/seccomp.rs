//! The system calls that a seccomp filter of the program's own would kill it for. Whatever runs inside a program
//! after its start asks here first, and does without.

use std::ffi::c_long;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub use rocprof_rs_plugin_api::seccomp::SystemCalls;

/// What making, growing and deleting the files of a capture takes.
pub const FILE_CALLS: [c_long; 12] = [
    libc::SYS_openat,
    libc::SYS_close,
    libc::SYS_mkdirat,
    libc::SYS_newfstatat,
    libc::SYS_unlinkat,
    libc::SYS_pwritev,
    libc::SYS_ftruncate,
    libc::SYS_prlimit64,
    libc::SYS_flock,
    libc::SYS_ioctl,
    libc::SYS_mmap,
    libc::SYS_madvise,
];

static FATAL: [AtomicU64; 8] = [const { AtomicU64::new(0) }; 8];

pub fn fatal_calls() -> SystemCalls {
    SystemCalls(FATAL.each_ref().map(|word| word.load(Relaxed)))
}

pub fn set_fatal_calls(calls: SystemCalls) {
    FATAL.iter().zip(calls.0).for_each(|(word, bits)| word.store(bits, Relaxed));
}

/// Whether all of these can be tried. A filter may still make them fail.
pub fn allows(calls: &[c_long]) -> bool {
    !fatal_calls().has_any(calls)
}
