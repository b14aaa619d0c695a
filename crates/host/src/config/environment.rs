//! The variables that the selected plugins need in the profiled program.

use super::Config;
use crate::environment::{PRELOAD, Variable};
use crate::manifest::Role;
use crate::places::{folder_with_link, loadable_path};
use anyhow::Result;
use indexmap::IndexMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

#[derive(Default)]
pub struct Needs {
    variables: IndexMap<String, Variable>,
    /// The variables whose inherited value a plugin overrides.
    replaced: Vec<String>,
}

impl Needs {
    pub(super) fn new(config: &Config, preload_library: &Path) -> Result<Self> {
        let mut needs = Self::default();
        needs.variable(PRELOAD).add_entry(":", loadable_path(preload_library)?.into());
        // ASan would otherwise abort on finding any library ahead of its own.
        needs.variable("ASAN_OPTIONS").add_entry(":", "verify_asan_link_order=0".into());

        for plan in &config.plan.plugins {
            let manifest = config.manifest(&plan.name);
            if manifest.has(Role::Collector) && !plan.in_program {
                continue;
            }
            let expand = |template: &str| expand(template, plan.path.as_ref(), &config.bundle);
            if manifest.launch.preload {
                needs.variable(PRELOAD).add_entry(":", expand("{library}")?);
            }
            if manifest.launch.audit {
                needs.variable("LD_AUDIT").add_entry(":", expand("{library}")?);
                // With an audit library, the loader sizes static TLS before it has seen the program's libraries.
                needs
                    .variable("GLIBC_TUNABLES")
                    .add_entry(":", "glibc.rtld.optional_static_tls=16384".into());
            }
            for (name, value) in &manifest.launch.set {
                needs.variables.entry(name.clone()).or_insert(Variable::new(name, expand(value)?));
            }
            for entry in &manifest.launch.append {
                let value = expand(entry.value.as_deref().unwrap_or("{library}"))?;
                needs.variable(&entry.name).add_entry(entry.separator.as_deref().unwrap_or(":"), value);
            }
        }
        for change in &config.changes {
            let is_library = config.plan.plugins.iter().any(|plan| plan.path == change.value);
            let value =
                if is_library { loadable_path(change.value.as_ref())?.into() } else { change.value.clone() };
            match &change.separator {
                Some(separator) => needs.variable(&change.name).add_entry(separator, value),
                None => {
                    *needs.variable(&change.name) = Variable::new(&change.name, value);
                    needs.replaced.push(change.name.clone());
                }
            }
        }
        for (name, file) in &config.library_names {
            needs.variable("LD_LIBRARY_PATH").add_entry(":", folder_with_link(name, file.as_ref())?.into());
        }
        let preload = needs.variable(PRELOAD);
        let libraries: Vec<_> = preload
            .libraries()
            .filter(|library| preload.is_bundled(library))
            .map(|library| Path::new(OsStr::from_bytes(library)))
            .collect();
        // Without them, all else still works.
        preload.alias_folder = crate::aliases::make(&libraries).ok();
        Ok(needs)
    }

    fn variable(&mut self, name: &str) -> &mut Variable {
        self.variables.entry(name.to_owned()).or_insert_with(|| Variable::new(name, ""))
    }

    pub fn variables(&self) -> Vec<Variable> {
        self.variables.values().cloned().collect()
    }

    /// Each variable's value for a program that would otherwise have `inherited`.
    pub fn values(&self, inherited: impl Fn(&str) -> Option<OsString>) -> Vec<(OsString, OsString)> {
        let values = self.variables.iter().map(|(name, variable)| {
            let current = inherited(name).filter(|_| !self.replaced.contains(name));
            let current = current.as_ref().map(|value| value.as_bytes());
            let value = variable.completed(current).flatten().copied().collect();
            (name.into(), OsString::from_vec(value))
        });
        values.collect()
    }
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
