//! What a plugin does before a run, and for `rocprof-rs doctor`.

use crate::{Result, Severity};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;

/// Checks of the machine. They run on the launcher's main thread.
pub trait Preflight {
    /// Before the program starts. An error stops the run with that message.
    fn before_launch(_launch: &mut Launch) -> Result<()> {
        Ok(())
    }

    /// For `doctor`: says what works on this machine, and how to mend the rest.
    fn diagnose(_doctor: &mut Doctor) -> Result<()> {
        Ok(())
    }

    /// For `doctor`, in a profiled process of its own, if the manifest has a `self_test`: does a little of
    /// what the plugin traces, so that `doctor` can see its events arrive.
    fn self_test() -> Result<()> {
        Ok(())
    }
}

/// What the host tells a plugin before a launch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchRequest {
    /// The program and its arguments; empty for `rocprof-rs env`.
    pub command: Vec<OsString>,
    /// The plugin's own file.
    pub library: OsString,
    /// Whether a launcher will run beside the program.
    pub has_launcher: bool,
}

/// A change to the program's environment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EnvironmentChange {
    /// The variable.
    pub name: String,
    /// The value, or the entry to append.
    pub value: OsString,
    /// The list's separator; without one, the value is replaced.
    pub separator: Option<String>,
}

/// What a plugin wants of a launch, beyond its manifest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchReply {
    /// Changes to the environment.
    pub environment: Vec<EnvironmentChange>,
    /// Options to replace for this run.
    pub options: serde_json::Map<String, serde_json::Value>,
    /// Whether to leave the plugin out of the profiled processes.
    pub stay_out_of_program: bool,
    /// Names that the program's dynamic loader should know, each with its file.
    pub library_names: Vec<(String, OsString)>,
}

/// A launch in preparation.
pub struct Launch {
    pub(crate) request: LaunchRequest,
    pub(crate) reply: LaunchReply,
}

impl Launch {
    /// What is about to be launched, and how.
    pub fn request(&self) -> &LaunchRequest {
        &self.request
    }

    /// Sets a variable for the program.
    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.reply.environment.push(EnvironmentChange {
            name: name.into(),
            value: value.into(),
            separator: None,
        });
    }

    /// Appends an entry to a list in the program's environment.
    pub fn append_env(&mut self, name: &str, value: impl Into<OsString>, separator: &str) {
        let separator = Some(separator.into());
        self.reply.environment.push(EnvironmentChange { name: name.into(), value: value.into(), separator });
    }

    /// Lets the program's dynamic loader find `file` under another name, such as one without a version. Hosts
    /// before 0.2 ignore this.
    pub fn add_library_name(&mut self, name: &str, file: impl Into<OsString>) {
        self.reply.library_names.push((name.into(), file.into()));
    }

    /// Replaces one of the plugin's [`options`](crate::options) for this run, in all processes.
    pub fn set_option(&mut self, name: &str, value: impl Into<serde_json::Value>) {
        self.reply.options.insert(name.into(), value.into());
    }

    /// Says that this run needs nothing of the plugin inside the profiled processes.
    pub fn stay_out_of_program(&mut self) {
        self.reply.stay_out_of_program = true;
    }
}

/// One line of `doctor`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    /// `Info` if it works.
    pub severity: Severity,
    /// What was found.
    pub finding: String,
    /// What to do about it; or nothing.
    pub remedy: String,
}

/// The findings of [`Preflight::diagnose`].
#[derive(Default)]
pub struct Doctor(pub(crate) Vec<Check>);

impl Doctor {
    /// Something works.
    pub fn works(&mut self, finding: impl Into<String>) {
        self.problem(Severity::Info, finding, "");
    }

    /// Something does not, and `remedy` says what to do.
    pub fn problem(&mut self, severity: Severity, finding: impl Into<String>, remedy: impl Into<String>) {
        self.0.push(Check { severity, finding: finding.into(), remedy: remedy.into() });
    }
}
