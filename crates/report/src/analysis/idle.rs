//! Why the devices were idle.
//!
//! A gap is blamed on what the thread that ended it was doing, until its launch returned. What is left of
//! the gap passed with the work already in a queue. A wait for another GPU comes before both.

use super::devices::Gap;
use super::distribution::{Budget, Distribution, Durations};
use super::threads::{Activity, Thread};
use crate::view::Facts;
use foldhash::HashMap;
use rocprof_rs_plugin_api::Kind;
use rocprof_rs_plugin_api::view::{Event, NONE};
use serde::Serialize;
use std::cmp::Reverse;

const LONGEST_KEPT: usize = 10;
/// Past this many causes, new ones lose their ranges.
const MOST_CAUSES: usize = 1 << 16;

/// The gaps between the first and the last work of each device.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Idle {
    /// Whether gaps were not looked for on some device, since work is left out or has no times. The figures
    /// then cover the other devices only.
    pub is_withheld: bool,
    pub gaps: u64,
    pub total_ns: u64,
    /// The greatest total first. They add up to `total_ns`.
    pub causes: Vec<CauseRow>,
    pub longest: Vec<GapRow>,
    /// From the start of a launch call to the start of its first kernel.
    pub launch_latency: Durations,
    /// The same for launches that found the device idle, and so stood in no queue.
    pub launch_latency_when_idle: Durations,
}

/// Where the work that ended a gap was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Its thread had not finished launching it.
    Host,
    /// The same, where no call was recorded or selected: the thread's own code cannot be told from its calls.
    HostOrCall,
    /// It was launched and had not started.
    Queued,
    /// It depended on work that another GPU had not finished.
    OtherGpu,
    /// Its launch is not in the capture.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Blame {
    pub stage: Stage,
    /// The ranges that the launching thread was in, outermost first.
    pub ranges: Vec<String>,
    pub call: Option<String>,
    /// The function that was sampled most often meanwhile.
    pub function: Option<String>,
    /// The other GPU.
    pub awaited_gpu: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CauseRow {
    #[serde(flatten)]
    pub blame: Blame,
    pub total_ns: u64,
    /// How many gaps it has a part in.
    pub gaps: u64,
    /// Its greatest part in one gap.
    pub longest_ns: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct GapRow {
    /// An index into the report's devices.
    pub device: u32,
    /// Since the run began.
    pub begin_ns: u64,
    pub duration_ns: u64,
    /// What has the greatest part in it.
    #[serde(flatten)]
    pub blame: Blame,
    pub ended_by: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cause {
    Host(Activity),
    Queued,
    OtherGpu(u32),
    Unknown,
}

#[derive(Default)]
struct Account {
    total_ns: u64,
    gaps: u64,
    longest_ns: u64,
    /// The number of the latest gap that it has a part in, and that part.
    latest: (u64, u64),
}

impl Account {
    /// Returns its part in this gap so far.
    #[inline]
    fn charge(&mut self, gap: u64, ns: u64) -> u64 {
        if self.latest.0 != gap {
            self.latest = (gap, 0);
            self.gaps += 1;
        }
        self.latest.1 += ns;
        self.total_ns = self.total_ns.saturating_add(ns);
        self.longest_ns = self.longest_ns.max(self.latest.1);
        self.latest.1
    }
}

struct LongGap {
    gap: Gap,
    cause: Cause,
    function: Option<u32>,
    ended_by: String,
}

#[derive(Default)]
pub struct Gaps {
    count: u64,
    total_ns: u64,
    on_host: HashMap<Activity, Account>,
    queued: Account,
    on_gpus: HashMap<u32, Account>,
    unknown: Account,
    samples: HashMap<(Activity, u32), u64>,
    longest: Vec<LongGap>,
    latency: Distribution,
    latency_when_idle: Distribution,
}

impl Gaps {
    #[inline]
    pub fn add_latency(&mut self, work: &Event, gap: Option<&Gap>, quantiles: &mut Budget) {
        if let (Kind::KERNEL | Kind::COMMUNICATION, Some(launch)) = (work.kind, work.launch)
            && launch.part == 0
        {
            let latency = work.begin.saturating_sub(launch.begin);
            self.latency.add(latency, quantiles);
            if gap.is_some_and(|gap| gap.begin <= launch.begin) {
                self.latency_when_idle.add(latency, quantiles);
            }
        }
    }

    /// Blames `gap`, which `work` ends. The history of `thread`, which launched it, is complete. `awaited` is the
    /// device that it began by waiting for, and until when.
    pub fn add(&mut self, gap: Gap, work: &Event, thread: Option<&Thread>, awaited: Option<(u32, u64)>) {
        let length = gap.end - gap.begin;
        self.count += 1;
        self.total_ns = self.total_ns.saturating_add(length);
        let (begin, mut greatest) = awaited.map_or((gap.begin, (0, Cause::Unknown)), |(device, until)| {
            let part = self.on_gpus.entry(device).or_default().charge(self.count, until - gap.begin);
            (until, (part, Cause::OtherGpu(device)))
        });
        let launched = work.launch.map_or(begin, |launch| launch.end.clamp(begin, gap.end));
        if launched < gap.end {
            let (account, cause) = match thread {
                Some(_) => (&mut self.queued, Cause::Queued),
                None => (&mut self.unknown, Cause::Unknown),
            };
            let part = account.charge(self.count, gap.end - launched);
            greatest = if part > greatest.0 { (part, cause) } else { greatest };
        }
        match thread.filter(|_| launched > begin) {
            Some(thread) => self.blame_thread(thread, begin, launched, &mut greatest),
            None if launched > begin => drop(self.unknown.charge(self.count, launched - begin)),
            None => {}
        }
        if self.longest.get(LONGEST_KEPT - 1).is_none_or(|last| last.gap.end - last.gap.begin < length) {
            let (_, cause) = greatest;
            let samples = thread.into_iter().flat_map(|thread| thread.samples.between(begin, launched));
            let function = most_sampled(samples).get(&cause).map(|&(_, function)| function);
            let place = self.longest.partition_point(|longer| longer.gap.end - longer.gap.begin >= length);
            self.longest.insert(place, LongGap { gap, cause, function, ended_by: work.name.into() });
            self.longest.truncate(LONGEST_KEPT);
        }
    }

    fn blame_thread(&mut self, thread: &Thread, begin: u64, end: u64, greatest: &mut (u64, Cause)) {
        for (mut activity, ns) in thread.history.between(begin, end) {
            if self.on_host.len() >= MOST_CAUSES && !self.on_host.contains_key(&activity) {
                activity.path = NONE;
            }
            let part = self.on_host.entry(activity).or_default().charge(self.count, ns);
            if part > greatest.0 {
                *greatest = (part, Cause::Host(activity));
            }
        }
        for (sampled, count) in thread.samples.between(begin, end) {
            if self.samples.len() < MOST_CAUSES || self.samples.contains_key(&sampled) {
                *self.samples.entry(sampled).or_default() += count;
            }
        }
    }

    /// `describe` puts a cause and the frame of a function into words; `device_index` renumbers a device.
    pub fn finish(
        self,
        facts: &Facts,
        describe: impl Fn(Cause, Option<u32>) -> Blame,
        device_index: impl Fn(u32) -> u32,
    ) -> Idle {
        let functions = most_sampled(self.samples.into_iter());
        let on_host = self.on_host.into_iter().map(|(activity, account)| (Cause::Host(activity), account));
        let mut causes: Vec<_> = on_host
            .chain(self.on_gpus.into_iter().map(|(device, account)| (Cause::OtherGpu(device), account)))
            .chain([(Cause::Queued, self.queued), (Cause::Unknown, self.unknown)])
            .filter(|(_, account)| account.gaps > 0)
            .map(|(cause, Account { total_ns, gaps, longest_ns, .. })| {
                let blame = describe(cause, functions.get(&cause).map(|&(_, function)| function));
                CauseRow { blame, total_ns, gaps, longest_ns }
            })
            .collect();
        causes.sort_by(|a, b| (Reverse(a.total_ns), &a.blame).cmp(&(Reverse(b.total_ns), &b.blame)));
        let row = |long: LongGap| GapRow {
            device: device_index(long.gap.device),
            begin_ns: long.gap.begin.saturating_sub(facts.run_begin),
            duration_ns: long.gap.end - long.gap.begin,
            blame: describe(long.cause, long.function),
            ended_by: long.ended_by,
        };
        Idle {
            is_withheld: facts.omits.work || !facts.untimed_work.is_empty(),
            gaps: self.count,
            total_ns: self.total_ns,
            causes,
            longest: self.longest.into_iter().map(row).collect(),
            launch_latency: self.latency.finish(),
            launch_latency_when_idle: self.latency_when_idle.finish(),
        }
    }
}

/// For each cause, the greatest count of samples in one function, and that function.
fn most_sampled(samples: impl Iterator<Item = ((Activity, u32), u64)>) -> HashMap<Cause, (u64, u32)> {
    let (mut counts, mut most) = (HashMap::<_, u64>::default(), HashMap::<_, (u64, u32)>::default());
    for ((activity, function), count) in samples {
        let total = counts.entry((activity, function)).or_default();
        *total += count;
        let best = most.entry(Cause::Host(activity)).or_default();
        *best = (*total, function).max(*best);
    }
    most
}
