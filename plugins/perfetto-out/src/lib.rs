//! The exporter of Perfetto's protobuf trace format.
//!
//! Each track that has events gets a packet sequence of its own. Its packets then need not name the track,
//! their times are small steps, and a span's end can be written without regard to other tracks.

#![forbid(unsafe_code)]

mod proto;
mod samples;
mod sequence;
mod timeline;
mod tracks;

use rocprof_rs_plugin_api::anyhow::Context;
use rocprof_rs_plugin_api::view::Catalog;
use rocprof_rs_plugin_api::{Export, Exporter, Result, Severity, export_plugin};
use std::fs::File;
use timeline::Timeline;

/// Perfetto needs a few hundred bytes for a slice with arguments, and a browser tab has about 2 GB.
const EVENTS_FOR_A_BROWSER: u64 = 10_000_000;
const WRITE_SIZE: usize = 1 << 18;

struct Perfetto;

export_plugin!("plugin.toml", exporter: Perfetto);

impl Exporter for Perfetto {
    fn export(job: &mut Export) -> Result<()> {
        let catalog = job.view().catalog();
        // Scripts expect a file after any run, but an import may have no timeline at all.
        if catalog.tracks.is_empty() && catalog.begin == catalog.end {
            return Ok(());
        }
        let name = file_name(catalog);
        let cannot_write = || format!("cannot write {name}");
        let mut file = File::create(job.path(&name)?).with_context(cannot_write)?;
        let mut timeline = Timeline::new(catalog);
        job.view().scan(|batch| {
            for event in batch.events.iter() {
                timeline.add(event);
                if timeline.out.len() >= WRITE_SIZE {
                    timeline.out.drain_into(&mut file).with_context(cannot_write)?;
                }
            }
            Ok(())
        })?;
        timeline.finish();
        timeline.out.drain_into(&mut file).with_context(cannot_write)?;

        if timeline.events > EVENTS_FOR_A_BROWSER {
            job.note(Severity::Warning, too_big(catalog, &name, timeline.events));
        }
        if timeline.events > 0 {
            job.announce(name, "open it at https://ui.perfetto.dev");
        }
        Ok(())
    }
}

/// Scripts that pass `-o job` to rocprofv3 look for `job_results.pftrace`.
fn file_name(catalog: &Catalog) -> String {
    let mut names = catalog.processes.iter().map(|process| process.output_name);
    match names.next() {
        Some(first) if !first.is_empty() && names.all(|name| name == first) => {
            format!("{first}_results.pftrace")
        }
        _ => "trace.pftrace".to_owned(),
    }
}

fn too_big(catalog: &Catalog, name: &str, events: u64) -> String {
    let mut text =
        format!("{name} has {} million events, which is too big for a browser.", events / 1_000_000);
    let share = EVENTS_FOR_A_BROWSER as f64 / events as f64 / 2.0;
    // Events that are timed in cycles cannot be selected by time.
    if let milliseconds @ 1.. = ((catalog.end - catalog.begin) as f64 * share / 1e6).ceil() as u64 {
        text += &format!(
            " Export a part, as with `rocprof-rs export DIR -f pftrace --from 0s --to {milliseconds}ms`"
        );
    }
    text
}
