//! Reads the metrics of the program's processes and of the GPUs, from threads of the launcher.

mod family;
pub mod gpu;
mod gpu_counters;
mod process;
mod totals;

use crate::options::{Mode, Options};
use crate::preflight::FALLBACK_NOTE;
use crate::worker::Worker;
use family::Family;
use gpu::Card;
use gpu_counters::GpuCounters;
use process::ProcessCounters;
use rocprof_rs_plugin_api::{
    Absent, Component, Field, Key, Kind, Operation, Place, Result, Severity, note, now, options, program_pid,
};
use std::time::Duration;

/// How often to look for new processes, and for the files that their stacks will need.
const LOOK_AROUND: u64 = 50_000_000;
/// A program with thousands of threads is read less often, to take at most one part in this many of a core.
const LEAST_IDLE_SHARE: u64 = 20;

fn counter(domain: &str, name: &str, unit: &str) -> Operation {
    Operation::with_fields(domain, name, Kind::COUNTER, &[Field::new(Key::UNIT, unit)])
}

fn nanoseconds_of(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call is given a valid `timespec`.
    (unsafe { libc::clock_gettime(clock, &mut time) } == 0)
        .then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

fn sleep_until(due: u64) {
    std::thread::sleep(Duration::from_nanos(due.saturating_sub(now())));
}

/// A job that recurs.
struct Schedule {
    interval: u64,
    due: u64,
}

impl Schedule {
    fn run_if_due(&mut self, job: impl FnOnce()) {
        let (start, cpu_time) = (now(), || nanoseconds_of(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0));
        if start >= self.due {
            let before = cpu_time();
            job();
            self.due = start.saturating_add(self.interval.max((cpu_time() - before) * LEAST_IDLE_SHARE));
        }
    }
}

struct State {
    mode: Mode,
    family: Family,
    processes: ProcessCounters,
    looking: Schedule,
    reading: Schedule,
}

impl State {
    /// Returns when there is more to do.
    fn work(&mut self) -> u64 {
        self.looking.run_if_due(|| {
            self.family.update();
            self.family.hold_files(self.mode);
        });
        self.reading.run_if_due(|| self.processes.read(&self.family));
        self.looking.due.min(self.reading.due)
    }
}

pub struct Poller {
    processes: Worker<State>,
    gpus: Vec<GpuCounters>,
}

impl Component for Poller {
    const NAME: &'static str = "sampling-metrics";
    const PLACE: Place = Place::Launcher;

    fn setup() -> Result<Self> {
        let options: Options = options()?;
        let pid = program_pid().ok_or_else(|| Absent("no program is being run".into()))?;
        if let Some(text) = FALLBACK_NOTE.get() {
            note(Severity::Info, text);
        }
        let state = State {
            mode: options.mode,
            family: Family::of(pid),
            processes: ProcessCounters::new(),
            looking: Schedule { interval: LOOK_AROUND, due: 0 },
            reading: Schedule { interval: options.interval, due: 0 },
        };
        let processes = Worker::spawn("sampling-metrics", state, State::work, sleep_until)?;
        let start = |card| {
            let warn = |why: &_| note(Severity::Warning, &format!("cannot read a GPU's metrics: {why}"));
            GpuCounters::start(card, options.interval).inspect_err(warn).ok()
        };
        Ok(Self { processes, gpus: Card::all(&options.sysfs).into_iter().filter_map(start).collect() })
    }

    fn shutdown(&self) -> Result<()> {
        self.processes.finish();
        self.gpus.iter().for_each(GpuCounters::finish);
        Ok(())
    }
}
