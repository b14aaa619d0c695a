//! Runs a command and takes its figures.

use e2e::Cmd;
use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// Named numbers: those that a command printed as `name=number`, and these:
///
/// - `started_ns`: `CLOCK_MONOTONIC` just before it
/// - `wall_ns`
/// - `cpu_ns`: of all its threads and descendants, in the kernel too
/// - `memory_bytes`: the peak of its largest process
#[derive(Clone, Debug, Default)]
pub struct Figures(BTreeMap<String, f64>);

impl Figures {
    pub fn with(mut self, name: &str, value: f64) -> Self {
        self.0.insert(name.into(), value);
        self
    }

    /// Keeps the smaller of each figure: noise only ever adds.
    pub fn lower_to(&mut self, other: Self) {
        for (name, value) in other.0 {
            self.0.entry(name).and_modify(|least| *least = least.min(value)).or_insert(value);
        }
    }
}

impl std::ops::Index<&str> for Figures {
    type Output = f64;

    fn index(&self, name: &str) -> &f64 {
        self.0.get(name).unwrap_or_else(|| panic!("no {name} among {:?}", self.0))
    }
}

pub fn measure(command: Cmd) -> Figures {
    run(command.into_std())
}

/// The same, with the command and all its descendants on one core.
pub fn measure_on_one_core(command: Cmd) -> Figures {
    let mut command = command.into_std();
    // SAFETY: the closure only makes system calls, on a set that it owns.
    unsafe {
        command.pre_exec(|| {
            let mut cores = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut cores);
            match libc::sched_setaffinity(0, size_of_val(&cores), &cores) {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            }
        });
    }
    run(command)
}

fn run(mut command: Command) -> Figures {
    let mut files = [(); 2].map(|()| tempfile::tempfile().expect("a file"));
    let [stdout, stderr] = files.each_ref().map(|file| file.try_clone().expect("a descriptor"));
    command.stdin(Stdio::null()).stdout(stdout).stderr(stderr);

    // A child's peak memory starts at that of its parent, so ours is reset to what we hold now.
    std::fs::write("/proc/self/clear_refs", "5").expect("the peak is reset");
    let started = monotonic_ns();
    let pid = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")).id();
    let (status, usage) = reap(pid);
    let wall = monotonic_ns() - started;

    let [stdout, stderr] = files.each_mut().map(|file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.take(1 << 16).read_to_end(&mut bytes)).expect("the output");
        String::from_utf8_lossy(&bytes).into_owned()
    });
    assert_eq!(status, 0, "{command:?} failed:\n{stdout}{stderr}");
    let printed = stdout.split_whitespace().filter_map(|word| word.split_once('='));
    Figures(printed.filter_map(|(name, value)| Some((name.into(), value.parse().ok()?))).collect())
        .with("started_ns", started)
        .with("wall_ns", wall)
        .with("cpu_ns", cpu_ns(&usage))
        .with("memory_bytes", usage.ru_maxrss as f64 * 1024.0)
}

/// Waits for a child, and gives its status and what it used.
pub fn reap(pid: u32) -> (i32, libc::rusage) {
    let mut status = 0;
    // SAFETY: all zeros are a valid `rusage`, and both pointers are to locals.
    unsafe {
        let mut usage = std::mem::zeroed();
        assert!(libc::wait4(pid as i32, &mut status, 0, &mut usage) > 0, "cannot wait for process {pid}");
        (status, usage)
    }
}

pub fn cpu_ns(usage: &libc::rusage) -> f64 {
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| time.tv_sec as f64 * 1e9 + time.tv_usec as f64 * 1e3)
        .sum()
}

fn monotonic_ns() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}
