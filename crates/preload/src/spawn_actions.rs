//! Finds the file that `posix_spawn` will run if its actions change the folder first. The C library has no
//! function that reads actions, so this knows their layout, which is as old as `addchdir_np`.

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

const CHDIR: c_int = 3;
const FCHDIR: c_int = 4;

/// `posix_spawn_file_actions_t`.
#[repr(C)]
pub struct Actions {
    room: c_int,
    length: c_int,
    list: *const Action,
}

#[repr(C)]
struct Action {
    kind: c_int,
    operand: Operand,
}

#[repr(C)]
union Operand {
    path: *const c_char,
    descriptor: c_int,
    largest: [usize; 3],
}

/// `path` as this process must spell it, if that differs.
///
/// # Safety
/// `actions` must be null or valid.
pub unsafe fn path_after(actions: *const Actions, path: &CStr) -> Option<CString> {
    let as_path = |text: &CStr| Path::new(OsStr::from_bytes(text.to_bytes())).to_owned();
    // SAFETY: the caller's promise; and the kind says which operand an action has.
    let folders = unsafe {
        let actions = actions.as_ref().filter(|actions| actions.length > 0)?;
        let list = std::slice::from_raw_parts(actions.list, actions.length as usize);
        list.iter().filter_map(|action| match action.kind {
            CHDIR => Some(as_path(CStr::from_ptr(action.operand.path))),
            FCHDIR => Some(format!("/dev/fd/{}", action.operand.descriptor).into()),
            _ => None,
        })
    };
    let folder = folders.reduce(|outer, inner| outer.join(inner))?;
    CString::new(folder.join(as_path(path)).into_os_string().into_vec()).ok()
}
