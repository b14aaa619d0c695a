//! `plugin check`: the parent's part, which starts each trial and explains its failure.

use super::suite::{DECLINED, LOAD, NOT_TRIED, TRIALS};
use crate::checklist::Checklist;
use crate::{clashes, trial};
use anyhow::{Result, ensure};
use rocprof_rs_host::config::{Keys, flags};
use rocprof_rs_host::discovery::Installed;
use rocprof_rs_host::manifest::Role;
use rocprof_rs_plugin_api::Severity;
use std::process::ExitCode;

pub fn run(plugin: &Installed) -> ExitCode {
    let mut list = Checklist::default();
    list.outcome("manifest", check_manifest(plugin), "The keys are described in docs/manifest.md.");
    let loaded =
        loads(plugin).map(|()| "the host accepts its tables, and has those that it requires".to_owned());
    if list.outcome("ABI", loaded, "Build it with an unchanged plugin-api, or upgrade rocprof-rs.") {
        let mut has_declined = false;
        for each in TRIALS {
            match try_in_child(plugin, each.name) {
                Ok(finding) if finding.starts_with(NOT_TRIED) => {
                    let is_known =
                        finding.starts_with(DECLINED) && std::mem::replace(&mut has_declined, true);
                    list.add(Severity::Warning, each.name, if is_known { "not tried" } else { &finding }, "");
                }
                outcome => _ = list.outcome(each.name, outcome, each.rule),
            }
        }
        let rule = "A plugin is a guest: it must leave the program's output and exit status alone.";
        match has_declined {
            true => list.add(Severity::Warning, "real run", "not tried", ""),
            false => _ = list.outcome("real run", check_real_run(plugin), rule),
        }
    }
    list.exit_code()
}

/// Whether the real host can open the plugin.
pub fn loads(plugin: &Installed) -> Result<()> {
    try_in_child(plugin, LOAD).map(drop)
}

fn try_in_child(plugin: &Installed, name: &str) -> Result<String> {
    let mut command = trial::myself(plugin)?;
    let ending =
        trial::finish(command.args(["plugin", "check", "--trial", name]).arg(&plugin.path))?.succeeded()?;
    ensure!(ending.stdout.is_empty(), "it wrote to stdout, which is the program's: {:?}", ending.stdout);
    Ok(ending.stderr.lines().last().unwrap_or_default().to_owned())
}

fn check_manifest(plugin: &Installed) -> Result<String> {
    let manifest = &plugin.manifest;
    let mut faults: Vec<_> =
        manifest.ignored.iter().map(|key| format!("this host does not know the key {key}")).collect();
    faults.extend(manifest.has(Role::Unknown).then(|| "this host does not know one of the roles".to_owned()));
    let needs_role = |is_declared: bool, what, role: Role| {
        (is_declared && !manifest.has(role)).then(|| format!("{what} needs the role {}", role.describe()))
    };
    faults.extend(needs_role(manifest.self_test.is_some(), "self_test", Role::Preflight));
    faults.extend(needs_role(!manifest.formats.is_empty(), "a format", Role::Exporter));

    faults.extend(clashes::of(manifest)?);

    let keys = Keys::new(&clashes::catalog_with(manifest)?);
    let own = format!("plugins.{}.", manifest.name);
    for flag in flags::declared_by(manifest) {
        // Any other key may belong to a plugin that is not installed here.
        let must_exist = |key: &&String| {
            key.starts_with(&own) || !(key.starts_with("plugins.") || key.starts_with("domains."))
        };
        let unknown =
            flag.key.iter().chain(flag.set.keys()).filter(must_exist).filter(|key| keys.get(key).is_none());
        faults.extend(unknown.map(|key| format!("{} sets {key}, which does not exist", flag.names[0])));
    }
    ensure!(faults.is_empty(), faults.join("\n"));
    Ok(format!("{} {}\n{}", manifest.name, manifest.version, clashes::shared_by(manifest)?.join("\n"))
        .trim_end()
        .into())
}

fn check_real_run(plugin: &Installed) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let mut command = trial::profiled(plugin, &folder.path().join("out"))?;
    let ending = trial::finish(command.args(["sh", "-c", "echo one | cat; (echo two); exit 7"]))?;
    let said = ending.stderr.trim();
    let is_unchanged = ending.status.code() == Some(7) && ending.stdout == "one\ntwo\n";
    ensure!(
        is_unchanged,
        "a shell script printed {:?} and ended with {}\n{said}",
        ending.stdout,
        ending.status
    );
    ensure!(!said.contains("panicked"), "{said}");
    Ok("a shell script that forks and executes runs unchanged".into())
}
