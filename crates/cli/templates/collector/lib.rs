use rocprof_rs_plugin_api::anyhow::Context;
use rocprof_rs_plugin_api::{self as api, Component, Field, Key, Kind, Operation, Place, Result, TrackSpec};
use std::{fs, thread, time::Duration};

#[derive(serde::Deserialize)]
struct Options {
    period: u64,
}

struct Memory;

impl Component for Memory {
    const NAME: &str = "my-plugin";
    const PLACE: Place = Place::Launcher; // Beside the program, which therefore notices nothing.

    fn setup() -> Result<Self> {
        let period = Duration::from_nanos(api::options::<Options>()?.period);
        let unit = [Field::new(Key::UNIT, "bytes")];
        let available = Operation::with_fields("my_plugin", "available memory", Kind::COUNTER, &unit);
        let track = TrackSpec::process(api::program_pid().context("there is no program")?).define();
        let record = move || available_bytes().map(|bytes| available.event().on(track).counter(bytes));
        record()?;
        thread::spawn(move || while record().map(|()| thread::sleep(period)).is_ok() {});
        Ok(Self)
    }
}

fn available_bytes() -> Result<f64> {
    let text = fs::read_to_string("/proc/meminfo")?;
    let kibibytes = text.split_whitespace().skip_while(|&word| word != "MemAvailable:").nth(1);
    Ok(kibibytes.context("the kernel does not tell")?.parse::<f64>()? * 1024.0)
}

api::export_plugin!("plugin.toml", component: Memory);

#[cfg(test)]
mod tests;
