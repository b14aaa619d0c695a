//! The parts of a report that are sentences.

use super::page::Page;
use super::screen::Style;
use super::shorten::elide;
use super::units::{counted, moment, number_list, percent, time};
use crate::analysis::{Analysis, share};
use crate::circumstances::{Note, UnfinishedThread};
use crate::report::Report;
use crate::text::printable;
use rocprof_rs_plugin_api::Severity;

/// The ranges that an unfinished thread's line shows at each end of a deep stack.
const OPEN_RANGES_SHOWN: usize = 8;

pub fn heading(page: &mut Page, report: &Report, width: Option<usize>) {
    let Analysis { begin_ns, wall_ns, recorded_ns, events, blocked_ns, ranks, .. } = &report.analysis;
    let command = format!("rocprof-rs: {}", printable(&report.run.command.join(" ")));
    page.verbatim(Style::Bold, &elide(command.trim_end_matches([':', ' ']), width.unwrap_or(usize::MAX)), "");
    let mut parts = vec![format!("Wall time {}", time(*wall_ns))];
    parts[0].extend((*begin_ns > 0).then(|| format!(" from {}", moment(*begin_ns))));
    parts.extend((recorded_ns < wall_ns).then(|| format!("{} recorded", time(*recorded_ns))));
    match ranks {
        Some(ranks) => parts.push(counted(ranks.each.len() as u64, "rank")),
        None => {
            parts.extend((report.run.processes > 1).then(|| counted(report.run.processes as u64, "process")))
        }
    }
    match events {
        // An import's result may be all tables and files.
        0 if report.run.is_import => {}
        0 => parts.push("no events".into()),
        _ => parts.push(counted(*events, "event")),
    }
    if *blocked_ns > 0 {
        let of_what = match report.run.processes > 1 || blocked_ns > recorded_ns {
            true => "all threads".into(),
            false => percent(share(*blocked_ns, *recorded_ns)),
        };
        parts.push(format!("host blocked on the GPU {} ({of_what})", time(*blocked_ns)));
    }
    // An import may have no time but shader cycles.
    if let parts @ [_, ..] = &parts[usize::from(*wall_ns == 0)..] {
        page.paragraph(Style::Plain, "", &parts.join(", "));
    }
}

pub fn findings(page: &mut Page, analysis: &Analysis, rows: usize) {
    page.space();
    for (finding, number) in analysis.findings.iter().take(rows).zip(1..) {
        page.paragraph(Style::Yellow, &format!("{number}. "), &finding.text);
    }
}

pub fn notes(page: &mut Page, notes: &[Note]) {
    for note in notes {
        let (style, label) = match note.severity {
            Severity::Info => (Style::Bold, "note: "),
            Severity::Warning => (Style::Yellow, "warning: "),
            Severity::Error => (Style::Red, "error: "),
        };
        page.paragraph(style, label, &note.text);
    }
}

/// Threads that stopped in the same place share a line, so that the odd one out of a hung job stands out.
pub fn unfinished(page: &mut Page, threads: &[UnfinishedThread], rows: usize) {
    let mut places: Vec<_> = threads.iter().map(|thread| (whereabouts(thread), thread)).collect();
    places.sort_by(|a, b| a.0.cmp(&b.0));
    let mut groups: Vec<_> = places.chunk_by(|a, b| a.0 == b.0).collect();
    groups.sort_by_key(|group| (group.len(), group[0].1.rank, group[0].1.tid));
    for group in groups.iter().take(rows) {
        let mut ranks: Vec<_> = group.iter().filter_map(|(_, thread)| thread.rank).collect();
        ranks.sort_unstable();
        ranks.dedup();
        let who = match group {
            [(_, thread)] if thread.name.is_empty() => format!("thread {}", thread.tid),
            [(_, thread)] => format!("thread {} ({})", thread.tid, thread.name),
            _ => counted(group.len() as u64, "thread"),
        };
        let of_ranks =
            if ranks.is_empty() { String::new() } else { format!(" of {}", number_list("rank", &ranks)) };
        page.paragraph(Style::Yellow, "unfinished: ", &format!("{who}{of_ranks}: {}", group[0].0));
    }
    if let Some(rest) = groups.get(rows..).filter(|rest| !rest.is_empty()) {
        let threads = rest.iter().map(|group| group.len() as u64).sum();
        let text = format!("{}; `rocprof-rs report --top 0` lists them", counted(threads, "more thread"));
        page.paragraph(Style::Yellow, "unfinished: ", &text);
    }
}

fn whereabouts(thread: &UnfinishedThread) -> String {
    let mut ranges: Vec<_> = thread.open_ranges.iter().map(|name| format!("\"{name}\"")).collect();
    if let Some(hidden) = ranges.len().checked_sub(2 * OPEN_RANGES_SHOWN).filter(|&hidden| hidden > 1) {
        ranges.splice(
            OPEN_RANGES_SHOWN..OPEN_RANGES_SHOWN + hidden,
            [format!("{} more", hidden as u64 + thread.unlisted_ranges)],
        );
    }
    let ranges = (!ranges.is_empty()).then(|| format!("in {}", ranges.join(" > ")));
    let call = thread.last_call.as_ref().map(|call| match thread.in_call {
        true => format!("{call} has not returned"),
        false => format!("last call {call}"),
    });
    ranges.into_iter().chain(call).collect::<Vec<_>>().join("; ")
}

pub fn way_to_more(page: &mut Page, report: &Report) {
    let directory = report.directory.as_ref().filter(|_| !report.analysis.tables.is_empty());
    if let Some(word) = directory.and_then(|directory| shlex::try_quote(directory).ok()) {
        page.verbatim(Style::Green, &format!("rocprof-rs report {word}"), "  for the full report");
    }
}

pub fn files(page: &mut Page, report: &Report) {
    for file in &report.files {
        let advice = if file.advice.is_empty() { String::new() } else { format!("  {}", file.advice) };
        page.verbatim(Style::Green, &file.path, &advice);
    }
}
