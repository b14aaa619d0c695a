//! The programs that a session's processes have started, and what kept any of them from recording.
//!
//! It is a small table of counts in a file that every process maps. A program that cannot record cannot say so
//! either, so the process that starts it counts it, in memory that no later mount or change of user takes away.
//! Counting neither allocates nor makes a system call.

use crate::mapping::{Mapping, Shared};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};

pub(crate) const FILE: &str = "programs";
const LONGEST_NAME: usize = 44;
/// Ordinary programs cannot take the rows of those with an obstacle.
const ORDINARY_ROWS: usize = 176;
const OBSTACLE_ROWS: usize = 64;
/// One for each obstacle and one for none. They have no name, and take whatever finds no other row.
const OVERFLOW_ROWS: usize = 16;

/// Why a program recorded nothing, or only a part. Captures store the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    Static = 1,
    GainsPrivileges = 2,
    OtherLibc = 3,
    OlderGlibc = 4,
    OtherArchitecture = 5,
    ReadOnlyMount = 6,
    CaptureForbidden = 7,
    CaptureOutOfSight = 8,
    LibrariesOutOfReach = 9,
    InheritedFilter = 10,
    HostFailed = 11,
    /// It was started with all that it needs, and never reported.
    HostAbsent = 12,
    LinkerNamespace = 13,
    FilterForbidsFiles = 14,
    StrictSeccomp = 15,
}

/// Each obstacle in the order of the numbers, with its name in JSON and its explanation.
const OBSTACLES: [(Obstacle, &str, &str); OVERFLOW_ROWS - 1] = [
    (Obstacle::Static, "static", "nothing can be loaded into a program that is statically linked"),
    (
        Obstacle::GainsPrivileges,
        "setuid",
        "nothing can be loaded into a program that gains privileges (setuid, setgid or capabilities)",
    ),
    (
        Obstacle::OtherLibc,
        "other_libc",
        "the profiler needs glibc, and cannot load beside musl or another C library",
    ),
    (
        Obstacle::OlderGlibc,
        "older_glibc",
        "the program's own glibc is older than the profiler's libraries need",
    ),
    (
        Obstacle::OtherArchitecture,
        "other_architecture",
        "the profiler cannot load into a 32-bit program, or one for another processor",
    ),
    (
        Obstacle::ReadOnlyMount,
        "read_only_mount",
        "the output directory was on a read-only mount there; make it writable in that sandbox",
    ),
    (
        Obstacle::CaptureForbidden,
        "no_permission",
        "the program ran as a user that has no permission to write to the capture",
    ),
    (
        Obstacle::CaptureOutOfSight,
        "capture_not_found",
        "the output directory was not at its path there, as after a change of root; mount it at the same path",
    ),
    (
        Obstacle::LibrariesOutOfReach,
        "libraries_not_found",
        "the profiler's libraries could not be read there; `rocprof-rs config path` prints their folder",
    ),
    (
        Obstacle::InheritedFilter,
        "inherited_seccomp_filter",
        "the parent's seccomp filter would have killed the program for the profiler's system calls",
    ),
    (
        Obstacle::HostFailed,
        "host_failed",
        "the profiler failed to start, as it does if ROCPROF_RS_PLAN is changed; ROCPROF_RS_LOG=error shows why",
    ),
    (
        Obstacle::HostAbsent,
        "host_absent",
        "the program ended while it was being loaded, or the profiler could not open the capture there",
    ),
    (
        Obstacle::LinkerNamespace,
        "dlmopen",
        "calls from the libraries that were opened with dlmopen do not reach the profiler",
    ),
    (
        Obstacle::FilterForbidsFiles,
        "seccomp_filter",
        "a seccomp filter forbade opening files, so events that outgrew the buffers of that moment were dropped",
    ),
    (
        Obstacle::StrictSeccomp,
        "strict_seccomp",
        "recording ended when it forbade itself to read the clock, as seccomp's strict mode does",
    ),
];

impl Obstacle {
    pub fn id(self) -> &'static str {
        OBSTACLES[self as usize - 1].1
    }

    pub fn explanation(self) -> &'static str {
        OBSTACLES[self as usize - 1].2
    }

    /// Whether the program did record, if not everything.
    pub fn is_partial(self) -> bool {
        matches!(self, Self::LinkerNamespace | Self::FilterForbidsFiles | Self::StrictSeccomp)
    }

    /// Whether the loader leaves our libraries alone, so that they can stay in the environment for descendants.
    pub fn ignores_preloading(self) -> bool {
        matches!(self, Self::Static | Self::GainsPrivileges)
    }
}

/// The counts of one name with one obstacle, or with none.
#[repr(C)]
pub struct Row {
    /// A hash of both; 0 in a free row.
    key: AtomicU32,
    obstacle: AtomicU32,
    /// How often a process was about to start it.
    started: AtomicU32,
    /// How often a host has started in it.
    arrived: AtomicU32,
    /// The last process that was about to execute it.
    pid: AtomicU32,
    name: [AtomicU8; LONGEST_NAME],
}

impl Row {
    /// Undoes [`Table::count`], for a program that did not start after all.
    pub fn take_back(&self) {
        let _ = self.started.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    }
}

#[repr(C)]
pub struct Table {
    overflow: [Row; OVERFLOW_ROWS],
    with_obstacle: [Row; OBSTACLE_ROWS],
    ordinary: [Row; ORDINARY_ROWS],
}

// SAFETY: all of its fields are atomic integers.
unsafe impl Shared for Table {}

impl Table {
    pub(crate) fn create(session: &Path) -> Result<()> {
        let path = session.join(FILE);
        // Writing the zeros reserves the blocks, so a full disk cannot fault a later store.
        fs::write(&path, [0; size_of::<Self>()]).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Maps the session's table until the process ends.
    pub fn open(session: &Path) -> Result<&'static Self> {
        let path = session.join(FILE);
        let context = || format!("cannot open {}", path.display());
        let file = File::options().read(true).write(true).open(&path).with_context(context)?;
        ensure!(file.metadata()?.len() >= size_of::<Self>() as u64, "{} is damaged", path.display());
        Ok(Box::leak(Box::new(Mapping::new(&file, size_of::<Self>()).with_context(context)?)).get(0))
    }

    /// Counts a start of the program at `path`. `pid` is the process that will run it, or 0 if that is unknown.
    pub fn count(&self, path: &[u8], obstacle: Option<Obstacle>, pid: u32) -> &Row {
        let row = self.row(path, obstacle);
        row.started.fetch_add(1, Relaxed);
        row.pid.store(pid, Relaxed);
        row
    }

    /// Counts a host that has started, in the program at `path`.
    pub fn count_arrival(&self, path: &[u8], pid: u32) {
        self.row(path, None).arrived.fetch_add(1, Relaxed);
        // A static program that loads or executes this one, as valgrind does, was only the way in.
        for row in self.with_obstacle.iter().filter(|row| row.pid.load(Relaxed) == pid) {
            if row.obstacle.load(Relaxed) == Obstacle::Static as u32 && row.pid.swap(0, Relaxed) == pid {
                row.take_back();
            }
        }
    }

    fn row(&self, path: &[u8], obstacle: Option<Obstacle>) -> &Row {
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let number = obstacle.map_or(0, |obstacle| obstacle as u32);
        // FNV-1a, which needs no detection of the processor's features in a new process.
        let mix = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let key = name.iter().chain(&[number as u8]).fold(0x811c_9dc5, mix).max(1);
        let rows = if obstacle.is_some() { &self.with_obstacle[..] } else { &self.ordinary };
        let (before, after) = rows.split_at(key as usize % rows.len());
        let found =
            after.iter().chain(before).find(|row| match row.key.compare_exchange(0, key, Relaxed, Relaxed) {
                Ok(_) => {
                    row.name.iter().zip(name).for_each(|(stored, &byte)| stored.store(byte, Relaxed));
                    true
                }
                Err(holder) => holder == key,
            });
        let row = found.unwrap_or(&self.overflow[number as usize]);
        row.obstacle.store(number, Relaxed);
        row
    }
}

/// What became of the starts of one program.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Program {
    pub obstacle: Option<Obstacle>,
    /// The name of its file. It is empty for all those that the table had no room to name.
    pub name: String,
    pub count: u64,
}

/// The session's programs, those without an obstacle first. `None` if the session does not list them.
pub fn read(session: &Path) -> Option<Vec<Program>> {
    let mut bytes = vec![0; size_of::<Table>()];
    std::io::Read::read_exact(&mut File::open(session.join(FILE)).ok()?, &mut bytes).ok()?;
    let mut counts = BTreeMap::<(String, Option<Obstacle>), u64>::new();
    let mut unannounced = Vec::new();
    for row in bytes.chunks_exact(size_of::<Row>()) {
        let (numbers, name) = row.split_at(std::mem::offset_of!(Row, name));
        let [_, number, started, arrived, _]: [u32; 5] = bytemuck::pod_read_unaligned(numbers);
        let name = String::from_utf8_lossy(name.split(|&byte| byte == 0).next()?).into_owned();
        let mut add =
            |obstacle, count: u32| *counts.entry((name.clone(), obstacle)).or_default() += u64::from(count);
        if number == 0 {
            add(None, arrived);
            add(Some(Obstacle::HostAbsent), started.saturating_sub(arrived));
            unannounced.push((name, arrived.saturating_sub(started)));
        } else if let Some(&(obstacle, ..)) = OBSTACLES.get(number as usize - 1) {
            add(Some(obstacle), started);
        }
    }
    // The kernel ignores the setuid bit on some mounts and in some sandboxes, and then a host does start.
    for (name, arrived) in unannounced {
        let entry = counts.entry((name, Some(Obstacle::GainsPrivileges)));
        entry.and_modify(|count| *count = count.saturating_sub(arrived.into()));
    }
    let present = counts.into_iter().filter(|(_, count)| *count > 0);
    let mut programs: Vec<_> =
        present.map(|((name, obstacle), count)| Program { obstacle, name, count }).collect();
    programs.sort();
    Some(programs)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(counting: impl FnOnce(&Table)) -> Vec<(Option<Obstacle>, String, u64)> {
        let session = tempfile::tempdir().unwrap();
        Table::create(session.path()).unwrap();
        counting(Table::open(session.path()).unwrap());
        read(session.path())
            .unwrap()
            .into_iter()
            .map(|program| (program.obstacle, program.name, program.count))
            .collect()
    }

    #[test]
    fn obstacles_are_listed_by_number() {
        assert!(OBSTACLES.iter().zip(1..).all(|((obstacle, ..), number)| *obstacle as u32 == number));
    }

    #[test]
    fn a_start_without_an_arrival_is_a_host_that_is_absent() {
        let programs = after(|table| {
            (0..3).for_each(|_| _ = table.count(b"/bin/app", None, 0));
            table.count(b"missing", None, 0).take_back();
            (0..2).for_each(|_| table.count_arrival(b"./app", 7));
        });
        assert_eq!(programs, [(None, "app".into(), 2), (Some(Obstacle::HostAbsent), "app".into(), 1)]);
    }

    #[test]
    fn a_full_table_still_counts_and_still_names_obstacles() {
        let programs = after(|table| {
            (0..1000).for_each(|number| table.count_arrival(format!("test{number}").as_bytes(), 7));
            table.count(b"busybox", Some(Obstacle::OtherLibc), 0);
        });
        assert_eq!(programs[0], (None, String::new(), 1000 - ORDINARY_ROWS as u64));
        assert_eq!(programs.last(), Some(&(Some(Obstacle::OtherLibc), "busybox".into(), 1)));
    }
}
