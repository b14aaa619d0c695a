//! Builds the preload library and every plugin under `plugins/` with a nested cargo, and embeds them, so that
//! the one file that `cargo install` keeps is a whole tool.
//!
//! With `ROCPROF_RS_EMBED=0` they are laid out in `target/<profile>/bundle` instead, for a packager to install
//! as `lib/rocprof-rs`.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};
use toml::{Table, Value};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A file of the bundle.
struct Entry {
    /// Its path within the bundle.
    to: String,
    source: Source,
}

enum Source {
    /// The `cdylib` of this package.
    Package(String),
    File(PathBuf),
    /// A symbolic link to this name in the same folder.
    Link(String),
}

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let package = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let root = package.ancestors().nth(2).ok_or("no workspace")?;
    // OUT_DIR is <target>/<profile>/build/<package>/out.
    let profile_dir = out.ancestors().nth(3).ok_or("no target folder")?;
    for watched in [
        "Cargo.toml",
        "Cargo.lock",
        "plugins",
        "crates/preload",
        "crates/host",
        "crates/capture",
        "crates/plugin-api",
        "crates/plugin-kit",
    ] {
        println!("cargo::rerun-if-changed={}", root.join(watched).display());
    }
    println!("cargo::rerun-if-env-changed=ROCPROF_RS_EMBED");

    let mut plugins: Vec<_> =
        fs::read_dir(root.join("plugins"))?.flatten().map(|entry| entry.path()).collect();
    plugins.retain(|dir| dir.join("plugin.toml").is_file());
    plugins.sort();
    let mut entries =
        vec![Entry { to: "librocprof-rs.so".into(), source: Source::Package("rocprof-rs-preload".into()) }];
    let mut stock = String::new();
    for dir in &plugins {
        let manifest = dir.join("plugin.toml");
        let name = text(&read_toml(&manifest)?, "name")?;
        writeln!(stock, "({name:?}, include_str!({manifest:?})),")?;
        entries.extend(entries_of(dir, &name)?);
    }

    let (mut files, mut hashes) = (String::new(), String::new());
    // Clippy links nothing, so it need not wait for a second build of everything.
    if env::var_os("CLIPPY_ARGS").is_none() {
        let built = build(root, profile_dir, &entries)?;
        if env::var("ROCPROF_RS_EMBED").is_ok_and(|value| value == "0") {
            stage(&entries, &built, &profile_dir.join("bundle"))?;
        } else {
            for Entry { to, source } in &entries {
                let path = source.path(&built);
                if let Source::Link(_) = source {
                    writeln!(files, "({to:?}, Content::Link({path:?})),")?;
                    writeln!(hashes, "{to} {path:?}")?;
                } else {
                    writeln!(files, "({to:?}, Content::File(include_bytes!({path:?}))),")?;
                    writeln!(hashes, "{to} {}", seahash::hash(&fs::read(&path)?))?;
                }
            }
        }
    }
    fs::write(out.join("api_source.rs"), list_source(&root.join("crates/plugin-api"))?)?;
    let hash = seahash::hash(hashes.as_bytes());
    let code = format!(
        "static EMBEDDED: &[(&str, Content)] = &[\n{files}];\nconst HASH: &str = \"{hash:016x}\";\n\
         static STOCK_MANIFESTS: &[(&str, &str)] = &[\n{stock}];\n"
    );
    Ok(fs::write(out.join("bundle.rs"), code)?)
}

impl Source {
    fn path(&self, built: &Path) -> PathBuf {
        match self {
            Self::Package(package) => built.join(package),
            Self::File(path) => path.clone(),
            Self::Link(name) => name.into(),
        }
    }
}

fn read_toml(path: &Path) -> Result<Value> {
    let table: Table =
        fs::read_to_string(path)?.parse().map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(table.into())
}

fn text(table: &Value, key: &str) -> Result<String> {
    Ok(table.get(key).and_then(Value::as_str).ok_or_else(|| format!("no {key} in {table:?}"))?.to_owned())
}

/// The plugin itself, and the `files` of its `[package.metadata.rocprof-rs]`.
fn entries_of(dir: &Path, name: &str) -> Result<Vec<Entry>> {
    let package = &read_toml(&dir.join("Cargo.toml"))?["package"];
    let mut entries =
        vec![Entry { to: format!("plugins/{name}.so"), source: Source::Package(text(package, "name")?) }];
    let files =
        package.get("metadata").and_then(|metadata| metadata.get("rocprof-rs")?.get("files")?.as_array());
    for file in files.into_iter().flatten() {
        let to = PathBuf::from(text(file, "to")?);
        let source = match text(file, "package") {
            Ok(package) => Source::Package(package),
            Err(_) => Source::File(dir.join(text(file, "path")?)),
        };
        entries.push(Entry { to: to.display().to_string(), source });
        for link in
            file.get("links").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
        {
            let target = to.file_name().ok_or("no file name")?.display().to_string();
            entries.push(Entry {
                to: to.with_file_name(link).display().to_string(),
                source: Source::Link(target),
            });
        }
    }
    Ok(entries)
}

/// Returns a folder in which each library goes by the name of its package.
fn build(root: &Path, profile_dir: &Path, entries: &[Entry]) -> Result<PathBuf> {
    // The outer cargo holds the lock of its own folder. This one outlives OUT_DIR, which changes often.
    let target_dir = profile_dir.with_file_name("nested");
    let profile = profile_dir.file_name().filter(|name| *name != "debug").unwrap_or("dev".as_ref());
    let target = env::var("TARGET")?;
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .args(["build", "--lib", "--locked", "--message-format=json-render-diagnostics", "--profile"])
        .arg(profile);
    cargo.env("CARGO_TARGET_DIR", &target_dir).env("CARGO_BUILD_BUILD_DIR", &target_dir).current_dir(root);
    // Where the outer build names its target, its flags are not meant for build scripts.
    if profile_dir.parent().is_some_and(|parent| parent.ends_with(&target)) {
        cargo.args(["--target", &target]);
    }
    // These describe the outer package, and would mislead the build scripts of the inner ones.
    let outer = [
        "CARGO_PKG_",
        "CARGO_MANIFEST_",
        "CARGO_FEATURE_",
        "CARGO_CFG_",
        "OUT_DIR",
        "RUSTC_WORKSPACE_WRAPPER",
    ];
    for (name, _) in env::vars_os() {
        if outer.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let packages = entries.iter().filter_map(|entry| match &entry.source {
        Source::Package(package) => Some(package),
        _ => None,
    });
    let output = cargo.args(packages.clone().flat_map(|package| ["-p", package])).output()?;
    if !output.status.success() {
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        return Err("the nested build of the preload library and the plugins failed".into());
    }

    let built = PathBuf::from(env::var("OUT_DIR")?);
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    for message in messages.flatten() {
        let mut files =
            message["filenames"].as_array().into_iter().flatten().filter_map(|file| file.as_str());
        let id = message["package_id"].as_str().unwrap_or_default();
        let package = packages.clone().find(|package| id.contains(&format!("#{package}@")));
        if let (Some(package), Some(library)) = (package, files.find(|file| file.ends_with(".so"))) {
            fs::copy(library, built.join(package))?;
        }
    }
    Ok(built)
}

/// An expression for the names and texts of a crate's files, without its tests.
fn list_source(package: &Path) -> Result<String> {
    let mut list = String::new();
    let walk = walkdir::WalkDir::new(package).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| entry.file_name() != "tests" && entry.file_name() != "target") {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "rs" || extension == "toml") {
            writeln!(list, "({:?}, include_str!({path:?})),", path.strip_prefix(package)?)?;
        }
    }
    Ok(format!("&[\n{list}]"))
}

fn stage(entries: &[Entry], built: &Path, dir: &Path) -> Result<()> {
    if dir.exists() {
        fs::remove_dir_all(dir)?;
    }
    for Entry { to, source } in entries {
        let to = dir.join(to);
        fs::create_dir_all(to.parent().ok_or("no folder")?)?;
        match source {
            Source::Link(target) => std::os::unix::fs::symlink(target, to)?,
            _ => drop(fs::copy(source.path(built), to)?),
        }
    }
    Ok(())
}
