//! The files of a folder in the capture, reached without allocating.

use super::descriptor::Descriptor;
use crate::seccomp::{self, FILE_CALLS};
use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::{Errno, IoSlice, Result, pwritev, retry_on_intr};
use rustix::process::{Resource, getrlimit};
use std::ffi::{CStr, CString, OsStr};
use std::fmt::Arguments;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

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

    pub fn as_c_str(&self) -> &CStr {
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

    pub fn path(&self) -> &Path {
        OsStr::from_bytes(self.path.as_bytes()).as_ref()
    }

    /// Its name within the session, if it is private.
    pub fn private_name(&self) -> Option<&[u8]> {
        self.path().file_name().filter(|_| self.is_private).map(OsStr::as_bytes)
    }

    pub fn open(&self) -> Result<Descriptor> {
        seccomp::allows(&FILE_CALLS).then_some(()).ok_or(Errno::PERM)?;
        fs::openat(fs::CWD, &*self.path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
            .map(Into::into)
    }

    pub fn open_file(&self, name: &FileName, flags: OFlags) -> Result<Descriptor> {
        self.open_path(name.as_c_str(), flags)
    }

    pub fn open_path(&self, path: &CStr, flags: OFlags) -> Result<Descriptor> {
        if self.is_private && flags.contains(OFlags::EXCL) && seccomp::allows(&FILE_CALLS) {
            let _ = fs::mkdirat(fs::CWD, &*self.path, Mode::RWXU);
        }
        let mode = Mode::from(if self.is_private { 0o600 } else { 0o644 });
        let flags = flags | OFlags::RDWR | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        retry_on_intr(|| fs::openat(self.open()?, path, flags, mode)).map(Into::into)
    }

    pub fn length_of(&self, name: &FileName) -> Result<u64> {
        Ok(fs::statat(self.open()?, name.as_c_str(), AtFlags::SYMLINK_NOFOLLOW)?.st_size as u64)
    }

    /// Deletes a file and returns the size that it had.
    pub fn remove(&self, name: &FileName) -> Result<u64> {
        let length = self.length_of(name)?;
        fs::unlinkat(self.open()?, name.as_c_str(), AtFlags::empty()).map(|()| length)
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
