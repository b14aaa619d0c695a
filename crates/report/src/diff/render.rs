//! A diff as text.

use super::change::total_ns;
use super::{Change, Comparison, Diff, Totals, Verdict};
use crate::render::page::{Column, Grid, Page};
use crate::render::screen::Style;
use crate::render::units::{counted, nanoseconds, time};
use crate::render::{prose, title};

const SHAPES_SHOWN: usize = 4;

fn difference(before: u64, after: u64) -> [String; 2] {
    let ns = after as f64 - before as f64;
    let relative = if before == 0 || after == 0 {
        String::new()
    } else {
        format!("{:+.1}%", 100.0 * ns / before as f64)
    };
    [format!("{}{}", if ns > 0.0 { "+" } else { "" }, nanoseconds(ns)), relative]
}

fn columns(heading: String) -> [Column; 5] {
    let [before, after] = ["Before", "After"].map(|heading| Column::time(heading).dispensable(1));
    [Column::text(heading), before, after, Column::figure("  Change"), Column::figure("      ")]
}

fn cells(name: &str, before: u64, after: u64) -> impl Iterator<Item = String> + use<> {
    [name.into(), time(before), time(after)].into_iter().chain(difference(before, after))
}

fn totals(before: &Totals, after: &Totals) -> Grid {
    let mut grid = Grid::new(columns(match (before.runs, after.runs) {
        (1, 1) => "Whole run".into(),
        (before, after) => format!("Whole run (medians of {before} and {after})"),
    }));
    let gaps = before.gpu_idle_ns.zip(after.gpu_idle_ns).unwrap_or_default();
    let figures = [
        ("Wall time", before.wall_ns, after.wall_ns),
        ("Kernel time", before.kernel_ns, after.kernel_ns),
        ("GPU busy", before.gpu_busy_ns, after.gpu_busy_ns),
        ("GPU gaps", gaps.0, gaps.1),
        ("Host blocked", before.blocked_ns, after.blocked_ns),
    ];
    for (name, before, after) in figures.into_iter().filter(|&(_, before, after)| before > 0 || after > 0) {
        grid.row(cells(name, before, after));
    }
    grid
}

fn judged(heading: String) -> Grid {
    let last = [Column::figure("Verdict"), Column::figure("Count").dispensable(2)];
    Grid::new(columns(heading).into_iter().chain(last))
}

fn judged_row(grid: &mut Grid, indent: usize, name: &str, times: [u64; 2], comparison: &Comparison) {
    let (style, verdict) = match comparison.verdict {
        Verdict::Slower => (Style::Red, "slower"),
        Verdict::Faster => (Style::Green, "faster"),
        Verdict::New => (Style::Plain, "new"),
        Verdict::Gone => (Style::Plain, "gone"),
        Verdict::Recounted => (Style::Plain, "recounted"),
        Verdict::Unsure => (Style::Faint, "unsure"),
        Verdict::Noise => (Style::Faint, "noise"),
    };
    let count = match [comparison.before, comparison.after].map(|runs| runs.map_or(0, |runs| runs.count)) {
        [before, after] if before == after => after.to_string(),
        [before, after] => format!("{before} → {after}"),
    };
    grid.styled_row(indent, style, cells(name, times[0], times[1]).chain([verdict.into(), count]));
}

fn steps(steps: &Comparison) -> Grid {
    let mut grid = judged("Steady steps".into());
    let [before, after] = [steps.before, steps.after].map(Option::unwrap_or_default);
    judged_row(&mut grid, 0, "Mean", [before.mean_ns as u64, after.mean_ns as u64], steps);
    grid.row(cells("Median", before.median_ns, after.median_ns));
    grid.row(cells("p99", before.p99_ns, after.p99_ns));
    grid
}

fn changes(heading: &str, changes: &[&Change], rows: usize) -> Grid {
    let mut grid = judged(title(heading, rows, changes.len()));
    let totals = |each: &Comparison| [each.before, each.after].map(total_ns);
    for change in changes.iter().take(rows) {
        judged_row(&mut grid, 0, &change.name, totals(&change.comparison), &change.comparison);
        let shapes = change.shapes.iter().filter(|each| each.comparison.is_sure() || rows == usize::MAX);
        for each in shapes.take(if rows == usize::MAX { rows } else { SHAPES_SHOWN }) {
            judged_row(&mut grid, 2, &each.shape.to_string(), totals(&each.comparison), &each.comparison);
        }
    }
    grid
}

pub fn page(diff: &Diff, rows: usize) -> Page {
    let mut page = Page::default();
    page.table(totals(&diff.before, &diff.after));
    diff.steps.iter().for_each(|comparison| page.table(steps(comparison)));
    let mut shown: Vec<_> =
        diff.changes.iter().filter(|change| change.stands_out() || rows == usize::MAX).collect();
    shown.sort_by_key(|change| (change.subject, &change.table));
    for table in shown.chunk_by(|a, b| a.table == b.table) {
        page.table(changes(&table[0].table, table, rows));
    }
    page.space();
    let quiet = diff.changes.iter().filter(|change| !change.stands_out()).count();
    let is_same_as_a_whole = diff.sure_wall_change_ns == 0 && diff.steps.is_none_or(|steps| !steps.is_sure());
    if diff.changes.is_empty() {
        let text = "There is nothing to compare: neither capture has kernels, copies, calls or ranges.";
        page.paragraph(Style::Plain, "", text);
    } else if quiet == diff.changes.len() && is_same_as_a_whole && diff.incomplete.is_empty() {
        page.paragraph(Style::Plain, "", "Nothing changed by more than noise.");
    }
    if quiet > 0 {
        let text = format!("Within noise: {}; --top 0 lists them.", counted(quiet as u64, "name"));
        page.paragraph(Style::Plain, "", &text);
    }
    if diff.changes.iter().any(|change| change.comparison.verdict == Verdict::Unsure) {
        let why = match diff.incomplete.is_empty() {
            true => "it ran too seldom to tell a change from noise; several runs on each side can",
            false => {
                "it ran too seldom to tell a change from noise, or an incomplete run may lack some of it"
            }
        };
        page.paragraph(Style::Plain, "", &format!("\"unsure\": {why}."));
    }
    prose::notes(&mut page, &diff.notes);
    diff.incomplete.iter().for_each(|why| page.paragraph(Style::Red, "incomplete: ", why));
    page
}
