//! Whether a diff fails a build, and why.

use super::change::{Change, Comparison, total_ns};
use super::{Diff, Verdict};
use crate::analysis::{Subject, sum};
use crate::render::shorten::shorten_all;
use crate::render::units::time;
use crate::text::printable;

/// The gate overlooks device work whose change is less than this share of all device time.
const NEGLIGIBLE: f64 = 0.001;
const MOST_NAMED: usize = 5;
const NAME_WIDTH: usize = 80;

fn is_on_device(change: &&Change) -> bool {
    matches!(change.subject, Subject::Kernels | Subject::Copies)
}

/// Names, each with what follows it.
fn listed(items: &[(&str, String)]) -> String {
    let names: Vec<_> = items.iter().take(MOST_NAMED).map(|item| item.0).collect();
    let named = shorten_all(&names, NAME_WIDTH).into_iter().zip(items);
    let mut parts: Vec<_> = named.map(|(name, item)| format!("{}{}", printable(&name), item.1)).collect();
    parts.extend((items.len() > MOST_NAMED).then(|| format!("{} more", items.len() - MOST_NAMED)));
    parts.join("; ")
}

impl Diff {
    /// Why the later runs fail, if they do. Calls are no cause: they wait for the device, or vary with the machine.
    pub fn gate(&self, percent: f64) -> Option<String> {
        if !self.incomplete.is_empty() {
            return Some(format!("incomplete: {}", printable(&self.incomplete.join("; "))));
        }
        let comparisons = || self.changes.iter().map(|change| &change.comparison);
        if !comparisons().any(|each| each.before.is_some() && each.after.is_some()) {
            return Some("the two captures have nothing in common to compare".into());
        }
        if self.before.kernel_ns > 0 && self.after.kernel_ns == 0 {
            return Some("the second capture has no kernels to compare".into());
        }
        let on_device = self.changes.iter().filter(is_on_device);
        let least_ns = NEGLIGIBLE * sum(on_device.map(|change| total_ns(change.comparison.before))) as f64;
        let (slower, new) = (self.slower_than(percent, least_ns), self.new_device_work(least_ns));
        let reasons: Vec<_> =
            [(format!("slower by more than {percent}%"), slower), ("new device work".into(), new)]
                .into_iter()
                .filter(|(_, items)| !items.is_empty())
                .map(|(what, items)| format!("{what}: {}", listed(&items)))
                .collect();
        (!reasons.is_empty()).then(|| reasons.join("; and "))
    }

    fn slower_than(&self, percent: f64, least_device_ns: f64) -> Vec<(&str, String)> {
        let growth = |ns: i64, of_ns: u64, least_ns: f64| {
            let grown = 100.0 * ns as f64 / of_ns as f64;
            (of_ns > 0 && grown > percent && ns as f64 >= least_ns)
                .then(|| format!(" (+{grown:.1}%, +{})", time(ns as u64)))
        };
        let grown =
            |each: &Comparison, least_ns| growth(each.sure_change_ns, total_ns(each.before), least_ns);
        let mut slower = Vec::new();
        for change in self.changes.iter().filter(|change| change.subject != Subject::Calls) {
            let least_ns = if is_on_device(&change) { least_device_ns } else { self.host_floor_ns };
            let at_a_shape = || {
                // Launches that move from one shape to another make neither slower.
                let mut alike = change.shapes.iter().filter(|each| {
                    each.comparison.before.map(|runs| runs.count)
                        == each.comparison.after.map(|runs| runs.count)
                });
                alike.find_map(|each| {
                    Some(format!(" at {}{}", each.shape, grown(&each.comparison, least_ns)?))
                })
            };
            slower.extend(
                grown(&change.comparison, least_ns).or_else(at_a_shape).map(|text| (&*change.name, text)),
            );
        }
        let kernels = self.changes.iter().filter(|change| change.subject == Subject::Kernels);
        let in_all = kernels.map(|change| change.comparison.sure_change_ns).fold(0, i64::saturating_add);
        let wholes = [
            ("all kernels together", growth(in_all, self.before.kernel_ns, 0.0)),
            ("steps", self.steps.as_ref().and_then(|steps| grown(steps, self.host_floor_ns))),
            ("wall time", growth(self.sure_wall_change_ns, self.before.wall_ns, self.host_floor_ns)),
        ];
        slower.extend(wholes.into_iter().filter_map(|(what, text)| Some((what, text?))));
        slower
    }

    /// Kernels and copies that are new, unless they take the place of as much that is gone.
    fn new_device_work(&self, least_ns: f64) -> Vec<(&str, String)> {
        let with = |verdict| {
            self.changes
                .iter()
                .filter(is_on_device)
                .filter(move |change| change.comparison.verdict == verdict)
        };
        let time_of = |verdict| sum(with(verdict).map(|change| change.comparison.change_ns.unsigned_abs()));
        let gone_ns = time_of(Verdict::Gone);
        // A kernel that takes another's place is judged with all kernels together.
        let replaces = |change: &Change| with(Verdict::Gone).any(|gone| gone.subject == change.subject);
        let adds_time = time_of(Verdict::New).saturating_sub(gone_ns) as f64 > least_ns;
        with(Verdict::New)
            .filter(|change| adds_time && !(change.subject == Subject::Kernels && replaces(change)))
            .map(|change| (&*change.name, format!(" ({})", time(total_ns(change.comparison.after)))))
            .collect()
    }
}
