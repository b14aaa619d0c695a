//! The layers below the command line: files and variables.

use super::{Assignment, Layer, Origin, Settings, file};
use crate::discovery::Catalog;
use crate::manifest::Input;
use crate::places;
use crate::suggest::did_you_mean;
use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const LARGEST_FILE: u64 = 4 << 20;

pub(super) fn read_files(settings: &mut Settings, catalog: &Catalog, named: Option<&Path>) -> Result<()> {
    let named =
        named.map(Path::to_owned).or_else(|| places::variable("ROCPROF_RS_CONFIG").map(PathBuf::from));
    let candidates = [
        (Layer::System, Some(places::system_config_file())),
        (Layer::User, places::user_config_file()),
        (Layer::Project, Some(named.clone().unwrap_or_else(|| "rocprof.toml".into()))),
    ];
    let only_named = places::variable("ROCPROF_RS_NO_CONFIG").is_some_and(|value| value != "0");
    for (layer, path) in candidates {
        let Some(path) = path else { continue };
        let is_named = layer == Layer::Project && named.is_some();
        if !is_named {
            if only_named {
                continue;
            }
            let Ok(entry) = fs::symlink_metadata(&path) else { continue };
            // Options can name libraries to load, so a file that was left lying about could run code.
            let owners = [entry.uid(), path.metadata().unwrap_or(entry).uid()];
            if layer != Layer::System
                && owners.iter().any(|owner| ![0, places::current_user()].contains(owner))
            {
                let path = path.display();
                settings
                    .warnings
                    .push(format!("ignored {path}, which another user owns; to trust it, give -c {path}"));
                continue;
            }
            ensure!(path.is_file(), "cannot read {}: it is not a regular file", path.display());
        }
        let text = read_text(&path).with_context(|| format!("cannot read {}", path.display()))?;
        file::read(settings, catalog, &path.to_string_lossy(), &text, layer)?;
        settings.files.push(path);
    }
    Ok(())
}

fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "it is larger than 4 MiB");
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// The variable that sets `key`.
pub fn variable_name(key: &str) -> String {
    format!("ROCPROF_RS_{}", key.replace(['.', '-'], "_").to_uppercase())
}

pub(super) fn read_variables(
    settings: &mut Settings,
    catalog: &Catalog,
    variables: impl Iterator<Item = (OsString, OsString)>,
) -> Result<()> {
    let switches = settings.keys.iter().filter_map(|(key, _)| Some((key.strip_suffix(".enabled")?, key)));
    let keys = settings.keys.iter().map(|(key, _)| (key, key)).chain(switches).chain([("window", "window")]);
    let keys: IndexMap<_, _> =
        keys.map(|(spelling, key)| (variable_name(spelling), key.to_owned())).collect();

    for (name, value) in variables.filter(|(_, value)| !value.is_empty()) {
        let name = name.to_string_lossy();
        if let Some(key) = keys.get(&*name) {
            let text = value.into_string().ok().with_context(|| format!("{name} is not UTF-8"))?;
            let origin = Origin { layer: Layer::Environment, place: name.into_owned() };
            settings.assign(catalog, Assignment::new(key, Input::Text(text), origin))?;
        } else if name.starts_with("ROCPROF_RS_PLUGINS_") || name.starts_with("ROCPROF_RS_DOMAINS_") {
            bail!("the variable {name:?} sets nothing that is installed{}", did_you_mean(&name, keys.keys()));
        }
    }
    Ok(())
}
