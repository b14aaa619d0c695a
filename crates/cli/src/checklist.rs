//! The lines of `doctor` and `plugin check`: what works, what does not, and what to do about it.

use crate::console;
use anstyle::AnsiColor;
use rocprof_rs_plugin_api::Severity;
use rocprof_rs_report::printable;
use std::io::Write;
use std::process::ExitCode;

#[derive(Default)]
pub struct Checklist {
    has_failed: bool,
}

impl Checklist {
    /// Prints a finding at once, since the next may take a while. With `--quiet`, only one that is a problem.
    pub fn add(&mut self, severity: Severity, subject: &str, finding: &str, remedy: &str) {
        self.has_failed |= severity == Severity::Error;
        let (label, colour) = match severity {
            Severity::Info if console::is_quiet() => return,
            Severity::Info => ("ok", AnsiColor::Green),
            Severity::Warning => ("warn", AnsiColor::Yellow),
            Severity::Error => ("FAIL", AnsiColor::Red),
        };
        let text = format!("{subject}: {finding}\n{remedy}");
        let lines: Vec<_> = text.lines().map(printable).collect();
        let style = colour.on_default().bold();
        _ = writeln!(anstream::stdout(), "{style}{label:<4}{style:#}  {}", lines.join("\n      "));
    }

    pub fn works(&mut self, subject: &str, finding: &str) {
        self.add(Severity::Info, subject, finding, "");
    }

    /// Adds what was found, or else the error and the remedy. Returns whether it works.
    pub fn outcome(&mut self, subject: &str, outcome: anyhow::Result<String>, remedy: &str) -> bool {
        match &outcome {
            Ok(finding) => self.works(subject, finding),
            Err(error) => self.add(Severity::Error, subject, &format!("{error:#}"), remedy),
        }
        outcome.is_ok()
    }

    pub fn exit_code(&self) -> ExitCode {
        u8::from(self.has_failed).into()
    }
}
