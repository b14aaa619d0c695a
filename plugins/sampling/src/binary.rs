//! Finds the very file that a process ran. The launcher holds such files open, since a program or a library
//! may be rebuilt or deleted before its samples are resolved.

use crate::procfs::{self, CodeMapping};
use foldhash::HashMap;
use memmap2::Mmap;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{LittleEndian, Object};
use serde::{Deserialize, Serialize};
use std::fs::{File, Metadata};
use std::io::Write;
use std::os::fd::FromRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

/// What stands for the path of the code that the kernel maps into every process.
pub const VDSO: &str = "[vdso]";

pub type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// Tells a file from another build of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Identity {
    BuildId(Vec<u8>),
    /// For a file without a build id.
    Stamp {
        size: u64,
        modified: (i64, i64),
    },
    /// The file was gone before it could be read.
    Unknown,
}

impl Identity {
    /// Linkers make ids of up to 32 bytes, but take any from the user.
    const LONGEST_BUILD_ID: usize = 64;

    pub fn new(build_id: Option<&[u8]>, metadata: impl FnOnce() -> Option<Metadata>) -> Self {
        match build_id {
            Some(id) if (2..=Self::LONGEST_BUILD_ID).contains(&id.len()) => Self::BuildId(id.into()),
            _ => metadata().map_or(Self::Unknown, |metadata| Self::stamp(&metadata)),
        }
    }

    fn stamp(metadata: &Metadata) -> Self {
        Self::Stamp { size: metadata.len(), modified: (metadata.mtime(), metadata.mtime_nsec()) }
    }

    fn of(file: &File, elf: &Elf) -> Self {
        Self::new(elf.build_id().ok().flatten(), || file.metadata().ok())
    }
}

/// A program or a shared library.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Binary {
    pub path: PathBuf,
    pub identity: Identity,
}

impl Binary {
    pub fn can_come_back(&self) -> bool {
        self.identity != Identity::Unknown
            && !self.path.as_os_str().as_encoded_bytes().starts_with(b"/memfd:")
    }

    /// Its content, if that very build is held open or still has its path.
    pub fn content(&self) -> Option<Mmap> {
        let checked = |file: &File| {
            let content = map(file)?;
            (Identity::of(file, &Elf::parse(&*content).ok()?) == self.identity).then_some(content)
        };
        let file = held().binaries.get(&self.identity).cloned();
        file.and_then(|file| checked(&file)).or_else(|| checked(&open(&self.path)?))
    }
}

/// Opens a regular file. Paths come from captures too, so nothing else is touched.
pub fn open(path: &Path) -> Option<File> {
    if path == Path::new(VDSO) {
        return own_vdso();
    }
    path.metadata().ok().filter(Metadata::is_file)?;
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()
}

pub fn map(file: &File) -> Option<Mmap> {
    // SAFETY: only a file that is cut short while it is being read makes this go wrong. Linkers and package
    // managers replace files, and no mapping is kept while the program runs.
    unsafe { Mmap::map(file) }.ok()
}

/// All processes under one kernel have the same one.
fn own_vdso() -> Option<File> {
    let vdso = procfs::code_mappings("self").into_iter().find(|mapping| mapping.path == Path::new(VDSO))?;
    let length = (vdso.addresses.end - vdso.addresses.start) as usize;
    // SAFETY: the kernel keeps the range mapped and unchanged; the descriptor is new, and checked.
    let (mut file, content) = unsafe {
        let descriptor = libc::memfd_create(c"vdso".as_ptr(), libc::MFD_CLOEXEC);
        let file = (descriptor >= 0).then(|| File::from_raw_fd(descriptor))?;
        (file, std::slice::from_raw_parts(vdso.addresses.start as *const u8, length))
    };
    file.write_all(content).ok().map(|()| file)
}

/// What the headers of a mapped file say.
#[derive(Clone)]
struct Headers {
    identity: Identity,
    /// For each executable segment, where it ends in the file, and its address less its offset.
    segments: Vec<(u64, u64)>,
}

impl Headers {
    fn read(file: &File) -> Option<Self> {
        let content = map(file)?;
        let elf = Elf::parse(&*content).ok()?;
        let segments = elf.elf_program_headers().iter().filter(|header| is_code(header)).map(|header| {
            let (offset, size) = header.file_range(LittleEndian);
            (offset.saturating_add(size), header.p_vaddr(LittleEndian).wrapping_sub(offset))
        });
        Some(Self { identity: Identity::of(file, &elf), segments: segments.collect() })
    }
}

pub fn is_code(header: &object::elf::ProgramHeader64<LittleEndian>) -> bool {
    header.p_type(LittleEndian) == object::elf::PT_LOAD
        && header.p_flags(LittleEndian).contains(object::elf::PF_X)
}

#[derive(Default)]
struct Held {
    /// By device, inode and stamp.
    seen: HashMap<(u64, u64, Identity), Option<Headers>>,
    binaries: HashMap<Identity, Arc<File>>,
    perf_maps: HashMap<u32, Arc<File>>,
}

impl Held {
    fn has_room(&self) -> bool {
        static DESCRIPTOR_LIMIT: LazyLock<usize> = LazyLock::new(raise_descriptor_limit);
        self.binaries.len() + self.perf_maps.len() < *DESCRIPTOR_LIMIT / 4
    }
}

fn held() -> MutexGuard<'static, Held> {
    static HELD: LazyLock<Mutex<Held>> = LazyLock::new(Mutex::default);
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the new limit. Call it only once the program has inherited the old one.
pub fn raise_descriptor_limit() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: each call is given a valid `rlimit`.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
    }
    limit.rlim_cur as usize
}

/// Holds the file behind a mapping of a running process. Returns it with its bias: what to take from an
/// address of the process to get that of the file's headers. Generated code has neither.
pub fn hold(pid: u32, mapping: &CodeMapping) -> Option<(Binary, u64)> {
    let name = mapping.path.as_os_str().as_encoded_bytes();
    let is_anonymous =
        name.starts_with(b"//anon") || name.starts_with(b"/dev/zero") || !name.starts_with(b"/");
    let headers = match name {
        _ if name == VDSO.as_bytes() => {
            static HEADERS: LazyLock<Option<Headers>> = LazyLock::new(|| Headers::read(&own_vdso()?));
            HEADERS.clone()
        }
        _ if is_anonymous => return None,
        _ => open_mapped(pid, mapping).and_then(hold_file),
    };
    if headers.is_none() && mapping.is_shared && name.starts_with(b"/memfd:") {
        return None;
    }
    let Headers { identity, segments } =
        headers.unwrap_or(Headers { identity: Identity::Unknown, segments: vec![] });
    let shift = segments.iter().find(|(end, _)| *end > mapping.offset).map_or(0, |(_, shift)| *shift);
    let bias = mapping.addresses.start.wrapping_sub(mapping.offset).wrapping_sub(shift);
    Some((Binary { path: mapping.path.clone(), identity }, bias))
}

fn open_mapped(pid: u32, mapping: &CodeMapping) -> Option<File> {
    let process = PathBuf::from(format!("/proc/{pid}"));
    let candidates = [
        mapping.path.clone(),
        process.join("root").join(mapping.path.strip_prefix("/").ok()?),
        process.join("exe"),
        process.join(format!("map_files/{:x}-{:x}", mapping.addresses.start, mapping.addresses.end)),
    ];
    // A file that has no name any more may still be open in the process.
    let descriptors = std::iter::once_with(|| procfs::numbered_entries(process.join("fd"))).flatten();
    let descriptors = descriptors.map(|number| process.join(format!("fd/{number}"))).filter(|link| {
        let name = mapping.path.as_os_str().as_encoded_bytes();
        link.read_link().is_ok_and(|file| file.as_os_str().as_encoded_bytes().starts_with(name))
    });
    let has_inode = |path: &PathBuf| path.metadata().is_ok_and(|metadata| metadata.ino() == mapping.inode);
    // Some stacked file systems give a mapping another inode number than they give the path.
    candidates
        .into_iter()
        .chain(descriptors)
        .filter(has_inode)
        .chain([mapping.path.clone()])
        .find_map(|path| open(&path))
}

fn hold_file(file: File) -> Option<Headers> {
    let metadata = file.metadata().ok()?;
    let key = (metadata.dev(), metadata.ino(), Identity::stamp(&metadata));
    let mut held = held();
    if let Some(headers) = held.seen.get(&key) {
        return headers.clone();
    }
    let headers = Headers::read(&file);
    if let Some(headers) = headers.as_ref().filter(|_| held.has_room()) {
        held.binaries.insert(headers.identity.clone(), file.into());
    }
    held.seen.insert(key, headers.clone());
    headers
}

/// The file in which a process names its generated code. From then on it is held open.
pub fn perf_map(pid: u32) -> Option<Arc<File>> {
    let mut held = held();
    let Some(file) = open(Path::new(&format!("/tmp/perf-{pid}.map"))).map(Arc::new) else {
        return held.perf_maps.get(&pid).cloned();
    };
    if held.has_room() {
        held.perf_maps.insert(pid, Arc::clone(&file));
    }
    Some(file)
}
