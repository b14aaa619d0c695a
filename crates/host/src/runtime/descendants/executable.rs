//! Tells from a program's file whether our libraries can be loaded into it. It runs between `vfork` and `exec`,
//! so it allocates nothing and bypasses libc.

use object::Endianness;
use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use rocprof_rs_capture::programs::Obstacle;
use rustix::fd::IntoRawFd;
use rustix::fs::{self, Access, AtFlags, CWD, FileType, Mode, OFlags, Stat};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use serde::{Deserialize, Serialize};
use std::ffi::CStr;

/// What `execvp` searches when `PATH` is not set.
const DEFAULT_PATH: &[u8] = b"/bin:/usr/bin";
/// How much of a script's first line the kernel reads, and how many scripts it follows.
const LONGEST_SHEBANG: usize = 256;
const MOST_SCRIPTS: u32 = 4;
const LONGEST_LINK: usize = 512;
const USUAL_LOADER: &CStr = c"/lib64/ld-linux-x86-64.so.2";
const MOST_LINKS: u32 = 4;

/// A program, as it is given to `exec`.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    File(&'a CStr),
    /// A name to look for in the value of `PATH`, unless it has a slash.
    Command(&'a CStr, Option<&'a [u8]>),
}

impl Target<'_> {
    pub(super) fn name(&self) -> &[u8] {
        let (Self::File(name) | Self::Command(name, _)) = self;
        name.to_bytes()
    }
}

/// What our preloaded libraries need of a program's C library.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Requirements {
    /// The newest version of glibc's symbols that they use, with its null.
    glibc_version: String,
    /// The same with this system's unwinder, which they load. A program with a private glibc still gets that one.
    private_glibc_version: String,
    /// The device and inode of a loader that is known to suit them, which nearly all programs have.
    usual_loader: Option<(u64, u64)>,
}

impl Requirements {
    pub fn of<'a>(libraries: impl Iterator<Item = &'a [u8]>) -> Self {
        let newest_of =
            |library: &[u8]| with_path(&[library], |library| with_content(library, newest_glibc_version))??;
        let newest = libraries.filter_map(newest_of).max();
        let [glibc_version, private_glibc_version] =
            [newest.clone(), newest.max(unwinder().and_then(newest_of))]
                .map(|version| version.unwrap_or_default().1 + "\0");
        let mut requirements = Self { glibc_version, private_glibc_version, usual_loader: None };
        let suits = examine_loader(USUAL_LOADER, &requirements) == Verdict::Suitable;
        requirements.usual_loader =
            status(USUAL_LOADER).filter(|_| suits).map(|file| (file.st_dev, file.st_ino));
        requirements
    }
}

/// The path of this process's `libgcc_s`.
fn unwinder() -> Option<&'static [u8]> {
    let function = crate::runtime::loaded::look_up(libc::RTLD_DEFAULT, c"_Unwind_Resume")?;
    // SAFETY: zeros are a valid `Dl_info`, and the name that it gets lasts as long as the library.
    unsafe {
        let mut found = std::mem::zeroed();
        (libc::dladdr(function, &mut found) != 0).then(|| CStr::from_ptr(found.dli_fname).to_bytes())
    }
}

/// The numbers and the name of the version.
fn newest_glibc_version(library: &[u8]) -> Option<(Vec<u32>, String)> {
    let header = FileHeader64::<Endianness>::parse(library).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, library).ok()?;
    let (mut needs, link) = sections.gnu_verneed(endian, library).ok()??;
    let strings = sections.strings(endian, library, link).ok()?;
    let of_each_file = std::iter::from_fn(|| needs.next().ok()?);
    let versions =
        of_each_file.flat_map(|(_, mut versions)| std::iter::from_fn(move || versions.next().ok()?));
    let numbered = versions.filter_map(|version| {
        let name = str::from_utf8(version.name(endian, strings).ok()?).ok()?;
        let numbers = name.strip_prefix("GLIBC_")?.split('.').map(|number| number.parse().ok());
        Some((numbers.collect::<Option<_>>()?, name.to_owned()))
    });
    numbered.max()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// There is no such program, so starting it will fail.
    Missing,
    Suitable,
    /// It suits our libraries, but starts its own children without the C library.
    Go,
    Hindered(Obstacle),
    /// Nothing speaks against our libraries, but no host need start under this name.
    Unknown,
}

pub fn examine(target: Target, requirements: &Requirements) -> Verdict {
    match target {
        Target::Command(name, path) if !name.to_bytes().contains(&b'/') => {
            let in_folder = |folder: &[u8]| {
                with_path(&[if folder.is_empty() { b"." } else { folder }, b"/", name.to_bytes()], |file| {
                    let is_executable = fs::accessat(CWD, file, Access::EXEC_OK, AtFlags::empty()).is_ok();
                    is_executable.then(|| examine_file(file, requirements, MOST_SCRIPTS))
                })?
            };
            let mut verdicts = path.unwrap_or(DEFAULT_PATH).split(|&byte| byte == b':').filter_map(in_folder);
            verdicts.find(|&verdict| verdict != Verdict::Missing).unwrap_or(Verdict::Missing)
        }
        Target::File(file) | Target::Command(file, _) => examine_file(file, requirements, MOST_SCRIPTS),
    }
}

fn examine_file(path: &CStr, requirements: &Requirements, scripts_left: u32) -> Verdict {
    let Some(file) = status(path) else { return Verdict::Missing };
    let verdict = with_content(path, |content| {
        if let Some(script) = content.strip_prefix(b"#!") {
            let line = script[..script.len().min(LONGEST_SHEBANG)].split(|&byte| byte == b'\n').next()?;
            let interpreter = line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty())?;
            let scripts_left = scripts_left.checked_sub(1)?;
            return with_path(&[interpreter], |interpreter| {
                examine_file(interpreter, requirements, scripts_left)
            });
        }
        examine_elf(path, content, requirements).map(|verdict| match verdict {
            Verdict::Suitable | Verdict::Go if gains_privileges(path, &file) => {
                Verdict::Hindered(Obstacle::GainsPrivileges)
            }
            verdict => verdict,
        })
    });
    // Setuid programs are often executable but not readable.
    let unreadable = || gains_privileges(path, &file).then_some(Verdict::Hindered(Obstacle::GainsPrivileges));
    verdict.unwrap_or_else(unreadable).unwrap_or(Verdict::Unknown)
}

fn examine_elf(path: &CStr, content: &[u8], requirements: &Requirements) -> Option<Verdict> {
    content.starts_with(&elf::ELFMAG).then_some(())?;
    let (endian, header) = (Endianness::Little, FileHeader64::<Endianness>::parse(content).ok());
    let Some(header) = header.filter(|header| header.e_machine(endian) == elf::EM_X86_64) else {
        return Some(Verdict::Hindered(Obstacle::OtherArchitecture));
    };
    let segments = header.program_headers(endian, content).ok()?;
    if let Some(loader) = segments.iter().find_map(|segment| segment.interpreter(endian, content).ok()?) {
        let all_notes = segments.iter().filter_map(|segment| segment.notes(endian, content).ok()?);
        let is_go = all_notes.flat_map(|notes| notes.map_while(Result::ok)).any(|note| note.name() == b"Go");
        return with_path(&[loader], |loader| match examine_loader(loader, requirements) {
            Verdict::Suitable if is_go => Verdict::Go,
            verdict => verdict,
        });
    }
    // A loader that is run as a command has no interpreter either. That of musl has no soname.
    let mut entries = segments.iter().filter_map(|segment| segment.dynamic(endian, content).ok()?).flatten();
    if !entries.any(|entry| entry.d_tag(endian) == elf::DT_SONAME)
        && !split_path(path).1.starts_with(b"ld-musl")
    {
        return Some(Verdict::Hindered(Obstacle::Static));
    }
    Some(match examine_loader(path, requirements) {
        Verdict::Suitable => Verdict::Unknown,
        verdict => verdict,
    })
}

fn examine_loader(loader: &CStr, requirements: &Requirements) -> Verdict {
    let Some(file) = status(loader) else { return Verdict::Missing };
    let has = |content: &[u8], text: &[u8]| memchr::memmem::find(content, text).is_some();
    if requirements.usual_loader == Some((file.st_dev, file.st_ino)) {
        return Verdict::Suitable;
    }
    if with_content(loader, |content| has(content, b"GLIBC_PRIVATE\0")) == Some(false) {
        return Verdict::Hindered(Obstacle::OtherLibc);
    }
    let version = if loader == USUAL_LOADER {
        &requirements.glibc_version
    } else {
        &requirements.private_glibc_version
    };
    // A loader works only with the C library of its own build, which is installed beside it.
    let is_recent = beside_real_file(loader, b"libc.so.6", MOST_LINKS, &|libc| {
        with_content(libc, |content| has(content, version.as_bytes()))
    });
    if is_recent == Some(false) { Verdict::Hindered(Obstacle::OlderGlibc) } else { Verdict::Suitable }
}

/// Calls `action` with the path of `name` in the folder that the links from `file` end in.
fn beside_real_file<R>(
    file: &CStr,
    name: &[u8],
    links_left: u32,
    action: &dyn Fn(&CStr) -> Option<R>,
) -> Option<R> {
    let (folder, mut buffer) = (split_path(file).0, [0; LONGEST_LINK]);
    let Ok(length) = fs::readlinkat_raw(CWD, file, &mut buffer) else {
        return with_path(&[folder, name], action)?;
    };
    let (link, links_left) = (&buffer[..length], links_left.checked_sub(1)?);
    let folder = if link.starts_with(b"/") { &[] } else { folder };
    with_path(&[folder, link], |file| beside_real_file(file, name, links_left, action))?
}

fn gains_privileges(path: &CStr, file: &Stat) -> bool {
    use rustix::process::{getgid, getuid};
    (file.st_mode & libc::S_ISUID != 0 && file.st_uid != getuid().as_raw())
        || (file.st_mode & libc::S_ISGID != 0 && file.st_gid != getgid().as_raw())
        || (fs::getxattr(path, c"security.capability", &mut [0; 64]).is_ok() && !getuid().is_root())
}

/// The folder with its slash, and the name.
fn split_path(path: &CStr) -> (&[u8], &[u8]) {
    let path = path.to_bytes();
    path.split_at(path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1))
}

/// Only for a regular file: opening anything else may block, or have effects.
fn status(path: &CStr) -> Option<Stat> {
    let file = fs::statat(CWD, path, AtFlags::empty()).ok();
    file.filter(|file| FileType::from_raw_mode(file.st_mode) == FileType::RegularFile)
}

/// Joins the parts on the stack, taking no more of it than they need.
pub fn with_path<R>(parts: &[&[u8]], action: impl FnOnce(&CStr) -> R) -> Option<R> {
    let length = Some(parts.iter().map(|part| part.len()).sum::<usize>())
        .filter(|&length| length < libc::PATH_MAX as usize)?;
    alloca::with_alloca_zeroed(length + 1, |room| {
        room.iter_mut().zip(parts.iter().copied().flatten()).for_each(|(stored, &byte)| *stored = byte);
        CStr::from_bytes_until_nul(room).ok().map(action)
    })
}

fn with_content<R>(path: &CStr, action: impl FnOnce(&[u8]) -> R) -> Option<R> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let file = fs::openat(CWD, path, flags, Mode::empty()).ok()?;
    let length = fs::statat(&file, c"", AtFlags::EMPTY_PATH).map_or(0, |file| file.st_size as usize);
    // SAFETY: the mapping is fresh and private, and goes only once the borrow has ended. Dropping the descriptor
    // would call libc's `close`, which is a cancellation point.
    unsafe {
        let start = mmap(std::ptr::null_mut(), length, ProtFlags::READ, MapFlags::PRIVATE, &file, 0);
        rustix::io::close(file.into_raw_fd());
        let start = start.ok()?;
        let result = action(std::slice::from_raw_parts(start.cast(), length));
        let _ = munmap(start, length);
        Some(result)
    }
}
