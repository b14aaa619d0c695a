//! Keeps a process's descendants in the run when it gives them an environment of its own making, as a wrapper
//! does with `LD_PRELOAD=libtcmalloc.so`. What is called at `exec` neither allocates nor locks.

use super::SESSION_VARIABLE;
use crate::environment::Variable;
use anyhow::Result;
use rustix::fs::{Access, access};
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

/// The lists that are read before any constructor runs, so that the new program can be shown them as they were
/// meant: one that executes itself until a variable is as it wants would otherwise never stop. Beside each is the
/// variable that holds what was appended to its `NAME=VALUE`. Any other that a program has set is left alone.
pub const EARLY_LISTS: [(&str, &str); 4] = [
    ("LD_PRELOAD", "ROCPROF_RS_ADDED_PRELOAD"),
    ("LD_AUDIT", "ROCPROF_RS_ADDED_AUDIT"),
    ("GLIBC_TUNABLES", "ROCPROF_RS_ADDED_TUNABLES"),
    ("ASAN_OPTIONS", "ROCPROF_RS_ADDED_ASAN"),
];

struct Heritage {
    session: CString,
    variables: Vec<Variable>,
    libraries: Vec<CString>,
}

static HERITAGE: OnceLock<Heritage> = OnceLock::new();

pub(super) fn pass_on(session: &Path, variables: Vec<Variable>) -> Result<()> {
    let preload = variables.iter().filter(|variable| variable.name == "LD_PRELOAD");
    let pieces = preload.flat_map(|variable| variable.additions(None));
    let libraries = pieces.filter(|piece| piece.starts_with(b"/")).flat_map(CString::new).collect();
    let session = CString::new(session.as_os_str().as_bytes())?;
    let _ = HERITAGE.set(Heritage { session, variables, libraries });
    Ok(())
}

/// Gives `write` the pieces of the entries, each `NAME=VALUE` and a null, that are to replace or join those of
/// a new program's environment. Usually there are none.
pub fn write_missing<'a>(value_of: impl Fn(&str) -> Option<&'a [u8]>, mut write: impl FnMut(&[u8])) {
    let Some(heritage) = HERITAGE.get() else { return };
    let marker_of = |variable: &Variable| Some(EARLY_LISTS.iter().find(|list| list.0 == variable.name)?.1);
    let is_lacking = |variable: &&Variable| match value_of(&variable.name) {
        None => true,
        current => marker_of(variable).is_some() && variable.additions(current).next().is_some(),
    };
    let mut lacking = heritage.variables.iter().filter(is_lacking).peekable();
    let is_ours = value_of(SESSION_VARIABLE).is_none_or(|session| session == heritage.session.as_bytes());
    if !is_ours || lacking.peek().is_none() || !heritage.is_within_reach() {
        return;
    }
    for variable in lacking {
        let current = value_of(&variable.name);
        let start = [variable.name.as_bytes(), b"="];
        start.into_iter().chain(current).chain(variable.additions(current)).for_each(&mut write);
        write(b"\0");
        if let Some(marker) = marker_of(variable) {
            let start = start.into_iter().filter(|_| current.is_none());
            let added = start.chain(variable.additions(current));
            [marker.as_bytes(), b"="].into_iter().chain(added).for_each(&mut write);
            write(b"\0");
        }
    }
}

impl Heritage {
    /// Not after a change of user or root, where the loader would complain on the program's stderr.
    fn is_within_reach(&self) -> bool {
        access(self.session.as_c_str(), Access::WRITE_OK).is_ok()
            && self.libraries.iter().all(|library| access(library.as_c_str(), Access::READ_OK).is_ok())
    }
}
