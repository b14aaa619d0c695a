//! Stands in front of the C library's ways to start a program, so that it is counted and gets the right
//! environment, and of those to leave one without its exit handlers, so that collectors hand over what they hold.
//! The library's own calls between them cannot be interposed, so each is here.

use crate::environment::{self, Strings, completed_command, with_changes};
use crate::next::Next;
use crate::spawn_actions::{Actions, path_after};
use libc::{FILE, pid_t};
use rocprof_rs_host::descendants::{Start, Target};
use rocprof_rs_host::flush_before_leaving;
use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::Write;

type Text = *const c_char;

/// Defines each function by its body, in which `next::NAME` is the function that it stands in front of.
macro_rules! interpose {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {
        #[allow(non_snake_case)]
        mod next {
            use super::*;
            $(
                pub mod $name {
                    use super::*;
                    const NAME: &[u8] = concat!(stringify!($name), "\0").as_bytes();
                    // SAFETY: its only null is at its end.
                    pub static NEXT: Next = Next::new(unsafe { CStr::from_bytes_with_nul_unchecked(NAME) });
                }
                pub unsafe fn $name($($argument: $type),*) -> $result {
                    let address = $name::NEXT.find();
                    type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                    // SAFETY: every C library has it, with this type.
                    unsafe { std::mem::transmute::<*mut c_void, Function>(address)($($argument),*) }
                }
            )*
        }

        /// Asks the loader now, since it cannot be asked between `fork` and `exec`.
        pub fn find_next_functions() {
            $(next::$name::NEXT.find();)*
        }

        // A thread that is cancelled in `system` unwinds through here.
        $(#[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the arguments are the program's own for this function.
            unsafe { $body }
        })*
    };
}

interpose! {
    fn execve(path: Text, arguments: Strings, given: Strings) -> c_int {
        replace_program(at(path), given, |complete| next::execve(path, arguments, complete))
    }
    fn execvpe(file: Text, arguments: Strings, given: Strings) -> c_int {
        replace_program(searched(file), given, |complete| next::execvpe(file, arguments, complete))
    }
    fn fexecve(file: c_int, arguments: Strings, given: Strings) -> c_int {
        with_path_under(file, c"", |path| replace_program(path, given, |complete| next::fexecve(file, arguments, complete)))
    }
    fn execv(path: Text, arguments: Strings) -> c_int {
        replace_program(at(path), environment::own(), |complete| match complete == environment::own() {
            true => next::execv(path, arguments),
            false => next::execve(path, arguments, complete),
        })
    }
    fn execvp(file: Text, arguments: Strings) -> c_int {
        replace_program(searched(file), environment::own(), |complete| match complete == environment::own() {
            true => next::execvp(file, arguments),
            false => next::execvpe(file, arguments, complete),
        })
    }
    fn posix_spawn(
        pid: *mut pid_t, path: Text, actions: *const Actions, attributes: *const c_void, arguments: Strings, given: Strings
    ) -> c_int {
        let moved = path_after(actions, text(path));
        let target = moved.as_deref().map_or(at(path), Target::File);
        start_program(target, false, given, |complete| next::posix_spawn(pid, path, actions, attributes, arguments, complete))
    }
    fn posix_spawnp(
        pid: *mut pid_t, file: Text, actions: *const Actions, attributes: *const c_void, arguments: Strings, given: Strings
    ) -> c_int {
        let moved = path_after(actions, text(file)).filter(|_| text(file).to_bytes().contains(&b'/'));
        let target = moved.as_deref().map_or_else(|| searched(file), Target::File);
        start_program(target, false, given, |complete| next::posix_spawnp(pid, file, actions, attributes, arguments, complete))
    }
    fn _exit(status: c_int) -> ! {
        flush_before_leaving();
        next::_exit(status)
    }
    fn _Exit(status: c_int) -> ! {
        flush_before_leaving();
        next::_Exit(status)
    }
    fn system(command: Text) -> c_int {
        with_command(command, |command| next::system(command), -1)
    }
    fn popen(command: Text, mode: Text) -> *mut FILE {
        with_command(command, |command| next::popen(command, mode), std::ptr::null_mut())
    }
}

/// Not every C library has it, so there may be no next one.
#[unsafe(no_mangle)]
unsafe extern "C" fn execveat(
    folder: c_int,
    path: Text,
    arguments: Strings,
    given: Strings,
    flags: c_int,
) -> c_int {
    // SAFETY: the arguments are the program's own for this function.
    unsafe {
        let exec = |complete: Strings| {
            libc::syscall(libc::SYS_execveat, folder, path, arguments, complete, flags) as c_int
        };
        with_path_under(folder, text(path), |path| replace_program(path, given, exec))
    }
}

/// # Safety
/// `text` must be null or a C string that outlives the result. The same goes for the next two.
unsafe fn text<'a>(text: Text) -> &'a CStr {
    // SAFETY: the caller's promise.
    if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } }
}

unsafe fn at<'a>(path: Text) -> Target<'a> {
    // SAFETY: the caller's promise.
    Target::File(unsafe { text(path) })
}

unsafe fn searched<'a>(file: Text) -> Target<'a> {
    // SAFETY: the caller's promise, and the search itself reads the same environment.
    unsafe { Target::Command(text(file), environment::reader(environment::own())("PATH")) }
}

/// Calls `action` with the path that the kernel gives a program that is executed through a descriptor.
fn with_path_under<R>(descriptor: c_int, path: &CStr, action: impl FnOnce(Target) -> R) -> R {
    if descriptor == libc::AT_FDCWD || path.to_bytes().starts_with(b"/") {
        return action(Target::File(path));
    }
    let mut joined = [0; 512];
    let (mut room, slash) = (&mut joined[..], if path.is_empty() { "" } else { "/" });
    let _ = write!(room, "/dev/fd/{descriptor}{slash}").and_then(|()| room.write_all(path.to_bytes()));
    action(Target::File(CStr::from_bytes_until_nul(&joined).unwrap_or_default()))
}

/// `start` gives 0, or does not return, if the program has started.
///
/// # Safety
/// `given` must be as its type says.
unsafe fn start_program(
    target: Target,
    is_in_place: bool,
    given: Strings,
    start: impl FnOnce(Strings) -> c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        let program = Start::of(target, is_in_place, environment::reader(given));
        let status = with_changes(&program, given, start);
        if status != 0 {
            program.has_failed();
        }
        status
    }
}

/// # Safety
/// `given` must be as its type says.
unsafe fn replace_program(target: Target, given: Strings, exec: impl FnOnce(Strings) -> c_int) -> c_int {
    flush_before_leaving();
    // SAFETY: the caller's promise.
    unsafe { start_program(target, true, given, exec) }
}

/// # Safety
/// `command` must be null or a C string.
unsafe fn with_command<R: PartialEq>(command: Text, run: impl FnOnce(Text) -> R, failure: R) -> R {
    // SAFETY: the caller's promise, and the shell gets this process's environment.
    let (given, value_of) = unsafe { (text(command), environment::reader(environment::own())) };
    let shell = Start::of(Target::File(c"/bin/sh"), false, value_of);
    let completed = completed_command(&shell, given).filter(|_| !command.is_null());
    let result = run(completed.as_deref().map_or(command, CStr::as_ptr));
    if result == failure {
        shell.has_failed();
    }
    result
}

/// Exports `$name`, which takes a list of arguments and calls `$with_array` with an array of them. Rust cannot
/// define such a function, so this puts the five that came in registers in front of those on the stack.
macro_rules! with_list {
    ($name:ident, $with_array:ident) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                "pop rax",
                "push r9", "push r8", "push rcx", "push rdx", "push rsi",
                "mov rsi, rsp",
                "push rax",
                "call {with_array}",
                "pop rcx",
                "add rsp, 40",
                "push rcx",
                "ret",
                with_array = sym $with_array,
            )
        }
    };
}

with_list!(execl, execl_with_array);
with_list!(execlp, execlp_with_array);
with_list!(execle, execle_with_array);

unsafe extern "C" fn execl_with_array(path: Text, arguments: Strings) -> c_int {
    // SAFETY: the arguments are the program's own.
    unsafe { execv(path, arguments) }
}

unsafe extern "C" fn execlp_with_array(file: Text, arguments: Strings) -> c_int {
    // SAFETY: the arguments are the program's own.
    unsafe { execvp(file, arguments) }
}

unsafe extern "C" fn execle_with_array(path: Text, arguments: Strings) -> c_int {
    // SAFETY: the environment follows the null that ends the arguments.
    unsafe { execve(path, arguments, *arguments.add(environment::each(arguments).count() + 1).cast()) }
}
