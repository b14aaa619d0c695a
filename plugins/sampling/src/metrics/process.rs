//! The counters of processes.

use super::family::Family;
use super::totals::{Io, Switches};
use super::{counter, nanoseconds_of};
use crate::procfs::{self, Stat, value_in};
use foldhash::HashMap;
use rocprof_rs_plugin_api::{Operation, Track, TrackSpec, now};

const DOMAIN: &str = "process_metrics";

/// The name, the unit and the factor of each rate, in the order of [`Reading::totals`].
const RATES: [(&str, &str, f64); 9] = [
    ("CPU use", "%", 100.0 / 1e9),
    ("Minor page faults", "1/s", 1.0),
    ("Major page faults", "1/s", 1.0),
    ("Voluntary context switches", "1/s", 1.0),
    ("Involuntary context switches", "1/s", 1.0),
    ("I/O read", "bytes/s", 1.0),
    ("I/O written", "bytes/s", 1.0),
    ("Storage read", "bytes/s", 1.0),
    ("Storage written", "bytes/s", 1.0),
];
const SWITCHES: std::ops::Range<usize> = 3..5;
const IO: std::ops::Range<usize> = 5..9;

struct Reading {
    time: u64,
    stat: Stat,
    resident_bytes: u64,
    totals: [Option<u64>; RATES.len()],
}

impl Reading {
    fn take(pid: u32, switches: Option<&mut Switches>, io: Option<&mut Io>) -> Option<Self> {
        let mut clock = 0;
        // SAFETY: the call writes one clock id.
        let has_clock = unsafe { libc::clock_getcpuclockid(pid as i32, &mut clock) } == 0;
        let (cpu_time, time) = (has_clock.then(|| nanoseconds_of(clock)).flatten(), now());
        let stat = Stat::of(pid)?;
        let (tid, status) = procfs::living_thread(pid)?;
        let resident_bytes = value_in(&status, "VmRSS")? * 1024;
        let io = io.and_then(|io| io.read(pid, tid, &stat));
        let switches = switches.map(|switches| switches.read(pid));
        let totals = [
            cpu_time,
            Some(stat.minor_faults),
            Some(stat.major_faults),
            switches.map(|[voluntary, _]| voluntary),
            switches.map(|[_, involuntary]| involuntary),
            io.map(|io| io[0]),
            io.map(|io| io[1]),
            io.map(|io| io[2]),
            io.map(|io| io[3]),
        ];
        Some(Self { time, stat, resident_bytes, totals })
    }
}

#[derive(Default)]
struct Process {
    /// With the name that it was given. A process that is read only once gets none.
    track: Option<(Track, String)>,
    last: Option<Reading>,
    switches: Switches,
    io: Io,
}

pub struct ProcessCounters {
    resident: Operation,
    rates: [Operation; RATES.len()],
    processes: HashMap<u32, Process>,
}

impl ProcessCounters {
    pub fn new() -> Self {
        let rates = RATES.map(|(name, unit, _)| counter(DOMAIN, name, unit));
        Self { resident: counter(DOMAIN, "Resident memory", "bytes"), rates, processes: HashMap::default() }
    }

    pub fn read(&mut self, family: &Family) {
        let mut earlier = std::mem::take(&mut self.processes);
        if !self.rates.iter().chain([&self.resident]).any(Operation::is_wanted) {
            return;
        }
        let [wants_switches, wants_io] =
            [SWITCHES, IO].map(|rates| self.rates[rates].iter().any(Operation::is_selected));
        for pid in family.pids() {
            let mut process = earlier.remove(&pid).unwrap_or_default();
            let Some(reading) = Reading::take(
                pid,
                wants_switches.then_some(&mut process.switches),
                wants_io.then_some(&mut process.io),
            ) else {
                self.emit_end(&process);
                continue;
            };
            if let Some(last) = process.last.take().filter(|last| last.stat.started == reading.stat.started) {
                let name = &reading.stat.name;
                process.track.take_if(|(_, given)| given != name);
                let define = || (TrackSpec::process(pid).named(name).define(), name.clone());
                self.emit(process.track.get_or_insert_with(define).0, &last, &reading);
            }
            process.last = Some(reading);
            self.processes.insert(pid, process);
        }
        for ended in earlier.into_values() {
            self.emit_end(&ended);
        }
    }

    /// Or the last values would hold until the end of the timeline.
    fn emit_end(&self, process: &Process) {
        if let Some((track, _)) = process.track {
            for operation in self.rates.iter().chain([&self.resident]) {
                operation.event().on(track).counter(0.0);
            }
        }
    }

    /// A counter's value holds from its time on, so a rate is dated at the start of its interval.
    fn emit(&self, track: Track, last: &Reading, reading: &Reading) {
        let seconds = (reading.time - last.time).max(1) as f64 / 1e9;
        for (index, operation) in self.rates.iter().enumerate() {
            if let Some(growth) =
                reading.totals[index].and_then(|total| total.checked_sub(last.totals[index]?))
            {
                operation.event().on(track).at(last.time).counter(growth as f64 * RATES[index].2 / seconds);
            }
        }
        self.resident.event().on(track).at(reading.time).counter(reading.resident_bytes as f64);
    }
}
