//! The lines and tables about the GPUs' memory.

use super::answers::{gpu_name, innermost};
use super::page::{Column, Grid, Page};
use super::screen::Style;
use super::title;
use super::units::{bytes, counted, moment};
use crate::analysis::{Allocations, GpuMemory, Memory};

fn size(count: u64) -> String {
    bytes(count as f64)
}

pub fn failures(page: &mut Page, memory: &Memory, rows: usize) {
    for failure in memory.failed.iter().take(rows) {
        let within = Some(innermost(&failure.ranges)).filter(|ranges| !ranges.is_empty());
        let text = format!(
            "{} of {}{}{} at {}, while the process held {}",
            failure.call,
            size(failure.bytes),
            within.map(|ranges| format!(" in \"{ranges}\"")).unwrap_or_default(),
            failure.rank.map(|rank| format!(" on rank {rank}")).unwrap_or_default(),
            moment(failure.begin_ns),
            size(failure.held_bytes),
        );
        page.paragraph(Style::Red, "failed: ", &text);
    }
    if let more @ 1.. = memory.failed_count - memory.failed.len().min(rows) as u64 {
        page.paragraph(Style::Red, "failed: ", &counted(more, "more allocation"));
    }
}

pub fn peaks(memory: &Memory, rows: usize) -> Grid {
    let mut grid = Grid::new([
        Column::text(title("GPU memory", rows, memory.gpus.len())),
        Column::figure("Peak"),
        Column::figure("At").dispensable(1),
        Column::figure("Held at end"),
    ]);
    for gpu in memory.gpus.iter().take(rows) {
        let name = gpu_name(&gpu.name, &gpu.ranks);
        grid.row([name, size(gpu.peak_bytes), moment(gpu.peak_at_ns), size(gpu.unfreed_bytes)]);
    }
    grid
}

/// What was alive at the peak, and what was not freed, unless that is the same.
pub fn details(page: &mut Page, memory: &Memory, rows: usize) {
    page.table(allocations("Alive at the peak", memory, |gpu| &gpu.at_peak, rows));
    if memory.gpus.iter().any(|gpu| gpu.unfreed_bytes != gpu.peak_bytes) {
        page.table(allocations("Not freed by the end", memory, |gpu| &gpu.unfreed, rows));
    }
}

fn allocations(heading: &str, memory: &Memory, which: fn(&GpuMemory) -> &[Allocations], rows: usize) -> Grid {
    let total = |each: &Allocations| each.bytes.saturating_mul(each.count);
    let mut all: Vec<_> =
        memory.gpus.iter().flat_map(|gpu| which(gpu).iter().map(move |each| (gpu, each))).collect();
    all.sort_by_key(|(_, each)| std::cmp::Reverse(total(each)));
    let mut grid = Grid::new([
        Column::text(format!("{heading}, allocated in")),
        Column::figure("Count"),
        Column::figure("Each"),
        Column::figure("Total"),
        Column::text("On"),
    ]);
    for (gpu, each) in all.into_iter().take(rows) {
        grid.row([
            if each.ranges.is_empty() { "(no range)".into() } else { innermost(&each.ranges) },
            each.count.to_string(),
            size(each.bytes),
            size(total(each)),
            if memory.gpus.len() > 1 { gpu_name(&gpu.name, &gpu.ranks) } else { String::new() },
        ]);
    }
    grid
}
