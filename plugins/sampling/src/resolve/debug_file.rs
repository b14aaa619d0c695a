//! Finds separate debug files where debuggers look for them. Nothing is downloaded.

use crate::binary::{self, Elf};
use memmap2::Mmap;
use object::Object;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub struct DebugFile {
    pub path: PathBuf,
    pub content: Mmap,
}

fn first(paths: impl IntoIterator<Item = PathBuf>, is_right: impl Fn(&[u8]) -> bool) -> Option<DebugFile> {
    paths.into_iter().find_map(|path| {
        let content = binary::map(&binary::open(&path)?).filter(|content| is_right(content))?;
        Some(DebugFile { path, content })
    })
}

fn has_build_id(content: &[u8], id: &[u8]) -> bool {
    Elf::parse(content).is_ok_and(|elf| elf.build_id() == Ok(Some(id)))
}

/// In the debug folders, or among the files that a debuginfod client has fetched.
pub fn by_build_id(id: &[u8], debug_dirs: &[PathBuf]) -> Option<DebugFile> {
    let digits: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (folder, rest) = digits.split_at_checked(2)?;
    let installed = debug_dirs.iter().map(|dir| dir.join(format!(".build-id/{folder}/{rest}.debug")));
    let fetched =
        std::env::home_dir().map(|home| home.join(format!(".cache/debuginfod_client/{digits}/debuginfo")));
    first(installed.chain(fetched), |content| has_build_id(content, id))
}

/// By the name in the binary's `.gnu_debuglink`.
pub fn by_link(elf: &Elf, path: &Path, debug_dirs: &[PathBuf]) -> Option<DebugFile> {
    let (name, checksum) = elf.gnu_debuglink().ok()??;
    let folder = path.parent()?;
    let mirrors = debug_dirs.iter().map(|dir| dir.join(folder.strip_prefix("/").unwrap_or(folder)));
    let folders = [folder.into(), folder.join(".debug")].into_iter().chain(mirrors);
    let paths = folders.map(|folder| folder.join(OsStr::from_bytes(name))).filter(|found| found != path);
    first(paths, |content| match elf.build_id() {
        Ok(Some(id)) => has_build_id(content, id),
        _ => crc32fast::hash(content) == checksum,
    })
}

/// The file that `dwz` has moved the shared part of the debug file at `path` to.
pub fn supplement(elf: &Elf, path: &Path, debug_dirs: &[PathBuf]) -> Option<DebugFile> {
    let (name, id) = elf.gnu_debugaltlink().ok()??;
    let linked = path.canonicalize().ok().map(|path| path.with_file_name("").join(OsStr::from_bytes(name)));
    first(linked, |content| has_build_id(content, id)).or_else(|| by_build_id(id, debug_dirs))
}
