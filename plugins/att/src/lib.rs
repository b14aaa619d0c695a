//! Thread trace: every instruction that the waves of one compute unit issue.
//!
//! `collect` and `import` put raw streams and code objects into the capture, where [`raw`] finds them.
//! [`decode`] reads a stream with the help of [`code`]. `events` puts the result on the timeline,
//! and [`output`] writes AMD's formats and the summary's tables.

pub mod code;
mod collect;
pub mod decode;
mod decoding;
mod events;
mod import;
mod mapped;
pub mod options;
pub mod output;
pub mod raw;
mod rocm;
mod starts;

rocprof_rs_plugin_api::export_plugin!(
    "plugin.toml",
    component: collect::Collector,
    preflight: collect::Checks,
    importer: import::RawFiles,
    resolver: events::Timeline,
    exporter: output::Files,
);

/// Reads a decimal number, or a hexadecimal one after `0x`.
fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
