//! The few sentences that say what to look at first.

use super::idle::{Blame, Stage};
use super::ranks::{Evidence, SlowRank};
use super::spans::RowId;
use super::symptoms::{Cost, DISPATCH_NS, SHORT_KERNEL_NS, SMALL_COPY_BYTES, Symptoms};
use super::{Analysis, share, sum};
use crate::render::units::{bytes, percent, time};
use serde::Serialize;

const MOST_FINDINGS: usize = 5;
/// Fewer repetitions than these are no loop and not many.
const LOOP: u64 = 10;
const MANY: u64 = 100;
/// The share of the devices' active time that a symptom must cost. Some idling between kernels is normal.
const NOTABLE: f64 = 0.03;
const DOMINANT: f64 = 0.20;
const LEAST_AT_STAKE_NS: u64 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Problem {
    LaunchBound,
    SyncInLoop,
    AllocationsInLoop,
    SmallCopies,
    StragglingRank,
    HostBound,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub problem: Problem,
    /// What it costs, summed over devices and threads.
    pub at_stake_ns: u64,
    pub text: String,
}

struct Judge<'a> {
    analysis: &'a Analysis,
    symptoms: &'a Symptoms,
    /// From each device's first work to its last; start-up would hide every problem of a short run.
    active_ns: u64,
}

/// `describe` names a call and the ranges around it.
pub fn find(
    analysis: &Analysis,
    symptoms: &Symptoms,
    describe: impl Fn(u32, RowId) -> Blame,
) -> Vec<Finding> {
    let active_ns = sum(analysis.devices.iter().map(|device| device.usage.busy_ns + device.idle_ns));
    let active_ns = if active_ns == 0 { analysis.recorded_ns } else { active_ns };
    let judge = Judge { analysis, symptoms, active_ns };
    let all = [
        judge.launch_bound(),
        judge.sync_in_loop(describe),
        judge.allocations_in_loop(),
        judge.small_copies(),
        judge.straggling_rank(),
        judge.host_bound(),
    ];
    let mut findings: Vec<_> = all.into_iter().flatten().collect();
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.at_stake_ns));
    findings.truncate(MOST_FINDINGS);
    findings
}

fn within(blame: &Blame) -> String {
    blame.ranges.last().map(|range| format!(" in \"{range}\"")).unwrap_or_default()
}

impl Judge<'_> {
    fn if_costly(
        &self,
        problem: Problem,
        at_stake_ns: u64,
        least_share: f64,
        text: String,
    ) -> Option<Finding> {
        let is_costly = at_stake_ns >= LEAST_AT_STAKE_NS && share(at_stake_ns, self.active_ns) >= least_share;
        is_costly.then_some(Finding { problem, at_stake_ns, text })
    }

    fn idle(&self, ns: u64) -> String {
        format!("{} ({} of its active time)", time(ns), percent(share(ns, self.active_ns)))
    }

    fn launch_bound(&self) -> Option<Finding> {
        let Cost { count, ns } = Some(self.symptoms.short_kernels).filter(|short| short.count >= MANY)?;
        let idle_ns = self.symptoms.launch_idle_ns;
        let text = format!(
            "Launch-bound: {count} kernels are shorter than {} (mean {}), and the GPU waits {} for their \
             launches; fuse them or replay them as a graph.",
            time(SHORT_KERNEL_NS),
            time(ns / count),
            self.idle(idle_ns),
        );
        self.if_costly(Problem::LaunchBound, idle_ns, DOMINANT, text)
    }

    fn sync_in_loop(&self, describe: impl Fn(u32, RowId) -> Blame) -> Option<Finding> {
        let loops = || self.symptoms.waits.iter().filter(|(_, cost)| cost.count >= LOOP);
        let (&(path, call), worst) = loops().max_by_key(|&(&(path, _), cost)| (cost.ns, path))?;
        let (blame, idle_ns) = (describe(path, call), sum(loops().map(|(_, cost)| cost.ns)));
        let elsewhere = match sum(loops().map(|(_, cost)| cost.count)) - worst.count {
            0 => String::new(),
            more => format!(" and other waits {more} times"),
        };
        let text = format!(
            "Sync in a loop: {}{} drains the GPU {} times{elsewhere}, which leaves it idle for {}; queue more \
             work before waiting.",
            blame.call.as_deref().unwrap_or_default(),
            within(&blame),
            worst.count,
            self.idle(idle_ns),
        );
        self.if_costly(Problem::SyncInLoop, idle_ns, NOTABLE, text)
    }

    fn allocations_in_loop(&self) -> Option<Finding> {
        let Cost { count, ns } =
            Some(self.symptoms.allocations).filter(|_| self.symptoms.allocation_turns >= LOOP)?;
        let text = format!(
            "Allocations in a loop: {count} calls that allocate or free memory again and again take {}; \
             allocate once, or use a pool.",
            time(ns)
        );
        self.if_costly(Problem::AllocationsInLoop, ns, NOTABLE, text)
    }

    fn small_copies(&self) -> Option<Finding> {
        let Cost { count, ns } = Some(self.symptoms.small_copies).filter(|small| small.count >= MANY)?;
        let text = format!(
            "Many small copies: {count} copies below {} (mean {}) cost {} with their overhead; combine them \
             into fewer, larger ones.",
            bytes(SMALL_COPY_BYTES as f64),
            bytes((self.symptoms.small_copy_bytes / count) as f64),
            time(ns),
        );
        self.if_costly(Problem::SmallCopies, ns, NOTABLE, text)
    }

    fn straggling_rank(&self) -> Option<Finding> {
        let ranks = self.analysis.ranks.as_ref()?;
        let SlowRank { rank, evidence, range, own_ns, others_ns } = ranks.slow.as_ref()?;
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
                let range = range.as_deref().unwrap_or_default();
                format!("spends {own} in \"{range}\", against a median of {others} on the other ranks")
            }
        };
        let at_stake_ns = own_ns.abs_diff(*others_ns).saturating_mul(ranks.each.len() as u64 - 1);
        Some(Finding {
            problem: Problem::StragglingRank,
            at_stake_ns,
            text: format!("Straggler: rank {rank} {what}."),
        })
    }

    fn host_bound(&self) -> Option<Finding> {
        let cause = self.analysis.idle.causes.iter().find(|cause| {
            let Blame { stage, ranges, call, function } = &cause.blame;
            let has_a_name = !ranges.is_empty() || function.is_some();
            let is_on_host = matches!(stage, Stage::Host | Stage::HostOrCall);
            is_on_host && call.is_none() && has_a_name && cause.total_ns / cause.gaps > DISPATCH_NS
        })?;
        let function =
            cause.blame.function.as_ref().map(|name| format!(", mostly in {name}")).unwrap_or_default();
        let doing = match cause.blame.stage {
            Stage::Host => "runs its own code",
            _ => "runs its own code or untraced calls",
        };
        let text = format!(
            "Host-bound: the GPU is idle for {} while the launching thread {doing}{}{function}.",
            self.idle(cause.total_ns),
            within(&cause.blame),
        );
        self.if_costly(Problem::HostBound, cause.total_ns, DOMINANT, text)
    }
}
