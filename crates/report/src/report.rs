//! A report: the analysis of a capture, with what its plugins and exporters have to say.

use crate::analysis::Analysis;
use crate::circumstances::{self, Edge, Note, Run};
use crate::html::{self, Charts};
use crate::programs;
use crate::render::{self, Screen};
use crate::view::Facts;
use anyhow::Result;
use rocprof_rs_plugin_api::jobs::{ExportReply, OutputFile};
use rocprof_rs_plugin_api::view::Source;
use rocprof_rs_plugin_api::{Severity, Table};
use serde::Serialize;
use std::io;
use std::path::Path;

/// The version of the JSON that reports and diffs are written in. New fields do not change it.
pub(crate) const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    schema_version: u32,
    pub run: Run,
    pub edges: Vec<Edge>,
    /// The most severe last, where a terminal leaves them in sight.
    pub notes: Vec<Note>,
    #[serde(flatten)]
    pub analysis: Analysis,
    pub exporter_tables: Vec<Table>,
    pub files: Vec<OutputFile>,
    /// Where the capture is. If it is set, the summary says how to get the full report.
    #[serde(skip)]
    pub directory: Option<String>,
    /// What a page draws besides the figures above.
    #[serde(skip)]
    pub charts: Option<Charts>,
    /// The note that says why there are no events. An exporter's tables, or a failed import, take its place.
    #[serde(skip)]
    why_empty: Option<String>,
}

impl Report {
    /// Scans the start of `source` for its steps, and then all of it.
    pub fn build(source: &dyn Source, facts: &Facts) -> Result<Self> {
        let mut report = Self::with(Analysis::of(source, facts)?, source, facts);
        report.why_empty = programs::why_empty(facts, &report.analysis);
        report.why_empty.clone().into_iter().for_each(|why| report.add_note(Severity::Warning, why));
        Ok(report)
    }

    /// A report that has only notes and files to show, and so needs no scan.
    pub fn without_figures(source: &dyn Source, facts: &Facts) -> Self {
        Self::with(Analysis::of_nothing(source, facts), source, facts)
    }

    fn with(analysis: Analysis, source: &dyn Source, facts: &Facts) -> Self {
        let mut notes = circumstances::notes(source.catalog(), facts);
        notes.extend(programs::notes(facts));
        notes.sort_by_key(|note| note.severity);
        Self {
            schema_version: SCHEMA_VERSION,
            run: Run::new(source.catalog(), facts),
            edges: circumstances::edges(source.catalog(), facts),
            notes,
            analysis,
            exporter_tables: Vec::new(),
            files: Vec::new(),
            directory: None,
            charts: None,
            why_empty: None,
        }
    }

    /// Adds a message, unless it is there already.
    pub fn add_note(&mut self, severity: Severity, text: impl Into<String>) {
        let note = Note { severity, text: text.into() };
        if self.run.is_import && severity == Severity::Error {
            self.withdraw_why_empty();
        }
        if !self.notes.contains(&note) {
            self.notes.insert(self.notes.partition_point(|other| other.severity <= severity), note);
        }
    }

    fn withdraw_why_empty(&mut self) {
        self.notes.retain(|note| Some(&note.text) != self.why_empty.as_ref());
    }

    /// Adds the tables, notes and files of an exporter that wrote to `directory`.
    pub fn add_export(&mut self, directory: &Path, reply: ExportReply) {
        if !reply.tables.is_empty() {
            self.withdraw_why_empty();
        }
        self.exporter_tables.extend(reply.tables);
        reply.notes.into_iter().for_each(|(severity, text)| self.add_note(severity, text));
        let placed =
            |file: OutputFile| OutputFile { path: directory.join(&file.path).display().to_string(), ..file };
        self.files.extend(reply.files.into_iter().map(placed));
    }

    /// The short form, which fits one screen if it can.
    pub fn summary(&self, screen: &Screen) -> String {
        render::summary(self, screen)
    }

    /// The long form, with at most `rows` rows in each table; 0 means all.
    pub fn full(&self, screen: &Screen, rows: usize) -> String {
        render::full(self, screen, rows)
    }

    /// One page that needs no other file.
    pub fn html(&self) -> String {
        html::of_report(self)
    }

    pub fn write_json(&self, out: impl io::Write) -> io::Result<()> {
        crate::text::write_json(out, self)
    }
}
