//! `plugin list` and `plugin info`

use super::check;
use crate::{clashes, console, settings};
use anyhow::Result;
use rocprof_rs_host::config::describe;
use rocprof_rs_host::discovery::Installed;
use rocprof_rs_host::manifest::Manifest;
use rocprof_rs_report::printable;
use std::io::Write;
use std::process::ExitCode;
use tabwriter::TabWriter;

/// Prints rows with their cells aligned, up to the next empty row.
fn print(rows: &[Vec<String>]) -> Result<()> {
    let mut aligned = TabWriter::new(Vec::new());
    for row in rows {
        writeln!(aligned, "{}", row.iter().map(|cell| printable(cell)).collect::<Vec<_>>().join("\t"))?;
    }
    let text = String::from_utf8(aligned.into_inner()?)?;
    console::result(|stdout| text.lines().try_for_each(|line| writeln!(stdout, "{}", line.trim_end())))
}

fn roles(manifest: &Manifest) -> String {
    manifest.roles.iter().map(|role| role.describe()).collect::<Vec<_>>().join(", ")
}

fn state(manifest: &Manifest) -> String {
    if manifest.default { "on" } else { "off" }.to_owned()
}

pub fn list() -> Result<ExitCode> {
    let catalog = settings::catalog()?;
    let mut rows = vec![["Name", "Version", "Default", "Roles", "Description"].map(String::from).to_vec()];
    let mut remarks = Vec::new();
    for plugin in &catalog.plugins {
        let manifest @ Manifest { name, version, description, .. } = &plugin.manifest;
        rows.push(vec![name.clone(), version.clone(), state(manifest), roles(manifest), description.clone()]);
    }
    for group in &catalog.searched {
        let is_there = |plugin: &&Installed| plugin.path == *group || plugin.path.parent() == Some(group);
        let names: Vec<_> =
            catalog.plugins.iter().filter(is_there).map(|plugin| plugin.manifest.name.as_str()).collect();
        remarks.push(format!(
            "{}: {}",
            group.display(),
            if names.is_empty() { "none".into() } else { names.join(", ") }
        ));
    }
    // Only opening a plugin shows that it lacks a library or needs a newer host.
    let failures = catalog.plugins.iter().filter_map(|plugin| check::loads(plugin).err());
    remarks.extend(failures.map(|failure| format!("{failure:#}")));
    remarks.extend(catalog.broken.iter().map(|broken| broken.message()));
    for Installed { path, manifest } in &catalog.shadowed {
        remarks.push(format!(
            "{} is not used, since an earlier plugin is called {}",
            path.display(),
            manifest.name
        ));
    }
    remarks.extend(
        catalog.absent.iter().map(|stock| format!("rocprof-rs-plugin-{} is not installed", stock.name)),
    );
    rows.push(Vec::new());
    rows.extend(remarks.into_iter().map(|remark| vec![remark]));
    print(&rows)?;
    Ok(ExitCode::SUCCESS)
}

pub fn info(plugin: &Installed) -> Result<ExitCode> {
    let manifest = &plugin.manifest;
    let loads = check::loads(plugin);
    let facts = [
        ("Name", manifest.name.clone()),
        ("Description", manifest.description.clone()),
        ("Version", manifest.version.clone()),
        ("Path", plugin.path.display().to_string()),
        ("Roles", roles(manifest)),
        ("Default", state(manifest)),
        ("Requires", manifest.requires.join(", ")),
        ("Loads", loads.as_ref().map_or_else(|error| format!("no: {error:#}"), |()| "yes".into())),
    ];
    let clashes = clashes::of(manifest)?.into_iter().map(|clash| ("Clash", clash));
    let facts = facts.into_iter().filter(|(_, value)| !value.is_empty()).chain(clashes);
    let mut rows: Vec<_> = facts.map(|(label, value)| vec![label.to_owned(), value]).collect();
    for (columns, cells) in describe::tables(manifest) {
        rows.extend([Vec::new(), columns.map(String::from).to_vec()]);
        rows.extend(cells.into_iter().map(Vec::from));
    }
    print(&rows)?;
    Ok(u8::from(loads.is_err()).into())
}
