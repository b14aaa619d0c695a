//! What a process does for each program that it starts: it counts the program in the capture, and gives it our
//! libraries if it can take them and keeps them from it if not. So descendants stay in the run when a wrapper sets
//! `LD_PRELOAD=libtcmalloc.so`, and one that is linked with musl still starts.
//!
//! What is called at `exec` neither allocates nor locks.

mod executable;

pub use executable::{Requirements, Target};

use super::{SESSION_VARIABLE, fork, seccomp};
use crate::environment::{PRELOAD, Variable};
use anyhow::Result;
use executable::Verdict;
use rocprof_rs_capture::programs::{Obstacle, Row, Table};
use rustix::fs::{Access, AtFlags, CWD, accessat};
use rustix::io::Errno;
use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

/// The lists that are read before any constructor runs, so that the new program can be shown them as they were
/// meant: one that executes itself until a variable is as it wants would otherwise never stop. Beside each is the
/// variable that holds what was added to its `NAME=VALUE`. Any other that a program has set is left alone.
pub const EARLY_LISTS: [(&str, &str); 4] = [
    (PRELOAD, "ROCPROF_RS_ADDED_PRELOAD"),
    ("LD_AUDIT", "ROCPROF_RS_ADDED_AUDIT"),
    ("GLIBC_TUNABLES", "ROCPROF_RS_ADDED_TUNABLES"),
    ("ASAN_OPTIONS", "ROCPROF_RS_ADDED_ASAN"),
];

/// All that a process passes on to the programs that it starts.
pub struct Heritage {
    session: CString,
    programs: &'static Table,
    variables: Vec<Variable>,
    libraries: Vec<CString>,
    requirements: Requirements,
}

static HERITAGE: OnceLock<Heritage> = OnceLock::new();

/// The path by which this process's program was executed.
pub(super) fn own_program() -> &'static [u8] {
    // SAFETY: the entry is 0, or a C string on the first stack.
    unsafe {
        (libc::getauxval(libc::AT_EXECFN) as *const c_char)
            .as_ref()
            .map_or(&[], |path| CStr::from_ptr(path).to_bytes())
    }
}

pub(super) fn pass_on(heritage: Heritage) {
    let _ = HERITAGE.set(heritage);
}

/// Counts this process as one that records only a part.
pub fn count_partial(obstacle: Obstacle) {
    HERITAGE.get().map(|heritage| heritage.programs.count(own_program(), Some(obstacle), 0));
}

impl Heritage {
    pub fn new(
        session: &Path,
        programs: &'static Table,
        variables: Vec<Variable>,
        requirements: Requirements,
    ) -> Result<Self> {
        let preload = variables.iter().filter(|variable| variable.name == PRELOAD);
        let libraries = preload.flat_map(Variable::libraries).flat_map(CString::new).collect();
        Ok(Self {
            session: CString::new(session.as_os_str().as_bytes())?,
            programs,
            variables,
            libraries,
            requirements,
        })
    }

    /// Counts a program that is about to be started, and decides on its environment. `pid` is the process that
    /// will run it, or 0 if that does not exist yet.
    pub fn admit(&self, target: Target, pid: u32) -> Start<'_> {
        let verdict = match seccomp::allows_a_new_host() {
            true => executable::examine(target, &self.requirements),
            false => Verdict::Hindered(Obstacle::InheritedFilter),
        };
        let obstacle = match verdict {
            Verdict::Missing => return Start::UNCHANGED,
            Verdict::Hindered(obstacle) if !obstacle.ignores_preloading() => Some(obstacle),
            Verdict::Hindered(obstacle) => self.check_reach().err().or(Some(obstacle)),
            Verdict::Suitable | Verdict::Go | Verdict::Unknown => self.check_reach().err(),
        };
        let is_counted = obstacle.is_some() || verdict != Verdict::Unknown;
        let row = is_counted.then(|| self.programs.count(target.name(), obstacle, pid));
        Start {
            heritage: Some(self),
            has_libraries: obstacle.is_none_or(Obstacle::ignores_preloading),
            wants_aliases: matches!(verdict, Verdict::Go | Verdict::Hindered(Obstacle::Static))
                && self.has_aliases(),
            obstacle,
            row,
        }
    }

    fn has_aliases(&self) -> bool {
        let mut folders = self.variables.iter().filter_map(|variable| variable.alias_folder.as_deref());
        let is_readable = |folder: &CStr| accessat(CWD, folder, Access::READ_OK, AtFlags::empty()).is_ok();
        folders.any(|folder| executable::with_path(&[folder.as_bytes()], is_readable) == Some(true))
    }

    /// After a change of user, root or mounts, the loader would complain on the program's stderr.
    fn check_reach(&self) -> Result<(), Obstacle> {
        let check = |path: &CString, access| accessat(CWD, path.as_c_str(), access, AtFlags::empty());
        check(&self.session, Access::WRITE_OK).map_err(|errno| match errno {
            Errno::ROFS => Obstacle::ReadOnlyMount,
            Errno::ACCESS | Errno::PERM => Obstacle::CaptureForbidden,
            _ => Obstacle::CaptureOutOfSight,
        })?;
        let readable = self.libraries.iter().try_for_each(|library| check(library, Access::READ_OK));
        readable.map_err(|_| Obstacle::LibrariesOutOfReach)
    }
}

/// A program that is about to be started.
pub struct Start<'a> {
    /// `None` if its environment is none of our business.
    heritage: Option<&'a Heritage>,
    pub has_libraries: bool,
    /// Whether its children will be started unexamined.
    wants_aliases: bool,
    pub obstacle: Option<Obstacle>,
    row: Option<&'a Row>,
}

impl Start<'_> {
    const UNCHANGED: Self =
        Self { heritage: None, has_libraries: true, wants_aliases: false, obstacle: None, row: None };

    /// `value_of` reads the environment that the program is meant to get.
    pub fn of<'a>(target: Target, is_in_place: bool, value_of: impl Fn(&str) -> Option<&'a [u8]>) -> Self {
        let Some(heritage) = HERITAGE.get() else { return Self::UNCHANGED };
        match value_of(SESSION_VARIABLE) {
            Some([]) => Self { heritage: Some(heritage), has_libraries: false, ..Self::UNCHANGED },
            Some(session) if session != heritage.session.as_bytes() => Self::UNCHANGED,
            _ => {
                let start = heritage.admit(target, if is_in_place { fork::pid().unwrap_or(0) } else { 0 });
                // For `ldd`, the loader lists the libraries and runs nothing.
                if value_of("LD_TRACE_LOADED_OBJECTS").is_some() {
                    start.has_failed();
                    return Self { has_libraries: false, row: None, ..start };
                }
                start
            }
        }
    }

    /// Says that the program did not start after all.
    pub fn has_failed(&self) {
        self.row.inspect(|row| row.take_back());
    }

    /// Gives `write` the pieces of the changes to the program's environment; usually there are none. Each is
    /// `NAME=VALUE`, or `NAME` alone to remove it, and then a null.
    pub fn write_changes<'a>(
        &self,
        value_of: impl Fn(&str) -> Option<&'a [u8]>,
        mut write: impl FnMut(&[u8]),
    ) {
        for variable in self.heritage.iter().flat_map(|heritage| &heritage.variables) {
            let (name, current) = (variable.name.as_bytes(), value_of(&variable.name));
            let alias_folder = variable.alias_folder.as_deref().filter(|_| self.wants_aliases);
            if self.has_libraries
                && (alias_folder.is_some() || current.is_some_and(|current| variable.has_aliases(current)))
            {
                let value = variable.renamed(current.unwrap_or_default(), alias_folder);
                [name, b"="].into_iter().chain(value).chain([&b"\0"[..]]).for_each(&mut write);
            } else if self.has_libraries {
                write_completed(variable, current, &mut write);
            } else if let Some(others) = current.and_then(|current| variable.without_libraries(current)) {
                let mut others = others.peekable();
                let equals = others.peek().map(|_| &b"="[..]);
                [name].into_iter().chain(equals).chain(others).chain([&b"\0"[..]]).for_each(&mut write);
            }
        }
    }
}

fn write_completed(variable: &Variable, current: Option<&[u8]>, mut write: impl FnMut(&[u8])) {
    let marker = EARLY_LISTS.iter().find(|list| list.0 == variable.name).map(|list| list.1);
    if current.is_some() && (marker.is_none() || variable.additions(current).next().is_none()) {
        return;
    }
    let start = [variable.name.as_bytes(), b"="];
    start.into_iter().chain(variable.completed(current)).for_each(&mut write);
    write(b"\0");
    if let Some(marker) = marker {
        let added = start.into_iter().filter(|_| current.is_none()).chain(variable.additions(current));
        [marker.as_bytes(), b"="].into_iter().chain(added).for_each(&mut write);
        write(b"\0");
    }
}
