//! What the host offers to every role: options, messages, time and storage.

use crate::Result;
use crate::glue::link::link;
use abi_stable::StableAbi;
use anyhow::{Context, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// How much a message matters.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, StableAbi)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// All is well, but the user should know.
    Info,
    /// Something is missing from the result.
    Warning,
    /// Something failed.
    Error,
}

/// The plugin's options: the manifest's defaults, overridden by the user and checked by the host.
/// Durations arrive as nanoseconds, and sizes as bytes.
pub fn options<T: DeserializeOwned>() -> Result<T> {
    let link = link();
    serde_json::from_str(&(link.services.options)(link.plugin))
        .context("the options differ from the manifest")
}

/// Tells the user something in the summary. It is stored in the capture; equal notes are shown once.
/// For diagnostics use [`tracing`], which `ROCPROF_RS_LOG` shows.
pub fn note(severity: Severity, text: &str) {
    let link = link();
    (link.services.note)(link.plugin, severity, text.into());
}

/// Nanoseconds of `CLOCK_BOOTTIME`, the clock of all events.
pub fn now() -> u64 {
    (link().services.now)()
}

/// In the launcher of a run, the pid of the program. It is known before the program executes.
pub fn program_pid() -> Option<u32> {
    Some((link().services.program_pid)()).filter(|&pid| pid != 0)
}

/// Shows how far a long job in the launcher has come. `done == total` ends the display.
pub fn progress(label: &str, done: u64, total: u64) {
    (link().services.progress)(label.into(), done, total);
}

/// Makes and returns the plugin's folder in the capture, for files that its resolver or exporter reads.
/// All processes of a run share it, so put the pid in file names. [Reserve](reserve_attachment) each file first.
pub fn attachment_dir() -> Result<PathBuf> {
    let link = link();
    let bytes = (link.services.attachment_dir)(link.plugin).into_result().map_err(|why| anyhow!("{why}"))?;
    Ok(OsString::from_vec(bytes.into_vec()).into())
}

/// Stores the concatenation of `parts`, up to 120 KiB, for the plugin's [`Resolver`](crate::Resolver).
///
/// It is safe in a signal handler and survives a crash. Windows and filters do not apply. Raw records are
/// private to the user, and deleted once resolved. Returns whether there was room.
pub fn write_raw<const N: usize>(parts: [&[u8]; N]) -> bool {
    let link = link();
    (link.events.write_raw)(link.plugin, parts.map(Into::into)[..].into())
}

/// Like [`write_raw`], for a record that later ones can do without, such as a sample.
///
/// A flight recorder discards the oldest of these. It keeps other raw records until their process has ended, and
/// refuses more of them once they take half of its room.
pub fn write_disposable_raw<const N: usize>(parts: [&[u8]; N]) -> bool {
    let link = link();
    let write = link.storage.map_or(link.events.write_raw, |storage| storage.write_disposable_raw);
    write(link.plugin, parts.map(Into::into)[..].into())
}

/// Counts an attached file towards the user's size limit. Write the file only if this returns true.
pub fn reserve_attachment(bytes: u64) -> bool {
    link().storage.is_none_or(|storage| (storage.reserve_attachment)(bytes))
}
