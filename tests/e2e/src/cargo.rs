//! Builds packages of the workspace, once per test process, in the profile of the test itself.

use crate::checkout;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

/// The `rocprof-rs` command: this checkout's, unless `E2E_ROCPROF_RS` names another, such as an installed one.
pub fn rocprof_rs() -> PathBuf {
    std::env::var_os("E2E_ROCPROF_RS").map_or_else(|| artifact("rocprof-rs", "bin"), PathBuf::from)
}

/// The shared library of a package, such as a test plugin.
pub fn cdylib(package: &str) -> PathBuf {
    artifact(package, "cdylib")
}

/// `target/debug` or the like.
pub(crate) fn profile_dir() -> PathBuf {
    let test = std::env::current_exe().expect("the test's own path");
    let folder = test.parent().expect("a folder");
    folder.parent().filter(|_| folder.ends_with("deps")).unwrap_or(folder).to_owned()
}

fn artifact(package: &str, kind: &str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    built.entry(package.to_owned()).or_insert_with(|| build(package, kind)).clone()
}

fn build(package: &str, kind: &str) -> PathBuf {
    let folder = profile_dir();
    let profile = folder.file_name().filter(|name| *name != "debug").unwrap_or("dev".as_ref());
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["build", "--message-format=json-render-diagnostics", "-p", package, "--profile"])
        .arg(profile);
    // Cargo sets these for the test. Build scripts that watch them would otherwise run again and again.
    for (name, _) in std::env::vars_os() {
        if name
            .to_str()
            .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(name);
        }
    }
    let output = cargo.current_dir(checkout()).output().expect("cargo runs");
    assert!(output.status.success(), "cannot build {package}:\n{}", String::from_utf8_lossy(&output.stderr));

    // The requested package is the last to be built.
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let has_kind = |message: &Value| {
        message["target"]["kind"].as_array().is_some_and(|kinds| kinds.contains(&kind.into()))
    };
    let message =
        messages.filter(has_kind).last().unwrap_or_else(|| panic!("{package} has no {kind} target"));
    let mut files = message["filenames"].as_array().into_iter().flatten().filter_map(Value::as_str);
    files.find(|file| !file.ends_with(".rlib")).expect("a built file").into()
}
