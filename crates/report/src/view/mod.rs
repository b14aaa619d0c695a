//! The view of a capture, which the report and all exporters read.
//!
//! Opening makes one pass over the chunks, to learn when each begins, how the spans end that it leaves open, and
//! how much work each launch has. A scan then decodes the chunks in order of time and merges them. It holds
//! only the chunks that overlap the present, and the launches whose work is still to come.

mod counters;
mod counts;
mod decode;
mod device_facts;
mod facts;
mod filter;
mod gather;
mod helpers;
mod index;
mod interleaving;
mod item;
mod join;
mod losses;
mod names;
mod nesting;
mod open;
mod open_stacks;
mod pairing;
mod progress;
mod recording;
mod references;
mod scan;
mod selection;
mod spool;
mod statistics;
mod text;
mod tracks;
mod vocabulary;
mod work;
mod writer;

pub use facts::{Edge, Facts, Lost, MissingWork, Note, Omissions, SessionFacts, UnfinishedThread};
pub use progress::Progress;
pub use regex::Regex;
pub use selection::Selection;

use anyhow::{Context, Result};
use bumpalo::Bump;
use counters::Counters;
use index::{ChunkIndex, widen};
use open::{Opened, Tables};
use progress::Meter;
use rocprof_rs_capture::read::{Capture, Chunk};
use rocprof_rs_plugin_api::Shape;
use rocprof_rs_plugin_api::view::{Batch, Catalog, Source, StatisticsRow};
use self_cell::{MutBorrow, self_cell};
use std::ops::RangeInclusive;
use std::path::Path;
use wildmatch::WildMatch;

self_cell!(
    struct OwnedTables {
        owner: MutBorrow<Bump>,
        #[covariant]
        dependent: Tables,
    }
);

struct RangeSelection {
    glob: WildMatch,
    /// From the first such range until its last work has ended.
    period: RangeInclusive<u64>,
}

/// A capture as it was when it was opened.
pub struct CaptureView {
    capture: Capture,
    tables: OwnedTables,
    opened: Opened,
    range: Option<RangeSelection>,
    /// `None` if names that differ in a counter are kept apart.
    counters: Option<Counters>,
    truncates_kernels: bool,
    meter: Meter,
}

impl CaptureView {
    /// Indexes the capture in the output directory `output`. Pending resolvers should have run.
    pub fn open(output: &Path, selection: &Selection, progress: Progress) -> Result<Self> {
        let (capture, meter) = (Capture::open(output)?, Meter::new(progress));
        let mut opened = None;
        let tables = OwnedTables::try_new(MutBorrow::new(Bump::new()), |arena| {
            let (tables, rest) = open::open(arena.borrow_mut(), &capture, output, selection, &meter)?;
            opened = Some(rest);
            anyhow::Ok(tables)
        })?;
        let opened = opened.context("the capture was not indexed")?;
        let words = &tables.borrow_dependent().words;
        let counters = (!selection.ungrouped).then(|| Counters::learn(&capture, &opened, words));
        let mut view = Self {
            capture,
            tables,
            opened,
            range: None,
            counters,
            truncates_kernels: selection.truncate_kernels,
            meter,
        };
        if let Some(glob) = &selection.range {
            view.select_range(glob)?;
        }
        Ok(view)
    }

    /// What the capture tells besides its events.
    pub fn facts(&self) -> &Facts {
        &self.opened.facts
    }

    /// Only a scan can tell how long the selected ranges and their work last.
    fn select_range(&mut self, glob: &str) -> Result<()> {
        self.range = Some(RangeSelection { glob: WildMatch::new(glob), period: 0..=0 });
        let mut times = None;
        let mut scan = scan::Scan::new(self);
        scan.run(&mut |batch| {
            let timed =
                batch.events.iter().filter(|event| !matches!(event.shape, Shape::COUNTER | Shape::MEASURE));
            times = timed.map(|event| (event.begin, event.end)).fold(times, widen);
            true
        })?;
        let omits_work = scan.has_passed_over_work();
        drop(scan);
        self.opened.facts.omits.work |= omits_work;
        self.opened.facts.omits.calls_outside_ranges = true;
        let (begin, end) =
            times.with_context(|| format!("nothing that is selected lies in a range called {glob:?}"))?;
        self.range.iter_mut().for_each(|range| range.period = begin..=end);
        self.tables.with_dependent_mut(|_, tables| (tables.catalog.begin, tables.catalog.end) = (begin, end));
        Ok(())
    }

    fn stored(&self, index: &ChunkIndex) -> &Chunk {
        self.opened.writers[index.writer].chunk(&self.capture, index)
    }

    fn has_launch(&self, (writer, origin): join::LaunchKey) -> bool {
        let launches = &self.opened.launches[writer];
        launches[..launches.partition_point(|origins| origins.start <= origin)]
            .last()
            .is_some_and(|origins| origins.contains(&origin))
    }
}

impl Source for CaptureView {
    fn catalog(&self) -> &Catalog<'_> {
        &self.tables.borrow_dependent().catalog
    }

    fn scan(&self, visit: &mut dyn FnMut(&Batch) -> bool) -> Result<()> {
        scan::Scan::new(self).run(visit)
    }

    fn statistics(&self) -> Result<Vec<StatisticsRow>> {
        statistics::statistics(self)
    }
}
