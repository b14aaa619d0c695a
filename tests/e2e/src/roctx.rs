//! The drop-in ROCTx library and its header, from where a user would take them.

use crate::cargo::{profile_dir, rocprof_rs};
use crate::program::Program;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut command = Command::new(rocprof_rs());
    let output =
        command.args(["config", "path"]).env("XDG_CACHE_HOME", profile_dir().join("test-cache")).output();
    PathBuf::from(String::from_utf8(output.expect("rocprof-rs runs").stdout).expect("a path").trim())
        .join("roctx")
});

pub struct Roctx;

impl Roctx {
    pub fn library() -> PathBuf {
        FOLDER.join("lib/libroctx64.so.4")
    }

    pub fn include_flag() -> OsString {
        OsString::from_iter(["-I".as_ref(), FOLDER.join("include").as_os_str()])
    }
}

impl Program {
    /// Builds with `roctx.h` and the drop-in library.
    pub fn roctx(self) -> Self {
        self.flags([Roctx::include_flag()]).link(Roctx::library())
    }
}
