//! Times the steps of a run as its events pass, in bounded memory.

use super::{Closer, Rule, StepWork, Steps, begins_a_replay, identity, launch_time};
use crate::analysis::distribution::{Budget, Distribution};
use crate::analysis::named::Groups;
use crate::analysis::recording::Pauses;
use crate::view::Facts;
use rocprof_rs_plugin_api::view::{Catalog, Event};
use rocprof_rs_plugin_api::{Kind, Shape};
use std::collections::VecDeque;
use std::ops::RangeInclusive;

/// A host is never so many steps ahead of its device, so that an older step has all its work.
const MOST_OPEN: usize = 1 << 15;
const LONGEST_SERIES: usize = 2048;
const QUANTILE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Default)]
struct Step {
    closed: u64,
    end: u64,
    work: StepWork,
}

pub struct Timer {
    rule: Rule,
    pauses: Pauses,
    closers: u32,
    /// The latest of their times. Work on two GPUs need not start in the order of its launches.
    closing: u64,
    /// The steps that have closed and may get more work.
    open: VecDeque<Step>,
    /// The one that has yet to close.
    next: Step,
    closed: u64,
    steady_from: u64,
    busy_until: u64,
    ended: u64,
    last_end: u64,
    warm_up_ns: u64,
    steady: Distribution,
    budget: Budget,
    work: StepWork,
    series: Vec<u64>,
    stride: u64,
    watched: (RangeInclusive<u64>, [u64; 2]),
}

impl Timer {
    pub fn new(rule: Rule, facts: &Facts) -> Self {
        Self {
            rule,
            pauses: Pauses::of(facts, rule.process),
            closers: 0,
            closing: 0,
            open: VecDeque::new(),
            next: Step::default(),
            closed: 0,
            steady_from: u64::MAX,
            busy_until: 0,
            ended: 0,
            last_end: rule.begin,
            warm_up_ns: 0,
            steady: Distribution::default(),
            budget: Budget(QUANTILE_BYTES),
            work: StepWork::default(),
            series: Vec::new(),
            stride: 1,
            watched: (0..=0, [0; 2]),
        }
    }

    /// When the last step of start-up closed; the end of time, until it has.
    #[inline]
    pub fn steady_from(&self) -> u64 {
        self.steady_from
    }

    #[inline]
    pub fn add(&mut self, event: &Event, catalog: &Catalog) {
        if event.shape != Shape::SPAN {
            return;
        }
        match (event.kind, self.rule.closer) {
            (Kind::RANGE, Closer::Range { path, track, .. })
                if (event.path, event.track) == (path, track) && !event.is_unfinished =>
            {
                self.count_closer(event.begin, event.end);
            }
            (Kind::KERNEL | Kind::COMMUNICATION | Kind::COPY | Kind::FILL | Kind::BARRIER, closer)
                if catalog.tracks[event.track as usize].process == self.rule.process =>
            {
                if event.kind != Kind::BARRIER {
                    self.add_work(event);
                }
                let closes = match closer {
                    Closer::Replay => begins_a_replay(event, catalog),
                    Closer::Kernel { identity: closer } => identity(event) == closer,
                    Closer::Range { .. } => false,
                };
                if closes {
                    self.count_closer(launch_time(event), launch_time(event));
                }
            }
            _ => {}
        }
    }

    fn add_work(&mut self, work: &Event) {
        let (launched, is_kernel) =
            (launch_time(work), matches!(work.kind, Kind::KERNEL | Kind::COMMUNICATION));
        let place = match self.open.back() {
            Some(last) if last.closed >= launched => self.open.partition_point(|step| step.closed < launched),
            _ => self.open.len(),
        };
        let step = self.open.get_mut(place).unwrap_or(&mut self.next);
        let busy_ns = match work.kind {
            Kind::KERNEL => &mut step.work.compute_ns,
            Kind::COMMUNICATION => &mut step.work.communication_ns,
            _ => &mut step.work.copy_ns,
        };
        *busy_ns += work.end.saturating_sub(work.begin.max(self.busy_until));
        self.busy_until = self.busy_until.max(work.end);
        step.work.kernels += u64::from(is_kernel);
        step.end = step.end.max(work.end);
    }

    fn count_closer(&mut self, begin: u64, time: u64) {
        if self.rule.begin == 0 && self.closed == 0 && self.closers == 0 {
            (self.rule.begin, self.last_end) = (begin, begin);
        }
        self.closers += u32::from(time >= self.rule.begin);
        self.closing = self.closing.max(time);
        if self.closers < self.rule.every {
            return;
        }
        self.closers = 0;
        let closed = self.closing;
        let step = std::mem::take(&mut self.next);
        self.open.push_back(Step { closed, end: step.end.max(closed), ..step });
        self.closed += 1;
        if self.closed == self.rule.warm_up {
            self.steady_from = closed;
        }
        if self.open.len() > MOST_OPEN {
            self.end_oldest();
        }
    }

    fn end_oldest(&mut self) {
        let Some(step) = self.open.pop_front() else { return };
        let (begin, end) = (self.last_end, step.end.max(self.last_end));
        let ns = end - begin - self.pauses.between(begin, end);
        if self.ended < self.rule.warm_up {
            self.warm_up_ns += ns;
        } else {
            self.steady.add(ns, &mut self.budget);
            self.work.absorb(&step.work);
        }
        if self.ended.is_multiple_of(self.stride) && self.series.len() == LONGEST_SERIES {
            self.series = self.series.chunks(2).map(|pair| pair[0].max(pair[1])).collect();
            self.stride *= 2;
        }
        match self.series.last_mut() {
            Some(longest) if !self.ended.is_multiple_of(self.stride) => *longest = ns.max(*longest),
            _ => self.series.push(ns),
        }
        (self.ended, self.last_end) = (self.ended + 1, end);
        let (numbers, period) = &mut self.watched;
        if numbers.contains(&self.ended) {
            *period = [if self.ended == *numbers.start() { begin } else { period[0] }, end];
        }
    }

    fn end_all(&mut self) {
        (0..self.open.len()).for_each(|_| self.end_oldest());
    }

    pub fn watching(self, numbers: RangeInclusive<u64>) -> Self {
        Self { watched: (numbers, [0; 2]), ..self }
    }

    /// How many steps there were, and when the watched ones began and ended.
    pub fn watched_period(mut self) -> (u64, [u64; 2]) {
        self.end_all();
        (self.ended, self.watched.1)
    }

    pub fn finish(mut self, catalog: &Catalog, groups: &Groups) -> Option<Steps> {
        self.end_all();
        let (lengths, steady, rule) = (self.steady.lengths(), self.steady.finish(), self.rule);
        // Kernels that repeat within one graph share its launch, and so make steps without a length.
        (steady.count > 0 && steady.median_ns > 0).then(|| Steps {
            source: rule.source,
            name: match rule.closer {
                Closer::Range { group, .. } => Some(groups.name(group).into()),
                _ => None,
            },
            rank: catalog.processes[rule.process as usize].rank.into(),
            count: self.ended,
            median_ns: steady.median_ns,
            p99_ns: steady.p99_ns,
            before_first_ns: rule.begin.saturating_sub(catalog.begin)
                - self.pauses.between(catalog.begin, rule.begin),
            warm_up_count: rule.warm_up,
            warm_up_ns: self.warm_up_ns,
            steady,
            lengths,
            work: self.work,
            idle_cause: None,
            series_ns: self.series,
            series_stride: self.stride,
            end: self.last_end,
        })
    }
}
