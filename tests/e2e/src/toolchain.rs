//! Where the checkout is, and what `scripts/setup` installed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The root of the repository.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("tests/e2e lies in the checkout")
}

/// A file or folder in the cache of `scripts/setup`.
pub fn installed(path: &str) -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty());
    let cache = cache.map_or_else(|| std::env::home_dir().expect("a home").join(".cache"), PathBuf::from);
    let path = cache.join("rocprof-rs-dev").join(path);
    assert!(path.exists(), "{} is missing: install it with scripts/setup", path.display());
    path
}

/// The Python that has the packages of `scripts/requirements.txt`.
pub fn python() -> PathBuf {
    installed("venv/bin/python")
}

/// Python 3.12, with no packages.
pub fn python312() -> PathBuf {
    installed("python312/bin/python")
}

/// One of AMD's real HIP runtimes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hip {
    /// 6.3.3, from conda-forge.
    V6,
    /// 6.4, from Debian, with a glibc of its own.
    V64,
    /// 7.2 or later, from Debian, with a glibc of its own.
    V7,
}

impl Hip {
    /// One of each major release, which is enough for most tests.
    pub const ALL: [Hip; 2] = [Hip::V6, Hip::V7];
    /// For tests of device work, which each release submits in its own way.
    pub const EVERY: [Hip; 3] = [Hip::V6, Hip::V64, Hip::V7];

    /// The folder of its libraries. That of `V7` also has AMD's `libroctx64.so.4`.
    pub fn library_dir(self) -> PathBuf {
        installed(match self {
            Hip::V6 => "hip6/lib",
            Hip::V64 => "hip64/lib",
            Hip::V7 => "hip7/lib",
        })
    }

    /// Its `libamdhip64`.
    pub fn library(self) -> PathBuf {
        self.library_dir().join(if self == Hip::V7 { "libamdhip64.so.7" } else { "libamdhip64.so.6" })
    }

    /// The dynamic linker that programs need, if not the system's.
    pub(crate) fn loader(self) -> Option<PathBuf> {
        (self != Hip::V6).then(|| self.library_dir().join("ld-linux-x86-64.so.2"))
    }

    /// The command line of a [`python`] that can load this runtime.
    pub fn python(self) -> Vec<OsString> {
        let through = |loader: PathBuf| [loader.into(), "--library-path".into(), self.library_dir().into()];
        self.loader().into_iter().flat_map(through).chain([python().into()]).collect()
    }
}
