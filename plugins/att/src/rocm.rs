//! Where ROCm's libraries are looked for.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// Where ROCm's Python wheels keep them, in a folder of packages.
const IN_WHEEL: &str = "_rocm_sdk_core/lib";

/// What to give the dynamic loader, best first: `ROCM_PATH`, wheels in the Python environment that `program`
/// belongs to, the loader's own search path, `/opt/rocm`, and then wheels that the user's Python would find.
pub fn library_paths(names: &[&str], program: Option<&OsStr>) -> Vec<PathBuf> {
    let chosen = env::var_os("ROCM_PATH").filter(|root| !root.is_empty());
    let folders = (chosen.map(|root| Path::new(&root).join("lib")).into_iter())
        .chain(program.into_iter().flat_map(wheels_beside))
        .chain([PathBuf::new(), "/opt/rocm/lib".into()])
        .chain(listed("PYTHONPATH").into_iter().map(|packages| packages.join(IN_WHEEL)))
        .chain(wheels_beside("python3".as_ref()))
        .chain(env::home_dir().into_iter().flat_map(|home| wheels_under(&home.join(".local"))))
        .chain(wheels_under("/usr/local".as_ref()));
    folders.flat_map(|folder| names.iter().map(move |name| folder.join(name))).collect()
}

fn listed(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).iter().flat_map(env::split_paths).collect()
}

/// Links are not followed, since a virtual environment's `python` is a link to one outside it.
fn wheels_beside(command: &OsStr) -> Vec<PathBuf> {
    let file = if command.as_encoded_bytes().contains(&b'/') {
        Some(command.into())
    } else {
        listed("PATH").into_iter().map(|folder| folder.join(command)).find(|file| file.is_file())
    };
    let file = file.and_then(|file| std::path::absolute(file).ok());
    file.and_then(|file| Some(wheels_under(file.parent()?.parent()?))).unwrap_or_default()
}

fn wheels_under(prefix: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
    let pythons = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python"));
    let packages =
        pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.path().join(name)));
    packages.map(|packages| packages.join(IN_WHEEL)).filter(|folder| folder.is_dir()).collect()
}
