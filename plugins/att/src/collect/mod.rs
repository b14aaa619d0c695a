//! Collection inside the program, through rocprofiler-sdk's dispatch thread-trace service.
//!
//! The SDK finds this library in `ROCP_TOOL_LIBRARIES` and calls `rocprofiler_configure`. Streams and
//! code objects go straight to files in the capture; nothing is decoded here.

mod gpu;
mod preflight;
mod sdk;
mod selection;
mod tool;

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStringExt;
use std::sync::Once;

use anyhow::{Context, Result, ensure};
use rocprof_rs_plugin_api::{self as api, Component, Severity};

pub use preflight::Checks;

use crate::code::target_name;
use crate::options::Options;
use crate::raw;
use selection::Selection;

/// Where a 64-bit ELF header has its flags.
const ELF_FLAGS_OFFSET: usize = 48;

pub struct Collector {
    options: Options,
    selection: Selection,
}

impl Component for Collector {
    const NAME: &'static str = "att";
    /// Most processes never start the SDK.
    const DEFERRED: bool = true;

    fn setup() -> Result<Self> {
        let options = api::options()?;
        Ok(Self { selection: Selection::new(&options)?, options })
    }
}

impl Collector {
    /// Whether to trace this launch.
    fn wants(&self, kernel: u64) -> bool {
        static MISSED: Once = Once::new();
        if api::control::is_recording() {
            return self.selection.launch(kernel);
        }
        if !MISSED.is_completed() && self.selection.has(kernel) {
            // It only words a message, so a failure is not worth one.
            MISSED.call_once(|| {
                _ = api::attachment_dir().map(|folder| fs::write(folder.join(raw::MISSED_MARKER), ""))
            });
        }
        false
    }
}

fn store_stream(agent: u64, engine: i64, dispatch: u64, bytes: &[u8]) {
    report(store(&raw::stream_name(std::process::id(), agent, engine, dispatch), bytes));
}

fn store_code_object(id: u64, load_address: u64, elf: &[u8]) -> Result<()> {
    let flags =
        elf.get(ELF_FLAGS_OFFSET..).and_then(<[u8]>::first_chunk).map(|&flags| u32::from_le_bytes(flags));
    let name = raw::object_name(std::process::id(), flags.and_then(target_name).unwrap_or("gfx"), id);
    store(&name, elf)?;
    store(&name.replace(".out", &format!(".{}", raw::ADDRESS_EXTENSION)), load_address.to_string().as_bytes())
}

/// A file gets its name when it is whole, so that a report during the run never maps one that still grows.
/// If the disk fills up, the part that fits is kept.
fn store(name: &str, bytes: &[u8]) -> Result<()> {
    ensure!(
        api::reserve_attachment(bytes.len() as u64),
        "the size limit left no room for some streams or code objects"
    );
    let folder = api::attachment_dir()?;
    let partial = folder.join(format!("{name}.partial"));
    let written = fs::write(&partial, bytes);
    let renamed = fs::rename(&partial, folder.join(name));
    written.and(renamed).with_context(|| format!("cannot store {name}"))
}

/// Reads what a loader URI names: `file://<path>[#offset=<number>&size=<number>]`.
fn read_uri(uri: &str) -> Result<Vec<u8>> {
    let location = uri.strip_prefix("file://").context("it is not in a file")?;
    let (path, range) = location.split_once(['#', '?']).unwrap_or((location, ""));
    let number = |key| range.split('&').find_map(|term| crate::parse_number(term.strip_prefix(key)?));
    let mut file =
        File::open(std::ffi::OsString::from_vec(percent_encoding::percent_decode_str(path).collect()))?;
    file.seek(SeekFrom::Start(number("offset=").unwrap_or(0)))?;
    let mut bytes = Vec::new();
    file.take(number("size=").unwrap_or(u64::MAX)).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn report(outcome: Result<()>) {
    if let Err(error) = outcome {
        api::note(Severity::Error, &format!("thread trace: {error:#}"));
    }
}
