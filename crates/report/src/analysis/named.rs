//! Rows that are found by an event's name or group, without hashing text for each event.

use super::distribution::Budget;
use foldhash::HashMap;
use rocprof_rs_plugin_api::view::{Batch, Event, NONE};

/// The name of the row that takes all new names once the budget is spent.
pub const OTHER_NAMES: &str = "(other names)";

/// The names of the view's groups, kept beyond the scan.
#[derive(Default)]
pub struct Groups {
    /// Each name, and the last batch in which it was checked.
    names: Vec<(Box<str>, u64)>,
    batch: u64,
}

impl Groups {
    pub fn begin(&mut self, batch: &Batch) {
        self.batch += 1;
        let new = batch.groups.iter().skip(self.names.len());
        self.names.extend(new.map(|name| (name.as_str().into(), self.batch)));
    }

    /// A group is renamed when it gets its second member, which takes an event of that group.
    #[inline]
    pub fn refresh(&mut self, batch: &Batch, group: u32) {
        if let Some((name, checked)) = self.names.get_mut(group as usize)
            && *checked != self.batch
        {
            *checked = self.batch;
            let current = batch.groups[group as usize].as_str();
            if **name != *current {
                *name = current.into();
            }
        }
    }

    pub fn name(&self, group: u32) -> &str {
        self.names.get(group as usize).map_or("", |(name, _)| name)
    }

    pub(super) fn len(&self) -> usize {
        self.names.len()
    }
}

#[derive(Default)]
pub struct Named<T> {
    pub rows: Vec<T>,
    by_group: Vec<u32>,
    by_name_id: Vec<u32>,
    by_name: HashMap<Box<str>, u32>,
}

fn cached(cache: &[u32], id: u32) -> Option<u32> {
    cache.get(id as usize).copied().filter(|&row| row != NONE)
}

fn remember(cache: &mut Vec<u32>, id: u32, row: u32) {
    if id != NONE {
        cache.resize(cache.len().max(id as usize + 1), NONE);
        cache[id as usize] = row;
    }
}

impl<T: Default> Named<T> {
    /// The index of the row for the event's whole name.
    #[inline]
    pub fn by_name(&mut self, event: &Event, budget: &mut Budget) -> u32 {
        cached(&self.by_name_id, event.name_id).unwrap_or_else(|| {
            let row = self.look_up(&event.name, budget);
            remember(&mut self.by_name_id, event.name_id, row);
            row
        })
    }

    /// The index of the row for the event's group.
    #[inline]
    pub fn by_group(&mut self, event: &Event, budget: &mut Budget) -> u32 {
        cached(&self.by_group, event.group).unwrap_or_else(|| {
            if event.group == NONE {
                return self.by_name(event, budget);
            }
            let row = self.push();
            remember(&mut self.by_group, event.group, row);
            row
        })
    }

    pub fn row_of_group(&self, group: u32) -> Option<u32> {
        cached(&self.by_group, group)
    }

    fn push(&mut self) -> u32 {
        self.rows.push(T::default());
        self.rows.len() as u32 - 1
    }

    #[inline(never)]
    fn look_up(&mut self, name: &str, budget: &mut Budget) -> u32 {
        if let Some(&row) = self.by_name.get(name) {
            return row;
        }
        if name != OTHER_NAMES && !budget.take(name.len() + size_of::<T>()) {
            return self.look_up(OTHER_NAMES, budget);
        }
        let row = self.push();
        self.by_name.insert(name.into(), row);
        row
    }

    /// The rows with their names, in order of index.
    pub fn finish(self, groups: &Groups) -> impl Iterator<Item = (String, T)> + use<T> {
        let mut names = vec![String::new(); self.rows.len()];
        for (name, row) in self.by_name {
            names[row as usize] = name.into();
        }
        for (group, &row) in self.by_group.iter().enumerate().filter(|&(_, &row)| row != NONE) {
            names[row as usize] = groups.name(group as u32).into();
        }
        names.into_iter().zip(self.rows)
    }
}
