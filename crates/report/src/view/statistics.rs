//! Statistics by process, operation and name.

use anyhow::Result;
use foldhash::HashMap;
use rocprof_rs_plugin_api::view::{NONE, Source, StatisticsRow};
use rocprof_rs_plugin_api::{Shape, Statistics};

pub fn statistics(source: &impl Source) -> Result<Vec<StatisticsRow>> {
    let tracks = source.catalog().tracks;
    let mut rows = Vec::new();
    let mut by_name = HashMap::<(u32, u32), HashMap<Box<str>, usize>>::default();
    let mut by_id = HashMap::default();
    source.scan(&mut |batch| {
        for event in batch.events.iter() {
            let value = match event.shape {
                Shape::SPAN => event.duration() as f64,
                Shape::MEASURE => event.value,
                _ => continue,
            };
            let (process, operation) = (tracks[event.track as usize].process, event.operation);
            let mut find = || {
                *by_name
                    .entry((process, operation))
                    .or_default()
                    .entry(event.name.as_str().into())
                    .or_insert_with(|| {
                        rows.push(StatisticsRow {
                            process,
                            operation,
                            name: event.name.into(),
                            statistics: Statistics::default(),
                        });
                        rows.len() - 1
                    })
            };
            let row = match event.name_id {
                NONE => find(),
                id => *by_id.entry((process, operation, id)).or_insert_with(find),
            };
            rows[row].statistics.add(value);
        }
        true
    })?;
    Ok(rows)
}
