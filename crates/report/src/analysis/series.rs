//! What is not a span: trackers, counters and marks.

use super::distribution::Budget;
use super::named::{Groups, Named};
use rocprof_rs_plugin_api::view::{Catalog, Event, OperationInfo};
use rocprof_rs_plugin_api::{Field, Key, Statistics};
use serde::Serialize;
use std::collections::BTreeMap;

/// A plugin's tracker, merged over all threads and processes.
#[derive(Clone, Debug, Serialize)]
pub struct TrackerTable {
    pub label: String,
    pub description: String,
    /// The greatest sum first.
    pub rows: Vec<Values>,
}

/// The values of a tracker or counter under one name.
#[derive(Clone, Debug, Serialize)]
pub struct Values {
    pub name: String,
    pub unit: String,
    pub count: u64,
    pub sum: f64,
    pub mean: f64,
    pub min: f64,
    pub max: f64,
    pub stddev: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct MarkRow {
    pub name: String,
    pub count: u64,
}

/// The values of each operation, by name.
#[derive(Default)]
pub struct Series(Vec<Named<Statistics>>);

fn text(operation: &OperationInfo, key: Key) -> String {
    Field::find(&operation.fields, key).and_then(|value| value.as_str()).unwrap_or_default().to_owned()
}

impl Series {
    #[inline]
    pub fn add(&mut self, event: &Event, names: &mut Budget) {
        let operation = event.operation as usize;
        if self.0.len() <= operation {
            self.0.resize_with(operation + 1, Named::default);
        }
        let table = &mut self.0[operation];
        let row = table.by_name(event, names);
        table.rows[row as usize].add(event.value);
    }

    pub fn into_trackers(self, catalog: &Catalog) -> Vec<TrackerTable> {
        let tracker = |(table, operation): (Named<Statistics>, &OperationInfo)| {
            let unit = text(operation, Key::UNIT);
            let row = |(name, statistics): (String, Statistics)| Values {
                name,
                unit: unit.clone(),
                count: statistics.count(),
                sum: statistics.sum(),
                mean: statistics.mean().unwrap_or(0.0),
                min: statistics.min().unwrap_or(0.0),
                max: statistics.max().unwrap_or(0.0),
                stddev: statistics.standard_deviation(),
            };
            let mut rows: Vec<_> = table.finish(&Groups::default()).map(row).collect();
            rows.sort_unstable_by(|a, b| b.sum.total_cmp(&a.sum).then_with(|| a.name.cmp(&b.name)));
            TrackerTable {
                label: operation.name.into(),
                description: text(operation, Key::DESCRIPTION),
                rows,
            }
        };
        let used =
            self.0.into_iter().zip(catalog.operations.iter()).filter(|(table, _)| !table.rows.is_empty());
        let mut trackers: Vec<_> = used.map(tracker).collect();
        trackers.sort_by(|a, b| a.label.cmp(&b.label));
        trackers
    }

    pub fn into_counters(self, catalog: &Catalog) -> Vec<Values> {
        self.into_trackers(catalog).into_iter().flat_map(|table| table.rows).collect()
    }
}

/// The marks, the most frequent first.
pub fn marks(counts: Named<u64>, groups: &Groups) -> Vec<MarkRow> {
    let by_name: BTreeMap<_, _> = counts.finish(groups).collect();
    let mut rows: Vec<_> = by_name.into_iter().map(|(name, count)| MarkRow { name, count }).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.count));
    rows
}
