//! The HSA functions that the plugin calls itself.

use super::{Entries, SUCCESS, Status};
use crate::devices::Side;
use rocprof_rs_plugin_api::Result;
use rocprof_rs_plugin_api::anyhow::Context;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;

#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Agent(pub u64);

pub type Visitor = unsafe extern "C" fn(u64, *mut c_void) -> Status;
pub type SymbolVisitor = unsafe extern "C" fn(u64, u64, *mut c_void) -> Status;
pub type SignalHandler = unsafe extern "C" fn(i64, *mut c_void) -> bool;

macro_rules! functions {
    ($($name:ident: fn($($argument:ty),*) -> $result:ty,)*) => {
        pub struct Runtime {
            $(pub(super) $name: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl Runtime {
            pub(super) fn new(entries: &Entries) -> Result<Self> {
                Ok(Self {$(
                    $name: {
                        let name = concat!("hsa_", stringify!($name));
                        let address = entries.find(name).with_context(|| format!("it lacks {name}"))?.load(SeqCst);
                        // SAFETY: the list below gives each function its type from ROCr's headers.
                        unsafe { std::mem::transmute::<usize, unsafe extern "C" fn($($argument),*) -> $result>(address) }
                    },
                )*})
            }
        }
    };
}

functions! {
    iterate_agents: fn(Visitor, *mut c_void) -> Status,
    agent_get_info: fn(Agent, u32, *mut c_void) -> Status,
    system_get_major_extension_table: fn(u16, u16, usize, *mut c_void) -> Status,
    executable_get_symbol_by_name: fn(u64, *const c_char, *const Agent, *mut u64) -> Status,
    executable_iterate_symbols: fn(u64, SymbolVisitor, *mut c_void) -> Status,
    executable_symbol_get_info: fn(u64, u32, *mut c_void) -> Status,
    signal_create: fn(i64, u32, *const Agent, *mut u64) -> Status,
    signal_destroy: fn(u64) -> Status,
    signal_subtract_screlease: fn(u64, i64) -> (),
    amd_signal_async_handler: fn(u64, u32, i64, SignalHandler, *mut c_void) -> Status,
    amd_profiling_async_copy_enable: fn(bool) -> Status,
    amd_profiling_get_async_copy_time: fn(u64, *mut [u64; 2]) -> Status,
    amd_pointer_info: fn(u64, *mut PointerInfo, *mut c_void, *mut c_void, *mut c_void) -> Status,
}

#[repr(C)]
#[derive(Default)]
pub struct PointerInfo {
    size: u32,
    memory_type: u32,
    addresses_size_and_user_data: [u64; 4],
    owner: Agent,
}

impl Runtime {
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

    /// Whose memory lies at `address`. Pageable memory is unknown, as are some virtual-memory mappings.
    pub fn side_of(&self, address: u64) -> Side {
        const UNKNOWN: u32 = 0;
        const PINNED: u32 = 2;
        let mut info = PointerInfo { size: size_of::<PointerInfo>() as u32, ..Default::default() };
        // SAFETY: ROCr fills no more than `size` bytes, and does not follow the address.
        let status =
            unsafe { (self.amd_pointer_info)(address, &mut info, null_mut(), null_mut(), null_mut()) };
        match info.memory_type {
            _ if status != SUCCESS => Side::Unknown,
            UNKNOWN => Side::Unknown,
            PINNED => Side::HOST,
            _ => Side::of(info.owner),
        }
    }
}
