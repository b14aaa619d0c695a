//! Stands in front of `prctl` and `syscall`, to see a seccomp filter before the kernel does.

use crate::next::Next;
use libc::{PR_SET_SECCOMP, SYS_prctl, SYS_seccomp};
use rocprof_rs_host::seccomp::Confinement;
use std::arch::{asm, naked_asm};
use std::ffi::{c_long, c_void};

static PRCTL: Next = Next::new(c"prctl");
static SYSCALL: Next = Next::new(c"syscall");

pub fn find_next_functions() {
    PRCTL.find();
    SYSCALL.find();
}

/// Locks go through here, so any other call costs only a few comparisons and a jump.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall() {
    naked_asm!(
        ".cfi_startproc",
        "cmp edi, {seccomp}",
        "je {examine}",
        "cmp edi, {prctl}",
        "je {examine}",
        "mov r11, [rip + {next}]",
        "test r11, r11",
        "jz {examine}",
        "jmp r11",
        ".cfi_endproc",
        seccomp = const SYS_seccomp,
        prctl = const SYS_prctl,
        next = sym SYSCALL,
        examine = sym examine_syscall,
    )
}

unsafe extern "C" fn examine_syscall(
    call: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    type Syscall = unsafe extern "C" fn(c_long, ...) -> c_long;
    // SAFETY: the arguments are the program's own for this function.
    unsafe {
        let next = std::mem::transmute::<*mut c_void, Option<Syscall>>(SYSCALL.known());
        let arguments = [a, b, c, d, e, f];
        pass_on(call, arguments, || {
            next.map_or_else(|| enter_kernel(call, arguments), |next| next(call, a, b, c, d, e, f))
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn prctl(option: i32, b: usize, c: usize, d: usize, e: usize) -> i32 {
    type Prctl = unsafe extern "C" fn(i32, ...) -> i32;
    // SAFETY: the arguments are the program's own for this function.
    unsafe {
        let next = std::mem::transmute::<*mut c_void, Option<Prctl>>(PRCTL.known());
        let arguments = [option as usize, b, c, d, e, 0];
        let make_call = || {
            next.map_or_else(|| enter_kernel(SYS_prctl, arguments), |next| next(option, b, c, d, e).into())
        };
        pass_on(SYS_prctl, arguments, make_call) as i32
    }
}

/// # Safety
/// The arguments must suit the call.
unsafe fn pass_on(call: c_long, [a, b, c, ..]: [usize; 6], make_call: impl FnOnce() -> c_long) -> c_long {
    let is_strict = match (call, a as u32, b as u32) {
        (libc::SYS_prctl, option, libc::SECCOMP_MODE_STRICT) if option == PR_SET_SECCOMP as u32 => true,
        (libc::SYS_prctl, option, libc::SECCOMP_MODE_FILTER) if option == PR_SET_SECCOMP as u32 && c != 0 => {
            false
        }
        // Without a clock the host can do as little as in strict mode.
        (libc::SYS_prctl, ..) if (a as i32, b as i32) == (libc::PR_SET_TSC, libc::PR_TSC_SIGSEGV) => true,
        // Libraries probe the kernel with flags and null pointers that it must refuse.
        (libc::SYS_seccomp, libc::SECCOMP_SET_MODE_STRICT, 0) if c == 0 => true,
        (libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, _) if c != 0 => false,
        _ => return make_call(),
    };
    // SAFETY: the caller's promise.
    let confinement = match (!is_strict).then(|| unsafe { &*(c as *const libc::sock_fprog) }) {
        None => Confinement::Strict,
        Some(program) if program.filter.is_null() => return make_call(),
        Some(program) => {
            // SAFETY: as above.
            Confinement::Filter(unsafe { std::slice::from_raw_parts(program.filter, program.len.into()) })
        }
    };
    // A library's constructor may come before ours, and the filter may forbid what starting takes.
    crate::construct();
    confinement.enter(make_call)
}

/// For calls that come before our constructor. They may be an allocator's, so the loader cannot be asked.
///
/// # Safety
/// The arguments must suit the call.
unsafe fn enter_kernel(call: c_long, [a, b, c, d, e, f]: [usize; 6]) -> c_long {
    let result: c_long;
    // SAFETY: the caller's promise; this is the kernel's calling convention, and its way to give an error.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") call => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
        if (-4095..0).contains(&result) {
            *libc::__errno_location() = -result as i32;
            return -1;
        }
    }
    result
}
