//! The parts of `report --json` that tell whether every event arrived.

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Report {
    run: Run,
    pub events: u64,
    tables: Vec<Table>,
    pub profile: Profile,
}

#[derive(Deserialize)]
struct Run {
    dropped_events: u64,
    missing_device_records: u64,
}

#[derive(Deserialize)]
struct Table {
    subject: String,
    count: u64,
    rows: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    count: u64,
}

#[derive(Deserialize)]
pub struct Profile {
    pub samples: u64,
}

impl Report {
    pub fn assert_nothing_is_lost(&self) {
        assert_eq!(self.run.dropped_events, 0, "events were dropped");
        assert_eq!(self.run.missing_device_records, 0, "device records are missing");
    }

    pub fn count(&self, subject: &str) -> u64 {
        self.tables.iter().filter(|table| table.subject == subject).map(|table| table.count).sum()
    }

    pub fn spans(&self) -> u64 {
        self.tables.iter().map(|table| table.count).sum()
    }

    pub fn most_of_one_name(&self) -> u64 {
        self.tables.iter().flat_map(|table| &table.rows).map(|row| row.count).max().unwrap_or(0)
    }
}
