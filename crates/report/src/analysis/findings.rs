//! The few sentences that say what to look at first.

use super::idle::{Blame, Stage};
use super::ranks::{Evidence, SlowRank};
use super::symptoms::{Cost, DISPATCH_NS, SHORT_KERNEL_NS, SMALL_COPY_BYTES, Symptoms, Wait};
use super::threads::{Activity, Effect};
use super::{Analysis, share, sum};
use crate::render::shorten::shorten;
use crate::render::units::{bytes, percent, time};
use foldhash::HashMap;
use serde::Serialize;
use std::cmp::Reverse;

const MOST_FINDINGS: usize = 5;
/// Fewer repetitions than these are no loop and not many.
const LOOP: u64 = 10;
const MANY: u64 = 100;
/// The share of the steady state that a symptom must cost. Some idling between kernels is normal.
const NOTABLE: f64 = 0.05;
const LARGE: f64 = 0.10;
const DOMINANT: f64 = 0.20;
const LEAST_AT_STAKE_NS: u64 = 100_000;
/// Any program that uses a GPU takes nearly this long to start.
const LEAST_START_UP_NS: u64 = 500_000_000;
const NAME_WIDTH: usize = 72;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Problem {
    LaunchBound,
    SyncInLoop,
    AllocationsInLoop,
    SmallCopies,
    StragglingRank,
    HostBound,
    GpusTakeTurns,
    StartUp,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub problem: Problem,
    /// By how much a fix could shorten the run.
    pub at_stake_ns: u64,
    pub text: String,
}

/// What the findings are made from.
pub struct Judge<'a> {
    pub analysis: &'a Analysis,
    pub symptoms: &'a Symptoms,
    /// The calls before the steady state, by name, with their time on each thread.
    pub start_up_calls: Vec<(String, u64)>,
    /// Puts what a thread did into words.
    pub describe: &'a dyn Fn(Activity) -> Blame,
    pub device_name: &'a dyn Fn(u32) -> String,
}

fn within(blame: &Blame) -> String {
    blame.ranges.last().map(|range| format!(" in \"{}\"", shorten(range, NAME_WIDTH))).unwrap_or_default()
}

impl Judge<'_> {
    /// Those about the steady state by their time at stake, and then start-up.
    pub fn findings(&self) -> Vec<Finding> {
        let (host_range, host_bound) = self.host_bound().unzip();
        let steady = [
            self.launch_bound(),
            self.sync_in_loop(host_range),
            self.allocations_in_loop(),
            self.small_copies(),
            self.straggling_rank(),
            self.gpus_take_turns(),
            host_bound,
        ];
        let mut findings: Vec<_> = steady.into_iter().flatten().collect();
        findings.sort_by_key(|finding| Reverse(finding.at_stake_ns));
        let start_up = self.start_up();
        findings.truncate(MOST_FINDINGS - usize::from(start_up.is_some()));
        findings.extend(start_up);
        // A slow rank's excess may be the same time as its own gaps, and can be won only once.
        let mut left_ns = self.analysis.recorded_ns;
        for finding in &mut findings {
            finding.at_stake_ns = finding.at_stake_ns.min(left_ns);
            left_ns -= finding.at_stake_ns;
        }
        findings
    }

    fn steady_ns(&self) -> u64 {
        self.symptoms.gpus.iter().map(|gpu| gpu.active_ns).max().unwrap_or(0)
    }

    /// What a sum over all GPUs comes to for the run. Those that do not wait for each other idle side by side.
    fn of_run(&self, ns: u64) -> u64 {
        let mut teams = HashMap::<u32, u64>::default();
        for gpu in &self.symptoms.gpus {
            let active_ns = teams.entry(gpu.team).or_default();
            *active_ns = gpu.active_ns.max(*active_ns);
        }
        (ns as f64 * share(self.steady_ns(), sum(teams.into_values()))).round() as u64
    }

    fn part(&self, ns: u64) -> String {
        let whole = if self.analysis.steps.is_some() { "the steady state" } else { "its active time" };
        format!("{} ({} of {whole})", time(ns), percent(share(ns, self.steady_ns()).min(1.0)))
    }

    /// `text` is given the time at stake, in words.
    fn if_costly(
        &self,
        problem: Problem,
        ns: u64,
        least_share: f64,
        text: impl Fn(&str) -> String,
    ) -> Option<Finding> {
        let at_stake_ns = self.of_run(ns);
        let is_costly =
            at_stake_ns >= LEAST_AT_STAKE_NS && share(at_stake_ns, self.steady_ns()) >= least_share;
        is_costly.then(|| Finding { problem, at_stake_ns, text: text(&self.part(at_stake_ns)) })
    }

    fn launch_bound(&self) -> Option<Finding> {
        let Cost { count, ns } = Some(self.symptoms.short_kernels).filter(|short| short.count >= MANY)?;
        self.if_costly(Problem::LaunchBound, self.symptoms.launch_idle_ns, DOMINANT, |idle| {
            format!(
                "Launch-bound: {count} kernels are shorter than {} (mean {}), and the GPU waits {idle} for their \
                 launches; fuse them or replay them as a graph.",
                time(SHORT_KERNEL_NS),
                time(ns / count),
            )
        })
    }

    /// Without the waits, the GPU's work would also hide the host's, except where that has a finding of its own.
    fn sync_in_loop(&self, host_range: Option<u32>) -> Option<Finding> {
        let mut waits: HashMap<Wait, Cost> = self.symptoms.waits.clone();
        let elsewhere = self.symptoms.host_work.iter().filter(|&(&path, _)| Some(path) != host_range);
        for (wait, ns) in elsewhere.filter_map(|(_, host)| host.hideable) {
            waits.entry(wait).or_default().add(0, ns);
        }
        waits.retain(|_, cost| cost.count >= LOOP);
        let (&(path, call), worst) = waits.iter().max_by_key(|&(&(path, _), cost)| (cost.ns, path))?;
        let blame = (self.describe)(Activity { path, call: Some((call, Effect::Waits)) });
        let others = match sum(waits.values().map(|cost| cost.count)) - worst.count {
            0 => String::new(),
            more => format!(" and other waits {more} times"),
        };
        self.if_costly(Problem::SyncInLoop, sum(waits.values().map(|cost| cost.ns)), NOTABLE, |idle| {
            format!(
                "Sync in a loop: {}{} drains the GPU {} times{others}, which leaves it idle for {idle}; queue more \
                 work before waiting.",
                blame.call.as_deref().unwrap_or_default(),
                within(&blame),
                worst.count,
            )
        })
    }

    fn allocations_in_loop(&self) -> Option<Finding> {
        let Cost { count, ns } =
            Some(self.symptoms.allocations).filter(|_| self.symptoms.allocation_turns >= LOOP)?;
        self.if_costly(Problem::AllocationsInLoop, ns, NOTABLE, |idle| {
            format!(
                "Allocations in a loop: {count} calls allocate or free memory again and again, and keep the GPU \
                 idle for {idle}; allocate once, or use a pool."
            )
        })
    }

    fn small_copies(&self) -> Option<Finding> {
        let Cost { count, ns } = Some(self.symptoms.small_copies).filter(|small| small.count >= MANY)?;
        self.if_costly(Problem::SmallCopies, ns, NOTABLE, |cost| {
            format!(
                "Many small copies: {count} copies below {} (mean {}) follow each other, and with the gaps between \
                 them take {cost}; combine them into fewer, larger ones.",
                bytes(SMALL_COPY_BYTES as f64),
                bytes((self.symptoms.small_copy_bytes / count) as f64),
            )
        })
    }

    fn straggling_rank(&self) -> Option<Finding> {
        let SlowRank { rank, evidence, range, own_ns, others_ns } =
            self.analysis.ranks.as_ref()?.slow.as_ref()?;
        let (own, others) = (time(*own_ns), time(*others_ns));
        let what = match evidence {
            Evidence::Compute => {
                format!("computes for {own}, against a median of {others} on the other ranks")
            }
            Evidence::Communication => {
                format!(
                    "arrives last: it waits {own} in communication, and the other ranks a median of {others}"
                )
            }
            Evidence::Range => {
                let range = shorten(range.as_deref().unwrap_or_default(), NAME_WIDTH);
                format!("spends {own} in \"{range}\", against a median of {others} on the other ranks")
            }
        };
        let (at_stake_ns, text) = (own_ns.abs_diff(*others_ns), format!("Straggler: rank {rank} {what}."));
        Some(Finding { problem: Problem::StragglingRank, at_stake_ns, text })
    }

    fn gpus_take_turns(&self) -> Option<Finding> {
        let gpus = &self.symptoms.gpus;
        let waits = gpus.iter().zip(0..).flat_map(|(gpu, waiter)| {
            let is_long = |cost: &Cost| cost.count >= 3 && share(cost.ns, gpu.active_ns) >= LARGE;
            gpu.waited
                .iter()
                .filter(move |(_, cost)| is_long(cost))
                .map(move |(&other, cost)| (waiter, other, cost.ns))
        });
        let (waiter, other, ns) = waits.max_by_key(|&(waiter, other, ns)| (ns, waiter, other))?;
        // If only one of them waits, the other has more to do, and they may well work at the same time.
        let team = gpus.iter().zip(0..).filter(|(gpu, _)| gpu.team == gpus[waiter as usize].team);
        let (&awaited, back) =
            gpus[other as usize].waited.iter().max_by_key(|&(&device, cost)| (cost.ns, device))?;
        let busy = || team.clone().map(|(gpu, _)| gpu.busy_ns);
        let waited_least = team.clone().map(|(gpu, _)| sum(gpu.waited.values().map(|cost| cost.ns))).min()?;
        let at_stake_ns = (sum(busy()) - busy().max()?).min(waited_least);
        let [waiter, other, awaited] = [waiter, other, awaited].map(self.device_name);
        let text = format!(
            "GPUs take turns: {waiter} waits {} for {other}, and {other} waits {} for {awaited}; working at the same \
             time could win {}.",
            self.part(ns),
            time(back.ns),
            time(at_stake_ns),
        );
        (back.count >= 3 && at_stake_ns >= LEAST_AT_STAKE_NS).then_some(Finding {
            problem: Problem::GpusTakeTurns,
            at_stake_ns,
            text,
        })
    }

    /// Also gives the path of the range.
    fn host_bound(&self) -> Option<(u32, Finding)> {
        let long =
            self.symptoms.host_work.iter().filter(|(_, host)| host.cost.ns / host.cost.count > DISPATCH_NS);
        let (&path, host) = long.max_by_key(|&(&path, host)| (host.cost.ns, path))?;
        let blame = (self.describe)(Activity { path, call: None });
        let mut causes = self.analysis.idle.causes.iter().map(|cause| &cause.blame);
        let function = causes
            .find(|cause| cause.call.is_none() && cause.stage == blame.stage && cause.ranges == blame.ranges);
        let function = function.and_then(|cause| cause.function.as_deref());
        let is_own_code = blame.stage == Stage::Host;
        let (least_share, detail) = match function {
            Some(name) => (LARGE, format!(", mostly in {}", shorten(name, NAME_WIDTH))),
            None if !blame.ranges.is_empty() => (LARGE, String::new()),
            None if is_own_code && host.cost.count >= 3 => (DOMINANT, "; --sample shows which".into()),
            None => return None,
        };
        let doing = if is_own_code { "runs its own code" } else { "runs its own code or untraced calls" };
        let finding = self.if_costly(Problem::HostBound, host.cost.ns, least_share, |idle| {
            format!(
                "Host-bound: the GPU is idle for {idle} while the launching thread {doing}{}{detail}.",
                within(&blame)
            )
        });
        Some((path, finding?))
    }

    fn start_up(&self) -> Option<Finding> {
        let Analysis { steps, devices, recorded_ns, .. } = self.analysis;
        let before_ns = match steps {
            Some(steps) => (steps.before_first_ns + steps.warm_up_ns)
                .saturating_sub(steps.warm_up_count * steps.median_ns),
            None => devices.iter().map(|device| device.before_first_work_ns).min()?,
        };
        // What a GPU computes before the steps, such as a prompt, is the program's work.
        let busy_ns = sum(devices.iter().map(|device| device.usage.busy_ns));
        let early_ns = busy_ns.saturating_sub(sum(self.symptoms.gpus.iter().map(|gpu| gpu.busy_ns)));
        let usual_ns = steps
            .as_ref()
            .map_or(0, |steps| steps.warm_up_count * (steps.work.busy_ns() / steps.steady.count));
        let working_ns = self.of_run(early_ns).saturating_sub(usual_ns);
        let at_stake_ns = before_ns.saturating_sub(working_ns) + self.of_run(self.symptoms.first_use_ns);
        // A selection or a window begins in the middle of a run.
        let is_whole_run = self.analysis.begin_ns == 0 && *recorded_ns == self.analysis.wall_ns;
        if !is_whole_run || at_stake_ns < LEAST_START_UP_NS || share(at_stake_ns, *recorded_ns) < DOMINANT {
            return None;
        }
        let mut calls: Vec<_> =
            self.start_up_calls.iter().filter(|(_, ns)| share(*ns, at_stake_ns) >= LARGE).collect();
        // Threads start side by side, so the slowest stands for all.
        calls.sort_by_key(|(name, ns)| (name, Reverse(*ns)));
        calls.dedup_by(|a, b| a.0 == b.0);
        calls.sort_by_key(|(_, ns)| Reverse(*ns));
        let calls: Vec<_> = calls
            .iter()
            .take(3)
            .map(|(name, ns)| format!("{} in {name}", time(at_stake_ns.min(*ns))))
            .collect();
        let text = format!(
            "Start-up and first use take {} ({} of the run){}{}.",
            time(at_stake_ns),
            percent(share(at_stake_ns, *recorded_ns).min(1.0)),
            if calls.is_empty() { "" } else { ", with " },
            calls.join(", "),
        );
        Some(Finding { problem: Problem::StartUp, at_stake_ns, text })
    }
}
