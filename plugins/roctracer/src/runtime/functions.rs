//! The HSA functions that the plugin calls itself.

use super::Signal;
use super::table::{self, SUCCESS, Status};
use rocprof_rs_plugin_api::Result;
use rocprof_rs_plugin_api::anyhow::Context;
use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, SeqCst};

#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Agent(pub u64);

/// The address of an `hsa_queue_t`.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq)]
pub struct QueueHandle(pub u64);

pub type Visitor = unsafe extern "C" fn(u64, *mut c_void) -> Status;
pub type SymbolVisitor = unsafe extern "C" fn(u64, u64, *mut c_void) -> Status;

macro_rules! functions {
    ($($name:ident: fn($($argument:ty),*) -> $result:ty,)*) => {
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> $result,)*
            /// From ROCm 6.2 on.
            pub amd_queue_get_info: Option<QueueInfo>,
        }

        impl Functions {
            fn from_table() -> Result<Self> {
                let address = |name| table::entry(name).map(table::Entry::get);
                Ok(Self {$(
                    $name: {
                        let name = concat!("hsa_", stringify!($name));
                        let address = address(name).with_context(|| format!("it lacks {name}"))?;
                        // SAFETY: the list below gives each function its type from ROCr's headers.
                        unsafe { std::mem::transmute::<usize, unsafe extern "C" fn($($argument),*) -> $result>(address) }
                    },
                )*
                    amd_queue_get_info: address("hsa_amd_queue_get_info")
                        // SAFETY: that is its type.
                        .map(|address| unsafe { std::mem::transmute::<usize, QueueInfo>(address) }),
                })
            }
        }
    };
}

type QueueInfo = unsafe extern "C" fn(QueueHandle, u32, *mut Agent) -> Status;

functions! {
    system_get_info: fn(u32, *mut c_void) -> Status,
    system_get_major_extension_table: fn(u16, u16, usize, *mut c_void) -> Status,
    iterate_agents: fn(Visitor, *mut c_void) -> Status,
    agent_get_info: fn(Agent, u32, *mut c_void) -> Status,
    executable_iterate_symbols: fn(u64, SymbolVisitor, *mut c_void) -> Status,
    executable_symbol_get_info: fn(u64, u32, *mut c_void) -> Status,
    queue_load_read_index_scacquire: fn(QueueHandle) -> u64,
    queue_load_write_index_scacquire: fn(QueueHandle) -> u64,
    queue_store_write_index_screlease: fn(QueueHandle, u64) -> (),
    queue_add_write_index_scacq_screl: fn(QueueHandle, u64) -> u64,
    queue_cas_write_index_scacq_screl: fn(QueueHandle, u64, u64) -> u64,
    signal_store_screlease: fn(Signal, i64) -> (),
    signal_silent_store_relaxed: fn(Signal, i64) -> (),
    signal_destroy: fn(Signal) -> Status,
    amd_signal_create: fn(i64, u32, *const Agent, u64, *mut Signal) -> Status,
    amd_profiling_set_profiler_enabled: fn(QueueHandle, i32) -> Status,
    amd_profiling_async_copy_enable: fn(bool) -> Status,
    amd_profiling_get_dispatch_time: fn(Agent, Signal, *mut [u64; 2]) -> Status,
    amd_profiling_get_async_copy_time: fn(Signal, *mut [u64; 2]) -> Status,
    amd_pointer_info: fn(u64, *mut PointerInfo, *mut c_void, *mut c_void, *mut c_void) -> Status,
}

static SNAPSHOT: AtomicPtr<Functions> = AtomicPtr::new(null_mut());

/// The functions as they were at the last [`snapshot`]: those of ROCr, or of any tool between it and us.
#[inline]
pub fn hsa() -> Option<&'static Functions> {
    // SAFETY: it is null, or a box that is never freed.
    unsafe { SNAPSHOT.load(Acquire).as_ref() }
}

/// Takes the functions that the table has now. Hooks that are installed later can call on through them.
pub fn snapshot() -> Result<&'static Functions> {
    let functions = Box::leak(Box::new(Functions::from_table()?));
    SNAPSHOT.store(functions, SeqCst);
    Ok(functions)
}

#[repr(C)]
#[derive(Default)]
pub struct PointerInfo {
    size: u32,
    memory_type: u32,
    addresses_size_and_user_data: [u64; 4],
    owner: Agent,
}

impl Functions {
    pub fn agents(&self) -> Vec<Agent> {
        unsafe extern "C" fn add(agent: u64, agents: *mut c_void) -> Status {
            // SAFETY: this is the list from below.
            unsafe { (*agents.cast::<Vec<Agent>>()).push(Agent(agent)) };
            SUCCESS
        }
        let mut agents = Vec::new();
        // SAFETY: the list outlives the call.
        unsafe { (self.iterate_agents)(add, (&raw mut agents).cast()) };
        agents
    }

    /// `T` is a number or an array of numbers, of at most 64 bytes as every attribute is.
    pub fn agent_info<T: Copy>(&self, agent: Agent, attribute: u32) -> Option<T> {
        let mut value = [0u64; 16];
        const { assert!(size_of::<T>() <= 128) };
        // SAFETY: there is room for any attribute, and any bits are a number.
        unsafe {
            let status = (self.agent_get_info)(agent, attribute, value.as_mut_ptr().cast());
            (status == SUCCESS).then(|| value.as_ptr().cast::<T>().read())
        }
    }

    pub fn agent_text(&self, agent: Agent, attribute: u32) -> String {
        let bytes = self.agent_info::<[u8; 65]>(agent, attribute).unwrap_or([0; 65]);
        CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().trim().to_owned()
    }

    /// The version of ROCr, such as `1.14`.
    pub fn version(&self) -> String {
        let [major, minor] = [0, 1].map(|attribute| {
            let mut number = 0u16;
            // SAFETY: both attributes have 16 bits.
            unsafe { (self.system_get_info)(attribute, (&raw mut number).cast()) };
            number
        });
        format!("{major}.{minor}")
    }

    /// Pageable memory is unknown, as are some virtual-memory mappings.
    fn pointer_info(&self, address: u64) -> Option<PointerInfo> {
        const UNKNOWN: u32 = 0;
        let mut info = PointerInfo { size: size_of::<PointerInfo>() as u32, ..Default::default() };
        // SAFETY: ROCr fills no more than `size` bytes, and does not follow the address.
        let status =
            unsafe { (self.amd_pointer_info)(address, &mut info, null_mut(), null_mut(), null_mut()) };
        (status == SUCCESS && info.memory_type != UNKNOWN).then_some(info)
    }

    /// Whose memory lies at `address`; the default agent's if it is the host's and pinned.
    pub fn owner_of(&self, address: u64) -> Option<Agent> {
        const PINNED: u32 = 2;
        self.pointer_info(address)
            .map(|info| if info.memory_type == PINNED { Agent::default() } else { info.owner })
    }
}
