//! A program's iteration: finding it, and timing each step.
//!
//! A survey of the first events chooses a [`Rule`], which the sweep then applies to all. A step *closes* on the
//! host, with its range or its last launch. It *ends* when the work that was launched until then has run, and it
//! lasts from the end of the step before. So it has its true length even if the host runs far ahead.

mod period;
mod survey;
mod timer;

pub use survey::Survey;
pub use timer::Timer;

use super::distribution::{Durations, Lengths};
use super::idle::Blame;
use crate::view::Facts;
use anyhow::{Context, Result, ensure};
use rocprof_rs_plugin_api::Kind;
use rocprof_rs_plugin_api::view::{Catalog, Event, Source};
use serde::Serialize;
use std::hash::BuildHasher;
use std::ops::RangeInclusive;

/// Fewer repetitions are no iteration.
const FEWEST_STEPS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StepSource {
    Range,
    Optimizer,
    Graph,
    Kernels,
}

#[derive(Clone, Debug, Serialize)]
pub struct Steps {
    pub source: StepSource,
    /// The range that closes each step.
    pub name: Option<String>,
    /// The rank whose steps these are.
    pub rank: Option<u32>,
    pub count: u64,
    /// Of the steady steps.
    pub median_ns: u64,
    pub p99_ns: u64,
    /// From the start of the selected part to the first step.
    pub before_first_ns: u64,
    /// The first steps, which count as start-up.
    pub warm_up_count: u64,
    pub warm_up_ns: u64,
    /// All later ones.
    pub steady: Durations,
    #[serde(skip)]
    pub lengths: Lengths,
    /// What the steady steps did, in all.
    pub work: StepWork,
    /// The greatest cause of idle time that recurs in them.
    pub idle_cause: Option<Blame>,
    /// The length of each step; of very many, the longest of every `series_stride`.
    pub series_ns: Vec<u64>,
    pub series_stride: u64,
    /// When the last one ended, on the view's timeline.
    #[serde(skip)]
    pub end: u64,
}

/// A moment at which several things run counts for the one that began first.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct StepWork {
    pub kernels: u64,
    pub compute_ns: u64,
    pub communication_ns: u64,
    pub copy_ns: u64,
}

impl StepWork {
    pub fn busy_ns(&self) -> u64 {
        super::sum([self.compute_ns, self.communication_ns, self.copy_ns])
    }

    fn absorb(&mut self, other: &Self) {
        self.kernels += other.kernels;
        self.compute_ns = self.compute_ns.saturating_add(other.compute_ns);
        self.communication_ns = self.communication_ns.saturating_add(other.communication_ns);
        self.copy_ns = self.copy_ns.saturating_add(other.copy_ns);
    }
}

impl Steps {
    pub fn kernels_each(&self) -> u64 {
        (self.work.kernels as f64 / self.steady.count.max(1) as f64).round() as u64
    }

    /// Whether a step of one run stands for the same as a step of the other.
    pub fn is_like(&self, other: &Self) -> bool {
        self.count == other.count
            || self.source == other.source
                && self.name == other.name
                && (self.name.is_some() || self.kernels_each() == other.kernels_each())
    }
}

/// How to know that a step closes.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    source: StepSource,
    process: u32,
    closer: Closer,
    /// Of so many closers, the last closes a step.
    every: u32,
    /// When the first step begins; 0 if that is with the first closer.
    begin: u64,
    warm_up: u64,
}

impl Rule {
    /// For a rule that was found in the middle of a run, and holds for earlier steps too.
    pub fn without_its_beginning(self) -> Self {
        Self { begin: 0, warm_up: 1, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
enum Closer {
    Range { path: u32, group: u32, track: u32 },
    Replay,
    Kernel { identity: u64 },
}

/// A number that only kernels of this name have.
#[inline]
fn identity(kernel: &Event) -> u64 {
    match kernel.name_id {
        rocprof_rs_plugin_api::view::NONE => {
            foldhash::fast::FixedState::default().hash_one(kernel.name.as_str())
        }
        id => id.into(),
    }
}

/// Whether it is the first piece of work of a launch that has several, as a graph's replay has.
#[inline]
fn begins_a_replay(work: &Event, catalog: &Catalog) -> bool {
    let is_launch = |operation: u32| catalog.operations[operation as usize].kind == Kind::LAUNCH;
    work.parts > 1 && work.launch.is_some_and(|launch| launch.part == 0 && is_launch(launch.operation))
}

/// When the host handed the work over, as far as is known.
#[inline]
fn launch_time(work: &Event) -> u64 {
    work.launch.map_or(work.begin, |launch| launch.begin)
}

/// The times since the run began between which the steps of these `numbers` ran. The first step is number 1.
pub fn period_of_steps(source: &dyn Source, facts: &Facts, numbers: RangeInclusive<u64>) -> Result<[u64; 2]> {
    let (_, rule) = super::Analysis::with_rule(source, facts)?;
    let rule = rule.context("the run has no steps: no range, graph or sequence of kernels repeats")?;
    let mut timer = Timer::new(rule, facts).watching(numbers.clone());
    source.scan(&mut |batch| {
        batch.events.iter().for_each(|event| timer.add(event, source.catalog()));
        true
    })?;
    let (count, period) = timer.watched_period();
    ensure!(*numbers.end() <= count, "the run has only {count} steps");
    Ok(period.map(|time| time.saturating_sub(facts.run_begin)))
}
