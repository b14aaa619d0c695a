//! What the kernel writes to a ring, as perf_event_open(2) lays it out.

use crate::procfs::CodeMapping;
use crate::record::{Registers, ThreadName, until_zero};
use perf_event_open_sys::bindings as sys;

#[derive(Clone, Copy)]
pub struct Task {
    pub pid: u32,
    pub tid: u32,
}

pub struct Sample<'a> {
    pub task: Task,
    pub time: u64,
    pub is_in_kernel: bool,
    /// Where the thread was in user space, and the memory above its stack pointer. A 32-bit one has neither.
    pub user: Option<(Registers, &'a [u8])>,
}

pub enum Message<'a> {
    Sample(Sample<'a>),
    Mapped { pid: u32, mapping: CodeMapping },
    Named { task: Task, name: ThreadName, by_exec: bool },
    Forked { task: Task, parent: Task },
    Exited(Task),
    Lost(u64),
    Throttled,
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..length as usize)
    }

    fn u32(&mut self) -> Option<u32> {
        self.bytes(4)?.try_into().ok().map(u32::from_ne_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.bytes(8)?.try_into().ok().map(u64::from_ne_bytes)
    }

    fn task(&mut self) -> Option<Task> {
        Some(Task { pid: self.u32()?, tid: self.u32()? })
    }

    fn task_and_parent(&mut self) -> Option<(Task, Task)> {
        let (pid, parent_pid, tid, parent_tid) = (self.u32()?, self.u32()?, self.u32()?, self.u32()?);
        Some((Task { pid, tid }, Task { pid: parent_pid, tid: parent_tid }))
    }

    fn user_state(&mut self) -> Option<(Registers, &'a [u8])> {
        self.u64().filter(|&abi| abi == u64::from(sys::PERF_SAMPLE_REGS_ABI_64))?;
        let registers = Registers { bp: self.u64()?, sp: self.u64()?, ip: self.u64()? };
        let room = self.u64()?;
        let stack = self.bytes(room)?;
        let filled = if room == 0 { 0 } else { self.u64()? };
        Some((registers, stack.get(..filled as usize)?))
    }
}

impl<'a> Message<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let (kind, flags) = (fields.u32()?, fields.u32()? & 0xffff);
        Some(match kind {
            sys::PERF_RECORD_SAMPLE => Self::Sample(Sample {
                task: fields.task()?,
                time: fields.u64()?,
                is_in_kernel: flags & sys::PERF_RECORD_MISC_CPUMODE_MASK == sys::PERF_RECORD_MISC_KERNEL,
                user: fields.user_state(),
            }),
            sys::PERF_RECORD_MMAP2 => {
                let (task, start, length, offset) =
                    (fields.task()?, fields.u64()?, fields.u64()?, fields.u64()?);
                let (_device, inode, _generation, _protection) =
                    (fields.u64()?, fields.u64()?, fields.u64()?, fields.u32()?);
                let is_shared = fields.u32()? & libc::MAP_SHARED as u32 != 0;
                let mapping =
                    CodeMapping::new(start..start + length, offset, inode, is_shared, until_zero(fields.0));
                Self::Mapped { pid: task.pid, mapping }
            }
            sys::PERF_RECORD_COMM => {
                let (task, mut name) = (fields.task()?, ThreadName::default());
                name.iter_mut().zip(until_zero(fields.0)).for_each(|(to, from)| *to = *from);
                Self::Named { task, name, by_exec: flags & sys::PERF_RECORD_MISC_COMM_EXEC != 0 }
            }
            sys::PERF_RECORD_FORK => {
                fields.task_and_parent().map(|(task, parent)| Self::Forked { task, parent })?
            }
            sys::PERF_RECORD_EXIT => Self::Exited(fields.task_and_parent()?.0),
            sys::PERF_RECORD_LOST => {
                let (_event, count) = (fields.u64()?, fields.u64()?);
                Self::Lost(count)
            }
            sys::PERF_RECORD_THROTTLE => Self::Throttled,
            _ => return None,
        })
    }
}
