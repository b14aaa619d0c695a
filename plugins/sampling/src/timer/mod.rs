//! The fallback for machines that forbid perf events: each thread has a timer on its own CPU clock, whose
//! signal stores the thread's registers and stack. Such a timer expires only while its thread runs, so it
//! interrupts no sleep.

mod helpers;
mod interpose;
mod libraries;
mod memory;
mod registry;
mod signal;
mod thread;

use crate::options::{Mode, Options};
use crate::procfs;
use crate::record::Record;
use libc::*;
use rocprof_rs_plugin_api::anyhow::Context;
use rocprof_rs_plugin_api::seccomp::{self, SystemCalls};
use rocprof_rs_plugin_api::{Absent, Component, Result, Severity, note, options};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64};

/// What timers need, besides what the host needs to store their samples.
const SYSTEM_CALLS: [c_long; 15] = [
    SYS_clock_gettime,
    SYS_getpid,
    SYS_getppid,
    SYS_gettid,
    SYS_mmap,
    SYS_mprotect,
    SYS_munmap,
    SYS_prctl,
    SYS_rt_sigaction,
    SYS_rt_sigreturn,
    SYS_sched_yield,
    SYS_sigaltstack,
    SYS_timer_create,
    SYS_timer_delete,
    SYS_timer_settime,
];
/// Less CPU time without a timer than this, or than a tenth of all, is not worth a note.
const LEAST_MISSED_NANOSECONDS: i64 = 100_000_000;

struct Settings {
    period: u64,
    stack_size: usize,
    /// From this process's clock to the launcher's, on which the resolver puts the samples.
    clock_shift: AtomicI64,
}

/// Set once timers may run. The interposed functions go by this, and never start the host: they are called
/// from allocators and from the dynamic linker.
static SETTINGS: OnceLock<Settings> = OnceLock::new();
static HAS_ENDED: AtomicBool = AtomicBool::new(false);
/// Whether a seccomp filter forbids reading `/proc`.
static IS_CONFINED: AtomicBool = AtomicBool::new(false);

/// Whether this process has no timers any more, and must make no system call for them.
fn has_ended() -> bool {
    HAS_ENDED.load(SeqCst)
}

fn end(why: &str) {
    if !HAS_ENDED.swap(true, SeqCst) {
        registry::all().for_each(registry::Timer::delete);
        note(Severity::Warning, why);
    }
}

pub struct Timers {
    launcher_boot_offset: i64,
    /// [`registry::cpu_time`] when sampling began.
    cpu_time_before: [AtomicI64; 2],
}

impl Component for Timers {
    const NAME: &'static str = "sampling-timer";

    fn setup() -> Result<Self> {
        let options: Options = options()?;
        if options.mode != Mode::Timer {
            return Err(Absent("timers are not in use".into()).into());
        }
        // It would report each look at the unused parts of a stack, and the times would be its own.
        if std::env::var("LD_PRELOAD").is_ok_and(|list| list.contains("/vgpreload_core-")) {
            end("timers do not sample a program that runs under valgrind");
            return Err(Absent("valgrind runs this program".into()).into());
        }
        signal::install().context("cannot handle the timers' signal")?;
        libraries::begin_process(None);
        libraries::refresh();
        let settings = SETTINGS.get_or_init(|| Settings {
            period: options.period(),
            stack_size: options.stack_size(),
            clock_shift: AtomicI64::new(0),
        });
        let timers =
            Self { launcher_boot_offset: options.launcher_boot_offset, cpu_time_before: Default::default() };
        timers.begin(|| thread::start_earlier_threads(settings))?;
        seccomp::before_filter(|fatal: &SystemCalls| {
            IS_CONFINED.store(
                fatal.has_any(&[SYS_openat, SYS_statx, SYS_lseek, SYS_read, SYS_fcntl, SYS_close]),
                Relaxed,
            );
            if fatal.has_any(&SYSTEM_CALLS) {
                end("sampling ended early in a process whose seccomp filter forbids what timers need");
            } else if !has_ended() {
                // This makes the file for the samples while that is still possible.
                libraries::store_news(settings);
            }
        });
        Ok(timers)
    }

    fn forked(&self) -> Result<()> {
        if has_ended() {
            return Ok(());
        }
        libraries::begin_process(Some(std::os::unix::process::parent_id()));
        self.begin(thread::restart_after_fork)
    }

    fn shutdown(&self) -> Result<()> {
        let warn = |text: &str| note(Severity::Warning, text);
        if has_ended() {
            return Ok(());
        }
        let (now, before) = (registry::cpu_time(), &self.cpu_time_before);
        let [whole, missed] = [0, 1].map(|index| now[index] - before[index].load(Relaxed));
        if !signal::is_installed() {
            warn("sampling ended early in a process, where something took over the timers' signal");
        } else if let errno @ 1.. = thread::LAST_FAILURE.load(Relaxed) {
            let why = std::io::Error::from_raw_os_error(errno);
            warn(&format!("some threads were not sampled: cannot create a CPU timer: {why}"));
        } else if missed > LEAST_MISSED_NANOSECONDS.max(whole / 10) {
            warn(&format!(
                "timers missed about {}0% of a process's CPU time. It went into starting and ending threads, or into \
                 threads that `clone`, `aio_*` or a library under `dlmopen` started; perf events sample those",
                (10 * missed + whole / 2) / whole.max(1)
            ));
        }
        Ok(())
    }
}

impl Timers {
    /// In a new process, which may be in a time namespace of its own.
    fn begin(&self, start_timers: impl FnOnce() -> std::io::Result<()>) -> Result<()> {
        if let Some(settings) = SETTINGS.get().filter(|_| !IS_CONFINED.load(Relaxed)) {
            settings.clock_shift.store(self.launcher_boot_offset - procfs::boot_offset(), Relaxed);
        }
        start_timers().context("cannot create a CPU timer")?;
        self.cpu_time_before
            .iter()
            .zip(registry::cpu_time())
            .for_each(|(before, now)| before.store(now, Relaxed));
        Ok(())
    }
}

impl Settings {
    fn record(&self) -> Record {
        Record::Start { period: self.period, stack_size: self.stack_size as u32 }
    }
}
