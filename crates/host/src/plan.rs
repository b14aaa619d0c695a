//! The plan: the checked outcome of the configuration, and all that a host needs to run.
//!
//! The launcher hands it to profiled processes in their environment, so they read no configuration.

use crate::window::Window;
use rocprof_rs_capture::session::SizeLimit;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The selected plugins, in the order that they are set up.
    pub plugins: Vec<PluginPlan>,
    pub windows: Vec<Window>,
    /// Whether recording waits for `ctl start` or for the program to resume it.
    pub paused: bool,
    pub limit: Option<SizeLimit>,
    /// Whether command lines are stored as they are, secrets included.
    pub whole_command: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PluginPlan {
    pub name: String,
    /// The library's absolute path.
    pub path: OsString,
    /// Whether profiled processes load it.
    pub in_program: bool,
    /// Whether its exports take the place of others in libraries that are opened with `RTLD_DEEPBIND`, too.
    pub binds_deeply: bool,
    /// The value of every option.
    pub options: serde_json::Map<String, serde_json::Value>,
    /// Every domain of its manifest.
    pub domains: Vec<DomainPlan>,
    /// The ids of the host tables that it cannot do without.
    pub requires: Vec<String>,
}

/// The buffer filter that a domain starts with. Operations are named whole, or by `*` and `?`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DomainPlan {
    pub name: String,
    pub enabled: bool,
    /// Only these operations; all of them if there is no list.
    pub include: Option<Vec<String>>,
    /// And never these.
    pub exclude: Vec<String>,
}
