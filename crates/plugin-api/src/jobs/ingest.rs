//! Importers and resolvers: the jobs that emit events.

use crate::Result;
use crate::abi::{Callback, RawRecord};
use crate::glue::link::link;
use anyhow::anyhow;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

/// Makes a capture from another tool's files, on `rocprof-rs import NAME`.
pub trait Importer {
    /// Emits events, raw records and attachments, from any threads that it joins before it returns.
    fn import(job: &Import) -> Result<()>;
}

/// What the host asks of an importer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ImportRequest {
    /// The path that the user gave.
    pub input: OsString,
}

/// One import under way.
pub struct Import(pub(crate) ImportRequest);

impl Import {
    /// The file or folder to read.
    pub fn input(&self) -> &Path {
        Path::new(&self.0.input)
    }
}

/// Turns the plugin's raw records and attachments into events.
pub trait Resolver {
    /// Runs for each launcher's part of a capture that has either, possibly later and on another machine. It
    /// emits from any threads that it joins before it returns, on tracks that it defines in this call. Its
    /// events are kept only if it succeeds; the host then deletes the raw records, if
    /// [`is_final`](Resolve::is_final) and it [`lacks`](Resolve::lacks) nothing.
    ///
    /// It runs again if processes record later. Resolve all that a call is given: the host keeps the events of
    /// just one call for each record and each attached file. A process's records come in the same call as the
    /// files that it attached, but those of other processes may be absent.
    fn resolve(job: &Resolve) -> Result<()>;
}

/// What the host asks of a resolver.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ResolveRequest {
    /// The plugin's attachment folder, which may not exist.
    pub attachments: OsString,
    /// Whether the processes that wrote the input have ended.
    pub is_final: bool,
}

/// What a resolver tells the host.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ResolveReply {
    /// What it [lacks](Resolve::lacks).
    pub lacks: BTreeSet<String>,
}

/// One resolution under way.
pub struct Resolve(pub(crate) ResolveRequest, pub(crate) Mutex<ResolveReply>);

impl Resolve {
    /// Says that the input would give more if `what`, such as a binary, could be found. The host then keeps the
    /// raw records and calls the resolver again at each reading. It keeps the result that lacks the fewest things.
    pub fn lacks(&self, what: impl Into<String>) {
        self.1.lock().unwrap_or_else(PoisonError::into_inner).lacks.insert(what.into());
    }

    /// A folder with this call's files from [`attachment_dir`](crate::attachment_dir). It may not exist.
    pub fn attachments(&self) -> &Path {
        Path::new(&self.0.attachments)
    }

    /// Whether the processes that wrote the input have ended. If not, the result serves one report, and the
    /// resolver will be given that input again.
    pub fn is_final(&self) -> bool {
        self.0.is_final
    }

    /// Calls `visit` with the writer's pid and the bytes of each [raw record](crate::write_raw), until it
    /// fails. A process's records come in order, except those that it wrote at the same time.
    pub fn raw_records(&self, mut visit: impl FnMut(u32, &[u8]) -> Result<()>) -> Result<()> {
        let mut outcome = Ok(());
        let mut visit = |record: &RawRecord<'static>| {
            outcome = visit(record.pid, &record.bytes);
            outcome.is_ok()
        };
        let link = link();
        Callback::lend(&mut visit, |callback| (link.services.raw_records)(link.plugin, callback))
            .into_result()
            .map_err(|why| anyhow!("{why}"))?;
        outcome
    }
}
