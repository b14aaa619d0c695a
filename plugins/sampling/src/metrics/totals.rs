//! The totals of a process that the kernel does not keep as they are wanted.

use crate::procfs::{self, Stat, value_in};
use foldhash::HashMap;

const SWITCH_COUNTS: [&str; 2] = ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"];
const IO_COUNTS: [&str; 4] = ["rchar", "wchar", "read_bytes", "write_bytes"];

fn counts_in<const N: usize>(file: String, names: [&str; N]) -> Option<[u64; N]> {
    let text = procfs::text_of(file);
    names.iter().map(|name| value_in(&text, name)).collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn add_growth<const N: usize>(total: &mut [u64; N], before: [u64; N], after: [u64; N]) {
    (0..N).for_each(|kind| total[kind] += after[kind].saturating_sub(before[kind]));
}

/// Counts that the kernel keeps for each thread. What a thread does between its last reading and its end is missed.
#[derive(Default)]
struct ByThread<const N: usize>(HashMap<u32, [u64; N]>);

impl<const N: usize> ByThread<N> {
    /// Adds what the threads have done since the last call.
    fn add_to(&mut self, total: &mut [u64; N], pid: u32, file: &str, names: [&str; N]) {
        let earlier = std::mem::take(&mut self.0);
        for tid in procfs::numbered_entries(format!("/proc/{pid}/task")) {
            if let Some(counts) = counts_in(format!("/proc/{pid}/task/{tid}/{file}"), names) {
                add_growth(total, earlier.get(&tid).copied().unwrap_or([0; N]), counts);
                self.0.insert(tid, counts);
            }
        }
    }
}

#[derive(Default)]
pub struct Switches {
    threads: ByThread<2>,
    total: [u64; 2],
}

impl Switches {
    pub fn read(&mut self, pid: u32) -> [u64; 2] {
        self.threads.add_to(&mut self.total, pid, "status", SWITCH_COUNTS);
        self.total
    }
}

/// The kernel's total for a process covers its ended threads, but also jumps by all that a child has done when
/// that is reaped. So in such an interval the threads' own counts stand in for it.
#[derive(Default)]
pub struct Io {
    threads: ByThread<4>,
    /// The children's faults, which tell of a reaping, and the kernel's total after them.
    last: Option<(u64, [u64; 4])>,
    total: [u64; 4],
}

impl Io {
    pub fn read(&mut self, pid: u32, living_tid: u32, stat: &Stat) -> Option<[u64; 4]> {
        let counts = counts_in(format!("/proc/{living_tid}/io"), IO_COUNTS)?;
        let mut by_threads = self.total;
        self.threads.add_to(&mut by_threads, pid, "io", IO_COUNTS);
        let faults_after = Stat::of(pid)?.childrens_faults;
        match self.last.replace((stat.childrens_faults, counts)) {
            Some((faults, before)) if faults == faults_after => add_growth(&mut self.total, before, counts),
            _ => self.total = by_threads,
        }
        Some(self.total)
    }
}
