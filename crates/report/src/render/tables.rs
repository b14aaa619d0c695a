//! The tables of things by name: spans, functions, trackers, counters, marks, and the exporters' own.

use super::page::{Column, Grid};
use super::units::{bandwidth, bytes, nanoseconds, percent, quantity, time};
use super::{Detail, title};
use crate::analysis::{
    Function, MarkRow, Profile, Resource, SpanRow, SpanTable, Subject, TrackerTable, Values, share,
};
use rocprof_rs_plugin_api::Table;
use rocprof_rs_plugin_api::jobs::Align;

pub fn spans(table: &SpanTable, rows: usize, detail: Detail) -> Grid {
    let is_full = detail == Detail::Full;
    let has_gpu_time = table.rows.iter().any(|row| row.gpu_ns > Some(0));
    let mut grid = Grid::new([
        Column::text(title(&table.title, rows, table.rows.len())),
        Column::figure("Count"),
        Column::time("GPU"),
        Column::time(if has_gpu_time { "CPU" } else { "Total" }),
        Column::figure(" Share").dispensable(if is_full { 4 } else { 2 }),
        Column::time("Mean").dispensable(1),
        Column::time("Median").dispensable(2),
        Column::time("p99").dispensable(3),
        Column::time("Min").dispensable(if is_full { 6 } else { 1 }),
        Column::time("Max").dispensable(if is_full { 5 } else { 1 }),
        Column::time("Std dev").dispensable(7),
        Column::figure("Size").dispensable(if is_full { 2 } else { 3 }),
        Column::figure("Bandwidth").dispensable(1),
    ]);
    let if_full = |cell: String| if is_full { cell } else { String::new() };
    for SpanRow { name, durations, share, gpu_ns, bytes: size, bytes_per_second, .. } in
        table.rows.iter().take(rows)
    {
        grid.row([
            name.clone(),
            durations.count.to_string(),
            gpu_ns.filter(|_| has_gpu_time).map(time).unwrap_or_default(),
            time(durations.total_ns),
            if has_gpu_time { String::new() } else { percent(*share) },
            nanoseconds(durations.mean_ns),
            if_full(time(durations.median_ns)),
            if_full(time(durations.p99_ns)),
            time(durations.min_ns),
            time(durations.max_ns),
            if_full(nanoseconds(durations.stddev_ns)),
            size.map(|size| bytes(size as f64)).unwrap_or_default(),
            bytes_per_second.map(bandwidth).unwrap_or_default(),
        ]);
    }
    grid
}

/// Each kernel's launch shapes, with the occupancy that they allow.
pub fn shapes(kernels: &SpanTable, rows: usize) -> Grid {
    let all = kernels.rows.iter().flat_map(|row| row.shapes.iter().map(move |shape| (row, shape)));
    let mut all: Vec<_> =
        all.filter(|(row, shape)| row.shapes.len() > 1 || shape.occupancy.is_some()).collect();
    all.sort_by_key(|(_, shape)| std::cmp::Reverse(shape.durations.total_ns));
    let mut grid = Grid::new([
        Column::text(title("Kernels by launch shape", rows, all.len())),
        Column::figure("Grid"),
        Column::figure("Block"),
        Column::figure("Count"),
        Column::time("Total"),
        Column::time("Median").dispensable(3),
        Column::figure("Occupancy").dispensable(1),
        Column::figure("Limit").dispensable(2),
    ]);
    for (row, each) in all.into_iter().take(rows) {
        let limit =
            each.occupancy.and_then(|occupancy| occupancy.limited_by).map(|resource| match resource {
                Resource::Vgprs => "VGPRs",
                Resource::Sgprs => "SGPRs",
                Resource::Lds => "LDS",
                Resource::BlockSize => "block size",
            });
        let [blocks, threads] = each.shape.as_text();
        grid.row([
            row.name.clone(),
            blocks,
            threads,
            each.durations.count.to_string(),
            time(each.durations.total_ns),
            time(each.durations.median_ns),
            each.occupancy.map(|occupancy| percent(occupancy.share)).unwrap_or_default(),
            limit.unwrap_or_default().into(),
        ]);
    }
    grid
}

/// Whether the tracker only states the times of kernels and copies again.
pub fn repeats_device_work(tracker: &TrackerTable, tables: &[SpanTable]) -> bool {
    let on_device = tables.iter().filter(|table| matches!(table.subject, Subject::Kernels | Subject::Copies));
    let totals: foldhash::HashMap<_, _> =
        on_device.flat_map(|table| &table.rows).map(|row| (&row.name, row.durations.total_ns)).collect();
    // A selection may cut a span, and leaves its tracked value whole.
    let is_repeated = |row: &&Values| {
        row.unit == "ns" && totals.get(&row.name).is_some_and(|&ns| (row.sum - ns as f64).abs() <= row.max)
    };
    2 * tracker.rows.iter().filter(is_repeated).count() > tracker.rows.len()
}

pub fn functions_by_self(profile: &Profile, rows: usize) -> Grid {
    let busy = profile.functions.iter().filter(|function| function.self_ns > 0);
    functions("Functions by self time", profile, busy.collect(), rows)
}

pub fn functions_by_total(profile: &Profile, rows: usize, detail: Detail) -> Grid {
    // An interpreter's start-up frames alone would fill a summary's few rows.
    let only_starts_up =
        |function: &Function| function.self_ns == 0 && share(function.total_ns, profile.total_ns) > 0.95;
    let mut chosen: Vec<_> = profile
        .functions
        .iter()
        .filter(|function| detail == Detail::Full || !only_starts_up(function))
        .collect();
    chosen.sort_by_key(|function| std::cmp::Reverse(function.total_ns));
    functions("Functions by total time", profile, chosen, rows)
}

fn functions(heading: &str, profile: &Profile, functions: Vec<&Function>, rows: usize) -> Grid {
    let mut grid = Grid::new([
        Column::text(title(heading, rows, functions.len())),
        Column::time("Self"),
        Column::figure(" Share").dispensable(1),
        Column::time("Total"),
        Column::figure(" Share").dispensable(1),
        Column::text("Module").dispensable(2),
    ]);
    for function in functions.into_iter().take(rows) {
        grid.row([
            function.name.clone(),
            time(function.self_ns),
            percent(share(function.self_ns, profile.total_ns)),
            time(function.total_ns),
            percent(share(function.total_ns, profile.total_ns)),
            function.module.rsplit('/').next().unwrap_or_default().into(),
        ]);
    }
    grid
}

pub fn tracker(tracker: &TrackerTable, rows: usize) -> Grid {
    values(&tracker.label, &tracker.rows, rows, true)
}

pub fn counters(counters: &[Values], rows: usize) -> Grid {
    values("Counters", counters, rows, false)
}

fn values(heading: &str, values: &[Values], rows: usize, has_sum: bool) -> Grid {
    let mut grid = Grid::new([
        Column::text(title(heading, rows, values.len())),
        Column::figure("Count"),
        Column::time("Sum"),
        Column::time("Mean"),
        Column::time("Min").dispensable(1),
        Column::time("Max").dispensable(1),
        Column::time("Std dev").dispensable(2),
    ]);
    for row in values.iter().take(rows) {
        let [sum, mean, min, max, stddev] =
            [row.sum, row.mean, row.min, row.max, row.stddev].map(|value| quantity(value, &row.unit));
        let sum = if has_sum { sum } else { String::new() };
        grid.row([row.name.clone(), row.count.to_string(), sum, mean, min, max, stddev]);
    }
    grid
}

pub fn marks(marks: &[MarkRow], rows: usize) -> Grid {
    let mut grid = Grid::new([Column::text(title("Marks", rows, marks.len())), Column::figure("Count")]);
    marks.iter().take(rows).for_each(|mark| grid.row([mark.name.clone(), mark.count.to_string()]));
    grid
}

pub fn of_exporter(table: &Table, rows: usize) -> Grid {
    let column = |(heading, align): &(String, Align)| match align {
        Align::Left => Column::text(heading),
        Align::Right => Column::figure(heading),
    };
    let mut grid = Grid::new(table.columns.iter().map(column));
    table.rows.iter().take(rows).for_each(|row| grid.row(row.iter().cloned()));
    grid
}
