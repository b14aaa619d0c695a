//! The files of a folder in the capture, reached without allocating.

use super::descriptor::Descriptor;
use crate::control::Page;
use crate::format::{CHUNKS_SUFFIX, ChunkHeader, DEFINITIONS_STREAM, PAYLOAD_WORDS};
use crate::seccomp::{self, FILE_CALLS};
use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::{Errno, IoSlice, Result, pwritev, retry_on_intr};
use rustix::process::{Resource, getrlimit};
use std::ffi::{CStr, CString};
use std::fmt::Arguments;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

/// A file's name, built on the stack.
#[derive(Clone, Copy)]
pub struct FileName([u8; 48]);

impl FileName {
    pub fn new(text: Arguments) -> Self {
        let mut bytes = [0; 48];
        // The last byte stays null, and no name comes near it.
        let _ = (&mut bytes[..47]).write_fmt(text);
        Self(bytes)
    }

    fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }
}

/// A folder by its absolute path, which a `chdir` does not change.
pub struct Folder {
    path: CString,
    is_private: bool,
}

impl Folder {
    pub fn new(path: &Path) -> Self {
        Self { path: CString::new(path.as_os_str().as_bytes()).unwrap_or_default(), is_private: false }
    }

    /// A folder that only its owner may read, made when its first file is.
    pub fn private(path: &Path) -> Self {
        Self { is_private: true, ..Self::new(path) }
    }

    fn open(&self) -> Result<Descriptor> {
        seccomp::allows(&FILE_CALLS).then_some(()).ok_or(Errno::PERM)?;
        fs::openat(fs::CWD, &*self.path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
            .map(Into::into)
    }

    pub fn open_file(&self, name: &FileName, flags: OFlags) -> Result<Descriptor> {
        if self.is_private && flags.contains(OFlags::EXCL) && seccomp::allows(&FILE_CALLS) {
            let _ = fs::mkdirat(fs::CWD, &*self.path, Mode::RWXU);
        }
        let mode = Mode::from(if self.is_private { 0o600 } else { 0o644 });
        let flags = flags | OFlags::RDWR | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        retry_on_intr(|| fs::openat(self.open()?, name.as_c_str(), flags, mode)).map(Into::into)
    }

    /// Deletes a file and returns the size that it had.
    pub fn remove(&self, name: &FileName) -> Result<u64> {
        let folder = self.open()?;
        let size = fs::statat(&folder, name.as_c_str(), AtFlags::empty())?.st_size;
        fs::unlinkat(&folder, name.as_c_str(), AtFlags::empty()).map(|()| size as u64)
    }
}

/// Appends both parts to a file of `length` bytes, or leaves it as it was.
pub fn append(file: &Descriptor, length: u64, parts: [&[u8]; 2]) -> Result<u64> {
    let end = length + (parts[0].len() + parts[1].len()) as u64;
    // Writing past the limit would raise SIGXFSZ in the program.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| end > limit) {
        return Err(Errno::FBIG);
    }
    let mut slices = parts.map(IoSlice::new);
    let (mut remaining, mut offset) = (&mut slices[..], length);
    while offset < end {
        match retry_on_intr(|| pwritev(file, remaining, offset)) {
            Ok(written @ 1..) => {
                IoSlice::advance_slices(&mut remaining, written);
                offset += written as u64;
            }
            refusal => {
                let _ = fs::ftruncate(file, length);
                return Err(refusal.err().unwrap_or(Errno::NOSPC));
            }
        }
    }
    Ok(end)
}

/// Where one writer puts the chunks that it takes out of rings.
pub struct ChunkFile {
    name: FileName,
    length: u64,
}

impl ChunkFile {
    pub fn new(stem: Arguments) -> Self {
        Self { name: FileName::new(format_args!("{stem}{CHUNKS_SUFFIX}")), length: 0 }
    }

    pub fn store(
        &mut self,
        folder: &Folder,
        control: &Page,
        header: ChunkHeader,
        payload: &[u8],
    ) -> Result<()> {
        let header = header.with_checksums(payload);
        let parts = [bytemuck::bytes_of(&header), payload];
        let limit = control.budget.keep_latest.load(Relaxed);
        if limit != 0 && header.stream != DEFINITIONS_STREAM && !folder.is_private {
            return store_evicting(folder, control, limit, parts);
        }
        self.length = append(&folder.open_file(&self.name, OFlags::CREATE)?, self.length, parts)?;
        if control.budget.keep_first.load(Relaxed) != 0 && header.stream != DEFINITIONS_STREAM {
            // It was charged as a full chunk when it was opened.
            let unused = (PAYLOAD_WORDS * 8 - payload.len()) as u64;
            let _ = control.budget.used.fetch_update(Relaxed, Relaxed, |used| used.checked_sub(unused));
        }
        Ok(())
    }
}

/// The flight recorder: each chunk gets a numbered file, so any writer can delete the oldest.
fn store_evicting(folder: &Folder, control: &Page, limit: u64, parts: [&[u8]; 2]) -> Result<()> {
    let budget = &control.budget;
    let numbered = |number: u64| FileName::new(format_args!("latest-{number}{CHUNKS_SUFFIX}"));
    let number = budget.next_file.fetch_add(1, Relaxed);
    let file = folder.open_file(&numbered(number), OFlags::CREATE | OFlags::EXCL)?;
    let size = append(&file, 0, parts)?;
    budget.used.fetch_add(size, Relaxed);
    while budget.used.load(Relaxed) > limit {
        let older = |oldest| (oldest < number).then_some(oldest + 1);
        let Ok(oldest) = budget.oldest_file.fetch_update(Relaxed, Relaxed, older) else { break };
        let freed = folder.remove(&numbered(oldest)).unwrap_or(0);
        let _ = budget.used.fetch_update(Relaxed, Relaxed, |used| Some(used.saturating_sub(freed)));
    }
    Ok(())
}
