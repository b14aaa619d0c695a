//! The table of results, in Markdown.

use std::fs;
use std::path::Path;

const BEGIN: &str = "<!-- scripts/bench --write replaces what follows -->\n";
const END: &str = "<!-- up to here -->\n";

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    None,
}

pub struct Row {
    pub what: String,
    /// The measurements that the result comes from.
    pub detail: String,
    pub result: f64,
    /// What follows the result and the target.
    pub unit: &'static str,
    pub target: Target,
}

impl Row {
    fn cells(&self) -> [String; 5] {
        let Self { result, unit, .. } = *self;
        let (target, is_met) = match self.target {
            Target::AtMost(most) => (format!("≤ {most}"), Some(result <= most)),
            Target::AtLeast(least) => (format!("≥ {least}"), Some(result >= least)),
            Target::None => (String::new(), None),
        };
        let verdict = is_met.map_or("", |is_met| if is_met { "met" } else { "**missed**" });
        [self.what.clone(), self.detail.clone(), format!("{}{unit}", number(result)), target, verdict.into()]
    }
}

/// About three significant digits.
pub fn number(value: f64) -> String {
    let decimals = [10.0, 100.0].iter().filter(|&&limit| value.abs() < limit).count();
    format!("{value:.decimals$}")
}

pub fn time(nanoseconds: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let (size, unit) = units.into_iter().find(|unit| nanoseconds >= unit.0).unwrap_or((1.0, "ns"));
    format!("{} {unit}", number(nanoseconds / size))
}

pub fn megabytes(bytes: f64) -> String {
    format!("{} MB", number(bytes / 1e6))
}

pub fn amount(count: u64) -> String {
    match count {
        1_000_000.. => format!("{} million", count as f64 / 1e6),
        1000.. => format!("{},{:03}", count / 1000, count % 1000),
        _ => count.to_string(),
    }
}

pub fn render(rows: &[Row]) -> String {
    let heading = ["What", "Measured", "Result", "Target", "Verdict"].map(String::from);
    let mut lines: Vec<_> = [heading].into_iter().chain(rows.iter().map(Row::cells)).collect();
    let widths: [usize; 5] = std::array::from_fn(|column| {
        lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0)
    });
    lines.insert(1, widths.map(|width| "-".repeat(width)));
    let line = |cells: &[String; 5]| {
        let cells = cells.iter().zip(widths).map(|(cell, width)| format!("| {cell:width$} "));
        cells.collect::<String>() + "|\n"
    };
    format!("{}\n\n{}", machine(), lines.iter().map(line).collect::<String>())
}

fn machine() -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let (processors, release) = (read("/proc/cpuinfo"), read("/proc/sys/kernel/osrelease"));
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let kind = if processors.contains(" hypervisor") { "virtual cores" } else { "cores" };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let kernel = release.trim().split('.').take(2).collect::<Vec<_>>().join(".");
    format!("Machine: {}, {cores} {kind}, Linux {kernel}.", model.unwrap_or_default().1)
}

/// Replaces the table that a page has between its two marks.
pub fn replace_in(page: &Path, table: &str) {
    let text = fs::read_to_string(page).expect("the page");
    let parts = text.split_once(BEGIN).zip(text.split_once(END));
    let ((before, _), (_, after)) = parts.expect("the page has both marks");
    fs::write(page, format!("{before}{BEGIN}\n{table}\n{END}{after}")).expect("the page is written");
}
