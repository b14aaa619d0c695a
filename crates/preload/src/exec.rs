//! Stands in front of the C library's ways to start a program, so that its environment keeps it in the run, and
//! of those to leave one without its exit handlers, so that collectors hand over what they hold.
//! The library's own calls between them cannot be interposed, so each is here.

use crate::environment::{self, Strings, completed_command, with_complete};
use libc::{FILE, pid_t};
use rocprof_rs_host::flush_before_leaving;
use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

type Text = *const c_char;

/// Defines each function by its body, in which `next::NAME` is the function that it stands in front of.
macro_rules! interpose {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {
        #[allow(non_snake_case)]
        mod next {
            use super::*;
            $(
                pub mod $name {
                    pub static ADDRESS: super::AtomicPtr<super::c_void> = super::AtomicPtr::new(std::ptr::null_mut());
                }
                pub unsafe fn $name($($argument: $type),*) -> $result {
                    let address = look_up(&$name::ADDRESS, concat!(stringify!($name), "\0"));
                    type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                    // SAFETY: every C library has it, with this type.
                    unsafe { std::mem::transmute::<*mut c_void, Function>(address)($($argument),*) }
                }
            )*
        }

        /// Asks the loader now, since it cannot be asked between `fork` and `exec`.
        pub fn find_next_functions() {
            $(look_up(&next::$name::ADDRESS, concat!(stringify!($name), "\0"));)*
        }

        // A thread that is cancelled in `system` unwinds through here.
        $(#[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the arguments are the program's own for this function.
            unsafe { $body }
        })*
    };
}

fn look_up(address: &AtomicPtr<c_void>, name: &str) -> *mut c_void {
    if address.load(Relaxed).is_null() {
        // SAFETY: the name ends in a null.
        address.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) }, Relaxed);
    }
    address.load(Relaxed)
}

interpose! {
    fn execve(path: Text, arguments: Strings, given: Strings) -> c_int {
        replace_program(given, |complete| next::execve(path, arguments, complete))
    }
    fn execvpe(file: Text, arguments: Strings, given: Strings) -> c_int {
        replace_program(given, |complete| next::execvpe(file, arguments, complete))
    }
    fn fexecve(file: c_int, arguments: Strings, given: Strings) -> c_int {
        replace_program(given, |complete| next::fexecve(file, arguments, complete))
    }
    fn execv(path: Text, arguments: Strings) -> c_int {
        replace_program(environment::own(), |complete| match complete == environment::own() {
            true => next::execv(path, arguments),
            false => next::execve(path, arguments, complete),
        })
    }
    fn execvp(file: Text, arguments: Strings) -> c_int {
        replace_program(environment::own(), |complete| match complete == environment::own() {
            true => next::execvp(file, arguments),
            false => next::execvpe(file, arguments, complete),
        })
    }
    fn posix_spawn(
        pid: *mut pid_t, path: Text, actions: *const c_void, attributes: *const c_void, arguments: Strings, given: Strings
    ) -> c_int {
        with_complete(given, |complete| next::posix_spawn(pid, path, actions, attributes, arguments, complete))
    }
    fn posix_spawnp(
        pid: *mut pid_t, file: Text, actions: *const c_void, attributes: *const c_void, arguments: Strings, given: Strings
    ) -> c_int {
        with_complete(given, |complete| next::posix_spawnp(pid, file, actions, attributes, arguments, complete))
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
        with_command(command, |command| next::system(command))
    }
    fn popen(command: Text, mode: Text) -> *mut FILE {
        with_command(command, |command| next::popen(command, mode))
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
        replace_program(given, |complete| {
            libc::syscall(libc::SYS_execveat, folder, path, arguments, complete, flags) as c_int
        })
    }
}

/// # Safety
/// `given` must be as its type says.
unsafe fn replace_program(given: Strings, exec: impl FnOnce(Strings) -> c_int) -> c_int {
    flush_before_leaving();
    // SAFETY: the caller's promise.
    unsafe { with_complete(given, exec) }
}

/// # Safety
/// `command` must be null or a C string.
unsafe fn with_command<R>(command: Text, run: impl FnOnce(Text) -> R) -> R {
    // SAFETY: the caller's promise.
    let completed = (!command.is_null()).then(|| completed_command(unsafe { CStr::from_ptr(command) }));
    run(completed.flatten().as_deref().map_or(command, CStr::as_ptr))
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
