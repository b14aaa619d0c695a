//! Builds crates as a third party would: outside the workspace, with no share in its settings.

use crate::cargo::profile_dir;
use crate::{Cmd, Scratch, checkout};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A copy of some folders of the checkout, which may be edited before it is built.
pub struct Outside {
    name: String,
    files: BTreeMap<PathBuf, String>,
    environment: Vec<(&'static str, &'static str)>,
}

impl Outside {
    /// `name` is that of the copy, which is kept between runs.
    pub fn new(name: &str, folders: &[&str]) -> Self {
        let mut files = BTreeMap::new();
        for folder in folders {
            let walk = walkdir::WalkDir::new(checkout().join(folder)).into_iter();
            for entry in walk.filter_entry(|entry| entry.file_name() != "target").flatten() {
                if entry.path().extension().is_some_and(|extension| extension == "rs" || extension == "toml")
                {
                    let relative = entry.path().strip_prefix(checkout()).expect("a path in the checkout");
                    files.insert(
                        relative.to_owned(),
                        fs::read_to_string(entry.path()).expect("a source file"),
                    );
                }
            }
        }
        Self { name: name.to_owned(), files, environment: Vec::new() }
    }

    #[track_caller]
    pub fn replace(mut self, file: &str, old: &str, new: &str) -> Self {
        let text = self.files.get_mut(Path::new(file)).unwrap_or_else(|| panic!("{file} is not in the copy"));
        assert!(text.contains(old), "{file} lacks {old:?}");
        *text = text.replacen(old, new, 1);
        self
    }

    /// A variable for cargo.
    pub fn env(mut self, name: &'static str, value: &'static str) -> Self {
        self.environment.push((name, value));
        self
    }

    /// Runs `cargo ACTION` in `package` for each action, and gives the library that was built.
    pub fn cargo(&self, package: &str, actions: &[&str]) -> PathBuf {
        let root = profile_dir().with_file_name("outside").join(&self.name);
        fs::create_dir_all(&root).expect("a folder for the copy");
        let turn = File::create(root.with_file_name("lock")).expect("a lock file");
        turn.lock().expect("the lock");
        for (relative, text) in &self.files {
            let path = root.join(relative);
            // An untouched file is not compiled again.
            if fs::read_to_string(&path).ok().as_ref() != Some(text) {
                fs::create_dir_all(path.parent().expect("a folder"))
                    .and_then(|()| fs::write(path, text))
                    .expect("a copy");
            }
        }
        let (package, scratch) = (root.join(package), Scratch::new());
        fs::copy(checkout().join("Cargo.lock"), package.join("Cargo.lock")).expect("the versions to use");
        for action in actions {
            let cargo = scratch.command("cargo").with_rust().args([action, "--offline", "--manifest-path"]);
            let cargo = self.environment.iter().fold(cargo, |cargo, (name, value)| cargo.env(name, value));
            cargo.arg(package.join("Cargo.toml")).succeeds();
        }
        let built = fs::read_dir(package.join("target/debug"))
            .expect("cargo's output")
            .flatten()
            .map(|entry| entry.path());
        built
            .into_iter()
            .find(|path| path.extension().is_some_and(|extension| extension == "so"))
            .expect("a library")
    }
}

impl Cmd {
    /// Lets the command use cargo, with what earlier runs have downloaded and compiled.
    pub fn with_rust(self) -> Self {
        let home = std::env::home_dir().expect("a home directory");
        let build_dir = profile_dir().with_file_name("outside").join("build");
        let command = self.env("CARGO_HOME", home.join(".cargo")).env("RUSTUP_HOME", home.join(".rustup"));
        let is_needed = |name: &str| {
            ["CARGO_HOME", "CARGO_REGISTR", "CARGO_HTTP", "RUSTUP_", "SSL_"]
                .iter()
                .any(|start| name.starts_with(start))
                || name.to_lowercase().ends_with("_proxy")
        };
        let inherited = std::env::vars().filter(|(name, _)| is_needed(name));
        let command = inherited.fold(command, |command, (name, value)| command.env(&name, value));
        command
            .env("CARGO_BUILD_BUILD_DIR", build_dir)
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
            .time_limit(Duration::from_secs(1800))
    }
}
