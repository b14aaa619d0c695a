//! Writes the CSV files that rocprofv3 writes, with its names, headers and values.

#![forbid(unsafe_code)]

mod agents;
mod outputs;
mod row;
mod statistics;
mod traces;

use outputs::Outputs;
use rocprof_rs_plugin_api::{Export, Exporter, Result, export_plugin, options};
use serde::Deserialize;

#[derive(Deserialize)]
struct Options {
    stats: bool,
}

struct Csv;

impl Exporter for Csv {
    fn export(job: &mut Export) -> Result<()> {
        let Options { stats } = options()?;
        let view = job.view();
        let mut outputs = Outputs::new(view.catalog(), stats);
        view.scan(|batch| outputs.add(batch, job))?;
        outputs.finish(job)
    }
}

export_plugin!("plugin.toml", exporter: Csv);
