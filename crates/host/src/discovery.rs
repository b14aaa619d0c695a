//! Finds the installed plugins. No code of theirs runs here.

use crate::manifest::Manifest;
use crate::places;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

pub const PLUGIN_PATH_VARIABLE: &str = "ROCPROF_RS_PLUGIN_PATH";

#[derive(Clone, Debug)]
pub struct Installed {
    /// The library's absolute path.
    pub path: PathBuf,
    pub manifest: Manifest,
}

/// A file that is where plugins are, and cannot be one.
#[derive(Clone, Debug)]
pub struct Broken {
    pub path: PathBuf,
    pub reason: String,
}

impl Broken {
    /// Whether the file's name says that it was meant to be the plugin `name`.
    pub fn is_named(&self, name: &str) -> bool {
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy().replace('_', "-");
        let prefix = stem.strip_suffix(&name.replace('_', "-"));
        matches!(prefix, Some("" | "lib" | "rocprof-rs-plugin-" | "librocprof-rs-plugin-"))
    }

    pub fn message(&self) -> String {
        format!("cannot load the plugin {}: {}", self.path.display(), self.reason)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// In the order of their names.
    pub plugins: Vec<Installed>,
    /// Plugins behind an earlier one of the same name.
    pub shadowed: Vec<Installed>,
    pub broken: Vec<Broken>,
    /// Stock plugins that are not installed, so that messages can name their packages.
    pub absent: Vec<Manifest>,
    /// The names of the stock plugins, whose flags go before those of others.
    pub stock: Vec<String>,
    /// The places that were searched, in order.
    pub searched: Vec<PathBuf>,
    /// The folder of the files that came with rocprof-rs.
    pub bundle: PathBuf,
}

impl Catalog {
    /// Searches the user's places, and then `installed`.
    pub fn discover(installed: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut catalog = Self::default();
        let listed = places::variable(PLUGIN_PATH_VARIABLE).unwrap_or_default();
        // An empty entry must not come to mean the current directory.
        for entry in std::env::split_paths(&listed).filter_map(|entry| std::path::absolute(entry).ok()) {
            catalog.search(&entry);
        }
        for dir in places::user_plugin_dir().into_iter().chain(installed) {
            catalog.search(&dir);
        }
        catalog.plugins.sort_by(|a, b| a.manifest.name.cmp(&b.manifest.name));
        catalog
    }

    pub fn get(&self, name: &str) -> Option<&Installed> {
        self.plugins.iter().find(|plugin| plugin.manifest.name == name)
    }

    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> + Clone {
        self.plugins.iter().map(|plugin| &plugin.manifest)
    }

    /// Why there is no plugin `name`, and what to do about it.
    pub fn explain_missing(&self, name: &str) -> String {
        if let Some(broken) = self.broken.iter().find(|broken| broken.is_named(name)) {
            return broken.message();
        }
        let is_stock = self.absent.iter().any(|stock| stock.name == name);
        let names = self.manifests().chain(&self.absent).map(|manifest| &manifest.name);
        match crate::suggest::closest(name, names) {
            Some(meant) if !is_stock => format!("unknown plugin {name:?}; did you mean {meant:?}?"),
            _ => format!(
                "the plugin {name:?} is not installed; install the package rocprof-rs-plugin-{}, or add its \
                 folder to {PLUGIN_PATH_VARIABLE}",
                name.escape_debug()
            ),
        }
    }

    fn search(&mut self, place: &Path) {
        if self.searched.iter().any(|searched| searched == place) {
            return;
        }
        self.searched.push(place.to_owned());
        let is_library = |path: &Path| path.extension().is_some_and(|extension| extension == "so");
        match fs::read_dir(place) {
            Ok(entries) => {
                let paths = entries.flatten().map(|entry| entry.path());
                let mut libraries: Vec<_> = paths.filter(|path| is_library(path)).collect();
                libraries.sort();
                libraries.into_iter().for_each(|library| self.add(library));
            }
            Err(_) if is_library(place) || place.is_file() => self.add(place.to_owned()),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(error) => self.broken.push(Broken { path: place.to_owned(), reason: error.to_string() }),
        }
    }

    fn add(&mut self, path: PathBuf) {
        match Manifest::read(&path) {
            Ok(manifest) if self.get(&manifest.name).is_some() => {
                self.shadowed.push(Installed { path, manifest })
            }
            Ok(manifest) => self.plugins.push(Installed { path, manifest }),
            Err(error) => self.broken.push(Broken { path, reason: format!("{error:#}") }),
        }
    }
}
