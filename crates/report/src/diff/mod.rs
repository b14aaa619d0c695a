//! What changed between two runs.

mod render;
mod verdict;

pub use verdict::Verdict;

use crate::analysis::{Analysis, Durations, SpanRow, SpanTable, Subject, sum};
use crate::circumstances::Note;
use crate::render::Screen;
use crate::report::{Report, SCHEMA_VERSION};
use anyhow::{Context, Result};
use rocprof_rs_plugin_api::Severity;
use serde::Serialize;
use std::collections::BTreeMap;
use std::io;
use verdict::Timing;

/// On the host, a change must reach this share of the run, and this time.
const HOST_FLOOR: (f64, u64) = (0.01, 1_000_000);
/// The gate overlooks a kernel whose change is less than this share of all kernels' time.
const NEGLIGIBLE: f64 = 0.001;

#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    schema_version: u32,
    pub before: Totals,
    pub after: Totals,
    /// The greatest change in time first; all noise last.
    pub changes: Vec<Change>,
    /// What either capture lacks.
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Totals {
    pub command: Vec<String>,
    pub wall_ns: u64,
    pub gpu_busy_ns: u64,
    pub gpu_idle_ns: Option<u64>,
    pub kernel_ns: u64,
    pub blocked_ns: u64,
}

/// One name in one table.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub subject: Subject,
    /// The title of its table.
    pub table: String,
    pub name: String,
    pub verdict: Verdict,
    pub before: Option<Durations>,
    pub after: Option<Durations>,
    /// The difference of the totals.
    pub change_ns: i64,
    /// The part of it that is not noise. The gate goes by this.
    pub sure_change_ns: i64,
}

impl Totals {
    fn of(report: &Report) -> Self {
        let Analysis { wall_ns, blocked_ns, devices, idle, .. } = &report.analysis;
        Self {
            command: report.run.command.clone(),
            wall_ns: *wall_ns,
            gpu_busy_ns: sum(devices.iter().map(|device| device.usage.busy_ns)),
            gpu_idle_ns: (!idle.is_withheld).then_some(idle.total_ns),
            kernel_ns: report.analysis.table(Subject::Kernels).map_or(0, |kernels| kernels.total_ns),
            blocked_ns: *blocked_ns,
        }
    }
}

fn total_ns(runs: Option<Durations>) -> u64 {
    runs.map_or(0, |runs| runs.total_ns)
}

impl Change {
    fn new(table: &SpanTable, name: &str, rows: [Option<&SpanRow>; 2], floor_ns: u64) -> Self {
        let [before, after] = rows.map(|row| row.map(|row| row.durations));
        let change_ns = (total_ns(after) as f64 - total_ns(before) as f64) as i64;
        // A copy shares the bus and the host's memory with everything else.
        let timing =
            if table.subject == Subject::Kernels { Timing::Device } else { Timing::Host { floor_ns } };
        let (verdict, sure_ns) = match rows {
            [Some(before), Some(after)] => verdict::judge([before, after], timing),
            [None, _] => (Verdict::New, change_ns as f64),
            [_, None] => (Verdict::Gone, change_ns as f64),
        };
        let (subject, table, name) = (table.subject, table.title.clone(), name.into());
        Self {
            subject,
            table,
            name,
            verdict,
            before,
            after,
            change_ns,
            sure_change_ns: sure_ns.round() as i64,
        }
    }

    fn is_sure(&self) -> bool {
        !matches!(self.verdict, Verdict::Noise | Verdict::Unsure)
    }
}

/// Something that the gate found, by how much it grew, and that as a share of what it was.
struct Regression {
    what: String,
    ns: u64,
    share: f64,
}

impl Diff {
    pub fn new(before: &Report, after: &Report) -> Self {
        let mut pairs = BTreeMap::<_, (&SpanTable, [Option<&SpanRow>; 2])>::new();
        for (side, report) in [before, after].into_iter().enumerate() {
            for table in &report.analysis.tables {
                for row in &table.rows {
                    let key = (table.subject, &table.title, row.name.as_str());
                    pairs.entry(key).or_insert((table, [None; 2])).1[side] = Some(row);
                }
            }
        }
        let floor_ns = HOST_FLOOR.1.max((HOST_FLOOR.0 * before.analysis.recorded_ns as f64) as u64);
        let change =
            |((.., name), (table, sides)): ((_, _, &str), _)| Change::new(table, name, sides, floor_ns);
        let mut changes: Vec<_> = pairs.into_iter().map(change).collect();
        changes.sort_by_key(|change| (!change.is_sure(), std::cmp::Reverse(change.change_ns.unsigned_abs())));
        let notes = [("before", before), ("after", after)].into_iter().flat_map(|(side, report)| {
            let serious = report.notes.iter().filter(|note| note.severity > Severity::Info);
            serious.map(move |note| Note { severity: note.severity, text: format!("{side}: {}", note.text) })
        });
        let (before, after, notes) = (Totals::of(before), Totals::of(after), notes.collect());
        Self { schema_version: SCHEMA_VERSION, before, after, changes, notes }
    }

    /// At most `rows` rows in each table; 0 means all.
    pub fn render(&self, screen: &Screen, rows: usize) -> String {
        render::render(self, screen, crate::render::or_all(rows))
    }

    pub fn write_json(&self, out: impl io::Write) -> io::Result<()> {
        crate::text::write_json(out, self)
    }

    /// Why the second run fails, if a kernel, a copy, a range or all kernels together have surely grown by more
    /// than `percent`. Calls are no cause: they wait for the device, or vary with the machine.
    pub fn gate(&self, percent: f64) -> Option<String> {
        let has_rows = |side: fn(&Change) -> bool| self.changes.iter().any(side);
        if !has_rows(|change| change.before.is_some() && change.after.is_some()) {
            return Some("the two captures have nothing in common to compare".into());
        }
        let regression = |what: String, ns: i64, of_ns: u64| {
            let share = ns as f64 / of_ns as f64;
            (of_ns > 0 && share * 100.0 > percent).then_some(Regression { what, ns: ns as u64, share })
        };
        let kernels = self.changes.iter().filter(|change| change.subject == Subject::Kernels);
        if self.before.kernel_ns > 0 && kernels.clone().all(|change| change.after.is_none()) {
            return Some("the second capture has no kernels to compare".into());
        }
        let in_all = kernels.map(|change| change.sure_change_ns).fold(0, i64::saturating_add);
        let gated = self.changes.iter().filter(|change| match change.subject {
            Subject::Kernels => change.sure_change_ns as f64 >= NEGLIGIBLE * self.before.kernel_ns as f64,
            subject => subject != Subject::Calls,
        });
        let regressions: Vec<_> = gated
            .filter_map(|change| {
                regression(change.name.clone(), change.sure_change_ns, total_ns(change.before))
            })
            .chain(regression("all kernels together".into(), in_all, self.before.kernel_ns))
            .collect();
        (!regressions.is_empty()).then(|| render::regressions(&regressions, percent))
    }
}

/// Reads a threshold such as `5%` or `2.5`, in percent.
pub fn parse_percent(text: &str) -> Result<f64> {
    let number = text.trim().strip_suffix('%').unwrap_or(text).trim().parse::<f64>().ok();
    number
        .filter(|percent| percent.is_finite() && *percent >= 0.0)
        .with_context(|| format!("{text:?} is not a percentage such as 5%"))
}
