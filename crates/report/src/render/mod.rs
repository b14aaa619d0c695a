//! A report as text: fitted to a terminal, or plain for a pipe.

mod answers;
mod devices;
mod memory;
pub(crate) mod page;
pub(crate) mod prose;
pub(crate) mod screen;
pub(crate) mod shorten;
mod steps;
mod tables;
pub(crate) mod units;

pub(crate) use answers::gpu_name;
pub use screen::Screen;

use crate::analysis::Subject;
use crate::report::Report;
use page::Page;
use screen::Style;
use unicode_width::UnicodeWidthStr;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    Summary,
    Full,
}

/// How much a summary shows.
#[derive(Clone, Copy)]
struct Room {
    /// Rows for kernels, calls, ranges and functions; and for each other table.
    main: usize,
    minor: usize,
    findings: usize,
    has_spaces: bool,
}

const fn room(main: usize, minor: usize, findings: usize, has_spaces: bool) -> Room {
    Room { main, minor, findings, has_spaces }
}

/// The first is for pipes and files. A terminal gets the first that fits, or else the last.
const ROOMS: [Room; 10] = [
    room(10, 10, 5, true),
    room(8, 5, 5, true),
    room(6, 3, 5, true),
    room(5, 2, 3, true),
    room(4, 2, 3, true),
    room(3, 1, 2, true),
    room(3, 1, 2, false),
    room(3, 1, 1, false),
    room(2, 1, 1, false),
    room(1, 1, 1, false),
];
/// No summary leaves out where a few threads hang.
const LEAST_UNFINISHED: usize = 4;

/// "Kernels", or "Kernels (5 of 12)".
pub(crate) fn title(what: &str, shown: usize, all: usize) -> String {
    if shown < all { format!("{what} ({shown} of {all})") } else { what.into() }
}

pub(crate) fn or_all(rows: usize) -> usize {
    if rows == 0 { usize::MAX } else { rows }
}

pub(crate) fn summary(report: &Report, screen: &Screen) -> String {
    let fits = |&room: &Room| {
        // One line is left for the prompt.
        screen.size.is_none_or(|(width, height)| {
            let text = summary_in(report, &Screen { has_colour: false, ..*screen }, room);
            text.lines().map(|line| line.width().div_ceil(width.max(1)).max(1)).sum::<usize>() < height
        })
    };
    summary_in(report, screen, ROOMS.into_iter().find(fits).unwrap_or(ROOMS[ROOMS.len() - 1]))
}

fn summary_in(report: &Report, screen: &Screen, room: Room) -> String {
    let (analysis, mut page) = (&report.analysis, Page::default());
    prose::heading(&mut page, report, screen.width());
    if room.has_spaces {
        devices::runtimes(&mut page, &analysis.devices);
    }
    memory::failures(&mut page, &analysis.memory, 1);
    steps::describe(&mut page, analysis);
    // The ranks' table says more about many GPUs than the first few of them would.
    if analysis.ranks.is_none() || analysis.devices.len() <= room.main {
        page.table(answers::devices(&analysis.devices, room.main));
    }
    if let Some(ranks) = &analysis.ranks {
        page.table(answers::ranks(ranks, room.main));
    }
    for table in &analysis.tables {
        let rows =
            if matches!(table.subject, Subject::Copies | Subject::Other) { room.minor } else { room.main };
        page.table(tables::spans(table, rows, Detail::Summary));
    }
    if room.has_spaces {
        page.table(answers::idle_causes(&analysis.idle, room.minor.min(3)));
    }
    if room.minor > 2 {
        page.table(memory::peaks(&analysis.memory, room.minor));
    }
    page.table(tables::functions_by_self(&analysis.profile, room.main));
    page.table(tables::functions_by_total(&analysis.profile, room.minor, Detail::Summary));
    for tracker in
        analysis.trackers.iter().filter(|each| !tables::repeats_device_work(each, &analysis.tables))
    {
        page.table(tables::tracker(tracker, room.minor));
    }
    if analysis.tables.is_empty() {
        page.table(tables::marks(&analysis.marks, room.minor));
    }
    exporters_tables(&mut page, report, room.main);
    prose::findings(&mut page, analysis, room.findings);
    closing(&mut page, report, LEAST_UNFINISHED.max(2 * room.minor));
    prose::way_to_more(&mut page, report);
    if !room.has_spaces {
        page.remove_spaces();
    }
    if screen.size.is_none() {
        page.shorten_names();
    }
    page.render(screen)
}

pub(crate) fn full(report: &Report, screen: &Screen, rows: usize) -> String {
    full_page(report, screen.width(), or_all(rows)).render(screen)
}

pub(crate) fn full_page(report: &Report, width: Option<usize>, rows: usize) -> Page {
    let (analysis, mut page) = (&report.analysis, Page::default());
    let fewer = if rows == usize::MAX { rows } else { rows.div_ceil(2) };
    prose::heading(&mut page, report, width);
    devices::runtimes(&mut page, &analysis.devices);
    memory::failures(&mut page, &analysis.memory, fewer);
    steps::describe(&mut page, analysis);
    prose::findings(&mut page, analysis, usize::MAX);
    page.table(answers::devices(&analysis.devices, rows));
    analysis.tables.iter().for_each(|table| page.table(tables::spans(table, rows, Detail::Full)));
    analysis
        .table(Subject::Kernels)
        .into_iter()
        .for_each(|kernels| page.table(tables::shapes(kernels, rows)));
    page.table(memory::peaks(&analysis.memory, rows));
    memory::details(&mut page, &analysis.memory, fewer);
    page.table(answers::range_tree(&analysis.range_tree, rows.saturating_mul(2)));
    answers::repeated_ranges(&analysis.range_tree, fewer).into_iter().for_each(|grid| page.table(grid));
    page.table(answers::idle_causes(&analysis.idle, fewer));
    page.table(answers::longest_gaps(analysis, fewer.div_ceil(2)));
    page.table(answers::launch_latency(&analysis.idle));
    if let Some(ranks) = &analysis.ranks {
        page.table(answers::ranks(ranks, usize::MAX));
        answers::uneven_rows(&mut page, &analysis.tables, fewer);
    }
    page.table(tables::functions_by_self(&analysis.profile, rows));
    page.table(tables::functions_by_total(&analysis.profile, rows, Detail::Full));
    for tracker in &analysis.trackers {
        page.table(tables::tracker(tracker, rows));
        if !tracker.description.is_empty() {
            page.verbatim(Style::Faint, &format!("({})", tracker.description), "");
        }
    }
    page.table(tables::counters(&analysis.counters, rows));
    page.table(tables::marks(&analysis.marks, fewer));
    exporters_tables(&mut page, report, rows);
    closing(&mut page, report, rows);
    page
}

fn exporters_tables(page: &mut Page, report: &Report, rows: usize) {
    for table in report.exporter_tables.iter().filter(|table| !table.rows.is_empty()) {
        page.space();
        page.verbatim(Style::Bold, &title(&table.title, rows, table.rows.len()), "");
        page.table_under_title(tables::of_exporter(table, rows));
    }
}

fn closing(page: &mut Page, report: &Report, rows: usize) {
    page.space();
    prose::unfinished(page, &report.run.unfinished_threads, rows);
    devices::unfinished(page, &report.run.unfinished_work, rows);
    prose::notes(page, &report.notes);
    page.space();
    prose::files(page, report);
}
