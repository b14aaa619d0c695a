//! Opens perf events. One that children inherit can have a buffer only if it is bound to a CPU, so there is
//! a set of events and a ring for each CPU.

use super::ring::Ring;
use crate::options::Options;
use crate::procfs;
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};
use rocprof_rs_plugin_api::Result;
use rocprof_rs_plugin_api::anyhow::{Context, ensure};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::time::Duration;

/// What the rings of all CPUs should stay below, and the range of one ring's size that overrides it.
const ALL_RINGS: usize = 64 << 20;
const USUAL_RING: (usize, usize) = (1 << 20, 8 << 20);
/// With room for fewer samples than this, timers are the better choice.
const FEWEST_SAMPLES_IN_RING: usize = 6;
/// The most that a killed launcher loses, and the time for which a new library must keep its path.
const LONGEST_WAIT: Duration = Duration::from_millis(20);

const THIS_THREAD: u32 = 0;

fn open(attributes: &perf_event_attr, pid: u32, cpu: i32) -> io::Result<File> {
    let mut attributes = *attributes;
    // SAFETY: the attributes give their own size, and a descriptor that is returned is new.
    unsafe {
        match perf_event_open(&mut attributes, pid as i32, cpu, -1, sys::PERF_FLAG_FD_CLOEXEC.into()) {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

fn software_event(kind: u32) -> perf_event_attr {
    let mut attributes = perf_event_attr {
        type_: sys::PERF_TYPE_SOFTWARE,
        size: size_of::<perf_event_attr>() as u32,
        config: kind.into(),
        clockid: libc::CLOCK_BOOTTIME,
        ..Default::default()
    };
    attributes.set_use_clockid(1);
    attributes.set_disabled(1);
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    attributes
}

/// An event that follows a program. Its messages have the layout that [`message`](super::message) parses.
fn following_event(kind: u32) -> perf_event_attr {
    let mut attributes = software_event(kind);
    attributes.sample_type = (sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME).into();
    attributes.set_inherit(1);
    attributes.set_enable_on_exec(1);
    attributes.set_sample_id_all(1);
    attributes
}

fn sampling_event(options: &Options) -> perf_event_attr {
    let mut attributes = following_event(sys::PERF_COUNT_SW_CPU_CLOCK);
    attributes.__bindgen_anon_1.sample_period = options.period();
    attributes.sample_type |= u64::from(sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER);
    attributes.sample_regs_user =
        1 << sys::PERF_REG_X86_BP | 1 << sys::PERF_REG_X86_SP | 1 << sys::PERF_REG_X86_IP;
    attributes.sample_stack_user = options.stack_size() as u32;
    attributes
}

/// Tells of processes, threads and code, also while sampling is switched off.
fn tracking_event() -> perf_event_attr {
    let mut attributes = following_event(sys::PERF_COUNT_SW_DUMMY);
    attributes.set_mmap(1);
    attributes.set_mmap2(1);
    attributes.set_comm(1);
    attributes.set_comm_exec(1);
    attributes.set_task(1);
    attributes
}

/// Some seccomp filters, such as systemd's, answer a forbidden call by killing the caller.
fn is_fatal_to_try(attributes: &perf_event_attr) -> bool {
    if procfs::value_in(&procfs::text_of("/proc/self/status"), "Seccomp") == Some(0) {
        return false;
    }
    // SAFETY: the child makes only system calls, and `status` outlives the wait.
    unsafe {
        let child = libc::syscall(libc::SYS_fork) as libc::pid_t;
        if child == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            let _ = open(attributes, THIS_THREAD, -1);
            libc::_exit(0);
        }
        let mut status = 0;
        child > 0 && libc::waitpid(child, &mut status, 0) == child && libc::WIFSIGNALED(status)
    }
}

/// A CPU's ring, and the idle event that it belongs to.
struct CpuBuffer {
    cpu: i32,
    owner: File,
    ring: Ring,
}

fn buffers_for_all_cpus(cpus: i32, size: usize) -> Result<Vec<CpuBuffer>> {
    let mut attributes = software_event(sys::PERF_COUNT_SW_DUMMY);
    attributes.set_watermark(1);
    attributes.__bindgen_anon_2.wakeup_watermark = size as u32 / 4;
    let mut buffers = Vec::new();
    for cpu in 0..cpus {
        let owner = match open(&attributes, THIS_THREAD, cpu) {
            Err(offline) if offline.raw_os_error() == Some(libc::ENODEV) => continue,
            owner => owner.context("perf_event_open failed")?,
        };
        let ring = Ring::map(&owner, size).context("too little memory may be locked (see `ulimit -l`)")?;
        buffers.push(CpuBuffer { cpu, owner, ring });
    }
    Ok(buffers)
}

/// Settings that this kernel accepts, and buffers that wait for a program.
pub struct Reservation {
    attributes: perf_event_attr,
    buffers: Vec<CpuBuffer>,
}

impl Reservation {
    pub fn new(options: &Options) -> Result<Self> {
        let mut attributes = sampling_event(options);
        ensure!(!is_fatal_to_try(&attributes), "a seccomp filter forbids perf_event_open");
        open(&attributes, THIS_THREAD, -1).context("perf_event_open failed")?;
        let extras: [fn(&mut perf_event_attr); 2] = [
            |with_privilege| with_privilege.set_exclude_kernel(0),
            |since_linux_6| since_linux_6.read_format = sys::PERF_FORMAT_LOST.into(),
        ];
        for add in extras {
            let mut richer = attributes;
            add(&mut richer);
            if open(&richer, THIS_THREAD, -1).is_ok() {
                attributes = richer;
            }
        }

        // SAFETY: `sysconf` has no preconditions.
        let cpus = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) }.max(1) as usize;
        let mut size = (ALL_RINGS / cpus.next_power_of_two()).clamp(USUAL_RING.0, USUAL_RING.1);
        loop {
            match buffers_for_all_cpus(cpus as i32, size) {
                Err(_) if size / 2 >= (FEWEST_SAMPLES_IN_RING * options.stack_size()).max(64 << 10) => {
                    size /= 2
                }
                buffers => return Ok(Self { attributes, buffers: buffers? }),
            }
        }
    }

    pub fn samples_kernel(&self) -> bool {
        self.attributes.exclude_kernel() == 0
    }

    /// Sampling begins when the process next executes a program.
    pub fn attach(self, pid: u32) -> Result<(Events, Vec<Ring>)> {
        crate::binary::raise_descriptor_limit();
        let attach = |attributes: perf_event_attr| -> Result<Vec<File>> {
            let on_cpu = |buffer: &CpuBuffer| {
                let event = open(&attributes, pid, buffer.cpu)?;
                // SAFETY: both are open perf events.
                match unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), buffer.owner.as_raw_fd()) } {
                    0 => Ok(event),
                    _ => Err(io::Error::last_os_error()),
                }
            };
            let events: io::Result<_> = self.buffers.iter().map(on_cpu).collect();
            events.context("cannot attach perf events to the program")
        };
        let events = Events { sampling: attach(self.attributes)?, _tracking: attach(tracking_event())? };
        Ok((events, self.buffers.into_iter().map(|buffer| buffer.ring).collect()))
    }
}

/// The events that follow a program.
pub struct Events {
    sampling: Vec<File>,
    _tracking: Vec<File>,
}

impl Events {
    /// Returns when a ring is a quarter full, or soon anyway.
    pub fn wait(&self) {
        let watch = |event: &File| libc::pollfd { fd: event.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let mut watched: Vec<_> = self.sampling.iter().map(watch).collect();
        // SAFETY: the pointer and the count are those of `watched`.
        unsafe { libc::poll(watched.as_mut_ptr(), watched.len() as _, LONGEST_WAIT.as_millis() as i32) };
        // Once the program has ended, `poll` no longer waits.
        if watched.iter().any(|event| event.revents & !libc::POLLIN != 0) {
            std::thread::sleep(LONGEST_WAIT);
        }
    }

    /// Switches sampling on or off, in all descendants.
    pub fn switch(&self, is_on: bool) {
        let command = if is_on { ioctls::ENABLE } else { ioctls::DISABLE };
        for event in &self.sampling {
            // SAFETY: it is an open perf event.
            unsafe { command(event.as_raw_fd(), 0) };
        }
    }

    /// How many samples found no room; 0 before Linux 6.0.
    pub fn lost(&self) -> u64 {
        let lost = |mut event: &File| {
            let mut count_and_lost = [0; 16];
            event.read(&mut count_and_lost).ok().filter(|&length| length == count_and_lost.len())?;
            count_and_lost.last_chunk().copied().map(u64::from_ne_bytes)
        };
        self.sampling.iter().filter_map(lost).sum()
    }
}
