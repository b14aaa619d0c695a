//! `rocprof-rs doctor`. What a machine needs is known to the plugins, so most findings are theirs.

use crate::checklist::Checklist;
use crate::{bundle, settings, trial};
use anyhow::{Context, Result, anyhow, ensure};
use rocprof_rs_host::Host;
use rocprof_rs_host::config::{Config, Request};
use rocprof_rs_host::discovery::{Catalog, Installed};
use rocprof_rs_host::manifest::SelfTest;
use rocprof_rs_plugin_api::Severity;
use rocprof_rs_plugin_api::abi::JobsTable;
use rocprof_rs_plugin_api::jobs::{Check, names};
use rocprof_rs_plugin_api::view::Source;
use rocprof_rs_report::view::{CaptureView, Selection};
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  rocprof-rs doctor
  rocprof-rs doctor --quiet     Print only the problems

It exits with 1 if anything fails; a warning does not count.";

/// Check this machine, try each plugin, and say how to mend what does not work
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The child's part: print this plugin's findings as JSON
    #[arg(long, hide = true)]
    diagnose: Option<String>,
    /// The profiled child's part: give this plugin something to trace
    #[arg(long, hide = true)]
    self_test: Option<std::path::PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        if let Some(library) = self.self_test {
            return run_self_test(&library).map(|()| ExitCode::SUCCESS);
        }
        let catalog = settings::catalog()?;
        if let Some(name) = self.diagnose {
            return print_findings(catalog, &name).map(|()| ExitCode::SUCCESS);
        }

        let mut list = Checklist::default();
        let version = env!("CARGO_PKG_VERSION");
        let installation = bundle::preload_library()
            .map(|_| format!("{version}, with its files in {}", catalog.bundle.display()));
        list.outcome("rocprof-rs", installation, "");
        check_configuration(&mut list, catalog);
        for broken in &catalog.broken {
            list.add(Severity::Error, "plugins", &broken.message(), "Reinstall it, or remove the file.");
        }
        if !catalog.absent.is_empty() {
            let packages: Vec<_> =
                catalog.absent.iter().map(|stock| format!("rocprof-rs-plugin-{}", stock.name)).collect();
            let is_needed = catalog.absent.iter().any(|stock| stock.default);
            let severity = if is_needed { Severity::Warning } else { Severity::Info };
            list.add(severity, "plugins", &format!("not installed: {}", packages.join(", ")), "");
        }
        catalog.plugins.iter().for_each(|plugin| check_plugin(&mut list, plugin));
        Ok(list.exit_code())
    }
}

fn check_configuration(list: &mut Checklist, catalog: &Catalog) {
    let intact = Catalog { broken: Vec::new(), ..catalog.clone() };
    let finding = Config::load(&intact, Request::default()).map(|config| {
        config.warnings.iter().for_each(|warning| list.add(Severity::Warning, "configuration", warning, ""));
        let files: Vec<_> = config.settings.files.iter().map(|file| file.to_string_lossy()).collect();
        if files.is_empty() {
            "no file, so the defaults apply".to_owned()
        } else {
            format!("read {}", files.join(", "))
        }
    });
    list.outcome("configuration", finding, "");
}

fn check_plugin(list: &mut Checklist, plugin: &Installed) {
    let name = &plugin.manifest.name;
    let findings = match findings(plugin) {
        Ok(findings) => findings,
        Err(error) => {
            let remedy = format!("`rocprof-rs plugin check {name}` tells more.");
            return list.add(Severity::Error, name, &format!("{error:#}"), &remedy);
        }
    };
    if findings.is_empty() {
        list.works(name, &format!("version {} loads", plugin.manifest.version));
    }
    findings.iter().for_each(|check| list.add(check.severity, name, &check.finding, &check.remedy));
    match &plugin.manifest.self_test {
        Some(_) if findings.iter().any(|check| check.severity == Severity::Error) => {
            list.add(Severity::Warning, name, "the self-test needs the above mended first", "");
        }
        Some(test) => {
            list.outcome(name, self_test(plugin, test).context("the self-test failed"), "");
        }
        None => {}
    }
}

/// The user's settings apply, since they may say where a plugin finds what it needs.
fn findings(plugin: &Installed) -> Result<Vec<Check>> {
    let mut command = std::process::Command::new(std::env::current_exe()?);
    let ending = trial::finish(command.args(["doctor", "--diagnose", &plugin.manifest.name]))?.succeeded()?;
    Ok(serde_json::from_str(ending.stdout.lines().last().unwrap_or_default())?)
}

fn print_findings(catalog: &Catalog, name: &str) -> Result<()> {
    let mut config = trial::config(catalog.get(name).with_context(|| catalog.explain_missing(name))?)?;
    if let (Ok(Config { settings, .. }), [plan]) =
        (Config::load(catalog, Request::default()), &mut config.plan.plugins[..])
    {
        plan.options
            .iter_mut()
            .for_each(|(option, value)| *value = settings.value(&format!("plugins.{name}.{option}")));
    }
    let host = Host::load(&config.plan)?;
    let findings: Vec<Check> = match host.has_job(name, names::DIAGNOSE) {
        true => host.run_job(name, names::DIAGNOSE, &(), None)?,
        false => Vec::new(),
    };
    println!("\n{}", serde_json::to_string(&findings)?);
    Ok(())
}

fn self_test(plugin: &Installed, test: &SelfTest) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let output = folder.path().join("out");
    let mut command = trial::profiled(plugin, &output)?;
    command.env("ROCPROF_RS_REPORT_SUMMARY", "false").arg(std::env::current_exe()?);
    let ending = trial::finish(command.args(["doctor", "--self-test"]).arg(&plugin.path))?.succeeded()?;

    let view = CaptureView::open(&output, &Selection::default(), Box::new(|_, _, _| ()))?;
    let mut has_arrived = false;
    view.scan(&mut |batch| {
        has_arrived |= batch.events.iter().any(|event| view.catalog().kind_name(event.kind) == test.expects);
        !has_arrived
    })?;
    ensure!(has_arrived, "no {} was recorded\n{}", test.expects, ending.stderr.trim());
    Ok(format!("the self-test traced {}", if test.help.is_empty() { &test.expects } else { &test.help }))
}

/// The preload library's host has loaded the plugin, so this process must not start a second one.
fn run_self_test(library: &std::path::Path) -> Result<()> {
    // SAFETY: the launcher of this process has loaded the file.
    let jobs = unsafe { trial::open(library)?.table::<JobsTable>() }.context("the plugin has no jobs")?;
    (jobs.run)(names::SELF_TEST.into(), "null".into(), None)
        .into_result()
        .map(drop)
        .map_err(|why| anyhow!("{why}"))
}
