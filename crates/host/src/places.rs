//! The user's folders, and a private one for files that the dynamic loader must read.

use anyhow::{Context, Result, bail, ensure};
use std::ffi::{CString, OsString};
use std::fs::{self, DirBuilder};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

/// A variable that is set and not empty.
pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

pub fn current_user() -> u32 {
    // SAFETY: it has no preconditions.
    unsafe { libc::geteuid() }
}

fn user_dir(override_name: &str, under_home: &str) -> Option<PathBuf> {
    let chosen = variable(override_name).map(PathBuf::from).filter(|dir| dir.is_absolute());
    let base = chosen.or_else(|| Some(std::env::home_dir()?.join(under_home)))?;
    base.is_absolute().then(|| base.join("rocprof-rs"))
}

pub fn user_config_file() -> Option<PathBuf> {
    Some(user_dir("XDG_CONFIG_HOME", ".config")?.join("rocprof.toml"))
}

pub fn system_config_file() -> PathBuf {
    variable("ROCPROF_RS_SYSTEM_CONFIG").unwrap_or_else(|| "/etc/rocprof-rs/rocprof.toml".into()).into()
}

pub fn user_plugin_dir() -> Option<PathBuf> {
    Some(user_dir("XDG_DATA_HOME", ".local/share")?.join("plugins"))
}

/// Runs `fill` on the first private cache folder in which it succeeds. The home directory comes first, since
/// all machines of a cluster see it.
pub fn in_private_cache<T>(fill: impl Fn(&Path) -> Result<T>) -> Result<T> {
    let temporary = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()];
    let temporary = temporary.map(|dir| dir.join(format!("rocprof-rs-{}", current_user())));
    let mut failures = Vec::new();
    for dir in user_dir("XDG_CACHE_HOME", ".cache").into_iter().chain(temporary) {
        match make_private(&dir).and_then(|()| fill(&dir)) {
            Ok(filled) => return Ok(filled),
            Err(error) => failures.push(format!("{}: {error:#}", dir.display())),
        }
    }
    failures.dedup();
    bail!("no folder can hold the cache of rocprof-rs; set XDG_CACHE_HOME ({})", failures.join("; "))
}

fn make_private(dir: &Path) -> Result<()> {
    ensure!(dir.is_absolute() && suits_the_loader(dir), "the dynamic loader cannot take such a path");
    // Under `sudo -E`, files of root's in the user's home would lock the user out of their own cache.
    let owner = dir.ancestors().find_map(|dir| dir.metadata().ok()).map_or(0, |metadata| metadata.uid());
    ensure!(owner == current_user() || owner == 0, "it belongs to another user");
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    // Anyone can plant a folder or a link of this name in /tmp.
    let (entry, folder) = (fs::symlink_metadata(dir)?, fs::metadata(dir)?);
    ensure!(entry.uid() == current_user() && folder.uid() == current_user(), "it belongs to another user");
    ensure!(folder.mode() & 0o022 == 0, "other users can write to it");

    let name = CString::new(dir.as_os_str().as_bytes())?;
    // SAFETY: all zeroes is a valid `statvfs`, and the name ends in a null.
    let forbids_code = unsafe {
        let mut mount: libc::statvfs = std::mem::zeroed();
        libc::statvfs(name.as_ptr(), &mut mount) == 0 && mount.f_flag & libc::ST_NOEXEC != 0
    };
    ensure!(!forbids_code, "it is mounted noexec");
    Ok(())
}

/// Lists of libraries split on the first four of these, and have no escape. The loader expands `$`.
fn suits_the_loader(path: &Path) -> bool {
    !path.as_os_str().as_bytes().iter().any(|byte| b" :;\t\n$\"\\".contains(byte))
}

/// A path to `file` that can stand in a list such as `LD_PRELOAD`: its own, or that of a link.
pub fn loadable_path(file: &Path) -> Result<PathBuf> {
    if suits_the_loader(file) {
        return Ok(file.to_owned());
    }
    let name = format!("link-{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(file));
    let linked = in_private_cache(|cache| {
        let link = cache.join(&name).with_extension(if file.is_dir() { "" } else { "so" });
        ensure_link(file, &link).map(|()| link)
    });
    linked.with_context(|| format!("the dynamic loader needs another name for {}", file.display()))
}

/// A folder for `LD_LIBRARY_PATH`, in which `file` has this name.
pub fn folder_with_link(name: &str, file: &Path) -> Result<PathBuf> {
    ensure!(Path::new(name).file_name() == Some(name.as_ref()), "{name:?} is not the name of a library");
    let folder = format!("names-{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one((name, file)));
    let linked = in_private_cache(|cache| {
        let folder = cache.join(&folder);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        ensure_link(file, &folder.join(name)).map(|()| folder)
    });
    linked.with_context(|| format!("the dynamic loader needs {} under the name {name}", file.display()))
}

/// A link that exists is right, since its path has a hash of its target.
pub(crate) fn ensure_link(target: &Path, link: &Path) -> Result<()> {
    match symlink(target, link) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(()),
    }
}
