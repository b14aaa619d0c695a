//! The variables that the selected plugins need in the profiled program.

use super::Config;
use crate::manifest::Role;
use crate::places::loadable_path;
use anyhow::Result;
use indexmap::IndexMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

struct Environment<F> {
    changed: IndexMap<String, OsString>,
    inherited: F,
}

impl<F: Fn(&str) -> Option<OsString>> Environment<F> {
    fn get(&self, name: &str) -> Option<OsString> {
        self.changed.get(name).cloned().or_else(|| (self.inherited)(name))
    }

    /// Adds `entry` after the user's, unless it is there. If it is `key=value`, the user's value stands.
    fn append(&mut self, name: &str, entry: &OsStr, separator: &str) {
        let mut list = self.get(name).unwrap_or_default();
        let key = |entry: &[u8]| match entry.iter().position(|&byte| byte == b'=') {
            Some(end) if !entry.starts_with(b"/") => entry[..end].to_vec(),
            _ => entry.to_vec(),
        };
        let mut entries = list.as_bytes().split(|byte| separator.as_bytes().contains(byte));
        if !entries.any(|present| key(present) == key(entry.as_bytes())) {
            list.push(if list.is_empty() { "" } else { separator });
            list.push(entry);
        }
        self.changed.insert(name.to_owned(), list);
    }
}

pub(super) fn build(
    config: &Config,
    preload_library: &Path,
    inherited: impl Fn(&str) -> Option<OsString>,
) -> Result<Vec<(OsString, OsString)>> {
    let mut environment = Environment { changed: IndexMap::new(), inherited };
    environment.append("LD_PRELOAD", loadable_path(preload_library)?.as_ref(), ":");
    // ASan would otherwise abort on finding any library ahead of its own.
    environment.append("ASAN_OPTIONS", "verify_asan_link_order=0".as_ref(), ":");

    for plan in &config.plan.plugins {
        let manifest = config.manifest(&plan.name);
        if manifest.has(Role::Collector) && !plan.in_program {
            continue;
        }
        let expand = |template: &str| expand(template, plan.path.as_ref(), &config.bundle);
        if manifest.launch.preload {
            environment.append("LD_PRELOAD", &expand("{library}")?, ":");
        }
        if manifest.launch.audit {
            environment.append("LD_AUDIT", &expand("{library}")?, ":");
            // With an audit library, the loader sizes static TLS before it has seen the program's libraries.
            environment.append("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=16384".as_ref(), ":");
        }
        for (name, value) in &manifest.launch.set {
            if environment.get(name).is_none() {
                environment.changed.insert(name.clone(), expand(value)?);
            }
        }
        for entry in &manifest.launch.append {
            let value = expand(entry.value.as_deref().unwrap_or("{library}"))?;
            environment.append(&entry.name, &value, entry.separator.as_deref().unwrap_or(":"));
        }
    }
    for change in &config.changes {
        let is_library = config.plan.plugins.iter().any(|plan| plan.path == change.value);
        let value =
            if is_library { loadable_path(change.value.as_ref())?.into() } else { change.value.clone() };
        match &change.separator {
            Some(separator) => environment.append(&change.name, &value, separator),
            None => drop(environment.changed.insert(change.name.clone(), value)),
        }
    }
    Ok(environment.changed.into_iter().map(|(name, value)| (name.into(), value)).collect())
}

fn expand(template: &str, library: &Path, bundle: &Path) -> Result<OsString> {
    let mut expanded = OsString::new();
    for piece in template.split_inclusive('}') {
        let placeholders = [("{library}", library), ("{bundle}", bundle)];
        match placeholders.iter().find_map(|(name, path)| Some((piece.strip_suffix(name)?, path))) {
            Some((before, path)) => expanded.extend([before.as_ref(), loadable_path(path)?.as_os_str()]),
            None => expanded.push(piece),
        }
    }
    Ok(expanded)
}
