//! Times the decoder on one core: tokens, waves, stitching and the sums for each instruction.
//!
//! `cargo run --release -p rocprof-rs-plugin-att --example decode_speed RAW_DIR`

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rocprof_rs_plugin_att::code::Listing;
use rocprof_rs_plugin_att::decode::decode;
use rocprof_rs_plugin_att::options::Options;
use rocprof_rs_plugin_att::output::Totals;
use rocprof_rs_plugin_att::raw::RawTraces;

const RUNS: usize = 50;

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).context("give a folder of .att and .out files")?);
    let traces = RawTraces::open([folder.as_path()], &Options::default())?;
    let (mut time, mut instructions, mut unplaced) = (Duration::ZERO, 0, 0);
    for dispatch in &traces.dispatches {
        let listing = Listing::new(&traces.libraries[dispatch.process]);
        for stream in &dispatch.streams {
            let bytes = std::fs::read(&stream.path)?;
            let run = || decode(&bytes, &listing, &mut Totals::default(), &mut |_| ());
            // The first run also disassembles.
            let health = run()?.health;
            instructions += health.instructions;
            unplaced += health.unplaced_instructions;
            let timed = (0..RUNS).map(|_| (Instant::now(), run())).map(|(start, _)| start.elapsed());
            time += timed.min().unwrap_or_default();
        }
    }
    let rate = instructions as f64 / time.as_secs_f64() / 1e6;
    println!(
        "{instructions} instructions ({unplaced} unplaced) in {time:.2?}, best of {RUNS}: {rate:.1} million a second"
    );
    Ok(())
}
