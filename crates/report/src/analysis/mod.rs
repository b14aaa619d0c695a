//! The answers that one scan of the view gives. They go by kinds and keys, never by a function's name.

mod devices;
mod distribution;
mod findings;
mod history;
mod idle;
mod layout;
mod memory;
mod named;
mod occupancy;
mod ranks;
mod recording;
mod samples;
mod series;
mod shapes;
mod spans;
mod steps;
mod sweep;
mod symptoms;
mod threads;
mod tree;
mod turns;

pub use devices::{Device, Usage};
pub use distribution::{Durations, Lengths};
pub use findings::{Finding, Problem};
pub use idle::{Blame, CauseRow, GapRow, Idle, Stage};
pub(crate) use memory::is_memory_counter;
pub use memory::{Allocations, FailedAllocation, GpuMemory, Memory};
pub(crate) use named::Groups;
pub use occupancy::{Occupancy, Resource};
pub use ranks::{Evidence, Figure, Rank, Ranks, SlowRank, Spread};
pub use samples::{Function, Profile};
pub use series::{MarkRow, TrackerTable, Values};
pub use shapes::{LaunchShape, ShapeRow};
pub use spans::{SpanRow, SpanTable, Subject};
pub use steps::{StepSource, StepWork, Steps, period_of_steps};
pub use tree::{Inside, Instance, RangeNode, Repeated};

use crate::view::Facts;
use anyhow::Result;
use distribution::Budget;
use rocprof_rs_plugin_api::view::Source;
use serde::Serialize;

/// All figures of the selected part of a run. `docs/report.md` describes them.
#[derive(Clone, Debug, Serialize)]
pub struct Analysis {
    /// Where the selected part begins, since the run began.
    pub begin_ns: u64,
    pub wall_ns: u64,
    /// The wall time without pauses.
    pub recorded_ns: u64,
    pub events: u64,
    /// What all threads spent in calls that wait for a device.
    pub blocked_ns: u64,
    pub steps: Option<Steps>,
    pub findings: Vec<Finding>,
    pub devices: Vec<Device>,
    pub memory: Memory,
    pub tables: Vec<SpanTable>,
    pub range_tree: Vec<RangeNode>,
    pub idle: Idle,
    pub ranks: Option<Ranks>,
    pub profile: Profile,
    pub trackers: Vec<TrackerTable>,
    pub counters: Vec<Values>,
    pub marks: Vec<MarkRow>,
}

impl Analysis {
    pub fn of(source: &dyn Source, facts: &Facts) -> Result<Self> {
        Ok(Self::with_rule(source, facts)?.0)
    }

    /// Also gives the rule by which the steps were found.
    fn with_rule(source: &dyn Source, facts: &Facts) -> Result<(Self, Option<steps::Rule>)> {
        let catalog = source.catalog();
        let middle = catalog.begin.midpoint(catalog.end);
        let rule_from =
            |time| steps::Survey::of(source, time).map(|survey| (survey.rule(), survey.is_partial()));
        let (rule, is_partial) = rule_from(0)?;
        if rule.is_some() || !is_partial {
            let analysis = Self::by(rule, source, facts)?;
            if !is_partial || analysis.steps.as_ref().is_some_and(|steps| steps.end >= middle) {
                return Ok((analysis, rule));
            }
        }
        // The survey saw nothing but a long start-up.
        let rule = rule_from(middle)?.0.map(|rule| rule.without_its_beginning()).or(rule);
        Ok((Self::by(rule, source, facts)?, rule))
    }

    fn by(rule: Option<steps::Rule>, source: &dyn Source, facts: &Facts) -> Result<Self> {
        let mut sweep = sweep::Sweep::new(source.catalog(), facts, rule);
        source.scan(&mut |batch| {
            sweep.add(batch);
            true
        })?;
        Ok(sweep.finish())
    }

    pub(crate) fn of_nothing(source: &dyn Source, facts: &Facts) -> Self {
        sweep::Sweep::new(source.catalog(), facts, None).finish()
    }

    /// The first table of `subject`.
    pub fn table(&self, subject: Subject) -> Option<&SpanTable> {
        self.tables.iter().find(|table| table.subject == subject)
    }
}

/// The bounds on what grows with the number of distinct names.
struct Budgets {
    names: Budget,
    quantiles: Budget,
    ranks: Budget,
}

impl Default for Budgets {
    fn default() -> Self {
        Self { names: Budget(256 << 20), quantiles: Budget(64 << 20), ranks: Budget(64 << 20) }
    }
}

pub(crate) fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// A damaged capture may hold any duration, so sums must not overflow.
pub(crate) fn sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}
