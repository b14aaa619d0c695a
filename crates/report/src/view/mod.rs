//! The view of a capture, which the report and all exporters read.

mod facts;
mod selection;

pub use facts::{Edge, Facts, MissingWork, Note, SessionFacts, UnfinishedThread};
pub use regex::Regex;
pub use selection::Selection;

use anyhow::{Result, bail};
use rocprof_rs_plugin_api::view::{Batch, Catalog, Source, StatisticsRow};
use std::path::Path;

/// Is told how far the reading has come: the work's label, the bytes done and the bytes in all.
/// Scans that run at once share one total. `done == total` ends the display.
pub type Progress = Box<dyn Fn(&str, u64, u64) + Send + Sync>;

/// A capture as it was when it was opened.
pub struct CaptureView {
    catalog: Catalog<'static>,
    facts: Facts,
}

impl CaptureView {
    /// Indexes the capture in the output directory `output`. Pending resolvers should have run.
    pub fn open(output: &Path, _selection: &Selection, _progress: Progress) -> Result<Self> {
        bail!("cannot read {} yet", output.display())
    }

    /// What the capture tells besides its events.
    pub fn facts(&self) -> &Facts {
        &self.facts
    }
}

impl Source for CaptureView {
    fn catalog(&self) -> &Catalog<'_> {
        &self.catalog
    }

    fn scan(&self, _visit: &mut dyn FnMut(&Batch) -> bool) -> Result<()> {
        Ok(())
    }

    fn statistics(&self) -> Result<Vec<StatisticsRow>> {
        Ok(Vec::new())
    }
}
