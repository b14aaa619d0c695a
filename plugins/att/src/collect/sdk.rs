//! The part of rocprofiler-sdk's C interface that collection uses. Names drop the `rocprofiler_` prefix.
//!
//! Handles, and the union of user data, are passed as the 64-bit integers that they wrap.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use libloading::os::unix::Library;

use super::gpu::Gpu;

pub const SONAMES: [&str; 2] = ["librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0"];

pub const AGENT_INFO_VERSION_0: u32 = 1;
pub const AGENT_TYPE_GPU: u32 = 2;
pub const CALLBACK_TRACING_CODE_OBJECT: u32 = 10;
pub const CALLBACK_PHASE_LOAD: u32 = 1;
pub const CODE_OBJECT_LOAD: i32 = 1;
pub const CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER: i32 = 2;
pub const CODE_OBJECT_STORAGE_TYPE_MEMORY: u32 = 2;
pub const THREAD_TRACE_CONTROL_NONE: u32 = 0;
pub const THREAD_TRACE_CONTROL_START_AND_STOP: u32 = 3;
pub const PARAMETER_TARGET_CU: u32 = 0;
pub const PARAMETER_SHADER_ENGINE_MASK: u32 = 1;
pub const PARAMETER_BUFFER_SIZE: u32 = 2;
pub const PARAMETER_SIMD_SELECT: u32 = 3;
pub const PARAMETER_SERIALIZE_ALL: u32 = 6;
/// The GPU's buffer, or the CPU's, was full.
pub const SHADER_DATA_FLAGS_BUFFER_FULL: u32 = 2 | 4;

/// 10000 x major + 100 x minor + patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(pub u32);

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}.{}", self.0 / 10000, self.0 / 100 % 100, self.0 % 100)
    }
}

/// The arguments of the data callback, which changed twice under the same function names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataAbi {
    Plain,
    WithFlags,
    Bundled,
}

impl Version {
    pub fn data_abi(self) -> Result<DataAbi> {
        Ok(match self.0 {
            ..10000 => {
                bail!("rocprofiler-sdk {self} has no thread trace, which needs 1.0 (ROCm 7.0) or newer")
            }
            10000..10200 => DataAbi::Plain,
            10200..=10302 => DataAbi::WithFlags,
            10305..10600 => DataAbi::Bundled,
            _ => bail!(
                "rocprofiler-sdk {self} passes thread traces in a way that this release does not know \
                 (it knows 1.0 to 1.3.2 and 1.3.5 to 1.5); collect with `rocprofv3 --att`, \
                 then use `rocprof-rs import att`"
            ),
        })
    }
}

#[repr(C)]
pub struct ClientId {
    pub size: usize,
    pub name: *const c_char,
}

#[repr(C)]
pub struct ToolConfigureResult {
    pub size: usize,
    pub initialize: extern "C" fn(usize, usize) -> c_int,
    pub finalize: extern "C" fn(usize),
    pub tool_data: usize,
}

/// The first fields of `agent_v0_t`.
#[repr(C)]
pub struct Agent {
    pub size: u64,
    pub id: u64,
    pub kind: u32,
    counts_of_other_parts: [u32; 15],
    pub shader_engines: u32,
    counts_within_an_engine: [u32; 4],
    pub target: u32,
}

#[repr(C)]
pub struct CallbackRecord {
    pub context: u64,
    pub thread: u64,
    pub correlation: [u64; 3],
    pub kind: u32,
    pub operation: i32,
    pub phase: u32,
    pub payload: *const c_void,
}

#[repr(C)]
pub struct CodeObjectLoad {
    pub size: u64,
    pub id: u64,
    pub agent: u64,
    pub hsa_agent: u64,
    pub uri: *const c_char,
    pub load_base: u64,
    pub load_size: u64,
    pub load_delta: u64,
    pub storage_type: u32,
    pub memory_base: *const u8,
    pub memory_size: usize,
}

/// The first fields of the record of a kernel symbol.
#[repr(C)]
pub struct KernelSymbol {
    pub size: u64,
    pub kernel_id: u64,
    pub code_object_id: u64,
    pub name: *const c_char,
}

#[repr(C)]
pub struct AsyncCorrelationId {
    pub internal: u64,
    pub external: u64,
}

#[repr(C)]
pub struct Parameter {
    pub kind: u32,
    pub value: u64,
    pub simd_mask: u64,
}

/// It is passed on the stack, so the fields that later versions append do no harm.
#[repr(C)]
pub struct ShaderData {
    pub size: u64,
    pub data: *const u8,
    pub data_size: usize,
    pub shader_engine: i64,
    pub chunk_index: u64,
    pub read_offset: usize,
    pub agent: u64,
    pub flags: u32,
}

// What the compiler gives for AMD's headers.
const _: () = {
    use std::mem::offset_of;
    assert!(size_of::<ToolConfigureResult>() == 32 && offset_of!(Agent, kind) == 16);
    assert!(offset_of!(Agent, shader_engines) == 80 && offset_of!(Agent, target) == 100);
    assert!(size_of::<CallbackRecord>() == 64 && offset_of!(CallbackRecord, phase) == 48);
    assert!(size_of::<CodeObjectLoad>() == 88 && offset_of!(CodeObjectLoad, memory_base) == 72);
    assert!(size_of::<Parameter>() == 24 && offset_of!(Parameter, value) == 8);
    assert!(size_of::<ShaderData>() == 64 && offset_of!(ShaderData, flags) == 56);
};

type Status = u32;
type AgentsCallback = unsafe extern "C" fn(u32, *const *const Agent, usize, *mut c_void) -> Status;
type TracingCallback = unsafe extern "C" fn(CallbackRecord, *mut u64, *mut c_void);
type DispatchCallback =
    unsafe extern "C" fn(u64, u64, AsyncCorrelationId, u64, u64, *mut c_void, *mut u64) -> u32;

pub struct Sdk(Library);

/// Calls a function of the SDK, whose parameters must have the types of the arguments.
macro_rules! call {
    ($sdk:expr, $name:literal ($($argument:expr => $type:ty),*)) => {{
        let name = concat!("rocprofiler_", $name);
        // SAFETY: each use gives the parameter types of the SDK's header, and pointers that outlive the call.
        let status = unsafe { $sdk.0.get::<unsafe extern "C" fn($($type),*) -> Status>(name.as_bytes())?($($argument),*) };
        $sdk.check(name, status)
    }};
}

impl Sdk {
    pub fn open(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: the SDK's initialisers have no preconditions, and it is never unloaded.
        unsafe { Library::open(Some(path), libc::RTLD_LAZY | libc::RTLD_NODELETE) }.map(Self)
    }

    /// The copy that the program's runtime has loaded. A second copy would hang it.
    pub fn loaded() -> Self {
        // SAFETY: this loads nothing.
        let library = unsafe { Library::open(Some(SONAMES[0]), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        Self(library.unwrap_or_else(|_| Library::this()))
    }

    /// The file that the dynamic loader found.
    pub fn file(&self) -> Result<PathBuf> {
        // SAFETY: the symbol is only used for its address, and `dladdr` names a library that stays loaded.
        let name = unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            let address = self.0.get::<*const c_void>(b"rocprofiler_get_version")?;
            ensure!(libc::dladdr(*address, &mut info) != 0, "rocprofiler-sdk has no file");
            CStr::from_ptr(info.dli_fname)
        };
        Ok(std::path::absolute(OsStr::from_bytes(name.to_bytes()))?)
    }

    fn check(&self, function: &str, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: this is the function's type, and it returns a static string or null.
        let text = unsafe {
            let describe =
                self.0.get::<unsafe extern "C" fn(Status) -> *const c_char>(b"rocprofiler_get_status_string");
            describe.ok().and_then(|describe| describe(status).as_ref()).map(|text| CStr::from_ptr(text))
        };
        bail!("{function} failed with status {status}: {}", text.unwrap_or_default().to_string_lossy())
    }

    pub fn version(&self) -> Result<Version> {
        let (mut major, mut minor, mut patch) = (0, 0, 0);
        call!(self, "get_version"(&mut major => &mut u32, &mut minor => &mut u32, &mut patch => &mut u32))?;
        Ok(Version(major * 10000 + minor * 100 + patch))
    }

    pub fn create_context(&self) -> Result<u64> {
        let mut context = 0;
        call!(self, "create_context"(&mut context => &mut u64))?;
        Ok(context)
    }

    pub fn start_context(&self, context: u64) -> Result<()> {
        call!(self, "start_context"(context => u64))
    }

    pub fn gpus(&self) -> Result<Vec<Gpu>> {
        unsafe extern "C" fn collect(
            _: u32,
            agents: *const *const Agent,
            count: usize,
            gpus: *mut c_void,
        ) -> Status {
            for index in 0..count {
                // SAFETY: the SDK passes `count` agents, and the vector that it was given.
                let (agent, gpus) = unsafe { (&**agents.add(index), &mut *gpus.cast::<Vec<Gpu>>()) };
                let gpu = Gpu { agent: agent.id, shader_engines: agent.shader_engines, target: agent.target };
                gpus.extend((agent.kind == AGENT_TYPE_GPU).then_some(gpu));
            }
            0
        }
        let mut gpus = Vec::<Gpu>::new();
        call!(self, "query_available_agents"(
            AGENT_INFO_VERSION_0 => u32, collect => AgentsCallback, size_of::<Agent>() => usize, &mut gpus => &mut Vec<Gpu>
        ))?;
        Ok(gpus)
    }

    pub fn trace_code_objects(&self, context: u64, callback: TracingCallback) -> Result<()> {
        call!(self, "configure_callback_tracing_service"(
            context => u64, CALLBACK_TRACING_CODE_OBJECT => u32, 0 => usize, 0 => usize, callback => TracingCallback, 0 => usize
        ))
    }

    /// `on_data` has to be a function of the SDK's [`DataAbi`].
    pub fn trace_dispatches(
        &self,
        context: u64,
        agent: u64,
        parameters: &mut [Parameter],
        on_dispatch: DispatchCallback,
        on_data: *const (),
    ) -> Result<()> {
        call!(self, "configure_dispatch_thread_trace_service"(
            context => u64, agent => u64, parameters.as_mut_ptr() => *mut Parameter, parameters.len() => usize,
            on_dispatch => DispatchCallback, on_data => *const (), 0 => usize
        ))
        .with_context(|| format!("cannot trace agent {agent}"))
    }
}
