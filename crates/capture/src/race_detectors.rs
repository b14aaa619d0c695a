//! Valgrind's Helgrind and DRD do not understand atomics, and would report each use of ours as the program's race.

/// Has them leave this memory alone. Without valgrind, the instructions do nothing.
pub fn ignore(start: usize, length: usize) {
    const MAKE_UNTRACKED: usize = 0x4847_0127;
    let request = [MAKE_UNTRACKED, start, length, 0, 0, 0];
    // SAFETY: this is valgrind's client request. The rotations add up to two whole turns.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") request.as_ptr(), inout("rdx") 0usize => _, out("rdi") _,
            options(nostack, readonly),
        );
    }
}
