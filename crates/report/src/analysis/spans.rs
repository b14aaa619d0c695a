//! The tables of spans by name: kernels, copies, calls, ranges and any other kind.

use super::Budgets;
use super::distribution::{Distribution, Durations, Lengths};
use super::layout::{Class, Layout};
use super::named::{Groups, Named};
use super::ranks::Spread;
use super::shapes::{ShapeRow, Shapes};
use rocprof_rs_plugin_api::Kind;
use rocprof_rs_plugin_api::view::{Catalog, Event};
use serde::Serialize;

/// What the spans of a [`SpanTable`] are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Kernels,
    Copies,
    Calls,
    Ranges,
    Other,
}

/// Spans of one sort by name, the greatest total first; for ranges, the greatest device time.
#[derive(Clone, Debug, Serialize)]
pub struct SpanTable {
    pub subject: Subject,
    pub title: String,
    pub count: u64,
    pub total_ns: u64,
    pub rows: Vec<SpanRow>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SpanRow {
    pub name: String,
    pub kind: String,
    #[serde(flatten)]
    pub durations: Durations,
    #[serde(skip)]
    pub lengths: Lengths,
    /// Of the table's total.
    pub share: f64,
    /// How many of the spans were still open when the capture ended.
    pub unfinished: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_per_second: Option<f64>,
    /// Of a range: the device time of all work launched inside it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_ns: Option<u64>,
    /// How the total differs between ranks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<Box<Spread>>,
    /// Of a kernel: its runs by launch shape.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shapes: Vec<ShapeRow>,
}

impl SpanRow {
    pub fn has_all_shapes(&self) -> bool {
        self.shapes.iter().map(|shape| shape.durations.count).sum::<u64>() == self.durations.count
    }
}

/// Bytes moved, and the time of those moves whose size is known.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub bytes: u64,
    pub ns: u64,
}

impl Traffic {
    pub fn add(&mut self, bytes: u64, ns: u64) {
        self.bytes = self.bytes.saturating_add(bytes);
        self.ns = self.ns.saturating_add(ns);
    }

    pub fn bytes_per_second(&self) -> Option<f64> {
        (self.ns > 0).then(|| self.bytes as f64 * 1e9 / self.ns as f64)
    }
}

#[derive(Default)]
pub struct Tally {
    distribution: Distribution,
    kind: u32,
    unfinished: u32,
    pub traffic: Traffic,
    pub gpu_ns: u64,
    by_rank: Box<[u64]>,
    shapes: Shapes,
    /// The time of the ranges that lie in one of the same name, whose time includes it.
    recursive_ns: u64,
}

impl Tally {
    pub fn count(&self) -> u64 {
        self.distribution.count()
    }
}

/// A row of one of the tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowId {
    pub table: u32,
    pub row: u32,
}

pub struct Spans<'a> {
    catalog: &'a Catalog<'a>,
    pub tables: Vec<Named<Tally>>,
    ranks: usize,
}

impl<'a> Spans<'a> {
    pub fn new(catalog: &'a Catalog<'a>, layout: &Layout) -> Self {
        Self {
            catalog,
            tables: layout.tables.iter().map(|_| Named::default()).collect(),
            ranks: layout.ranks.len(),
        }
    }

    #[inline]
    pub fn add(
        &mut self,
        id: RowId,
        event: &Event,
        rank: u32,
        is_recursive: bool,
        budgets: &mut Budgets,
    ) -> &mut Tally {
        let tally = &mut self.tables[id.table as usize].rows[id.row as usize];
        if tally.distribution.count() == 0 {
            tally.kind = event.kind.0;
            if self.ranks > 1 && budgets.ranks.take(self.ranks * size_of::<u64>()) {
                tally.by_rank = vec![0; self.ranks].into();
            }
        }
        if matches!(event.kind, Kind::KERNEL | Kind::COMMUNICATION) {
            tally.shapes.add(event, &tally.distribution, self.catalog, budgets);
        }
        tally.distribution.add(event.duration(), &mut budgets.quantiles);
        tally.unfinished += u32::from(event.is_unfinished);
        if is_recursive {
            tally.recursive_ns = tally.recursive_ns.saturating_add(event.duration());
        } else if let Some(total) = tally.by_rank.get_mut(rank as usize) {
            *total = total.saturating_add(event.duration());
        }
        tally
    }

    /// The tables, still in the order that a [`RowId`] refers to.
    pub fn finish(self, layout: &Layout, groups: &Groups) -> Vec<SpanTable> {
        let catalog = self.catalog;
        let finish = |(table, (class, label)): (Named<Tally>, &(Class, String))| {
            let (subject, title) = heading(*class, label);
            let row = |(name, tally): (String, Tally)| {
                let (lengths, mut durations) = (tally.distribution.lengths(), tally.distribution.finish());
                durations.total_ns = durations.total_ns.saturating_sub(tally.recursive_ns);
                SpanRow {
                    name,
                    kind: catalog.kind_name(Kind(tally.kind)).to_owned(),
                    lengths,
                    durations,
                    shapes: tally.shapes.finish(durations),
                    share: 0.0,
                    unfinished: tally.unfinished.into(),
                    bytes: Some(tally.traffic.bytes).filter(|&bytes| bytes > 0),
                    bytes_per_second: tally.traffic.bytes_per_second(),
                    gpu_ns: (subject == Subject::Ranges).then_some(tally.gpu_ns),
                    ranks: Spread::of(&tally.by_rank, &layout.ranks).map(Box::new),
                }
            };
            let mut rows: Vec<_> = table.finish(groups).map(row).collect();
            let total_ns = super::sum(rows.iter().map(|row| row.durations.total_ns));
            rows.iter_mut().for_each(|row| row.share = super::share(row.durations.total_ns, total_ns));
            SpanTable {
                subject,
                title,
                count: rows.iter().map(|row| row.durations.count).sum(),
                total_ns,
                rows,
            }
        };
        self.tables.into_iter().zip(&layout.tables).map(finish).collect()
    }
}

/// Drops the empty tables, and orders the others and their rows.
pub fn in_order(mut tables: Vec<SpanTable>) -> Vec<SpanTable> {
    tables.retain(|table| !table.rows.is_empty());
    tables.sort_by(|a, b| (a.subject, &a.title).cmp(&(b.subject, &b.title)));
    for table in &mut tables {
        table.rows.sort_unstable_by(|a, b| {
            (b.gpu_ns, b.durations.total_ns, &a.name).cmp(&(a.gpu_ns, a.durations.total_ns, &b.name))
        });
    }
    tables
}

fn heading(class: Class, label: &str) -> (Subject, String) {
    match class {
        Class::Kernel => (Subject::Kernels, "Kernels".into()),
        Class::Copy => (Subject::Copies, "Copies".into()),
        Class::Range => (Subject::Ranges, "Ranges".into()),
        Class::Call if label.is_empty() => (Subject::Calls, "Calls".into()),
        Class::Call => {
            let library = label.strip_suffix("_api").map_or(label.to_owned(), str::to_uppercase);
            (Subject::Calls, format!("{library} calls"))
        }
        Class::Replay => (Subject::Other, "Graph replays".into()),
        Class::Other | Class::Hidden => (Subject::Other, format!("Spans: {label}")),
    }
}
