//! Exporters.

use crate::view::View;
use crate::{Result, Severity};
use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::BufWriter;
use std::path::{Component, Path, PathBuf};

/// Writes files, tables for the summary, or both.
pub trait Exporter {
    /// Runs once for each export, on a thread of its own, beside other exporters. Its files appear in the
    /// output directory only if it succeeds, and never in part.
    fn export(job: &mut Export) -> Result<()>;
}

/// What the host asks of an exporter.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ExportRequest {
    /// An empty folder. The host moves its content to the output directory.
    pub staging: OsString,
    /// Those of the manifest's formats that the user chose.
    pub formats: Vec<String>,
    /// The plugin's attachment folders in this capture, one for each launcher that has one.
    pub attachments: Vec<OsString>,
    /// Whether only tables and notes will be used, and any files thrown away.
    pub tables_only: bool,
}

/// What an exporter has to show.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ExportReply {
    /// Files to point the user to.
    pub files: Vec<OutputFile>,
    /// Tables for the summary.
    pub tables: Vec<Table>,
    /// Messages for the summary.
    pub notes: Vec<(Severity, String)>,
}

/// A file or folder that the summary points to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutputFile {
    /// Its path within the output directory.
    pub path: String,
    /// How to open it.
    pub advice: String,
}

/// How a column is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Align {
    /// As text, which may be shortened to fit a terminal.
    Left,
    /// As a figure.
    Right,
}

/// A table for the summary. The host makes its text safe for terminals.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Table {
    /// Its heading.
    pub title: String,
    /// The columns' headings.
    pub columns: Vec<(String, Align)>,
    /// The cells, most important row first.
    pub rows: Vec<Vec<String>>,
}

/// One export under way.
pub struct Export<'a> {
    pub(crate) view: View<'a>,
    pub(crate) request: ExportRequest,
    pub(crate) reply: ExportReply,
}

impl<'a> Export<'a> {
    /// The events.
    pub fn view(&self) -> View<'a> {
        self.view
    }

    /// Whether the user chose `format`, one of the manifest's.
    pub fn wants(&self, format: &str) -> bool {
        self.request.formats.iter().any(|chosen| chosen == format)
    }

    /// Whether files are kept. If not, as for `report`, only tables and notes are worth making.
    pub fn wants_files(&self) -> bool {
        !self.request.tables_only
    }

    /// The folders that [`attachment_dir`](crate::attachment_dir) gave this plugin in this capture.
    pub fn attachments(&self) -> impl Iterator<Item = &Path> {
        self.request.attachments.iter().map(Path::new)
    }

    /// Where to write what should become `name` in the output directory. Its parent folders are made.
    pub fn path(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let name = name.as_ref();
        let stays_inside =
            name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(stays_inside, "{name:?} is not inside the output directory");
        let path = Path::new(&self.request.staging).join(name);
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent).with_context(|| format!("cannot create the folder of {name:?}"))?;
        }
        Ok(path)
    }

    /// Creates the file `name`. Call `flush` at the end, or a full disk goes unnoticed.
    pub fn create(&self, name: impl AsRef<Path>) -> Result<BufWriter<File>> {
        let name = name.as_ref();
        let file = File::create(self.path(name)?).with_context(|| format!("cannot create {name:?}"))?;
        Ok(BufWriter::with_capacity(1 << 18, file))
    }

    /// Points the user to a file or folder of this export, and says how to open it.
    pub fn announce(&mut self, path: impl Into<String>, advice: impl Into<String>) {
        self.reply.files.push(OutputFile { path: path.into(), advice: advice.into() });
    }

    /// Adds a table to the summary.
    pub fn table(&mut self, table: Table) {
        self.reply.tables.push(table);
    }

    /// Adds a message to the summary.
    pub fn note(&mut self, severity: Severity, text: impl Into<String>) {
        self.reply.notes.push((severity, text.into()));
    }
}
