//! Which source files may be copied for the viewer.
//!
//! A code object's debug information can name any file, and an export is made to be passed on.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rocprof_rs_plugin_api::Severity;

/// A larger file is not source code.
const LARGEST_SOURCE: u64 = 16 << 20;
const EXTENSIONS: [&str; 26] = [
    "c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx", "inc", "inl", "ipp", "tpp", "hip", "cu", "cuh", "cl",
    "s", "asm", "f", "f90", "f95", "py", "jl", "rs", "ll", "mlir",
];
const MOST_NAMED: usize = 8;

pub struct Sources {
    working_directory: Option<PathBuf>,
    roots: Vec<PathBuf>,
    /// Each file that was asked for and exists, and whether it was given.
    asked: Mutex<BTreeSet<(bool, PathBuf)>>,
}

impl Sources {
    /// `roots` are the folders that the user has named.
    pub fn new(working_directory: &Path, roots: &[PathBuf]) -> anyhow::Result<Self> {
        let resolve = |root: &PathBuf| {
            root.canonicalize()
                .map_err(|error| anyhow::anyhow!("--att-source-root {}: {error}", root.display()))
        };
        let roots = roots.iter().map(resolve).collect::<Result<_, _>>()?;
        Ok(Self { working_directory: working_directory.canonicalize().ok(), roots, asked: Mutex::default() })
    }

    /// The file's content, if it may be copied.
    pub(super) fn read(&self, path: &str) -> Option<Vec<u8>> {
        // Neither `..` nor a link leads out of a root.
        let path = Path::new(path).canonicalize().ok()?;
        path.metadata().ok().filter(|file| file.is_file() && file.len() <= LARGEST_SOURCE)?;
        let text = if self.allows(&path) { Some(fs::read(&path).ok()?) } else { None };
        self.asked.lock().unwrap_or_else(PoisonError::into_inner).insert((text.is_some(), path));
        text
    }

    /// The working directory may be a home, so there a file must also look like source code.
    fn allows(&self, path: &Path) -> bool {
        let is_source = |within: &Path| {
            let extension = within.extension().unwrap_or_default();
            EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
                && !within.iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        self.roots.iter().any(|root| path.starts_with(root))
            || self
                .working_directory
                .as_ref()
                .is_some_and(|folder| path.strip_prefix(folder).is_ok_and(is_source))
    }

    /// What was copied, and what was left out.
    pub fn notes(self) -> Vec<(Severity, String)> {
        let asked = self.asked.into_inner().unwrap_or_else(PoisonError::into_inner);
        let list = |were_copied: bool, rest: &str| {
            let mut paths = asked.iter().filter(|(is_copied, _)| *is_copied == were_copied);
            let named: Vec<_> =
                paths.by_ref().take(MOST_NAMED).map(|(_, path)| path.display().to_string()).collect();
            let more =
                Some(paths.count()).filter(|&more| more > 0).map(|more| format!(" and {more} more{rest}"));
            (!named.is_empty()).then(|| named.join(", ") + &more.unwrap_or_default())
        };
        let copied = list(true, ", which its snapshots.json lists")
            .map(|files| format!("the viewer's folder has copies of {files}"));
        let left_out = list(false, "").map(|files| {
            format!(
                "only source files under the working directory are copied for the viewer, so not {files}; \
                 --att-source-root DIR allows more"
            )
        });
        copied.into_iter().chain(left_out).map(|text| (Severity::Info, text)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sources_under_the_working_directory_and_files_under_a_root_are_given() {
        let top = tempfile::TempDir::new().unwrap();
        let path = |name: &str| top.path().join(name);
        for name in ["work/src/k.hip", "work/.hidden/k.py", "work/id_rsa", "beside/k.hip", "root/vector"] {
            fs::create_dir_all(path(name).parent().unwrap()).unwrap();
            fs::write(path(name), name).unwrap();
        }
        std::os::unix::fs::symlink(path("beside/k.hip"), path("work/link.hip")).unwrap();
        let sources = Sources::new(&path("work"), &[path("root")]).unwrap();
        let is_given = |name| sources.read(path(name).to_str().unwrap()).is_some();
        assert!(["work/src/k.hip", "root/vector"].into_iter().all(is_given));
        let others =
            ["work/.hidden/k.py", "work/id_rsa", "beside/k.hip", "work/../beside/k.hip", "work/link.hip"];
        assert!(!others.into_iter().any(is_given));
    }
}
