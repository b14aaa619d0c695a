//! Runs code that may crash in a child process.
//!
//! LLVM's disassembler, which comgr also contains, dereferences bad pointers on some invalid gfx9
//! encodings. A damaged code object, or data among the instructions, must not end the launcher.

use std::io::{self, PipeWriter, Read};

/// Returns what `work` wrote until it returned or died. It may use no lock that another thread can hold,
/// other than the allocator's, which `fork` takes care of.
pub fn output_of(work: impl FnOnce(&mut PipeWriter) -> io::Result<()>) -> io::Result<Vec<u8>> {
    let (mut reader, mut writer) = io::pipe()?;
    // SAFETY: the child runs only `work`, under the condition above, and never returns.
    let child = unsafe { libc::fork() };
    if child == 0 {
        drop(reader);
        // SAFETY: it only keeps an expected crash from leaving a core file.
        unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&mut writer)));
        // SAFETY: it ends the child without running the parent's exit handlers.
        unsafe { libc::_exit(0) };
    }
    if child < 0 {
        return Err(io::Error::last_os_error());
    }
    drop(writer);
    let mut output = Vec::new();
    let read = reader.read_to_end(&mut output);
    drop(reader);
    // SAFETY: it reaps our own child, which has ended or does so at its next write.
    unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
    read.map(|_| output)
}
