//! The libc functions through which the runtime reaches the driver. Each has libc's own safety contract.
//!
//! `open` and `ioctl` are variadic; on x86-64 a definition with three fixed arguments is equivalent.

use crate::doorbell;
use crate::driver::driver;
use crate::settings::SETTINGS;
use crate::topology::{self, FIRST_RENDER_MINOR};
use libc::{DIR, FILE, c_char, c_int, c_ulong, c_void, dirent, mode_t, off_t};
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, Ordering::Relaxed};

/// The definition that this library hides.
macro_rules! next {
    ($name:literal as fn($($argument:ty),*) -> $result:ty) => {{
        static FOUND: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
        if FOUND.load(Relaxed).is_null() {
            FOUND.store(libc::dlsym(libc::RTLD_NEXT, $name.as_ptr()), Relaxed);
        }
        std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($argument),*) -> $result>(FOUND.load(Relaxed))
    }};
}

/// The same function under its large-file name.
macro_rules! twin {
    ($twin:ident = $name:ident($($argument:ident: $type:ty),*) -> $result:ty) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $twin($($argument: $type),*) -> $result {
            // SAFETY: the two have one contract.
            unsafe { $name($($argument),*) }
        }
    };
}

twin!(open = open_file(path: *const c_char, flags: c_int, mode: mode_t) -> c_int);
twin!(open64 = open_file(path: *const c_char, flags: c_int, mode: mode_t) -> c_int);
twin!(fopen = open_stream(path: *const c_char, mode: *const c_char) -> *mut FILE);
twin!(fopen64 = open_stream(path: *const c_char, mode: *const c_char) -> *mut FILE);
twin!(stat = file_status(path: *const c_char, status: *mut libc::stat) -> c_int);
twin!(stat64 = file_status(path: *const c_char, status: *mut libc::stat) -> c_int);
twin!(readdir = next_entry(directory: *mut DIR) -> *mut dirent);
twin!(readdir64 = next_entry(directory: *mut DIR) -> *mut dirent);
twin!(mmap = map(at: *mut c_void, size: usize, access: c_int, flags: c_int, fd: c_int, offset: off_t) -> *mut c_void);
twin!(mmap64 = map(at: *mut c_void, size: usize, access: c_int, flags: c_int, fd: c_int, offset: off_t) -> *mut c_void);

#[derive(Clone, Copy)]
pub enum Device {
    Kfd,
    Render { gpu: u8 },
}

/// By descriptor: 0 for an ordinary file, 1 for KFD, and 2 more than its GPU for a render node.
static DEVICES: [AtomicU8; 65536] = [const { AtomicU8::new(0) }; 65536];
/// A `vfork` child shares `DEVICES`, but closes its own descriptors.
static DEVICES_OWNER: AtomicU32 = AtomicU32::new(0);

pub fn device_of(fd: c_int) -> Option<Device> {
    match DEVICES.get(fd as usize)?.load(Relaxed) {
        0 => None,
        1 => Some(Device::Kfd),
        code => Some(Device::Render { gpu: code - 2 }),
    }
}

pub fn open_device(device: Device) -> c_int {
    // SAFETY: the path is a C string.
    let fd = unsafe { libc::openat(libc::AT_FDCWD, c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC) };
    if fd >= 0 {
        DEVICES[fd as usize].store(if let Device::Render { gpu } = device { gpu + 2 } else { 1 }, Relaxed);
        DEVICES_OWNER.store(std::process::id(), Relaxed);
    }
    fd
}

pub fn open_render_node(minor: u32) -> c_int {
    match minor.checked_sub(FIRST_RENDER_MINOR).filter(|&gpu| gpu < SETTINGS.gpus) {
        Some(gpu) => open_device(Device::Render { gpu: gpu as u8 }),
        None => fail(libc::ENOENT),
    }
}

fn fail(error: c_int) -> c_int {
    // SAFETY: every thread has an `errno`.
    unsafe { *libc::__errno_location() = error };
    -1
}

/// Empty for a path that cannot be one of ours.
unsafe fn text<'a>(path: *const c_char) -> &'a str {
    // SAFETY: a path that is not null is a C string.
    if path.is_null() { "" } else { unsafe { CStr::from_ptr(path) }.to_str().unwrap_or("") }
}

fn open_topology(path: &str) -> c_int {
    let Some(text) = topology::file_text(path) else { return fail(libc::ENOENT) };
    // SAFETY: the name is a C string, and the length is the text's own.
    unsafe {
        let fd = libc::memfd_create(c"topology".as_ptr(), libc::MFD_CLOEXEC);
        libc::pwrite(fd, text.as_ptr().cast(), text.len(), 0);
        fd
    }
}

unsafe fn open_file(path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
    // SAFETY: the caller keeps `open`'s contract.
    let name = unsafe { text(path) };
    if name == "/dev/kfd" {
        open_device(Device::Kfd)
    } else if let Some(minor) = name.strip_prefix("/dev/dri/renderD") {
        open_render_node(minor.parse().unwrap_or(0))
    } else if let Some(file) = topology::relative(name) {
        open_topology(file)
    } else {
        // SAFETY: as above.
        unsafe { next!(c"open" as fn(*const c_char, c_int, mode_t) -> c_int)(path, flags, mode) }
    }
}

unsafe fn open_stream(path: *const c_char, mode: *const c_char) -> *mut FILE {
    // SAFETY: the caller keeps `fopen`'s contract.
    unsafe {
        match topology::relative(text(path)).map(open_topology) {
            Some(-1) => null_mut(),
            Some(fd) => libc::fdopen(fd, mode),
            None => next!(c"fopen" as fn(*const c_char, *const c_char) -> *mut FILE)(path, mode),
        }
    }
}

/// rocprofiler-sdk and RCCL ask what kind of file a part of the topology is before they open it.
unsafe fn file_status(path: *const c_char, status: *mut libc::stat) -> c_int {
    // SAFETY: the caller keeps `stat`'s contract.
    unsafe {
        let file_of_that_kind = match topology::relative(text(path)) {
            None => path,
            Some(part) if topology::file_text(part).is_some() => c"/proc/version".as_ptr(),
            Some(part) if topology::is_folder(part) => c"/proc".as_ptr(),
            Some(_) => return fail(libc::ENOENT),
        };
        libc::fstatat(libc::AT_FDCWD, file_of_that_kind, status, 0)
    }
}

/// What `stat` is in libraries that were built for a glibc before 2.33.
#[unsafe(no_mangle)]
unsafe extern "C" fn __xstat(_version: c_int, path: *const c_char, status: *mut libc::stat) -> c_int {
    // SAFETY: the two have one contract.
    unsafe { file_status(path, status) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn close(fd: c_int) -> c_int {
    if device_of(fd).is_some() && DEVICES_OWNER.load(Relaxed) == std::process::id() {
        DEVICES[fd as usize].store(0, Relaxed);
    }
    // SAFETY: the caller keeps `close`'s contract.
    unsafe { next!(c"close" as fn(c_int) -> c_int)(fd) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // SAFETY: the caller passes the argument that belongs to the request.
    let outcome = unsafe {
        match device_of(fd) {
            None => return libc::syscall(libc::SYS_ioctl, fd, request, argument) as c_int,
            Some(Device::Kfd) => crate::kfd::ioctl(request as u8, argument),
            Some(Device::Render { .. }) => Err(libc::EINVAL),
        }
    };
    if SETTINGS.log {
        eprintln!("fake-gpu: ioctl {:#04x}: {outcome:?}", request as u8);
    }
    outcome.map_or_else(fail, |()| 0)
}

/// VRAM and registers become plain memory. It is writable even where the runtime asks for
/// `PROT_NONE`, because the emulated GPU shares the CPU's page tables.
unsafe fn map(
    at: *mut c_void,
    size: usize,
    access: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> *mut c_void {
    if matches!(device_of(fd), Some(Device::Kfd)) && offset as u64 == doorbell::MAP_OFFSET {
        // SAFETY: the caller keeps `mmap`'s contract.
        return unsafe { driver().doorbells.map_again(at, flags) };
    }
    let (access, flags, fd, offset) = if device_of(fd).is_some() && flags & libc::MAP_ANONYMOUS == 0 {
        let plain = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        (libc::PROT_READ | libc::PROT_WRITE, flags & libc::MAP_FIXED | plain, -1, 0)
    } else {
        (access, flags, fd, offset)
    };
    let [access, flags, fd] = [access, flags, fd].map(i64::from);
    // SAFETY: the caller keeps `mmap`'s contract. `dlsym` is avoided because allocators call this.
    unsafe { libc::syscall(libc::SYS_mmap, at, size, access, flags, fd, offset) as *mut c_void }
}

/// The runtime lists one directory, under a lock of its own, to count the nodes: the next node and its entry.
// SAFETY: a `dirent` is plain data.
static NODE_LISTING: Mutex<(u32, dirent)> = Mutex::new((0, unsafe { std::mem::zeroed() }));

fn node_directory() -> *mut DIR {
    (&raw const NODE_LISTING).cast_mut().cast()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opendir(path: *const c_char) -> *mut DIR {
    // SAFETY: the caller keeps `opendir`'s contract.
    unsafe {
        if topology::relative(text(path)) != Some("nodes") {
            return next!(c"opendir" as fn(*const c_char) -> *mut DIR)(path);
        }
    }
    NODE_LISTING.lock().unwrap().0 = 0;
    node_directory()
}

unsafe fn next_entry(directory: *mut DIR) -> *mut dirent {
    if directory != node_directory() {
        // SAFETY: the caller keeps `readdir`'s contract.
        return unsafe { next!(c"readdir" as fn(*mut DIR) -> *mut dirent)(directory) };
    }
    let (node, entry) = &mut *NODE_LISTING.lock().unwrap();
    if *node > SETTINGS.gpus {
        return null_mut();
    }
    entry.d_type = libc::DT_DIR;
    entry.d_name[0] = (b'0' + *node as u8) as c_char;
    *node += 1;
    entry
}

#[unsafe(no_mangle)]
unsafe extern "C" fn closedir(directory: *mut DIR) -> c_int {
    if directory == node_directory() {
        return 0;
    }
    // SAFETY: the caller keeps `closedir`'s contract.
    unsafe { next!(c"closedir" as fn(*mut DIR) -> c_int)(directory) }
}
