//! The lines about devices that are sentences: what ran the work, and the work that had not finished.

use super::page::Page;
use super::screen::Style;
use super::shorten::shorten_all;
use super::units::counted;
use crate::analysis::Device;
use crate::device_notes::UnfinishedWork;
use std::collections::BTreeMap;

const NAMES_FOR_A_STREAM: usize = 3;
const NAME_WIDTH: usize = 80;

/// One line for each runtime, with the targets that it ran on.
pub fn runtimes(page: &mut Page, devices: &[Device]) {
    let mut targets = BTreeMap::<_, Vec<_>>::new();
    for (runtime, target) in
        devices.iter().filter_map(|device| device.runtime.as_deref().zip(device.target.as_deref()))
    {
        let known = targets.entry(runtime).or_default();
        known.extend((!known.contains(&target)).then_some(target));
    }
    for (runtime, targets) in targets {
        page.verbatim(Style::Faint, &format!("{}, {runtime}", targets.join(" and ")), "");
    }
}

/// One line for each stream. Its first work is where a hung GPU stands.
pub fn unfinished(page: &mut Page, work: &[UnfinishedWork], rows: usize) {
    let mut streams = BTreeMap::<_, Vec<_>>::new();
    for work in work {
        streams.entry((work.rank, work.pid, &work.device, &work.stream)).or_default().push(work);
    }
    for (&(rank, _, device, stream), work) in streams.iter().take(rows) {
        let (named, others) = work.split_at(work.len().min(NAMES_FOR_A_STREAM));
        let names = shorten_all(&named.iter().map(|work| work.name.as_str()).collect::<Vec<_>>(), NAME_WIDTH);
        let times = |count| if count == 1 { String::new() } else { format!(" {count} times") };
        let mut parts: Vec<_> =
            named.iter().zip(names).map(|(work, name)| name + &times(work.count)).collect();
        parts.extend(
            (!others.is_empty())
                .then(|| format!("{} more", others.iter().map(|work| work.count).sum::<u64>())),
        );
        let of_rank = rank.map(|rank| format!(" of rank {rank}")).unwrap_or_default();
        page.paragraph(
            Style::Yellow,
            "unfinished: ",
            &format!("{device}, {stream}{of_rank}: {}", parts.join(", then ")),
        );
    }
    if let Some(rest @ 1..) = streams.len().checked_sub(rows) {
        let text = format!("{}; `rocprof-rs report --top 0` lists them", counted(rest as u64, "more stream"));
        page.paragraph(Style::Yellow, "unfinished: ", &text);
    }
}
