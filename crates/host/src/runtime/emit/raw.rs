//! Raw records. A writer is borrowed for each one, so a signal handler on any thread finds one free.

use super::pool::Pool;
use super::threads::recorder;
use crate::runtime::{Host, fork};
use rocprof_rs_capture::session::Session;
use rocprof_rs_capture::write::{RawFolder, RawWriter};
use rocprof_rs_plugin_api::abi::{PluginId, RSlice, StorageTable};
use std::sync::{Mutex, OnceLock};

struct Sink {
    folder: RawFolder,
    /// The lock is only ever tried, by the thread that has taken the entry.
    writers: Pool<Mutex<Option<RawWriter>>>,
}

/// One for each plugin.
static SINKS: OnceLock<Vec<Sink>> = OnceLock::new();

impl Host {
    pub(in crate::runtime) fn prepare_raw_records(&self, session: &Session) {
        let sink = |name| Sink { folder: RawFolder::new(&session.raw(name)), writers: Pool::new() };
        let _ = SINKS.set(self.plugins.iter().map(|plugin| sink(plugin.name())).collect());
    }
}

pub static STORAGE: StorageTable = StorageTable { write_disposable_raw, reserve_attachment };

extern "C" fn reserve_attachment(bytes: u64) -> bool {
    fork::catch_up();
    recorder().reserve_attachment(bytes)
}

extern "C" fn write_disposable_raw(plugin: PluginId, parts: RSlice<RSlice<u8>>) -> bool {
    store(plugin, parts, true)
}

pub extern "C" fn write(plugin: PluginId, parts: RSlice<RSlice<u8>>) -> bool {
    store(plugin, parts, false)
}

fn store(plugin: PluginId, parts: RSlice<RSlice<u8>>, is_disposable: bool) -> bool {
    fork::catch_up();
    let Some(sink) = SINKS.get().and_then(|sinks| sinks.get(plugin.0 as usize)) else { return false };
    let Some(entry) = sink.writers.take(Mutex::default) else { return false };
    let is_stored = entry.value.try_lock().is_ok_and(|mut writer| {
        writer
            .get_or_insert_with(|| RawWriter::new(recorder(), &sink.folder))
            .write(parts.iter().map(RSlice::as_slice), is_disposable)
    });
    sink.writers.give_back(entry);
    is_stored
}

/// Lets go of the rings, and so of their locks.
pub fn release_raw_writers(release: fn(RawWriter)) {
    for sink in SINKS.get().into_iter().flatten() {
        for entry in sink.writers.entries() {
            entry.value.try_lock().ok().and_then(|mut writer| writer.take()).into_iter().for_each(release);
        }
        sink.writers.forget_all();
    }
}
