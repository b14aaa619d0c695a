//! Environments as C has them. The C library's own functions for them will not do: some allocate, which the
//! child of a `vfork` must not, and bash replaces them with functions that work only once it has started.

use crate::room::with_room;
use rocprof_rs_host::PRELOAD;
use rocprof_rs_host::descendants::{EARLY_LISTS, Start};
use std::ffi::{CStr, CString, c_char};
use std::io::Write;
use std::ptr::null;

/// What the kernel accepts, with the null.
const LONGEST_ARGUMENT: usize = 128 << 10;

/// Null, or an array of C strings that ends with a null.
pub type Strings = *const *const c_char;

unsafe extern "C" {
    static environ: Strings;
}

pub fn own() -> Strings {
    // SAFETY: the C library defines it.
    unsafe { environ }
}

/// # Safety
/// `strings` must be as its type says, for as long as the result is used.
pub unsafe fn each<'a>(strings: Strings) -> impl Iterator<Item = &'a CStr> + Clone {
    // SAFETY: the caller's promise; nothing beyond the null is read.
    (0..).map_while(move |index| unsafe {
        let string = if strings.is_null() { null() } else { *strings.add(index) };
        (!string.is_null()).then(|| CStr::from_ptr(string))
    })
}

fn name(entry: &[u8]) -> &[u8] {
    entry.split(|&byte| byte == b'=').next().unwrap_or_default()
}

fn value<'a>(entry: &'a CStr, name: &str) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}

/// Reads variables. Of two entries with one name, the loader takes the last.
///
/// # Safety
/// `strings` must be as its type says, for as long as the result is used.
pub unsafe fn reader<'a>(strings: Strings) -> impl Fn(&str) -> Option<&'a [u8]> + Copy {
    // SAFETY: the caller's promise.
    move |name| unsafe { each(strings) }.filter_map(|entry| value(entry, name)).last()
}

/// Calls `start` with `environment`, or with a copy that has the changes that `program` needs.
///
/// # Safety
/// `environment` must be as its type says.
pub unsafe fn with_changes<R>(program: &Start, environment: Strings, start: impl FnOnce(Strings) -> R) -> R {
    // SAFETY: the caller's promise.
    let (entries, value_of) = unsafe { (each(environment), reader(environment)) };
    let (mut bytes, mut new_entries) = (0, 0);
    program.write_changes(value_of, |piece| {
        bytes += piece.len();
        new_entries += usize::from(piece == b"\0");
    });
    if bytes == 0 {
        return start(environment);
    }
    // One more for the null, and one for alignment.
    let pointers = entries.clone().count() + new_entries + 2;
    with_room(bytes + pointers * size_of::<usize>(), |room| {
        let Some((text, room)) = room.split_at_mut_checked(bytes) else { return start(environment) };
        let mut unwritten = &mut *text;
        program.write_changes(value_of, |piece| drop(unwritten.write_all(piece)));
        let new = text.split(|&byte| byte == 0).filter(|entry| !entry.is_empty());
        let kept = entries.filter(|old| new.clone().all(|new| name(new) != name(old.to_bytes())));
        let set = new.clone().filter(|new| new.contains(&b'='));
        let complete = kept.map(CStr::as_ptr).chain(set.map(|new| new.as_ptr().cast()));
        // SAFETY: zeroes are null pointers.
        let (_, array, _) = unsafe { room.align_to_mut::<*const c_char>() };
        for (pointer, entry) in array.iter_mut().take(pointers - 2).zip(complete) {
            *pointer = entry;
        }
        start(array.as_ptr())
    })
}

/// A shell command that runs `command` with a complete environment, if this process's own is not.
pub fn completed_command(shell: &Start, command: &CStr) -> Option<CString> {
    let mut text = Vec::new();
    // SAFETY: `system` and `popen` rely on the same.
    shell.write_changes(unsafe { reader(own()) }, |piece| text.extend(piece));
    if !shell.has_libraries {
        text.split(|&byte| byte == 0).for_each(replace_own);
        return None;
    }
    let entries = shlex::bytes::try_join(text.strip_suffix(b"\0")?.split(|&byte| byte == 0)).ok()?;
    let command = shlex::bytes::try_quote(command.to_bytes()).ok()?;
    let completed = [&b"export "[..], &entries, b"; exec /bin/sh -c -- ", &command, b" sh"].concat();
    CString::new(completed).ok().filter(|completed| completed.count_bytes() < LONGEST_ARGUMENT)
}

/// The shell of `system` and `popen` gets this process's own environment, so libraries that it cannot load are
/// taken out of that. Other threads see the old entry or the new one, which is never freed.
fn replace_own(change: &[u8]) {
    let entry = CString::new([change, if change.contains(&b'=') { b"" } else { b"=" }].concat());
    // SAFETY: `system` and `popen` rely on the same, and the index is one of the array's.
    unsafe {
        let index = each(own()).position(|old| !change.is_empty() && name(old.to_bytes()) == name(change));
        if let Some((index, entry)) = index.zip(entry.ok()) {
            *own().cast_mut().add(index) = entry.into_raw();
        }
    }
}

/// Gives this process the lists that its parent meant it to have.
///
/// # Safety
/// Nothing else may use the environment meanwhile.
pub unsafe fn take_back_additions() {
    for (list_name, marker_name) in EARLY_LISTS {
        // SAFETY: the caller's promise.
        let find = |name| unsafe { each(own()) }.enumerate().find(|(_, entry)| value(entry, name).is_some());
        let Some((_, marker)) = find(marker_name) else { continue };
        let Some((index, list)) = find(list_name) else { continue };
        let added = value(marker, marker_name).filter(|added| !added.is_empty());
        let Some(added) = added else { continue };
        // Our libraries were put before the others, and everything else after them.
        let (entry, start) = (list.to_bytes(), list_name.len() + 1);
        let kept = match list_name {
            _ if entry == added => 0..0,
            PRELOAD if entry[start..].starts_with(added) => start + added.len()..entry.len(),
            _ if entry[start..].ends_with(added) => start..entry.len() - added.len(),
            _ => continue,
        };
        let (marker, list) = (marker.as_ptr().cast_mut(), list.as_ptr().cast_mut());
        // SAFETY: the kernel put both strings and the array on the stack, and each write lies within one of them.
        unsafe {
            *marker.add(marker_name.len() + 1) = 0;
            match kept.end {
                // The array keeps its length, since some runtimes look for the auxiliary vector behind it.
                0 => *own().cast_mut().add(index) = marker,
                _ => {
                    list.add(start).copy_from(list.add(kept.start), kept.len());
                    *list.add(start + kept.len()) = 0;
                }
            }
        }
    }
}
