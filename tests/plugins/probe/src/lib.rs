//! A plugin on `plugin-api` alone that plays the scene named by its option, and logs what the host does.

mod scenes;

use rocprof_rs_plugin_api::anyhow::bail;
use rocprof_rs_plugin_api::{Absent, Component, Result, export_plugin, options};
use std::ffi::c_void;
use std::io::Write;

fn scene() -> String {
    #[derive(serde::Deserialize)]
    struct Options {
        scene: String,
    }
    options::<Options>().unwrap().scene
}

fn log(line: impl std::fmt::Display) {
    let mut file = std::fs::File::options().append(true).create(true).open("probe.log").unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// Logs each step of its lifecycle.
struct Probe<const IS_LATE: bool>;

impl<const IS_LATE: bool> Probe<IS_LATE> {
    fn step(name: &str) -> Result<()> {
        log(format_args!("{} {name}", Self::NAME));
        scenes::play(&scene(), Self::NAME, name)
    }
}

impl<const IS_LATE: bool> Component for Probe<IS_LATE> {
    const NAME: &'static str = if IS_LATE { "late" } else { "early" };
    const DEFERRED: bool = IS_LATE;

    fn preinit() -> Result<()> {
        Self::step("preinit")
    }
    fn setup() -> Result<Self> {
        Self::step("setup")?;
        match &*scene() {
            "failed setup" => bail!("the widget is jammed"),
            "absent" => bail!(Absent("there is no widget".into())),
            _ => Ok(Self),
        }
    }
    fn backend(&self) -> *mut c_void {
        std::ptr::without_provenance_mut(0x7ab1e)
    }
    fn start(&self) -> Result<()> {
        Self::step("start")
    }
    fn stop(&self) -> Result<()> {
        Self::step("stop")
    }
    fn flush(&self) -> Result<()> {
        Self::step("flush")
    }
    fn shutdown(&self) -> Result<()> {
        Self::step("shutdown")
    }
    fn global_finalize(&self) -> Result<()> {
        Self::step("global_finalize")
    }
    fn forked(&self) -> Result<()> {
        Self::step("forked")
    }
}

export_plugin!("plugin.toml", component: Probe<false>, component: Probe<true>);
