//! From a capture to its report and its exports, which all read one view at the same time.

use crate::output::staging::{self, Renamed, Staging};
use crate::{capture, console};
use anyhow::{Context, Result, anyhow};
use rocprof_rs_host::Host;
use rocprof_rs_host::config::Config;
use rocprof_rs_plugin_api::Severity;
use rocprof_rs_plugin_api::abi::ViewHandle;
use rocprof_rs_plugin_api::jobs::{ExportReply, ExportRequest, names};
use rocprof_rs_report::view::{CaptureView, Selection};
use rocprof_rs_report::{Report, Screen};
use std::path::Path;
use std::process::ExitCode;

/// Which exporters run, and what becomes of their files.
#[derive(Clone, Copy)]
pub enum Exports<'a> {
    /// All that are selected; their files go to this directory.
    To(&'a Path),
    /// Those that may have tables for the report; their files are thrown away.
    TablesOnly,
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
        let selection =
            Selection { truncate_kernels: self.config.report.truncate_kernels, ..self.selection.clone() };
        let view = CaptureView::open(self.directory, &selection, Box::new(console::progress))?;
        let handle = &ViewHandle::new(&view);
        if let Exports::To(destination) = exports {
            staging::sweep(destination);
        }
        let wants_summary = self.config.report.summary && !console::is_quiet();
        let (report, replies) = std::thread::scope(|scope| {
            let start = |plugin| scope.spawn(move || self.export(plugin, handle, exports));
            let exporters: Vec<_> = self.exporters(exports).map(|plugin| (plugin, start(plugin))).collect();
            let report = match exports {
                Exports::To(_) if !wants_summary => Ok(Report::without_figures(&view, view.facts())),
                _ => Report::build(&view, view.facts()),
            };
            let replies = exporters.into_iter().map(|(plugin, thread)| {
                thread
                    .join()
                    .unwrap_or_else(|_| Err(anyhow!("{plugin} panicked")))
                    .context("an export failed")
            });
            (report, replies.collect::<Vec<_>>())
        });
        console::progress("", 0, 0);

        let mut report = report?;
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
                    Exports::TablesOnly => !self.config.manifest(plugin).only_writes_formats(),
                    Exports::None => false,
                }
        })
    }

    fn export(&self, plugin: &str, view: &ViewHandle, exports: Exports) -> Result<ExportReply> {
        let (staging, formats) = match exports {
            Exports::To(destination) => (Staging::new(destination)?, self.config.formats_of(plugin)),
            _ => (Staging::new(&std::env::temp_dir())?, Vec::new()),
        };
        let folders =
            capture::sessions(self.directory)?.into_iter().map(|session| session.attachments(plugin));
        let attachments = folders.filter(|folder| folder.exists()).map(Into::into).collect();
        let tables_only = !matches!(exports, Exports::To(_));
        let request = ExportRequest { staging: staging.path().into(), formats, attachments, tables_only };
        let mut reply: ExportReply = self.host.run_job(plugin, names::EXPORT, &request, Some(view))?;
        match exports {
            Exports::To(_) => {
                note_leftovers(&mut reply, &staging);
                staging.publish()?.into_iter().for_each(|file| note_renamed(&mut reply, &file));
            }
            _ => reply.files.clear(),
        }
        // An exporter's advice cannot know the directory.
        let command = capture::export_command(self.directory);
        reply.notes.iter_mut().for_each(|(_, text)| *text = text.replace("rocprof-rs export DIR", &command));
        Ok(reply)
    }
}

/// The summary names a set of files by a pattern, and an earlier export may have cut or chosen otherwise.
fn note_leftovers(reply: &mut ExportReply, staging: &Staging) {
    let leftovers: Vec<_> = reply.files.iter().flat_map(|file| staging.leftovers(&file.path)).collect();
    let Some((first, others)) = leftovers.split_first() else { return };
    let which = match others.len() {
        0 => format!("{first} is"),
        more => format!("{first} and {more} more are"),
    };
    let note =
        format!("{which} from an earlier export, and may not agree with this one; -d DIR keeps them apart");
    reply.notes.push((Severity::Warning, note));
}

fn note_renamed(reply: &mut ExportReply, Renamed { wanted, given }: &Renamed) {
    let announced = reply.files.iter_mut().filter(|file| Path::new(&file.path) == wanted);
    announced.for_each(|file| file.path = given.to_string_lossy().into_owned());
    let note = format!("{} is yours and stays as it is; the export is {}", wanted.display(), given.display());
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
