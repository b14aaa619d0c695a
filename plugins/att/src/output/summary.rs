//! The summary's tables: where wave time went, and which instructions cost most.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rocprof_rs_plugin_api::Table;
use rocprof_rs_plugin_api::jobs::Align::{self, Left, Right};

use super::{Cost, Totals};
use crate::code::{Function, INLINED_AT, Listing};
use crate::decode::{Category, Pc, State};
use crate::raw::{Dispatch, DispatchKey};

/// The report shortens the table to what the screen or `--top` allows.
const MOST_INSTRUCTIONS: usize = 100;

struct DispatchRow {
    label: String,
    folder: String,
    kernel: String,
    waves: u64,
    traced_waves: u64,
    states: [u64; State::COUNT],
}

impl DispatchRow {
    fn cycles(&self) -> u64 {
        self.states.iter().fold(0, |sum, &cycles| sum.saturating_add(cycles))
    }
}

#[derive(Default)]
pub struct Summary {
    dispatches: BTreeMap<DispatchKey, DispatchRow>,
    /// By process and start: a function, and the cost of each of its rows over all dispatches.
    functions: BTreeMap<(usize, Pc), (Arc<Function>, Vec<Cost>)>,
    unplaced: BTreeMap<Category, Cost>,
}

impl Summary {
    pub(super) fn add(
        &mut self,
        dispatch: &Dispatch,
        folder: String,
        kernel: String,
        listing: &Listing,
        totals: &Totals,
    ) {
        let &Totals { waves, traced_waves, states, .. } = totals;
        let row = DispatchRow { label: dispatch.label(), folder, kernel, waves, traced_waves, states };
        self.dispatches.insert(dispatch.key(), row);
        for listed in listing.functions() {
            let function = &listed.function;
            let new = || (function.clone(), vec![Cost::default(); function.rows.len()]);
            let (_, costs) = self.functions.entry((dispatch.process, function.start)).or_insert_with(new);
            costs.iter_mut().zip(listed.lines()).for_each(|(cost, (line, _))| cost.merge(&totals.line(line)));
        }
        totals
            .unplaced
            .iter()
            .for_each(|(&category, cost)| self.unplaced.entry(category).or_default().merge(cost));
    }

    /// The name of the viewer's folder, if there was just one dispatch.
    pub(super) fn only_folder(&self) -> Option<&str> {
        self.dispatches.values().next().filter(|_| self.dispatches.len() == 1).map(|row| row.folder.as_str())
    }

    pub fn tables(&self) -> Vec<Table> {
        [self.wave_time(), self.instructions()].into_iter().filter(|table| !table.rows.is_empty()).collect()
    }

    fn wave_time(&self) -> Table {
        let mut dispatches: Vec<_> = self.dispatches.values().collect();
        dispatches.sort_by_key(|row| Reverse(row.cycles()));
        let row = |row: &DispatchRow| {
            let mut cells = vec![row.kernel.clone(), row.label.clone()];
            cells.extend([row.waves, row.traced_waves, row.cycles()].map(|count| count.to_string()));
            cells.extend(State::LIVE.map(|state| percent(row.states[state as usize], row.cycles())));
            cells
        };
        let columns = [
            ("Kernel", Left),
            ("Trace", Left),
            ("Waves", Right),
            ("Traced", Right),
            ("Cycles", Right),
            ("Executing", Right),
            ("Waiting", Right),
            ("Stalled", Right),
            ("Idle", Right),
        ];
        table("Thread trace: where wave time went", &columns, dispatches.into_iter().map(row))
    }

    fn instructions(&self) -> Table {
        enum What<'a> {
            Row(&'a Function, usize),
            Unplaced(Category),
        }
        let placed = self.functions.values().flat_map(|(function, costs)| {
            costs.iter().enumerate().map(|(row, cost)| (cost, What::Row(function, row)))
        });
        let unplaced = self.unplaced.iter().map(|(&category, cost)| (cost, What::Unplaced(category)));
        let mut costs: Vec<_> = placed.chain(unplaced).filter(|(cost, _)| cost.latency > 0).collect();
        costs.sort_by_key(|(cost, _)| Reverse(cost.latency));
        let total = costs.iter().fold(0, |sum: u64, (cost, _)| sum.saturating_add(cost.latency));
        let row = |(cost, what): &(&Cost, What)| {
            let (text, place) = match *what {
                What::Row(function, row) => (function.rows[row].text.clone(), place(function, row)),
                What::Unplaced(category) => (format!("any {}", category.name()), "unknown".to_owned()),
            };
            let (share, stalled) = (percent(cost.latency, total), percent(cost.stall, cost.latency));
            vec![text, place, cost.hits.to_string(), cost.latency.to_string(), share, stalled]
        };
        let columns = [
            ("Instruction", Left),
            ("Source", Left),
            ("Hits", Right),
            ("Cycles", Right),
            ("Share", Right),
            ("Stalled", Right),
        ];
        table("Thread trace: costliest instructions", &columns, costs.iter().take(MOST_INSTRUCTIONS).map(row))
    }
}

/// The file name and line; for inlined code, also the outermost caller's. Else the offset in the function.
fn place(function: &Function, row: usize) -> String {
    let row = &function.rows[row];
    if row.source.is_empty() {
        return format!("{}+{:#x}", function.demangled, row.address - function.start.address);
    }
    let mut places = row.source.split(INLINED_AT).filter_map(|place| place.rsplit('/').next());
    [places.next(), places.last()].into_iter().flatten().collect::<Vec<_>>().join(INLINED_AT)
}

fn percent(part: u64, whole: u64) -> String {
    if whole == 0 { "-".to_owned() } else { format!("{:.1}%", 100.0 * part as f64 / whole as f64) }
}

fn table(title: &str, columns: &[(&str, Align)], rows: impl Iterator<Item = Vec<String>>) -> Table {
    let columns = columns.iter().map(|&(heading, align)| (heading.to_owned(), align)).collect();
    Table { title: title.to_owned(), columns, rows: rows.collect() }
}
