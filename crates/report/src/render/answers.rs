//! The tables that explain: devices, the tree of ranges, idle time and ranks.

use super::page::{Column, Grid, Page};
use super::screen::Style;
use super::title;
use super::units::{bandwidth, bytes, counted, moment, nanoseconds, number_list, percent, ratio, time};
use crate::analysis::{
    Analysis, Blame, Device, Durations, Idle, RangeNode, Ranks, SpanTable, Spread, Stage, share,
};
use std::cmp::Reverse;

/// Deeper ranges are not indented further.
const DEEPEST_INDENT: usize = 32;

fn nonzero(value: u64, show: impl Fn(u64) -> String) -> String {
    if value == 0 { String::new() } else { show(value) }
}

/// Ranks tell GPUs apart that all call themselves device 0.
pub fn gpu_name(name: &str, ranks: &[u32]) -> String {
    if ranks.is_empty() { name.into() } else { format!("{}: {name}", number_list("rank", ranks)) }
}

fn device_name(device: &Device) -> String {
    gpu_name(&device.name, &device.ranks)
}

/// The last two of some nested ranges.
pub fn innermost(ranges: &[String]) -> String {
    ranges[ranges.len().saturating_sub(2)..].join(" > ")
}

pub fn devices(devices: &[Device], rows: usize) -> Grid {
    let mut grid = Grid::new([
        Column::text(title("GPUs", rows, devices.len())),
        Column::time("Busy"),
        Column::figure("Of run"),
        Column::time("Gaps").dispensable(3),
        Column::figure("Kernels"),
        Column::time("Time").dispensable(5),
        Column::figure("Exposed comm.").dispensable(1),
        Column::figure("Copies").dispensable(2),
        Column::time("Time").dispensable(6),
        Column::figure("Size").dispensable(7),
        Column::figure("Bandwidth").dispensable(4),
        Column::text("Host").dispensable(8),
    ]);
    let has_hosts = devices.iter().any(|device| device.host != devices[0].host);
    for device in devices.iter().take(rows) {
        let usage = &device.usage;
        grid.row([
            device_name(device),
            time(usage.busy_ns),
            percent(device.busy_share),
            nonzero(device.idle_ns, time),
            usage.kernels.to_string(),
            nonzero(usage.kernel_ns, time),
            nonzero(usage.communication_ns, |_| time(usage.exposed_communication_ns)),
            nonzero(usage.copies, |copies| copies.to_string()),
            nonzero(usage.copy_ns, time),
            nonzero(usage.copy_bytes, |size| bytes(size as f64)),
            usage.copy_bytes_per_second.map(bandwidth).unwrap_or_default(),
            if has_hosts { device.host.clone() } else { String::new() },
        ]);
    }
    grid
}

/// The `rows` heaviest nodes, in the tree's order. A node weighs at least as much as any inside it.
fn heaviest(tree: &[RangeNode], rows: usize) -> Vec<&RangeNode> {
    let mut weights: Vec<_> = tree.iter().map(|node| node.cpu_ns.max(node.inside.gpu_ns)).collect();
    for (index, parent) in
        tree.iter().enumerate().rev().filter_map(|(index, node)| Some((index, node.parent?)))
    {
        weights[parent as usize] = weights[parent as usize].max(weights[index]);
    }
    let mut order: Vec<_> = (0..tree.len()).collect();
    order.sort_by_key(|&index| Reverse(weights[index]));
    order.truncate(rows);
    order.sort_unstable();
    order.into_iter().map(|index| &tree[index]).collect()
}

pub fn range_tree(tree: &[RangeNode], rows: usize) -> Grid {
    let mut grid = Grid::new([
        Column::text(title("Range tree", rows, tree.len())),
        Column::figure("Count"),
        Column::time("CPU"),
        Column::time("Self").dispensable(3),
        Column::time("Blocked").dispensable(2),
        Column::time("GPU"),
        Column::figure("Kernels").dispensable(1),
        Column::figure("Copies").dispensable(4),
    ]);
    for RangeNode { name, depth, count, cpu_ns, self_ns, inside, .. } in heaviest(tree, rows) {
        let cells = [
            name.clone(),
            count.to_string(),
            time(*cpu_ns),
            time(*self_ns),
            nonzero(inside.blocked_ns, time),
            nonzero(inside.gpu_ns, time),
            nonzero(inside.kernels, |kernels| kernels.to_string()),
            nonzero(inside.copies, |copies| copies.to_string()),
        ];
        grid.styled_row(2 * DEEPEST_INDENT.min(*depth as usize), Style::Plain, cells);
    }
    grid
}

/// Two tables: first runs against the steady state, and the slowest runs.
pub fn repeated_ranges(tree: &[RangeNode], rows: usize) -> [Grid; 2] {
    let mut ranges: Vec<_> = tree.iter().filter_map(|node| Some((node, node.repeated.as_deref()?))).collect();
    ranges.sort_by_key(|(node, _)| Reverse(node.cpu_ns));
    let mut firsts = Grid::new([
        Column::text(title("Repeated ranges", rows, ranges.len())),
        Column::figure("Count"),
        Column::time("First"),
        Column::figure("Steady median"),
        Column::figure("Steady p99").dispensable(2),
        Column::figure("First/steady").dispensable(1),
    ]);
    for (node, repeated) in ranges.iter().take(rows) {
        let parent = node.parent.map(|parent| format!("{} > ", tree[parent as usize].name));
        firsts.row([
            parent.unwrap_or_default() + &node.name,
            node.count.to_string(),
            time(repeated.first_ns),
            time(repeated.steady.median_ns),
            time(repeated.steady.p99_ns),
            nonzero(repeated.steady.median_ns, |median| ratio(share(repeated.first_ns, median))),
        ]);
    }
    let mut slowest = Grid::new([
        Column::text("Slowest after the first"),
        Column::time("Time"),
        Column::figure("Over median").dispensable(1),
        Column::figure("At"),
        Column::figure("Rank"),
    ]);
    let mut instances = Vec::new();
    for (_, repeated) in &ranges {
        let excess = |duration_ns: u64| duration_ns.saturating_sub(repeated.steady.median_ns);
        instances.extend(repeated.slowest.iter().map(|instance| (excess(instance.duration_ns), instance)));
    }
    instances.sort_by_key(|&(excess, _)| Reverse(excess));
    for (excess, instance) in instances.into_iter().filter(|&(excess, _)| excess > 0).take(rows.div_ceil(2)) {
        let (duration, rank) = (time(instance.duration_ns), instance.rank.map(|rank| rank.to_string()));
        let excess = format!("+{}", time(excess));
        slowest.row([
            instance.name.clone(),
            duration,
            excess,
            moment(instance.begin_ns),
            rank.unwrap_or_default(),
        ]);
    }
    [firsts, slowest]
}

/// What the launching thread was doing, in a few words.
pub fn blame(blame: &Blame) -> String {
    let ranges = innermost(&blame.ranges);
    let doing = match blame.stage {
        Stage::OtherGpu => {
            return format!("waiting for {}", blame.awaited_gpu.as_deref().unwrap_or_default());
        }
        Stage::Queued => "launched, not yet started",
        Stage::Unknown => "launch not recorded",
        Stage::Host => blame.call.as_deref().unwrap_or("host code"),
        Stage::HostOrCall => "host code or calls",
    };
    if ranges.is_empty() { doing.into() } else { format!("{doing} in {ranges}") }
}

pub fn idle_causes(idle: &Idle, rows: usize) -> Grid {
    let mut grid = Grid::new([
        Column::text(title("GPU idle during", rows, idle.causes.len())),
        Column::figure(" Gaps").dispensable(2),
        Column::time("Total"),
        Column::figure(" Share").dispensable(1),
        Column::time("Longest").dispensable(3),
        Column::text("Sampled in"),
    ]);
    for cause in idle.causes.iter().take(rows) {
        grid.row([
            blame(&cause.blame),
            cause.gaps.to_string(),
            time(cause.total_ns),
            percent(share(cause.total_ns, idle.total_ns)),
            time(cause.longest_ns),
            cause.blame.function.clone().unwrap_or_default(),
        ]);
    }
    grid
}

pub fn longest_gaps(analysis: &Analysis, rows: usize) -> Grid {
    let mut grid = Grid::new([
        Column::text("Longest gaps, mostly during"),
        Column::time("Length"),
        Column::figure("At"),
        Column::text("On").dispensable(1),
        Column::text("Sampled in").dispensable(2),
        Column::text("Ended by").dispensable(3),
    ]);
    for gap in analysis.idle.longest.iter().take(rows) {
        let device = analysis.devices.get(gap.device as usize).filter(|_| analysis.devices.len() > 1);
        grid.row([
            blame(&gap.blame),
            time(gap.duration_ns),
            moment(gap.begin_ns),
            device.map(device_name).unwrap_or_default(),
            gap.blame.function.clone().unwrap_or_default(),
            gap.ended_by.clone(),
        ]);
    }
    grid
}

pub fn launch_latency(idle: &Idle) -> Grid {
    let times = ["Mean", "Median", "p99", "Min", "Max"].into_iter().zip([3, 0, 1, 2, 1]);
    let times = times.map(|(heading, dispensable)| Column::time(heading).dispensable(dispensable));
    let mut grid =
        Grid::new([Column::text("Launch to start"), Column::figure("Count")].into_iter().chain(times));
    for (name, durations) in
        [("all launches", idle.launch_latency), ("onto an idle GPU", idle.launch_latency_when_idle)]
    {
        let Durations { count, mean_ns, median_ns, p99_ns, min_ns, max_ns, .. } = durations;
        if count > 0 {
            let start = [name.into(), count.to_string(), nanoseconds(mean_ns)];
            grid.row(start.into_iter().chain([median_ns, p99_ns, min_ns, max_ns].map(time)));
        }
    }
    grid
}

fn spread_grid(heading: String) -> Grid {
    let ranks = ["Least on", "Most on"].map(|heading| Column::figure(heading).dispensable(1));
    Grid::new(
        [Column::text(heading)].into_iter().chain(["Min", "Median", "Max"].map(Column::time)).chain(ranks),
    )
}

fn spread_row(grid: &mut Grid, name: &str, spread: &Spread, show: fn(u64) -> String) {
    let rank = |rank| if spread.min == spread.max { String::new() } else { format!("rank {rank}") };
    let [min, median, max] = [spread.min, spread.median, spread.max].map(show);
    grid.row([name.into(), min, median, max, rank(spread.min_rank), rank(spread.max_rank)]);
}

pub fn ranks(ranks: &Ranks, rows: usize) -> Grid {
    let mut grid = spread_grid(format!("Across {}", counted(ranks.each.len() as u64, "rank")));
    for figure in ranks.figures.iter().filter(|figure| figure.spread.max > 0).take(rows) {
        let show: fn(u64) -> String = match figure.name.rsplit('_').next() {
            Some("ns") => time,
            Some("bytes") => |size| bytes(size as f64),
            _ => |count| count.to_string(),
        };
        spread_row(&mut grid, figure.title, &figure.spread, show);
    }
    grid
}

/// For each table, the rows in which one rank is furthest above the others.
pub fn uneven_rows(page: &mut Page, tables: &[SpanTable], rows: usize) {
    for table in tables {
        let mut spreads: Vec<_> =
            table.rows.iter().filter_map(|row| Some((&row.name, row.ranks.as_deref()?))).collect();
        spreads.sort_by_key(|(_, spread)| Reverse(spread.excess()));
        let mut grid = spread_grid(title(&format!("{} by rank", table.title), rows, spreads.len()));
        spreads.into_iter().take(rows).for_each(|(name, spread)| spread_row(&mut grid, name, spread, time));
        page.table(grid);
    }
}
