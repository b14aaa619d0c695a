//! The names of a plugin's flags that rocprof-rs, or another plugin, has too.

use crate::{commands, settings};
use anyhow::Result;
use rocprof_rs_host::config::flags;
use rocprof_rs_host::discovery::{Catalog, Installed};
use rocprof_rs_host::manifest::Manifest;

/// The installed plugins, with this one in place of its namesake.
pub fn catalog_with(manifest: &Manifest) -> Result<Catalog> {
    let mut catalog = settings::catalog()?.clone();
    catalog.plugins.retain(|other| other.manifest.name != manifest.name);
    catalog.plugins.push(Installed { path: Default::default(), manifest: manifest.clone() });
    catalog.plugins.sort_by(|a, b| a.manifest.name.cmp(&b.manifest.name));
    Ok(catalog)
}

/// A sentence for each name that does not work, or that keeps another plugin's from working.
pub fn of(manifest: &Manifest) -> Result<Vec<String>> {
    let (cli, mut sentences) = (crate::command(), Vec::new());
    for flag in flags::declared_by(manifest) {
        for name in &flag.names {
            let mut commands = cli.get_subcommands().filter(|command| {
                commands::scope_of(command.get_name()).is_some_and(|scope| scope.takes(manifest, &flag))
                    && settings::is_taken(
                        name,
                        command.get_arguments().filter(|arg| !settings::is_of_a_plugin(arg)),
                    )
            });
            let command = commands.next().map(clap::Command::get_name);
            sentences.extend(command.map(|command| {
                format!("{name} does not reach the plugin: `rocprof-rs {command}` has that flag itself")
            }));
        }
    }
    let catalog = catalog_with(manifest)?;
    // A stock plugin keeps its flags whatever else is installed, so the fault is the other's.
    let is_stock = catalog.stock.contains(&manifest.name);
    for flags::Clash { plugin, name, owner } in flags::clashes(&catalog) {
        if plugin == manifest.name || (owner == manifest.name && !is_stock) {
            sentences.push(format!("{name} does not reach the plugin {plugin}: the plugin {owner} has a different flag of that name"));
        }
    }
    Ok(sentences)
}

/// A sentence for each flag that works for this plugin and for another.
pub fn shared_by(manifest: &Manifest) -> Result<Vec<String>> {
    let catalog = catalog_with(manifest)?;
    let shared = flags::all(&catalog).into_iter().filter_map(|flag| {
        let mut plugins = flag.declarations.iter().map(|(plugin, _)| &plugin.name);
        let other = plugins.clone().find(|name| **name != manifest.name)?;
        plugins
            .any(|name| *name == manifest.name)
            .then(|| format!("{} is a flag of the plugin {other} too", flag.names[0]))
    });
    Ok(shared.collect())
}
