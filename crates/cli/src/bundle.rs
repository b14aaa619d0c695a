//! The files that come with the command: the preload library, the stock plugins and what those ship.
//!
//! They are embedded and unpacked on first use or, in a packager's build, lie in `lib/rocprof-rs` of the prefix.

use anyhow::{Context, Result, ensure};
use rocprof_rs_host::manifest::Manifest;
use rocprof_rs_host::places;
use rocprof_rs_plugin_api::abi::ABI_VERSION;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

#[allow(dead_code, reason = "a build may embed nothing")]
enum Content {
    File(&'static [u8]),
    Link(&'static str),
}

include!(concat!(env!("OUT_DIR"), "/bundle.rs"));

/// `lib/rocprof-rs` of the prefix, wherever that has been moved to.
pub fn prefix_dir() -> Result<PathBuf> {
    let command = std::env::current_exe().context("cannot find the path of rocprof-rs itself")?;
    Ok(command.ancestors().nth(2).unwrap_or("/".as_ref()).join("lib/rocprof-rs"))
}

/// The folder that holds the files.
pub fn dir() -> Result<&'static Path> {
    static DIR: OnceLock<PathBuf> = OnceLock::new();
    if let Some(dir) = DIR.get() {
        return Ok(dir);
    }
    let dir = if EMBEDDED.is_empty() { prefix_dir()? } else { places::in_private_cache(unpack)? };
    Ok(DIR.get_or_init(|| dir))
}

/// The library that starts a host in each profiled process.
pub fn preload_library() -> Result<PathBuf> {
    let library = dir()?.join("librocprof-rs.so");
    ensure!(library.is_file(), "{} is missing; reinstall rocprof-rs", library.display());
    Ok(library)
}

pub fn stock_plugins() -> Vec<String> {
    STOCK_MANIFESTS.iter().map(|(name, _)| name.to_string()).collect()
}

/// What the stock plugins would offer, for those that are not `installed`.
pub fn absent_stock_plugins(installed: impl Fn(&str) -> bool) -> Vec<Manifest> {
    let absent = STOCK_MANIFESTS.iter().filter(|(name, _)| !installed(name));
    absent.filter_map(|(_, text)| Manifest::parse(&format!("abi = {ABI_VERSION}\n{text}")).ok()).collect()
}

/// Every file is checked every time, since cleaners of temporary folders delete them one by one.
fn unpack(cache: &Path) -> Result<PathBuf> {
    let dir = cache.join(format!("{}-{HASH}", env!("CARGO_PKG_VERSION")));
    for (name, content) in EMBEDDED {
        let path = dir.join(name);
        match place(&path, content) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            placed => placed.with_context(|| format!("cannot write {name}"))?,
        }
    }
    Ok(dir)
}

fn place(path: &Path, content: &Content) -> io::Result<()> {
    let present = fs::symlink_metadata(path).ok();
    let is_intact = |length| !matches!(content, Content::File(bytes) if length != bytes.len() as u64);
    if present.as_ref().is_some_and(|file| is_intact(file.len())) {
        return Ok(());
    }
    let folder = path.parent().expect("a folder of the cache");
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let bytes = match content {
        Content::Link(target) => return symlink(target, path),
        Content::File(bytes) => bytes,
    };
    let file = tempfile::NamedTempFile::new_in(folder)?;
    file.as_file().write_all(bytes)?;
    // A rank on another machine may have mapped the copy that won the race. Over NFS, replacing it would kill
    // that rank, so only a damaged file is replaced.
    if present.is_some() {
        file.persist(path)?
    } else {
        file.persist_noclobber(path)?
    };
    Ok(())
}
