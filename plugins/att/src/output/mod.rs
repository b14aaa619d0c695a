//! The files and summary tables of a thread trace.

mod code_file;
mod rows;
mod sources;
mod stats;
mod summary;
mod viewer;
mod waitcnt;
mod wave_file;

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use rocprof_rs_plugin_api::{self as api, Export, Exporter, Severity};

pub use sources::Sources;
pub use stats::{Cost, Totals};
pub use summary::Summary;

use crate::code::Listing;
use crate::decode::{CounterSample, Occupancy, Realtime, Sink, WavePart};
use crate::decoding::{Consumer, DecodedStream, decode_all};
use crate::options::{Format, Options};
use crate::raw::{Dispatch, MISSED_MARKER, RawTraces};
use viewer::EngineFiles;

pub struct Files;

impl Exporter for Files {
    fn export(job: &mut Export) -> Result<()> {
        let options: Options = api::options()?;
        let traces = RawTraces::open(job.attachments(), &options)?;
        if traces.dispatches.is_empty() {
            job.note(Severity::Warning, nothing_collected(job, &traces));
            return Ok(());
        }
        let formats = if job.wants_files() { &options.formats[..] } else { &[] };
        let progress = |done, total| api::progress("Summing up thread traces", done, total);
        let sources = Sources::new(".".as_ref(), &options.source_roots)?;
        let (summary, problems) = write(&traces, formats, &sources, &job.path(".")?, &progress)?;
        problems.into_iter().for_each(|problem| job.note(Severity::Warning, problem));
        sources.notes().into_iter().for_each(|(severity, text)| job.note(severity, text));
        summary.tables().into_iter().for_each(|table| job.table(table));
        let folder = summary.only_folder().unwrap_or("ui_output_agent_*");
        if formats.contains(&Format::Csv) {
            job.announce(stats_name(folder), "the cost of every instruction");
        }
        if formats.contains(&Format::Json) {
            job.announce(folder, "open in ROCprof Compute Viewer");
        }
        Ok(())
    }
}

fn nothing_collected(job: &Export, traces: &RawTraces) -> &'static str {
    if job.attachments().any(|folder| folder.join(MISSED_MARKER).exists()) {
        "no thread trace was collected: kernels were launched while recording was off \
         (see --paused, --selected-regions, -P and --range-window)"
    } else if traces.libraries.is_empty() {
        "no thread trace was collected: rocprofiler-sdk reported no GPU code. Either the program loaded none, \
         or its HIP runtime was built without rocprofiler-register, as Debian's and conda-forge's are"
    } else {
        "no thread trace was collected: no launch was selected \
         (see --kernel-include-regex, --kernel-exclude-regex and --kernel-iteration-range)"
    }
}

/// Writes the files of `formats` into `directory`. Returns the summary, and the problems of the input.
pub fn write(
    traces: &RawTraces,
    formats: &[Format],
    sources: &Sources,
    directory: &Path,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<(Summary, Vec<String>)> {
    let writer = Writer { formats, sources, directory, summary: Mutex::default() };
    let problems = decode_all(traces, &writer, progress)?;
    Ok((writer.summary.into_inner().unwrap_or_else(PoisonError::into_inner), problems))
}

fn folder_name(dispatch: &Dispatch) -> String {
    format!("ui_output_{}", dispatch.label().replace(' ', "_"))
}

fn stats_name(folder: &str) -> String {
    format!("stats_{folder}.csv")
}

struct Writer<'w> {
    formats: &'w [Format],
    sources: &'w Sources,
    directory: &'w Path,
    summary: Mutex<Summary>,
}

struct EngineOutput<'a> {
    totals: Totals,
    files: Option<EngineFiles<'a>>,
}

impl Consumer for Writer<'_> {
    type Sink<'a> = EngineOutput<'a>;

    fn sink<'a>(
        &self,
        dispatch: &Dispatch,
        engine: u32,
        listing: &'a Listing<'a>,
    ) -> Result<EngineOutput<'a>> {
        let files = || EngineFiles::new(self.directory, &folder_name(dispatch), engine, listing);
        Ok(EngineOutput {
            totals: Totals::default(),
            files: self.formats.contains(&Format::Json).then(files),
        })
    }

    fn finish(
        &self,
        dispatch: &Dispatch,
        listing: &Listing,
        streams: Vec<DecodedStream<EngineOutput>>,
    ) -> Result<()> {
        let folder = folder_name(dispatch);
        let (mut totals, mut engines, mut kernels) = (Totals::default(), Vec::new(), Vec::new());
        for DecodedStream { decoded, sink } in streams {
            totals.merge(&sink.totals);
            kernels.extend(decoded.kernels.first().copied());
            engines.extend(sink.files.map(|files| (files, decoded)));
        }
        if self.formats.contains(&Format::Csv) {
            let name = stats_name(&folder);
            stats::write_csv(&self.directory.join(&name), listing, &totals)
                .with_context(|| format!("cannot write {name}"))?;
        }
        if self.formats.contains(&Format::Json) {
            viewer::finish(&self.directory.join(&folder), listing, &totals, self.sources, engines)
                .with_context(|| format!("cannot write {folder}"))?;
        }
        let kernel = kernels.first().map(|&entry| listing.kernel_name(entry).1).unwrap_or_default();
        self.summary
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .add(dispatch, folder, kernel, listing, &totals);
        Ok(())
    }
}

impl Sink for EngineOutput<'_> {
    fn wave(&mut self, part: &WavePart) {
        self.totals.wave(part);
        self.files.iter_mut().for_each(|files| files.wave(part));
    }

    fn occupancy(&mut self, event: Occupancy) {
        self.totals.occupancy(event);
        self.files.iter_mut().for_each(|files| files.occupancy(event));
    }

    fn counters(&mut self, sample: CounterSample) {
        self.files.iter_mut().for_each(|files| files.counters(sample));
    }

    fn realtime(&mut self, mark: Realtime) {
        self.files.iter_mut().for_each(|files| files.realtime(mark));
    }
}
