//! The lines about a run's steps, with which a report opens.

use super::answers::blame;
use super::page::Page;
use super::screen::Style;
use super::shorten::elide;
use super::units::{counted, percent, time};
use crate::analysis::{Analysis, StepSource, Steps, share};

const NAME_WIDTH: usize = 60;

pub fn describe(page: &mut Page, analysis: &Analysis) {
    let Some(steps) = &analysis.steps else { return };
    let what = match (steps.source, &steps.name) {
        (_, Some(name)) => format!("up to each \"{}\"", elide(name, NAME_WIDTH)),
        (StepSource::Graph, _) => format!("graph replays, {} each", counted(steps.kernels_each(), "kernel")),
        _ => format!("{} each", counted(steps.kernels_each(), "kernel")),
    };
    let whose = steps.rank.filter(|_| analysis.ranks.is_some()).map(|rank| format!(", on rank {rank}"));
    let first = match steps.warm_up_count {
        1 => "the first".into(),
        count => format!("the first {count}"),
    };
    let text = format!(
        "({what}{}): median {}, p99 {}, after {} for {first}",
        whose.unwrap_or_default(),
        time(steps.median_ns),
        time(steps.p99_ns),
        time(steps.warm_up_ns),
    );
    page.paragraph(Style::Bold, &format!("{} ", counted(steps.count, "step")), &text);
    if steps.work.busy_ns() > 0 && !analysis.idle.is_withheld {
        page.paragraph(
            Style::Plain,
            "",
            &format!("A mean step: {}", parts(steps, analysis.devices.len() > 1)),
        );
    }
}

fn parts(steps: &Steps, has_several_gpus: bool) -> String {
    let (work, total_ns) = (steps.work, steps.steady.total_ns.max(steps.work.busy_ns()));
    let idle_ns = total_ns - work.busy_ns();
    let parts = [
        ("kernels", work.compute_ns),
        ("communication", work.communication_ns),
        ("copies", work.copy_ns),
        (if has_several_gpus && steps.rank.is_none() { "all GPUs idle" } else { "GPU idle" }, idle_ns),
    ];
    let part =
        |(what, ns)| format!("{what} {} ({})", time(ns / steps.steady.count), percent(share(ns, total_ns)));
    let text = parts.into_iter().filter(|&(_, ns)| ns > 0).map(part).collect::<Vec<_>>().join(", ");
    match &steps.idle_cause {
        Some(cause) if idle_ns > 0 => {
            format!("{text}; its main cause: {}", elide(&blame(cause), NAME_WIDTH))
        }
        _ => text,
    }
}
