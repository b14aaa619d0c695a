//! The program's copy of HIP.
//!
//! Each API call overwrites its thread's last error on HIP 6. So the plugin makes them only on entry to a call of
//! the program's that is about to overwrite it anyway.

use super::callback::Callback;
use crate::runtime::libraries::{function, open_loaded};
use rocprof_rs_plugin_api::Result;
use rocprof_rs_plugin_api::anyhow::Context;
use std::ffi::{CStr, c_char, c_int};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

/// A stream, graph, module or the like.
pub type Handle = u64;
pub const NULL_STREAM: Handle = 0;
/// Another name of the null stream.
pub const LEGACY_STREAM: Handle = 1;
pub const PER_THREAD_STREAM: Handle = 2;

type KernelName = unsafe extern "C" fn(Handle, Handle) -> *const c_char;

macro_rules! functions {
    ($($field:ident = $name:literal: fn($($argument:ty),*) -> $result:ty,)*) => {
        pub struct Library {
            $($field: unsafe extern "C" fn($($argument),*) -> $result,)*
            /// Of a kernel's handle, and of its host function.
            kernel_names: [Option<KernelName>; 2],
            take_last_result: Option<unsafe extern "C" fn() -> c_int>,
            pub path: PathBuf,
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
                    // SAFETY: that is the type of the second, and the first ignores a surplus argument.
                    kernel_names: ["hipKernelNameRef", "hipKernelNameRefByPtr"].map(|name| unsafe { function(&library, name) }),
                    // SAFETY: that is its type.
                    take_last_result: unsafe { function(&library, "hipExtGetLastError") },
                    path: path.to_owned(),
                })
            }
        }
    };
}

functions! {
    register = "hipRegisterTracerCallback": fn(Option<Callback>) -> (),
    api_name = "hipApiName": fn(u32) -> *const c_char,
    stream_device = "hipGetStreamDeviceId": fn(Handle) -> c_int,
    version = "hipRuntimeGetVersion": fn(*mut c_int) -> c_int,
    peek_at_error = "hipPeekAtLastError": fn() -> c_int,
    device_count = "hipGetDeviceCount": fn(*mut c_int) -> c_int,
    bus_id = "hipDeviceGetPCIBusId": fn(*mut u8, c_int, c_int) -> c_int,
    uuid = "hipDeviceGetUuid": fn(*mut [u8; 16], c_int) -> c_int,
    graph_nodes = "hipGraphGetNodes": fn(Handle, *mut Handle, *mut usize) -> c_int,
    node_type = "hipGraphNodeGetType": fn(Handle, *mut c_int) -> c_int,
}

impl Library {
    pub fn register(&self, callback: Option<Callback>) {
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

    /// Major, minor and patch.
    pub fn version(&self) -> [c_int; 3] {
        let mut version = 0;
        // SAFETY: the output is valid.
        unsafe { (self.version)(&mut version) };
        split_version(version)
    }

    /// Whether the call that is about to return has failed. HIP does not pass its result, so this asks for the
    /// thread's last error, and leaves all that the program can ask as it was.
    pub fn has_failed(&self, major_version: c_int) -> bool {
        // SAFETY: neither takes arguments.
        unsafe {
            match self.take_last_result.filter(|_| major_version >= 7) {
                // From HIP 7 on an error stays until it is fetched, and the last call's result is kept apart.
                // Taking a failure resets that result, and peeking sets it to the same error again.
                Some(take_last_result) => take_last_result() != 0 && (self.peek_at_error)() != 0,
                None => (self.peek_at_error)() != 0,
            }
        }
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

    /// Whether a replay of the graph must submit a kernel.
    ///
    /// # Safety
    /// `graph` must be fit to pass to HIP.
    pub unsafe fn has_kernel_node(&self, graph: Handle) -> bool {
        const KERNEL: c_int = 0;
        let (mut count, mut node_type) = (0, -1);
        // SAFETY: the caller's promise; and the list has room for `count` nodes.
        unsafe {
            if (self.graph_nodes)(graph, null_mut(), &mut count) != 0 || count == 0 {
                return false;
            }
            let mut nodes = vec![0; count];
            (self.graph_nodes)(graph, nodes.as_mut_ptr(), &mut count);
            nodes.iter().any(|&node| (self.node_type)(node, &mut node_type) == 0 && node_type == KERNEL)
        }
    }

    /// The symbol of a kernel that has been launched by its handle, or else by its host function.
    ///
    /// # Safety
    /// HIP must have accepted the launch.
    pub unsafe fn kernel_name(&self, handle: Handle, host_function: u64) -> Option<&CStr> {
        let mut ways = [handle, host_function].into_iter().zip(self.kernel_names);
        let (kernel, name_of) = ways.find(|&(kernel, _)| kernel != 0)?;
        // SAFETY: the caller's promise. The name lives as long as the kernel.
        unsafe {
            Some(name_of?(kernel, NULL_STREAM))
                .filter(|name| !name.is_null())
                .map(|name| CStr::from_ptr(name))
        }
    }
}

pub fn split_version(version: c_int) -> [c_int; 3] {
    [version / 10_000_000, version / 100_000 % 100, version % 100_000]
}
