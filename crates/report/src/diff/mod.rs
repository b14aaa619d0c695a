//! What changed between some runs and others.

mod change;
mod gate;
mod render;
mod repeats;
mod shift;
mod verdict;

pub use change::{Change, Comparison, ShapeChange};
pub use verdict::Verdict;

use crate::analysis::{Analysis, Steps, Subject, sum};
use crate::circumstances::Note;
use crate::render::Screen;
use crate::render::page::Page;
use crate::report::{Report, SCHEMA_VERSION};
use anyhow::{Context, Result};
use change::Sides;
use rocprof_rs_plugin_api::Severity;
use serde::Serialize;
use std::cmp::Reverse;
use std::io;

#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    schema_version: u32,
    pub before: Totals,
    pub after: Totals,
    /// The part of the change in wall time that is not noise.
    pub sure_wall_change_ns: i64,
    /// The steady steps, if all runs have steps of the same sort.
    pub steps: Option<Comparison>,
    /// The greatest change in time first; all noise last.
    pub changes: Vec<Change>,
    /// Each way in which a run crashed or lost records.
    pub incomplete: Vec<String>,
    /// What the captures lack.
    pub notes: Vec<Note>,
    #[serde(skip)]
    host_floor_ns: f64,
    /// Those of the first run on each side.
    #[serde(skip)]
    pub(crate) first_steps: [Option<Steps>; 2],
}

/// The figures of a whole run; of several, their medians.
#[derive(Clone, Debug, Serialize)]
pub struct Totals {
    pub command: Vec<String>,
    pub runs: usize,
    pub wall_ns: u64,
    pub gpu_busy_ns: u64,
    pub gpu_idle_ns: Option<u64>,
    pub kernel_ns: u64,
    pub blocked_ns: u64,
}

impl Totals {
    fn of(reports: &[Report]) -> Self {
        let median = |figure: fn(&Analysis) -> u64| {
            let mut values: Vec<_> = reports.iter().map(|report| figure(&report.analysis)).collect();
            values.sort_unstable();
            values[values.len() / 2]
        };
        let has_idle_time = reports.iter().all(|report| !report.analysis.idle.is_withheld);
        Self {
            command: reports[0].run.command.clone(),
            runs: reports.len(),
            wall_ns: median(|run| run.wall_ns),
            gpu_busy_ns: median(|run| sum(run.devices.iter().map(|device| device.usage.busy_ns))),
            gpu_idle_ns: has_idle_time.then(|| median(|run| run.idle.total_ns)),
            kernel_ns: median(|run| run.table(Subject::Kernels).map_or(0, |kernels| kernels.total_ns)),
            blocked_ns: median(|run| run.blocked_ns),
        }
    }
}

impl Diff {
    /// Each side must have a run.
    pub fn new(before: &[Report], after: &[Report]) -> Self {
        let sides = Sides::new([before, after]);
        let mut changes = sides.changes();
        changes.sort_by_key(|Change { comparison, .. }| {
            (!comparison.is_sure(), Reverse(comparison.change_ns.unsigned_abs()))
        });
        let (mut incomplete, mut notes) = (Vec::new(), Vec::new());
        for (side, reports) in [("before", before), ("after", after)] {
            for (report, number) in reports.iter().zip(1..) {
                let which = if reports.len() == 1 { side.into() } else { format!("{side}, run {number}") };
                incomplete.extend(report.run.incomplete.iter().map(|why| format!("{which}: {why}")));
                let serious = report.notes.iter().filter(|note| note.severity > Severity::Info);
                notes.extend(serious.map(|note| Note { text: format!("{which}: {}", note.text), ..*note }));
            }
        }
        let steps = sides.steps();
        Self {
            schema_version: SCHEMA_VERSION,
            before: Totals::of(before),
            after: Totals::of(after),
            sure_wall_change_ns: sides.wall_change_ns(steps.as_ref()),
            steps,
            changes,
            incomplete,
            notes,
            first_steps: [before, after].map(|runs| runs[0].analysis.steps.clone()),
            host_floor_ns: sides.host.floor_ns(),
        }
    }

    /// At most `rows` rows in each table; 0 means all.
    pub fn render(&self, screen: &Screen, rows: usize) -> String {
        let mut page = self.page(crate::render::or_all(rows));
        if screen.size.is_none() && rows > 0 {
            page.shorten_names();
        }
        page.render(screen)
    }

    pub(crate) fn page(&self, rows: usize) -> Page {
        render::page(self, rows)
    }

    /// One page that needs no other file. With a `threshold` it says what the gate does.
    pub fn html(&self, threshold: Option<f64>) -> String {
        crate::html::of_diff(self, threshold)
    }

    pub fn write_json(&self, out: impl io::Write) -> io::Result<()> {
        crate::text::write_json(out, self)
    }
}

/// Reads a threshold such as `5%` or `2.5`, in percent.
pub fn parse_percent(text: &str) -> Result<f64> {
    let number = text.trim().strip_suffix('%').unwrap_or(text).trim().parse::<f64>().ok();
    number
        .filter(|percent| percent.is_finite() && *percent >= 0.0)
        .with_context(|| format!("{text:?} is not a percentage such as 5%"))
}
