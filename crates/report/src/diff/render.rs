//! A diff as text.

use super::{Change, Diff, Regression, Totals, Verdict, total_ns};
use crate::render::page::{Column, Grid, Page};
use crate::render::screen::{Screen, Style};
use crate::render::units::{counted, nanoseconds, time};
use crate::render::{prose, title};
use crate::text::printable;

const REGRESSIONS_NAMED: usize = 5;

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
    let mut grid = Grid::new(columns("Whole run".into()));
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

fn changes(heading: &str, changes: &[&Change], rows: usize) -> Grid {
    let last = [Column::figure("Verdict"), Column::figure("Count").dispensable(2)];
    let mut grid = Grid::new(columns(title(heading, rows, changes.len())).into_iter().chain(last));
    for change in changes.iter().take(rows) {
        let (style, verdict) = match change.verdict {
            Verdict::Slower => (Style::Red, "slower"),
            Verdict::Faster => (Style::Green, "faster"),
            Verdict::New => (Style::Plain, "new"),
            Verdict::Gone => (Style::Plain, "gone"),
            Verdict::Unsure => (Style::Faint, "unsure"),
            Verdict::Noise => (Style::Faint, "noise"),
        };
        let count = match [change.before, change.after].map(|runs| runs.map_or(0, |runs| runs.count)) {
            [before, after] if before == after => after.to_string(),
            [before, after] => format!("{before} → {after}"),
        };
        let figures = cells(&change.name, total_ns(change.before), total_ns(change.after));
        grid.styled_row(0, style, figures.chain([verdict.into(), count]));
    }
    grid
}

pub fn render(diff: &Diff, screen: &Screen, rows: usize) -> String {
    let mut page = Page::default();
    page.table(totals(&diff.before, &diff.after));
    let is_shown = |change: &&Change| change.verdict != Verdict::Noise || rows == usize::MAX;
    let mut shown: Vec<_> = diff.changes.iter().filter(is_shown).collect();
    shown.sort_by_key(|change| (change.subject, &change.table));
    for table in shown.chunk_by(|a, b| a.table == b.table) {
        page.table(changes(&table[0].table, table, rows));
    }
    page.space();
    let count = |verdict| diff.changes.iter().filter(|change| change.verdict == verdict).count() as u64;
    if diff.changes.is_empty() {
        let text = "There is nothing to compare: neither capture has kernels, copies, calls or ranges.";
        page.paragraph(Style::Plain, "", text);
    } else if diff.changes.iter().all(|change| change.verdict == Verdict::Noise) {
        page.paragraph(Style::Plain, "", "Nothing changed by more than noise.");
    }
    if count(Verdict::Noise) > 0 {
        let text = format!("Within noise: {}; --top 0 lists them.", counted(count(Verdict::Noise), "name"));
        page.paragraph(Style::Plain, "", &text);
    }
    if count(Verdict::Unsure) > 0 {
        page.paragraph(Style::Plain, "", "\"unsure\": it ran too seldom to tell a change from noise.");
    }
    prose::notes(&mut page, &diff.notes);
    page.render(screen)
}

pub fn regressions(regressions: &[Regression], percent: f64) -> String {
    let describe = |Regression { what, ns, share }: &Regression| {
        format!("{} (+{:.1}%, +{})", printable(what), share * 100.0, time(*ns))
    };
    let mut named: Vec<_> = regressions.iter().take(REGRESSIONS_NAMED).map(describe).collect();
    named.extend(
        regressions
            .len()
            .checked_sub(REGRESSIONS_NAMED)
            .filter(|&more| more > 0)
            .map(|more| format!("{more} more")),
    );
    format!("slower by more than {percent}%: {}", named.join("; "))
}
