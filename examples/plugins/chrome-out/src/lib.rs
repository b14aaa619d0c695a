//! Writes the Trace Event format of `chrome://tracing`. It knows no collector: events describe themselves.

use rocprof_rs_plugin_api::serde_json::{self, Value as Json, json};
use rocprof_rs_plugin_api::view::{Catalog, Event, NONE};
use rocprof_rs_plugin_api::{self as api, Export, Exporter, Result, Shape, TrackRole, Value};
use std::io::Write;

const FILE: &str = "trace.json";

#[derive(serde::Deserialize)]
struct Options {
    fields: bool,
}

struct Chrome;

impl Exporter for Chrome {
    fn export(job: &mut Export) -> Result<()> {
        let options: Options = api::options()?;
        let (view, mut file) = (job.view(), job.create(FILE)?);
        let catalog = view.catalog();
        let mut separator = "";
        file.write_all(b"{\"displayTimeUnit\":\"ns\",\"traceEvents\":[")?;
        let mut write = |entry: Json| -> Result<()> {
            writeln!(file, "{}", std::mem::replace(&mut separator, ","))?;
            Ok(serde_json::to_writer(&mut file, &entry)?)
        };

        for (index, track) in (0..).zip(catalog.tracks).filter(|(_, track)| track.role != TrackRole::NODE) {
            let (pid, tid) = row(catalog, index);
            let label = if pid == tid { "process_name" } else { "thread_name" };
            write(
                json!({ "ph": "M", "pid": pid, "tid": tid, "name": label, "args": { "name": track.name } }),
            )?;
        }
        // The view streams, so memory stays flat however large the capture is.
        view.scan(|batch| {
            batch.events.iter().flat_map(|event| entries(catalog, event, &options)).try_for_each(&mut write)
        })?;

        file.write_all(b"\n]}\n")?;
        file.flush()?;
        job.announce(FILE, "open it in chrome://tracing");
        Ok(())
    }
}

/// The format has two levels. Tracks' numbers stand in for pids, which repeat across machines.
fn row(catalog: &Catalog, track: u32) -> (u32, u32) {
    let parent = |&track: &u32| Some(catalog.tracks[track as usize].parent).filter(|&parent| parent != NONE);
    (std::iter::successors(Some(track), parent).last().unwrap_or(track) + 1, track + 1)
}

fn entries(catalog: &Catalog, event: &Event, options: &Options) -> Vec<Json> {
    let track = &catalog.tracks[event.track as usize];
    let (pid, tid) = row(catalog, event.track);
    let microseconds = |time: u64| time.saturating_sub(catalog.begin) as f64 / 1e3;
    let fields = event.fields.iter().filter(|_| options.fields);
    let fields: Json = fields.map(|field| (catalog.key_name(field.key), json_of(field.value))).collect();
    let entry = |phase: &str, time: u64, key: &str, value: Json| {
        let mut entry = json!({
            "ph": phase, "pid": pid, "tid": tid, "ts": microseconds(time),
            "name": event.name, "cat": catalog.kind_name(event.kind), "args": fields,
        });
        entry[key] = value;
        entry
    };
    match event.shape {
        _ if track.counts_cycles => vec![],
        // These may overlap, which only the format's asynchronous events can.
        Shape::SPAN if event.is_detached || track.role == TrackRole::QUEUE => {
            let id = json!(format!("{}.{}", event.id, event.launch.map_or(0, |launch| launch.part)));
            vec![entry("b", event.begin, "id", id.clone()), entry("e", event.end, "id", id)]
        }
        Shape::SPAN => vec![entry("X", event.begin, "dur", json!(event.duration() as f64 / 1e3))],
        Shape::INSTANT => vec![entry("i", event.begin, "s", json!("t"))],
        Shape::COUNTER => vec![entry("C", event.begin, "args", json!({ "value": event.value }))],
        _ => vec![],
    }
}

fn json_of(value: Value) -> Json {
    match value {
        Value::Unsigned(number) => json!(number),
        Value::Signed(number) => json!(number),
        Value::Float(number) => json!(number),
        Value::Address(address) => json!(format!("{address:#x}")),
        Value::Bool(flag) => json!(flag),
        Value::Text(_) | Value::Bytes(_) => json!(value.as_str()),
    }
}

api::export_plugin!("plugin.toml", exporter: Chrome);

#[test]
fn a_span_becomes_a_complete_event() -> Result<()> {
    use api::testing::{TestEvent, TestHost};
    let host = TestHost::new(json!({ "fields": true }))?;
    let mut event = TestEvent::span("say \"hello\"", api::Kind::RANGE, 1000, 3500);
    event.fields.insert("bytes".into(), json!(7));
    host.export(&["chrome"], &[event])?;
    let trace: Json = serde_json::from_slice(&std::fs::read(host.output().join(FILE))?)?;
    let span = &trace["traceEvents"][2];
    assert_eq!(
        [&span["name"], &span["dur"], &span["args"]["bytes"]],
        [&json!("say \"hello\""), &json!(2.5), &json!(7)]
    );
    Ok(())
}
