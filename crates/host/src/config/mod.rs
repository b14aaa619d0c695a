//! From files, variables and flags to a [`Plan`]. `docs/configuration.md` is the reference.
//!
//! Every source yields [`Assignment`]s of a value to a key. They are checked against the [`Keys`] that the
//! host and the manifests declare, and merged into [`Settings`], from which the plugins are selected.

pub mod describe;
mod environment;
mod file;
pub mod flags;
mod keys;
pub mod schema;
mod selection;
mod settings;
mod sources;
#[cfg(test)]
mod tests;
mod windows;

pub use keys::Keys;
pub use settings::{Assignment, Layer, Origin, Setting, Settings};

use crate::discovery::{Catalog, Installed};
use crate::manifest::{Manifest, Role};
use crate::plan::{DomainPlan, Plan, PluginPlan};
use crate::window::{self, Window};
use anyhow::Result;
use rocprof_rs_capture::session::{Keep, SizeLimit};
use rocprof_rs_plugin_api::jobs::{EnvironmentChange, LaunchReply};
use std::path::PathBuf;

/// What a command line asks for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The file to read in place of `./rocprof.toml`.
    pub file: Option<PathBuf>,
    /// Later ones win.
    pub assignments: Vec<Assignment>,
    /// Windows that replace those of the files.
    pub windows: Vec<Window>,
    /// Plugins to treat as on by default, if they are installed.
    pub also_select: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ReportSettings {
    pub truncate_kernels: bool,
    pub summary: bool,
}

/// The checked outcome of all layers.
#[derive(Clone, Debug)]
pub struct Config {
    pub plan: Plan,
    /// The formats to write.
    pub formats: Vec<String>,
    /// Whether the format `none` was chosen.
    pub no_output: bool,
    pub report: ReportSettings,
    pub warnings: Vec<String>,
    /// What was set, and where.
    pub settings: Settings,
    selected: Vec<Installed>,
    bundle: PathBuf,
    changes: Vec<EnvironmentChange>,
    library_names: Vec<(String, std::ffi::OsString)>,
}

impl Config {
    /// Reads the files and the environment, and puts `request` on top.
    pub fn load(catalog: &Catalog, request: Request) -> Result<Self> {
        let mut settings = Settings::new(catalog);
        sources::read_files(&mut settings, catalog, request.file.as_deref())?;
        sources::read_variables(&mut settings, catalog, std::env::vars_os())?;
        Self::complete(catalog, settings, request)
    }

    /// With no regard to files or variables.
    pub fn of_request(catalog: &Catalog, request: Request) -> Result<Self> {
        Self::complete(catalog, Settings::new(catalog), request)
    }

    fn complete(catalog: &Catalog, mut settings: Settings, request: Request) -> Result<Self> {
        for assignment in request.assignments {
            settings.assign(catalog, assignment)?;
        }
        if !request.windows.is_empty() {
            window::check(&request.windows)?;
            settings.windows = Some((request.windows, Origin::flag("the command line")));
        }
        let selection = selection::select(catalog, &mut settings, &request.also_select)?;

        let keep = if settings.value("capture.keep") == "latest" { Keep::Latest } else { Keep::First };
        let limit = settings.value("capture.limit").as_u64().map(|bytes| SizeLimit { bytes, keep });
        if let (None, Keep::Latest, Some(setting)) = (limit, keep, settings.get("capture.keep")) {
            return Err(setting.origin.error("keeping the latest events needs a size limit, capture.limit"));
        }
        let plan = Plan {
            plugins: selection.plugins.iter().map(|plugin| plugin_plan(plugin, &settings)).collect(),
            windows: settings.windows.iter().flat_map(|(windows, _)| windows).cloned().collect(),
            paused: settings.value("paused") == true,
            limit,
            whole_command: settings.value("capture.whole_command") == true,
        };
        let broken = catalog.broken.iter().map(|broken| broken.message());
        Ok(Self {
            plan,
            formats: selection.formats,
            no_output: settings.list("formats") == ["none"],
            report: ReportSettings {
                truncate_kernels: settings.value("report.truncate_kernels") == true,
                summary: settings.value("report.summary") == true,
            },
            warnings: broken.chain(std::mem::take(&mut settings.warnings)).collect(),
            settings,
            selected: selection.plugins,
            bundle: catalog.bundle.clone(),
            changes: Vec::new(),
            library_names: Vec::new(),
        })
    }

    /// The manifest of a plugin of the plan.
    pub fn manifest(&self, plugin: &str) -> &Manifest {
        let mut manifests = self.selected.iter().map(|selected| &selected.manifest);
        manifests.find(|manifest| manifest.name == plugin).expect("a plugin of the plan")
    }

    /// The chosen formats that a plugin of the plan writes.
    pub fn formats_of(&self, plugin: &str) -> Vec<String> {
        let declared = &self.manifest(plugin).formats;
        self.formats.iter().filter(|format| declared.contains_key(*format)).cloned().collect()
    }

    /// Takes in what a plugin's `before_launch` asked for.
    pub fn apply(&mut self, plugin: &str, reply: LaunchReply) {
        if let Some(plan) = self.plan.plugins.iter_mut().find(|plan| plan.name == plugin) {
            plan.options.extend(reply.options);
            plan.in_program &= !reply.stay_out_of_program;
        }
        self.changes.extend(reply.environment);
        self.library_names.extend(reply.library_names);
    }

    /// What the program needs in its environment.
    pub fn environment(&self, preload_library: &std::path::Path) -> Result<environment::Needs> {
        environment::Needs::new(self, preload_library)
    }
}

fn plugin_plan(plugin: &Installed, settings: &Settings) -> PluginPlan {
    let manifest = &plugin.manifest;
    let option = |name: &String| (name.clone(), settings.value(&format!("plugins.{}.{name}", manifest.name)));
    let domains = manifest.domains.iter().map(|(name, domain)| {
        let key = |field| format!("domains.{name}.{field}");
        let include = settings.get(&key("include")).map(|_| settings.list(&key("include")));
        let mut exclude = settings.list(&key("exclude"));
        if include.is_none() {
            exclude.extend_from_slice(&domain.off);
        }
        DomainPlan { name: name.clone(), enabled: settings.value(&key("enabled")) == true, include, exclude }
    });
    PluginPlan {
        name: manifest.name.clone(),
        path: plugin.path.clone().into(),
        in_program: manifest.has(Role::Collector),
        binds_deeply: manifest.launch.deep_bind,
        options: manifest.options.keys().map(option).collect(),
        domains: domains.collect(),
        requires: manifest.requires.clone(),
    }
}
