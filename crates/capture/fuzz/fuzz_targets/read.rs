//! Reads arbitrary bytes as a capture: `scripts/fuzz` runs it.
//!
//! Rings have no checksums, so the input goes in as their records, where it reaches the decoder, as well as whole.
#![no_main]

use rocprof_rs_capture::read::{Capture, Loader, Record};
use std::fs;
use std::sync::LazyLock;
use tempfile::TempDir;

static OUTPUT: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

/// A ring whose one chunk belongs to `stream` and holds `records`.
fn ring(stream: u8, records: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0; 4096 + 64];
    bytes[..4].copy_from_slice(b"RPr1");
    bytes[8] = 1;
    bytes[4096..4100].copy_from_slice(b"RPc1");
    bytes[4096 + 16] = stream;
    bytes[4096 + 56..4096 + 60].copy_from_slice(&(records.len() as u32 / 8).to_le_bytes());
    [&bytes, records].concat()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let dir = OUTPUT.path().join("capture/main");
    fs::create_dir_all(&dir).unwrap();
    for (name, bytes) in [("0.ring", &*ring(0, input)), ("1.ring", &ring(1, input)), ("2.ring", input), ("3.chunks", input)] {
        fs::write(dir.join(name), bytes).unwrap();
    }
    let capture = Capture::open(OUTPUT.path()).unwrap();
    let (mut loader, mut words) = (Loader::default(), Vec::new());
    for process in &capture.processes {
        for chunk in process.streams.iter().flat_map(|stream| &stream.chunks) {
            let _ = loader.load(chunk, &mut words);
            for record in capture.records(process, chunk, &words) {
                match record {
                    Record::Begin { fields, .. } | Record::End { fields, .. } => assert!(fields.count() <= words.len()),
                    Record::Event(event) => assert!(event.begin <= event.end && event.fields.count() <= words.len()),
                    _ => {}
                }
            }
        }
    }
});
