//! The raw records that the two samplers leave for the resolver.

use crate::binary::Identity;
use rocprof_rs_plugin_api::{write_disposable_raw, write_raw};
use serde::{Deserialize, Serialize};

/// Room for any record without its tail.
const LARGEST_HEAD: usize = 192;

/// One level of an unwound stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Place {
    /// An instruction, by its address in the binary's own headers.
    Binary { id: u32, address: u64 },
    /// An instruction that lies in no file.
    Generated { pid: u32, address: u64 },
    /// The innermost level of a thread that was in the kernel.
    Kernel,
    /// The outermost level of a stack that could not be unwound to its end.
    Truncated,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub bp: u64,
}

/// A thread's name as the kernel keeps it, padded with zeros.
pub type ThreadName = [u8; 16];

/// What a timer's signal found. The record's tail holds the [changes](crate::shadow) to the stack.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StackCopy {
    pub tid: u32,
    pub time: u64,
    /// How many periods have passed since the thread's last signal.
    pub periods: u32,
    pub name: ThreadName,
    pub registers: Registers,
    /// How many bytes from the stack pointer upwards were copied.
    pub length: u32,
    /// Whether those are all that the stack holds.
    pub is_whole: bool,
    /// Counts the thread's copies. At 0 its shadow starts empty.
    pub sequence: u8,
}

/// A record's head. Variants are stored by number, so new ones go at the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {
    /// A sampler's first record. For timers it also means that the writer's pid now is a new program.
    Start {
        period: u64,
        stack_size: u32,
    },
    /// A process with its first sample. `since` is when it appeared, in seconds of the wall clock.
    Process {
        pid: u32,
        name: ThreadName,
        forked_from: Option<u32>,
        since: u64,
    },

    /// From perf events: a file that places refer to. The tail is its path.
    Binary {
        id: u32,
        identity: Identity,
    },
    /// From perf events: the stack `id` is `place`, called by the stack `caller`, which may be the empty one, 0.
    Stack {
        id: u32,
        caller: u32,
        place: Place,
    },
    /// From perf events: the name of a thread, for the samples that follow.
    Thread {
        pid: u32,
        tid: u32,
        name: ThreadName,
    },
    /// From perf events.
    Sample {
        pid: u32,
        tid: u32,
        time: u64,
        stack: u32,
    },
    /// From perf events: samples that the kernel had no room for.
    Lost {
        count: u64,
    },
    /// From perf events: the kernel held the rate down.
    Throttled,

    /// From timers: code that the writer has loaded. The tail is its path.
    Library {
        identity: Identity,
        start: u64,
        end: u64,
        bias: u64,
    },
    Copy(StackCopy),
    /// From timers: a sampled thread has ended.
    ThreadEnd {
        tid: u32,
    },
    /// From timers: a thread is no longer sampled, as its alternate signal stack is too small.
    Cramped,
    /// From the launcher, for timers: code that it has seen in a process, which may not report it. The tail
    /// is its path.
    Seen {
        pid: u32,
        identity: Identity,
        start: u64,
        end: u64,
        bias: u64,
    },
}

impl Record {
    /// Returns whether there was room. Safe in a signal handler.
    pub fn write(&self, tail: &[u8]) -> bool {
        let write = if matches!(self, Self::Sample { .. } | Self::Copy(_)) {
            write_disposable_raw
        } else {
            write_raw
        };
        postcard::to_slice(self, &mut [0; LARGEST_HEAD]).is_ok_and(|head| write([head, tail]))
    }

    pub fn read(bytes: &[u8]) -> Option<(Self, &[u8])> {
        postcard::take_from_bytes(bytes).ok()
    }

    /// The record of a process that has just appeared.
    pub fn process(pid: u32, name: ThreadName, forked_from: Option<u32>) -> Self {
        let since = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        Self::Process { pid, name, forked_from, since }
    }
}

/// The bytes before the first zero.
pub fn until_zero(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}
