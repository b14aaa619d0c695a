//! Writes two profiles: CPU time by sampled call stack, and GPU time by range stack and kernel.

#![forbid(unsafe_code)]

mod collect;
mod flame_graph;
mod folded;
mod pprof;
mod profile;

use profile::Profile;
use rocprof_rs_plugin_api::anyhow::Context;
use rocprof_rs_plugin_api::{Export, Exporter, Result, Severity, export_plugin};
use std::io::{self, Write};

struct Format {
    name: &'static str,
    extension: &'static str,
    advice: &'static str,
    write: fn(&Profile, &mut dyn Write) -> io::Result<()>,
}

const FORMATS: [Format; 3] = [
    Format {
        name: "flamegraph",
        extension: "svg",
        advice: "open it in a browser",
        write: flame_graph::write,
    },
    Format {
        name: "folded",
        extension: "folded",
        advice: "stacks and their nanoseconds",
        write: folded::write,
    },
    Format { name: "pprof", extension: "pb.gz", advice: "open it with `pprof -http=:`", write: pprof::write },
];

struct Profiles;

impl Exporter for Profiles {
    fn export(job: &mut Export) -> Result<()> {
        let (cpu, gpu) = collect::profiles(job.view())?;
        if cpu.is_empty() {
            let severity = if gpu.is_empty() { Severity::Warning } else { Severity::Info };
            job.note(
                severity,
                "there is no CPU profile: the capture has no sampled stacks (see `run --sample`)",
            );
        }
        for (stem, profile) in
            [("cpu", cpu), ("gpu/gpu", gpu)].iter().filter(|(_, profile)| !profile.is_empty())
        {
            for format in &FORMATS {
                if job.wants(format.name) {
                    let name = format!("{stem}.{}", format.extension);
                    let mut file = job.create(&name)?;
                    let written = (format.write)(profile, &mut file).and_then(|()| file.flush());
                    written.with_context(|| format!("cannot write {name}"))?;
                    job.announce(name, format.advice);
                }
            }
        }
        Ok(())
    }
}

export_plugin!("plugin.toml", exporter: Profiles);
