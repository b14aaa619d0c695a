use rocprof_rs_plugin_api::{self as api, Export, Exporter, Result, Shape, serde_json::json};
use std::io::Write;

const FILE: &str = "my-plugin.jsonl";

#[derive(serde::Deserialize)]
struct Options {
    shortest: u64,
}

struct Lines;

impl Exporter for Lines {
    fn export(job: &mut Export) -> Result<()> {
        let Options { shortest } = api::options()?;
        let (view, mut file) = (job.view(), job.create(FILE)?);
        view.scan(|batch| {
            for event in batch.events {
                if event.shape == Shape::SPAN && event.duration() >= shortest {
                    let (name, kind) = (event.name.as_str(), view.catalog().kind_name(event.kind));
                    writeln!(file, "{}", json!({ "kind": kind, "name": name, "ns": event.duration() }))?;
                }
            }
            Ok(())
        })?;
        file.flush()?;
        job.announce(FILE, "read it with jq");
        Ok(())
    }
}

api::export_plugin!("plugin.toml", exporter: Lines);

#[cfg(test)]
mod tests;
