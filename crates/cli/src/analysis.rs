//! From a capture to its report and its exports, which all read one view at the same time.

use crate::output::staging::{self, Renamed, Staging};
use crate::{capture, console};
use anyhow::{Context, Result, anyhow};
use rocprof_rs_capture::session::Session;
use rocprof_rs_host::Host;
use rocprof_rs_host::config::Config;
use rocprof_rs_plugin_api::Severity;
use rocprof_rs_plugin_api::abi::ViewHandle;
use rocprof_rs_plugin_api::jobs::{ExportReply, ExportRequest, names};
use rocprof_rs_plugin_api::view::Source;
use rocprof_rs_report::analysis::period_of_steps;
use rocprof_rs_report::view::{CaptureView, Selection};
use rocprof_rs_report::{Charts, Report, Screen};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Which exporters run, and what becomes of their files.
#[derive(Clone, Copy)]
pub enum Exports<'a> {
    /// All that are selected; their files go to this directory.
    To(&'a Path),
    /// Those that may have tables for the report; their files are thrown away.
    TablesOnly,
    /// The same, and the report gets the figures for a page's charts.
    TablesAndCharts,
    None,
}

pub struct Analysis<'a> {
    pub host: &'a Host,
    pub config: &'a Config,
    pub directory: &'a Path,
    pub selection: &'a Selection,
}

pub struct Outcome {
    pub report: Report,
    /// Whether a resolver or an exporter failed. The report says why.
    pub has_failed: bool,
    wants_summary: bool,
}

impl Analysis<'_> {
    pub fn run(&self, exports: Exports) -> Result<Outcome> {
        let mut failures = capture::resolve(self.host, self.directory)?;
        let mut selection =
            Selection { truncate_kernels: self.config.report.truncate_kernels, ..self.selection.clone() };
        if let Some(numbers) = selection.steps.take() {
            let of_ranks = Selection { ranks: selection.ranks.clone(), ..Selection::default() };
            let whole = CaptureView::open(self.directory, &of_ranks, Box::new(console::progress))?;
            [selection.from, selection.to] = period_of_steps(&whole, whole.facts(), numbers)?.map(Some);
        }
        let view = CaptureView::open(self.directory, &selection, Box::new(console::progress))?;
        let (view, handle) = (&view, &ViewHandle::new(&view));
        if let Exports::To(destination) = exports {
            staging::sweep(destination);
        }
        let wants_summary = self.config.report.summary && !console::is_quiet();
        let (report, replies) = std::thread::scope(|scope| {
            let start = |plugin| scope.spawn(move || self.export(plugin, view, handle, exports));
            let exporters: Vec<_> = self.exporters(exports).map(|plugin| (plugin, start(plugin))).collect();
            let report = match exports {
                Exports::To(_) if !wants_summary => Ok(Report::without_figures(view, view.facts())),
                _ => Report::build(view, view.facts()),
            };
            let replies = exporters.into_iter().map(|(plugin, thread)| {
                thread
                    .join()
                    .unwrap_or_else(|_| Err(anyhow!("{plugin} panicked")))
                    .context("an export failed")
            });
            (report, replies.collect::<Vec<_>>())
        });
        let charts = matches!(exports, Exports::TablesAndCharts).then(|| Charts::of(view, view.facts()));
        console::progress("", 0, 0);

        let mut report = report?;
        report.charts = charts.transpose()?;
        report.directory = Some(self.directory.display().to_string());
        let destination = if let Exports::To(destination) = exports { destination } else { self.directory };
        for reply in replies {
            match reply {
                Ok(reply) => report.add_export(destination, reply),
                Err(failure) => failures.push(failure),
            }
        }
        failures.iter().for_each(|failure| report.add_note(Severity::Error, format!("{failure:#}")));
        self.host.take_messages().into_iter().for_each(|(severity, text)| report.add_note(severity, text));
        Ok(Outcome { report, has_failed: !failures.is_empty(), wants_summary })
    }

    fn exporters(&self, exports: Exports) -> impl Iterator<Item = &str> {
        let plugins = self.config.plan.plugins.iter().map(|plugin| plugin.name.as_str());
        plugins.filter(move |plugin| {
            self.host.has_job(plugin, names::EXPORT)
                && match exports {
                    Exports::To(_) => true,
                    Exports::TablesOnly | Exports::TablesAndCharts => {
                        !self.config.manifest(plugin).only_writes_formats()
                    }
                    Exports::None => false,
                }
        })
    }

    fn export(
        &self,
        plugin: &str,
        view: &CaptureView,
        handle: &ViewHandle,
        exports: Exports,
    ) -> Result<ExportReply> {
        let (staging, formats) = match exports {
            Exports::To(destination) => (Staging::new(destination)?, self.config.formats_of(plugin)),
            _ => (Staging::new(&std::env::temp_dir())?, Vec::new()),
        };
        let mut sessions = capture::sessions(self.directory)?;
        sessions.retain(|session| {
            let is_selected = view.facts().sessions.iter().any(|selected| selected.info == session.info);
            is_selected && session.attachments(plugin).exists()
        });
        let attachments = sessions.iter().map(|session| session.attachments(plugin).into()).collect();
        let tables_only = !matches!(exports, Exports::To(_));
        let request = ExportRequest { staging: staging.path().into(), formats, attachments, tables_only };
        let mut reply: ExportReply = self.host.run_job(plugin, names::EXPORT, &request, Some(handle))?;
        match exports {
            Exports::To(_) => {
                let names: Vec<_> =
                    view.catalog().processes.iter().map(|process| process.output_name.as_str()).collect();
                let published = staging.publish(&names)?;
                note_renamed(&mut reply, &published.renamed);
                note_leftovers(&mut reply, &published.earlier);
            }
            _ => reply.files.clear(),
        }
        let ranks = &self.selection.ranks;
        let is_one_rank = |session: &Session| session.info.rank.is_some_and(|rank| ranks.contains(&rank));
        if !ranks.is_empty() && !sessions.iter().all(is_one_rank) {
            let note =
                format!("{plugin}: --ranks cannot tell apart the files of ranks that shared a launcher");
            reply.notes.push((Severity::Warning, note));
        }
        // An exporter's advice cannot know the directory.
        let command = capture::export_command(self.directory);
        reply.notes.iter_mut().for_each(|(_, text)| *text = text.replace("rocprof-rs export DIR", &command));
        Ok(reply)
    }
}

/// "x is", or "x and 2 more are".
fn subject(first: &Path, more: usize) -> String {
    match more {
        0 => format!("{} is", first.display()),
        _ => format!("{} and {more} more are", first.display()),
    }
}

/// The summary names a set of files by a pattern, and an earlier export may have cut or chosen otherwise.
fn note_leftovers(reply: &mut ExportReply, earlier: &BTreeSet<PathBuf>) {
    let patterns: Vec<_> = reply.files.iter().filter_map(|file| file.path.split_once('*')).collect();
    let fits =
        |path: &str| patterns.iter().any(|(start, end)| path.starts_with(start) && path.ends_with(end));
    let mut leftovers = earlier.iter().filter(|path| path.to_str().is_some_and(fits));
    let Some(first) = leftovers.next() else { return };
    let which = subject(first, leftovers.count());
    let note =
        format!("{which} from an earlier export, and may not agree with this one; -d DIR keeps them apart");
    reply.notes.push((Severity::Warning, note));
}

fn note_renamed(reply: &mut ExportReply, renamed: &[Renamed]) {
    let Some((Renamed { wanted, given }, others)) = renamed.split_first() else { return };
    for file in &mut reply.files {
        let path =
            renamed.iter().fold(PathBuf::from(&file.path), |path, each| each.apply(&path).unwrap_or(path));
        file.path = path.to_string_lossy().into_owned();
    }
    let (which, rest) = (subject(wanted, others.len()), if others.is_empty() { "" } else { " and so on" });
    let note = format!("{which} yours and left alone; the export is {}{rest}", given.display());
    reply.notes.push((Severity::Warning, note));
}

impl Outcome {
    /// Prints the summary on stderr; with `--quiet`, only what went wrong.
    pub fn summarise(&self) {
        if !self.wants_summary {
            self.report.notes.iter().for_each(|note| console::say(note.severity, &note.text));
        } else {
            console::write(&self.report.summary(&Screen::stderr()));
        }
    }

    pub fn exit_code(&self) -> ExitCode {
        u8::from(self.has_failed).into()
    }
}
