//! `plugin new`

use crate::{clashes, console, settings};
use anyhow::{Context, Result, ensure};
use rocprof_rs_host::manifest::{Manifest, is_name};
use rocprof_rs_plugin_api::abi::ABI_VERSION;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// `plugin-api` is on no registry, so each new crate gets a copy.
static API_SOURCE: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/api_source.rs"));

macro_rules! template {
    ($folder:literal) => {
        [
            ("Cargo.toml", include_str!("../../../templates/Cargo.toml.in")),
            (".gitignore", "/target\n"),
            ("plugin.toml", include_str!(concat!("../../../templates/", $folder, "/plugin.toml"))),
            ("src/lib.rs", include_str!(concat!("../../../templates/", $folder, "/lib.rs"))),
            ("src/tests.rs", include_str!(concat!("../../../templates/", $folder, "/tests.rs"))),
        ]
    };
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Role {
    /// Records events
    Collector,
    /// Writes a format
    Exporter,
}

#[derive(clap::Args)]
pub struct Args {
    /// The folder to make. Its last part is the plugin's name
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    /// What the plugin does
    #[arg(long, value_enum, default_value = "collector")]
    role: Role,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let name = self.folder.file_name().unwrap_or_default().to_string_lossy();
        ensure!(
            is_name(&name) && name != "none",
            "{name:?} cannot name a plugin; use lower-case letters, digits, - and _"
        );
        let is_free =
            fs::read_dir(&self.folder).map_or(!self.folder.exists(), |mut entries| entries.next().is_none());
        ensure!(is_free, "{} exists already", self.folder.display());
        if let Some(installed) = settings::catalog()?.get(&name) {
            console::warn(format!("once installed, it will take the place of {}", installed.path.display()));
        }

        let (files, selection) = match self.role {
            Role::Collector => (template!("collector"), format!("--set plugins.{name}=true")),
            Role::Exporter => (template!("exporter"), format!("-f {name}")),
        };
        let snake_case = name.replace('-', "_");
        let files = files
            .map(|(file, text)| (file, text.replace("my_plugin", &snake_case).replace("my-plugin", &name)));
        let (_, manifest) = files.iter().find(|(file, _)| *file == "plugin.toml").expect("a manifest");
        let manifest = Manifest::parse(&format!("abi = {ABI_VERSION}\n{manifest}"))?;
        let taken = [clashes::of(&manifest)?, clashes::shared_by(&manifest)?].concat();
        ensure!(taken.is_empty(), "choose another name than {name:?}: {}", taken.join("; "));
        for (file, text) in files {
            write(&self.folder.join(file), &text)?;
        }
        for (file, text) in API_SOURCE {
            write(&self.folder.join("vendor/rocprof-rs-plugin-api").join(file), text)?;
        }
        let (folder, library) =
            (console::quoted(&self.folder), format!("target/debug/librocprof_rs_plugin_{snake_case}.so"));
        console::tell(format!(
            "made {folder}. To try it:\n  cd {folder} && cargo test && cargo build\n  rocprof-rs plugin check {library}\n  \
             ROCPROF_RS_PLUGIN_PATH={library} rocprof-rs run {selection} -- sleep 1"
        ));
        Ok(ExitCode::SUCCESS)
    }
}

fn write(path: &Path, text: &str) -> Result<()> {
    let written = fs::create_dir_all(path.parent().expect("a folder")).and_then(|()| fs::write(path, text));
    written.with_context(|| format!("cannot write {}", path.display()))
}
