//! The timers' signal.
//!
//! It is the one that glibc keeps for making `setuid` reach all threads. glibc lets no program handle, block
//! or wait for it, so none can collide with us, and threads that block "all" signals are sampled too. glibc's
//! own handler acts only on signals from `tgkill`, and we pass it all that are not a timer's.

use super::thread::Thread;
use crate::record::Registers;
use libc::{c_int, c_void, siginfo_t};
use rocprof_rs_plugin_api::guard;
use std::io;
use std::mem::offset_of;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub const SIGNAL: c_int = 33;
const SA_RESTORER: c_int = 0x0400_0000;

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

static GLIBC_HANDLER: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

/// The kernel's `sigaction`, which differs from glibc's.
#[repr(C)]
#[derive(Default)]
struct Action {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

/// The start of a `siginfo_t` whose code is `SI_TIMER`.
#[repr(C)]
struct TimerInfo {
    common: [c_int; 4],
    timer: c_int,
    overruns: c_int,
    thread: *mut Thread,
}

/// Returns the handler that the signal had.
fn exchange(new: Option<&Action>) -> io::Result<usize> {
    let mut old = Action::default();
    let new = new.map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: both pointers are to the kernel's type or null, and the last argument is the mask's size.
    match unsafe { libc::syscall(libc::SYS_rt_sigaction, SIGNAL, new, &raw mut old, size_of::<u64>()) } {
        0 => Ok(old.handler),
        _ => Err(io::Error::last_os_error()),
    }
}

fn our_handler() -> usize {
    enter as Handler as usize
}

pub fn is_installed() -> bool {
    exchange(None).is_ok_and(|handler| handler == our_handler())
}

/// Needed again after a process's first thread, with which comes glibc's handler.
pub fn install() -> io::Result<()> {
    let current = exchange(None)?;
    if current != our_handler() {
        GLIBC_HANDLER.store(current, SeqCst);
        exchange(Some(&Action {
            handler: our_handler(),
            // Go's own stacks have no room for a signal, so the alternate one must be used if there is one.
            flags: (libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK | SA_RESTORER) as u64,
            restorer: restore as unsafe extern "C" fn() as usize,
            // A handler of the program must not jump out of ours.
            mask: u64::MAX,
        }))?;
    }
    Ok(())
}

/// Debuggers know a signal frame by these very instructions.
#[unsafe(naked)]
unsafe extern "C" fn restore() {
    std::arch::naked_asm!("mov rax, {}", "syscall", const libc::SYS_rt_sigreturn)
}

/// Moves to the thread's handler stack without touching the one that the kernel chose, which may be full.
/// All signals are blocked, so no other can take the alternate stack for unused meanwhile.
#[unsafe(naked)]
unsafe extern "C" fn enter(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "cmp dword ptr [rsi + {code}], {from_timer}",
        "jne {pass_on}",
        "mov rax, [rsi + {thread}]",
        "mov rax, [rax + {stack_top}]",
        "mov [rax - 16], rsp",
        "lea rsp, [rax - 16]",
        "call {handle}",
        "pop rsp",
        "ret",
        ".cfi_endproc",
        code = const offset_of!(siginfo_t, si_code),
        from_timer = const libc::SI_TIMER,
        thread = const offset_of!(TimerInfo, thread),
        stack_top = const offset_of!(Thread, handler_stack_top),
        pass_on = sym pass_on,
        handle = sym handle,
    )
}

unsafe extern "C" fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let glibc = GLIBC_HANDLER.load(SeqCst);
    if glibc != libc::SIG_DFL && glibc != libc::SIG_IGN {
        // SAFETY: it is the handler that the kernel would have given these arguments to.
        unsafe { std::mem::transmute::<usize, Handler>(glibc)(signal, info, context) };
    }
}

unsafe extern "C" fn handle(_: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `info` and `context`. Only we make timers with this signal; each
    // points to the state of the thread that it signals, which nothing else touches while the timer exists.
    unsafe {
        let errno = *libc::__errno_location();
        let timer = &*info.cast::<TimerInfo>();
        let register =
            |name: c_int| (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs[name as usize] as u64;
        let registers = Registers {
            ip: register(libc::REG_RIP),
            sp: register(libc::REG_RSP),
            bp: register(libc::REG_RBP),
        };
        guard(|| (*timer.thread).sample(registers, timer.overruns as u32 + 1));
        *libc::__errno_location() = errno;
    }
}
