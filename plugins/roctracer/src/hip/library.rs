//! The program's copy of HIP.
//!
//! Each API call overwrites its thread's last error on HIP 6. So the plugin makes them only on its own
//! thread, or on entry to a call of the program's that is about to overwrite it anyway.

use super::callback::Callback;
use crate::libraries::{function, open_loaded};
use rocprof_rs_plugin_api::Result;
use rocprof_rs_plugin_api::anyhow::Context;
use std::ffi::{CStr, CString, c_char, c_int};
use std::path::Path;
use std::ptr::null_mut;

/// A stream, graph, module or the like.
pub type Handle = u64;
pub const NULL_STREAM: Handle = 0;
/// Another name of the null stream. A query under this name does not make it wait for other streams.
pub const LEGACY_STREAM: Handle = 1;
pub const PER_THREAD_STREAM: Handle = 2;

/// What a nudge found.
#[derive(Clone, Copy, PartialEq)]
pub enum Found {
    Running,
    /// Its work is done, so its records are on their way.
    Done,
    /// It cannot be asked: it is being captured, destroyed, or belongs to one thread.
    OutOfReach,
}

type Demangle = unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;

macro_rules! functions {
    ($($field:ident = $name:literal: fn($($argument:ty),*) -> $result:ty,)*) => {
        pub struct Library {
            $($field: unsafe extern "C" fn($($argument),*) -> $result,)*
            demangle: Option<Demangle>,
        }

        impl Library {
            /// The library at `path`, which then stays loaded for good.
            pub fn open(path: &Path) -> Result<Self> {
                let library = open_loaded(path).context("it has been unloaded")?;
                let library = std::mem::ManuallyDrop::new(library);
                Ok(Self {$(
                    // SAFETY: the list below gives each function its type from HIP's headers.
                    $field: unsafe { function(&library, $name) }.context(concat!("it lacks ", $name))?,
                )*
                    // SAFETY: that is its type in the C++ ABI.
                    demangle: unsafe { function(&library, "__cxa_demangle") },
                })
            }
        }
    };
}

functions! {
    register = "hipRegisterTracerCallback": fn(Callback) -> (),
    api_name = "hipApiName": fn(u32) -> *const c_char,
    stream_device = "hipGetStreamDeviceId": fn(Handle) -> c_int,
    version = "hipRuntimeGetVersion": fn(*mut c_int) -> c_int,
    peek_at_error = "hipPeekAtLastError": fn() -> c_int,
    device_count = "hipGetDeviceCount": fn(*mut c_int) -> c_int,
    set_device = "hipSetDevice": fn(c_int) -> c_int,
    bus_id = "hipDeviceGetPCIBusId": fn(*mut u8, c_int, c_int) -> c_int,
    uuid = "hipDeviceGetUuid": fn(*mut [u8; 16], c_int) -> c_int,
    synchronize = "hipDeviceSynchronize": fn() -> c_int,
    query = "hipStreamQuery": fn(Handle) -> c_int,
    stream_flags = "hipStreamGetFlags": fn(Handle, *mut u32) -> c_int,
    synchronize_stream = "hipStreamSynchronize": fn(Handle) -> c_int,
    call_host = "hipLaunchHostFunc": fn(Handle, extern "C" fn(u64), u64) -> c_int,
    is_capturing = "hipStreamIsCapturing": fn(Handle, *mut c_int) -> c_int,
    exchange_capture_mode = "hipThreadExchangeStreamCaptureMode": fn(*mut c_int) -> c_int,
    graph_nodes = "hipGraphGetNodes": fn(Handle, *mut Handle, *mut usize) -> c_int,
    node_type = "hipGraphNodeGetType": fn(Handle, *mut c_int) -> c_int,
}

impl Library {
    pub fn register(&self, callback: Callback) {
        // SAFETY: it only stores the pointer.
        unsafe { (self.register)(callback) }
    }

    pub fn address_of_register(&self) -> u64 {
        self.register as usize as u64
    }

    pub fn api_name(&self, id: u32) -> Option<&'static str> {
        // SAFETY: any id gives a static string.
        unsafe { CStr::from_ptr((self.api_name)(id)) }.to_str().ok().filter(|&name| name != "unknown")
    }

    /// This is no API call, so any thread may ask at any time.
    pub fn current_device(&self) -> c_int {
        // SAFETY: the null stream is always valid.
        unsafe { (self.stream_device)(NULL_STREAM) }
    }

    /// Major and minor.
    pub fn version(&self) -> (c_int, c_int) {
        let mut version = 0;
        // SAFETY: the output is valid.
        unsafe { (self.version)(&mut version) };
        (version / 10_000_000, version / 100_000 % 100)
    }

    /// It leaves the error as it is, so any thread may ask.
    pub fn has_error(&self) -> bool {
        // SAFETY: it takes no arguments.
        unsafe { (self.peek_at_error)() != 0 }
    }

    pub fn device_count(&self) -> c_int {
        let mut count = 0;
        // SAFETY: the output is valid.
        unsafe { (self.device_count)(&mut count) };
        count
    }

    /// A device's PCI address and the hexadecimal digits of its UUID.
    pub fn identity(&self, device: c_int) -> (String, String) {
        let (mut bus_id, mut uuid) = ([0; 32], [0; 16]);
        // SAFETY: both outputs have room enough.
        unsafe {
            (self.bus_id)(bus_id.as_mut_ptr(), 31, device);
            (self.uuid)(&mut uuid, device);
        }
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned();
        (text(&bus_id), text(&uuid))
    }

    pub fn set_device(&self, device: c_int) {
        // SAFETY: it takes no pointers.
        unsafe { (self.set_device)(device) };
    }

    pub fn synchronize(&self) {
        // SAFETY: it takes no pointers.
        unsafe { (self.synchronize)() };
    }

    /// Keeps this thread's calls from invalidating other threads' graph captures.
    pub fn relax_capture_mode(&self) {
        const RELAXED: c_int = 2;
        // SAFETY: the argument is valid.
        unsafe { (self.exchange_capture_mode)(&mut { RELAXED }) };
    }

    /// Makes HIP deliver the stream's records once its work is done.
    ///
    /// # Safety
    /// The stream must not be destroyed before this returns: newer HIPs do not check.
    pub unsafe fn nudge(&self, stream: Handle) -> Found {
        const NOT_READY: c_int = 600;
        if stream == LEGACY_STREAM && self.version() < (6, 3) {
            return Found::OutOfReach;
        }
        let mut is_capturing = 0;
        // SAFETY: the caller's promise.
        match unsafe {
            ((self.is_capturing)(stream, &mut is_capturing) == 0 && is_capturing == 0)
                .then(|| (self.query)(stream))
        } {
            Some(0) => Found::Done,
            Some(NOT_READY) => Found::Running,
            _ => Found::OutOfReach,
        }
    }

    /// For a stream that is done, makes HIP deliver what a query does not: HIP 7 holds on to a batch that ends
    /// in a blocking copy. The null stream then waits for all blocking streams, and their next work for it.
    ///
    /// # Safety
    /// As for [`nudge`](Self::nudge).
    pub unsafe fn synchronize_stream(&self, stream: Handle) {
        // SAFETY: the caller's promise.
        unsafe { (self.synchronize_stream)(stream) };
    }

    /// The same for the null stream and all that it waits for, without waiting here.
    pub fn close_null_streams_batch(&self) {
        extern "C" fn nothing(_: u64) {}
        // SAFETY: the null stream is always valid.
        unsafe { (self.call_host)(NULL_STREAM, nothing, 0) };
    }

    /// Whether work on the null stream would have to wait for this one.
    ///
    /// # Safety
    /// As for [`nudge`](Self::nudge).
    pub unsafe fn holds_up_null_stream(&self, stream: Handle) -> bool {
        const NON_BLOCKING: u32 = 1;
        let mut flags = 0;
        // SAFETY: the caller's promise.
        unsafe {
            (self.stream_flags)(stream, &mut flags) == 0
                && flags & NON_BLOCKING == 0
                && self.nudge(stream) != Found::Done
        }
    }

    /// The kernel and memset nodes of a graph: those that always give a device record.
    ///
    /// # Safety
    /// `graph` must be fit to pass to HIP.
    pub unsafe fn count_recorded_nodes(&self, graph: Handle) -> u32 {
        const KERNEL: c_int = 0;
        const MEMSET: c_int = 2;
        let (mut count, mut node_type) = (0, -1);
        // SAFETY: the caller's promise; and the list has room for `count` nodes.
        unsafe {
            if (self.graph_nodes)(graph, null_mut(), &mut count) != 0 || count == 0 {
                return 0;
            }
            let mut nodes = vec![0; count];
            (self.graph_nodes)(graph, nodes.as_mut_ptr(), &mut count);
            nodes.retain(|&node| {
                (self.node_type)(node, &mut node_type) == 0 && matches!(node_type, KERNEL | MEMSET)
            });
            nodes.len() as u32
        }
    }

    /// With the C++ library that HIP itself uses, so that the spelling is the same.
    pub fn demangle(&self, symbol: &[u8]) -> Option<Vec<u8>> {
        let symbol = CString::new(symbol).ok().filter(|_| symbol.starts_with(b"_Z"))?;
        // SAFETY: the result is null, or a string from `malloc`.
        unsafe {
            let text = self.demangle?(symbol.as_ptr(), null_mut(), null_mut(), null_mut());
            let copy = (!text.is_null()).then(|| CStr::from_ptr(text).to_bytes().to_vec());
            libc::free(text.cast());
            copy
        }
    }
}
