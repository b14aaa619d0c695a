//! Times a program's reads and writes. The manifest has this library preloaded, so the functions that it
//! exports take the place of libc's.

use libc::{c_int, c_void, off_t, size_t, ssize_t};
use rocprof_rs_plugin_api::{self as api, Component, Field, Key, Kind, Operation, Registered, Result};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

#[derive(serde::Deserialize)]
struct Options {
    smallest: usize,
}

struct FileIo {
    options: Options,
    descriptor: Key,
    read: Operation,
    write: Operation,
    pread: Operation,
    pwrite: Operation,
}

impl Component for FileIo {
    const NAME: &str = "file-io";

    fn setup() -> Result<Self> {
        let [read, write, pread, pwrite] =
            ["read", "write", "pread", "pwrite"].map(|name| Operation::new("file_io", name, Kind::CALL));
        Ok(Self { options: api::options()?, descriptor: Key::new("fd"), read, write, pread, pwrite })
    }
}

/// Makes the call in every case, and records it if the plugin is at work. Emitting leaves `errno` alone.
fn timed(pick: fn(&FileIo) -> Operation, fd: c_int, size: size_t, call: impl FnOnce() -> ssize_t) -> ssize_t {
    let entered = FileIo::with(|io| {
        let operation = Some(pick(io)).filter(|_| size >= io.options.smallest)?;
        operation.enter(&[Field::new(io.descriptor, fd)]);
        Some(operation)
    });
    let result = call();
    if let Some(operation) = entered.flatten() {
        operation.leave(&[Field::new(Key::BYTES, result.max(0) as u64)]);
    }
    result
}

macro_rules! interpose {
    ($($symbol:ident as $operation:ident($buffer:ty $(, $offset:ident)?);)*) => {$(
        /// # Safety
        /// As for libc's function of this name.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $symbol(fd: c_int, buffer: $buffer, size: size_t $(, $offset: off_t)?) -> ssize_t {
            type Function = unsafe extern "C" fn(c_int, $buffer, size_t $(, $offset: off_t)?) -> ssize_t;
            // Not a `OnceLock`, on which a signal handler could wait for the thread that it interrupted.
            static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
            // SAFETY: the name ends in a null, libc defines it with this type, and the caller vouches for
            // the arguments.
            unsafe {
                if NEXT.load(Relaxed).is_null() {
                    let name = concat!(stringify!($symbol), "\0");
                    NEXT.store(libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()), Relaxed);
                }
                let next = std::mem::transmute::<*mut c_void, Function>(NEXT.load(Relaxed));
                timed(|io| io.$operation, fd, size, || next(fd, buffer, size $(, $offset)?))
            }
        }
    )*};
}

interpose! {
    read as read(*mut c_void);
    write as write(*const c_void);
    pread as pread(*mut c_void, offset);
    pread64 as pread(*mut c_void, offset);
    pwrite as pwrite(*const c_void, offset);
    pwrite64 as pwrite(*const c_void, offset);
}

api::export_plugin!("plugin.toml", component: FileIo);

#[test]
fn large_writes_are_timed() -> Result<()> {
    let host = api::testing::TestHost::new(api::testing::json!({ "smallest": 4096 }))?;
    host.start()?;
    std::fs::write("/dev/null", [0; 10])?;
    std::fs::write("/dev/null", [0; 5000])?;
    let events = host.finish()?;
    assert_eq!(events.len(), 1);
    assert_eq!((events[0].name.as_str(), &events[0].fields["bytes"]), ("write", &5000.into()));
    Ok(())
}
