//! Matches the rows of the runs, like with like, and judges each.

use super::repeats;
use super::shift::{ALLOWED_START_UP_NS, ALLOWED_WITHOUT_SCATTER, ENOUGH_RUNS, Timed, Timing};
use super::verdict::{self, LEAST_CHANGE, Verdict};
use crate::analysis::{Analysis, Durations, LaunchShape, SpanRow, SpanTable, Steps, Subject};
use crate::report::Report;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// On the host, a change must reach this share of the run, and this time.
const HOST_FLOOR: (f64, u64) = (0.01, 1_000_000);
/// On a busy machine, starting and ending a program can take this many times as long again.
const START_UP_SCATTER: f64 = 3.0;

/// One name in one table.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub subject: Subject,
    /// The title of its table.
    pub table: String,
    pub name: String,
    #[serde(flatten)]
    pub comparison: Comparison,
    /// Of a kernel that runs at several launch shapes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shapes: Vec<ShapeChange>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ShapeChange {
    #[serde(flatten)]
    pub shape: LaunchShape,
    #[serde(flatten)]
    pub comparison: Comparison,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Comparison {
    pub verdict: Verdict,
    /// Of several runs, those of the one with the median total.
    pub before: Option<Durations>,
    pub after: Option<Durations>,
    /// The difference of the totals.
    pub change_ns: i64,
    /// The part of it that is not noise. The gate goes by this.
    pub sure_change_ns: i64,
}

pub fn total_ns(runs: Option<Durations>) -> u64 {
    runs.map_or(0, |runs| runs.total_ns)
}

/// The runs before, and those after.
pub struct Sides<'a> {
    reports: [&'a [Report]; 2],
    pub host: Timing,
}

fn timed(row: &SpanRow) -> Timed<'_> {
    Timed { durations: &row.durations, lengths: &row.lengths }
}

/// The runs of a kernel at one shape. With only one, they are the row's own.
fn at_shape(row: &SpanRow, shape: LaunchShape) -> Option<Timed<'_>> {
    let found = row.shapes.iter().find(|other| other.shape == shape)?;
    Some(if row.shapes.len() == 1 {
        timed(row)
    } else {
        Timed { durations: &found.durations, lengths: &found.lengths }
    })
}

fn steady_steps(steps: &Steps) -> Timed<'_> {
    Timed { durations: &steps.steady, lengths: &steps.lengths }
}

impl<'a> Sides<'a> {
    pub fn new(reports: [&'a [Report]; 2]) -> Self {
        let floor_ns = HOST_FLOOR.1.max((HOST_FLOOR.0 * reports[0][0].analysis.recorded_ns as f64) as u64);
        Self { reports, host: Timing::Host { floor_ns } }
    }

    fn each<T>(&self, get: impl Fn(&'a Analysis) -> T) -> [Vec<T>; 2] {
        self.reports.map(|runs| runs.iter().map(|report| get(&report.analysis)).collect())
    }

    pub fn changes(&self) -> Vec<Change> {
        let mut rows = BTreeMap::<_, (&SpanTable, [Vec<Option<&SpanRow>>; 2])>::new();
        for (side, reports) in self.reports.into_iter().enumerate() {
            for (run, report) in reports.iter().enumerate() {
                for table in &report.analysis.tables {
                    for row in &table.rows {
                        let key = (table.subject, &table.title, row.name.as_str());
                        rows.entry(key).or_insert_with(|| (table, self.each(|_| None))).1[side][run] =
                            Some(row);
                    }
                }
            }
        }
        rows.into_iter().map(|((.., name), (table, rows))| self.change(table, name, &rows)).collect()
    }

    fn change(&self, table: &SpanTable, name: &str, rows: &[Vec<Option<&'a SpanRow>>; 2]) -> Change {
        // A copy shares the bus and the host's memory with everything else.
        let timing = if table.subject == Subject::Kernels { Timing::Device } else { self.host };
        let runs = |get: &dyn Fn(&'a SpanRow) -> Option<Timed<'a>>| {
            rows.each_ref().map(|rows| rows.iter().map(|row| row.and_then(get)).collect::<Vec<_>>())
        };
        let all = || rows.iter().flatten().flatten();
        let mut shapes: BTreeSet<_> = all().flat_map(|row| &row.shapes).map(|row| row.shape).collect();
        // Where some launches have no shape, the others are not the whole of the kernel.
        if shapes.len() == 1 || !all().all(|row| row.has_all_shapes()) {
            shapes.clear();
        }
        let of_shape = |shape| ShapeChange {
            shape,
            comparison: self.compare(&runs(&|row| at_shape(row, shape)), timing),
        };
        let mut shapes: Vec<_> = shapes.into_iter().map(of_shape).collect();
        shapes.sort_by_key(|shape| std::cmp::Reverse(shape.comparison.change_ns.unsigned_abs()));
        let whole = runs(&|row| Some(timed(row)));
        let comparison = match shapes.is_empty() {
            true => self.compare(&whole, timing),
            false => {
                self.conclude(&whole, shapes.iter().map(|shape| shape.comparison.sure_change_ns as f64).sum())
            }
        };
        Change { subject: table.subject, table: table.title.clone(), name: name.into(), comparison, shapes }
    }

    /// The steady steps, if all runs have steps of the same sort.
    pub fn steps(&self) -> Option<Comparison> {
        let steps = self.each(|analysis| analysis.steps.as_ref());
        let first = steps[0][0]?;
        let are_alike = steps.iter().flatten().all(|steps| steps.is_some_and(|steps| steps.is_like(first)));
        let runs =
            steps.map(|runs| runs.into_iter().map(|steps| steps.map(steady_steps)).collect::<Vec<_>>());
        are_alike.then(|| {
            // A step more or less in the steady state, as a slow start leaves, makes no step slower.
            let of_each = |&a: &Option<Timed>, &b: &Option<Timed>| {
                a.zip(b).map_or(0.0, |(a, b)| super::shift::of_each_run([a, b], self.host))
            };
            let mean_ns = |run: &Option<Timed>| run.map_or(0.0, |run| run.durations.mean_ns);
            let each_ns = repeats::sure_change([&runs[0], &runs[1]], mean_ns, of_each);
            let count = middle(&runs[0]).map_or(0, |runs| runs.count);
            let comparison = self.conclude(&runs, each_ns * count as f64);
            let has_same_count = steps_counts(self).len() == 1;
            match comparison.verdict {
                Verdict::Recounted if has_same_count => Comparison { verdict: Verdict::Noise, ..comparison },
                _ => comparison,
            }
        })
    }

    /// The sure change of the recorded time. That of the steps is better known from the steps themselves.
    pub fn wall_change_ns(&self, steps: Option<&Comparison>) -> i64 {
        let has_steps = steps.is_some() && steps_counts(self).len() == 1;
        let times = self.each(|analysis| {
            let in_steps =
                analysis.steps.as_ref().filter(|_| has_steps).map_or(0, |steps| steps.steady.total_ns);
            let outside =
                analysis.devices.iter().map(|gpu| gpu.before_first_work_ns + gpu.after_last_work_ns);
            (analysis.recorded_ns.saturating_sub(in_steps) as f64, outside.min().unwrap_or(0) as f64)
        });
        let compare = |&(before, start_up): &(f64, f64), &(after, other_start_up): &(f64, f64)| {
            let allowed = ALLOWED_WITHOUT_SCATTER * before.min(after)
                + ALLOWED_START_UP_NS
                + START_UP_SCATTER * start_up.min(other_start_up);
            Some(after - before).filter(|change| change.abs() > allowed).unwrap_or(0.0)
        };
        let outside_steps = repeats::sure_change([&times[0], &times[1]], |run| run.0, compare);
        (outside_steps as i64)
            .saturating_add(steps.filter(|_| has_steps).map_or(0, |steps| steps.sure_change_ns))
    }

    fn compare(&self, runs: &[Vec<Option<Timed>>; 2], timing: Timing) -> Comparison {
        let total = |run: &Option<Timed>| run.map_or(0.0, |run| run.durations.total_ns as f64);
        let of_two = |&a: &Option<Timed>, &b: &Option<Timed>| verdict::sure_change([a, b], timing);
        self.conclude(runs, repeats::sure_change([&runs[0], &runs[1]], total, of_two))
    }

    fn conclude(&self, runs: &[Vec<Option<Timed>>; 2], sure_ns: f64) -> Comparison {
        let [before, after] = runs.each_ref().map(|runs| middle(runs));
        let change_ns = total_ns(after) as f64 - total_ns(before) as f64;
        let least_ns = LEAST_CHANGE * total_ns(before) as f64;
        let counts = runs.each_ref().map(|runs| {
            let counts = runs.iter().map(|run| run.map_or(0, |run| run.durations.count));
            (counts.clone().min().unwrap_or(0), counts.max().unwrap_or(0))
        });
        let has_fewer = |side: usize| counts[side].1 < counts[1 - side].0;
        let lacks_records = |side: usize| self.reports[side].iter().any(|run| !run.run.incomplete.is_empty());
        let is_seldom = runs.iter().all(|runs| runs.len() == 1) && counts[0].0.min(counts[1].0) < ENOUGH_RUNS;
        let verdict = match () {
            () if (0..2).any(|side| has_fewer(side) && lacks_records(side)) => Verdict::Unsure,
            () if counts[0].1 == 0 && has_fewer(0) => Verdict::New,
            () if counts[1].1 == 0 && has_fewer(1) => Verdict::Gone,
            () if sure_ns > least_ns => Verdict::Slower,
            () if sure_ns < -least_ns => Verdict::Faster,
            () if has_fewer(0) || has_fewer(1) => Verdict::Recounted,
            () if is_seldom && change_ns.abs() > least_ns => Verdict::Unsure,
            () => Verdict::Noise,
        };
        let sure_ns = if matches!(verdict, Verdict::Noise | Verdict::Unsure) { 0.0 } else { sure_ns };
        Comparison {
            verdict,
            before,
            after,
            change_ns: change_ns as i64,
            sure_change_ns: sure_ns.round() as i64,
        }
    }
}

fn steps_counts(sides: &Sides) -> BTreeSet<Option<u64>> {
    sides.each(|analysis| analysis.steps.as_ref().map(|steps| steps.count)).into_iter().flatten().collect()
}

fn middle(runs: &[Option<Timed>]) -> Option<Durations> {
    let mut runs: Vec<_> = runs.iter().map(|run| run.map(|run| *run.durations)).collect();
    runs.sort_by_key(|&run| total_ns(run));
    runs[runs.len() / 2]
}

impl Comparison {
    pub fn is_sure(&self) -> bool {
        !matches!(self.verdict, Verdict::Noise | Verdict::Unsure)
    }
}

impl Change {
    /// Whether it, or one of its shapes, differs by more than noise.
    pub fn stands_out(&self) -> bool {
        self.comparison.verdict != Verdict::Noise
            || self.shapes.iter().any(|shape| shape.comparison.is_sure())
    }
}
