//! A thread's timer, and the samples that it takes.

use super::{SETTINGS, Settings, libraries, signal};
use crate::record::{Record, Registers, StackCopy, ThreadName};
use crate::shadow;
use libc::c_int;
use memmap2::{MmapMut, MmapOptions};
use rocprof_rs_plugin_api::{Severity, control, note, now};
use std::cell::Cell;
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// How far down a main stack of unlimited size is taken to reach.
const LARGEST_MAIN_STACK: u64 = 1 << 30;
/// If the host never comes, threads beyond this many get no timer.
const MOST_EARLY_TIMERS: usize = 1024;
/// A sample needs a page or two. The rest is for a panic, and is otherwise never touched.
const HANDLER_STACK_SIZE: usize = 64 << 10;
/// The kernel stores up to 3.6 KiB for a signal, and kills a process whose alternate stack has no room for that.
/// A timer may interrupt a handler of the program, so there must be room for two.
const SMALLEST_ALTERNATE_STACK: usize = 8 << 10;
const NO_TIMER: c_int = -1;

static MAIN: AtomicPtr<Thread> = AtomicPtr::new(null_mut());
/// The pids and timers of threads that libraries started before the host, as OpenBLAS does.
static EARLY_TIMERS: Mutex<Vec<(u32, c_int)>> = Mutex::new(Vec::new());

thread_local! {
    /// The main thread has none: `exit` would end its sampling before the program's destructors.
    static OWN: Owner = const { Owner(Cell::new(null_mut())) };
}

/// While its timer exists, only the signal handler uses it.
pub struct Thread {
    tid: u32,
    timer: c_int,
    /// It ends with the outermost frame. Above lie the environment, or the thread's own variables.
    stack: Range<u64>,
    /// The shadow of the stack, then room for the changes to it. The first sample maps it.
    buffer: Option<MmapMut>,
    sequence: u8,
    /// Those of samples that had to be put off. The next one stands for them too.
    periods_owed: u32,
    _handler_stack: MmapMut,
    pub handler_stack_top: *mut u8,
}

impl Thread {
    /// Gives the thread a timer that does not run yet.
    fn create(tid: u32, stack: Range<u64>) -> io::Result<(*mut Self, c_int)> {
        let mut handler_stack = MmapOptions::new().len(HANDLER_STACK_SIZE).stack().map_anon()?;
        let thread = Box::into_raw(Box::new(Self {
            tid,
            timer: NO_TIMER,
            stack,
            buffer: None,
            sequence: 0,
            periods_owed: 0,
            handler_stack_top: handler_stack.as_mut_ptr_range().end,
            _handler_stack: handler_stack,
        }));
        // SAFETY: the state is new, and no timer points to it.
        unsafe {
            Self::create_timer(thread)
                .map(|timer| (thread, timer))
                .inspect_err(|_| drop(Box::from_raw(thread)))
        }
    }

    /// # Safety
    /// `thread` is valid, and no timer of this process points to it.
    unsafe fn create_timer(thread: *mut Self) -> io::Result<c_int> {
        // SAFETY: zeros are a valid `sigevent`, and the call writes one timer id.
        unsafe {
            let tid = (*thread).tid as c_int;
            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_notify_thread_id = tid;
            event.sigev_signo = signal::SIGNAL;
            event.sigev_value.sival_ptr = thread.cast();
            // How the kernel numbers the clock of one thread's CPU time.
            let clock = !tid << 3 | 6;
            match libc::syscall(libc::SYS_timer_create, clock, &raw const event, &raw mut (*thread).timer) {
                0 => Ok((*thread).timer),
                _ => Err(io::Error::last_os_error()),
            }
        }
    }

    /// Runs in the signal handler.
    pub fn sample(&mut self, registers: Registers, periods: u32) -> Option<()> {
        let settings = SETTINGS.get().filter(|_| control::is_recording())?;
        let time = now();
        self.periods_owed = self.periods_owed.saturating_add(periods);
        libraries::store_news(settings)?;
        let periods = std::mem::take(&mut self.periods_owed);

        // The end of any other stack, such as a coroutine's, is unknown.
        let sp = registers.sp;
        let available = if self.stack.contains(&sp) { self.stack.end - sp } else { 0 };
        let length = available.min(settings.stack_size as u64);
        let shadow_size = shadow::size_for(settings.stack_size);
        if self.buffer.is_none() {
            self.buffer = MmapMut::map_anon(shadow_size + shadow::largest_changes(settings.stack_size)).ok();
        }
        let (shadow, room) = self.buffer.as_mut()?.split_at_mut(shadow_size);
        if self.sequence == 0 {
            shadow.fill(0);
        }
        // SAFETY: the address is aligned, and in the part of this thread's stack that is in use.
        let read_word = |address| unsafe { (address as *const u64).read_volatile() };
        let changes = shadow::find_changes(shadow, sp..sp + length, read_word, room);

        let name = own_name();
        let (tid, sequence, is_whole) = (self.tid, self.sequence, length > 0 && length == available);
        let copy =
            StackCopy { tid, time, periods, name, registers, length: length as u32, is_whole, sequence };
        Record::Copy(copy).write(changes).then(|| {
            shadow::apply(shadow, sp, changes);
            self.sequence = sequence.wrapping_add(1);
        })
    }
}

fn run(timer: c_int, settings: &Settings) {
    let period = settings.period as i64;
    let period = libc::timespec { tv_sec: period / 1_000_000_000, tv_nsec: period % 1_000_000_000 };
    let schedule = libc::itimerspec { it_interval: period, it_value: period };
    // SAFETY: the schedule is valid, and the old one is not asked for.
    unsafe { libc::syscall(libc::SYS_timer_settime, timer, 0, &raw const schedule, 0usize) };
}

pub fn own_name() -> ThreadName {
    let mut name = ThreadName::default();
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name
}

fn own_tid() -> u32 {
    // SAFETY: the call has no arguments.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Ends a thread's sampling when the thread ends.
struct Owner(Cell<*mut Thread>);

impl Drop for Owner {
    fn drop(&mut self) {
        let thread = self.0.replace(null_mut());
        if thread.is_null() {
            return;
        }
        // SAFETY: once the call has returned, a signal of this timer has been handled or dropped.
        let thread = unsafe {
            libc::syscall(libc::SYS_timer_delete, (*thread).timer);
            Box::from_raw(thread)
        };
        if thread.buffer.is_some() {
            Record::ThreadEnd { tid: thread.tid }.write(&[]);
        }
    }
}

/// Samples the calling thread, which has just begun, and whose frames will lie below `stack_end`.
pub fn start_own(stack_end: u64) {
    // A child of `fork` may find the lock taken for good, so it is touched only before the host has started.
    let lock = || EARLY_TIMERS.lock().unwrap_or_else(PoisonError::into_inner);
    let mut early = SETTINGS.get().is_none().then(lock).filter(|_| SETTINGS.get().is_none());
    if early.as_ref().is_some_and(|timers| timers.len() >= MOST_EARLY_TIMERS) {
        return;
    }
    match Thread::create(own_tid(), own_stack_start().unwrap_or(stack_end)..stack_end) {
        Ok((thread, timer)) => {
            OWN.with(|owner| owner.0.set(thread));
            match (&mut early, SETTINGS.get()) {
                (Some(timers), _) => timers.push((std::process::id(), timer)),
                (None, settings) => settings.into_iter().for_each(|settings| run(timer, settings)),
            }
        }
        Err(why) if early.is_none() => {
            note(
                Severity::Warning,
                &format!("some threads were not sampled: cannot create a CPU timer: {why}"),
            );
        }
        Err(_) => {}
    }
}

fn own_stack_start() -> Option<u64> {
    let (mut attributes, mut start, mut size) = (MaybeUninit::uninit(), null_mut(), 0);
    // SAFETY: the attributes are used only once they are filled.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Some(start as u64)
}

fn main_stack() -> Range<u64> {
    unsafe extern "C" {
        /// The stack pointer that the process began with. The arguments and the environment lie above it.
        static __libc_stack_end: u64;
    }
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call is given a valid `rlimit`; the dynamic linker set the variable before any other code ran.
    let end = unsafe {
        libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
        __libc_stack_end
    };
    end.saturating_sub(limit.rlim_cur.min(LARGEST_MAIN_STACK))..end
}

/// Samples the main thread, and those that began before the host. Any thread may call it.
pub fn start_earlier_threads(settings: &Settings) -> io::Result<()> {
    let pid = std::process::id();
    let (main, timer) = Thread::create(pid, main_stack())?;
    MAIN.store(main, Relaxed);
    stop_if_cramped(&own_alternate_stack());
    run(timer, settings);
    let early = std::mem::take(&mut *EARLY_TIMERS.lock().unwrap_or_else(PoisonError::into_inner));
    early.into_iter().filter(|(owner, _)| *owner == pid).for_each(|(_, timer)| run(timer, settings));
    Ok(())
}

fn own_or_main() -> *mut Thread {
    let own = OWN.try_with(|owner| owner.0.get()).ok().filter(|thread| !thread.is_null());
    own.unwrap_or_else(|| MAIN.load(Relaxed))
}

fn own_alternate_stack() -> libc::stack_t {
    let mut stack = libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
    // SAFETY: the call changes nothing, and writes one `stack_t`.
    unsafe { libc::syscall(libc::SYS_sigaltstack, 0usize, &raw mut stack) };
    stack
}

/// Ends the calling thread's sampling if this, its alternate signal stack, is too small to share.
pub fn stop_if_cramped(stack: &libc::stack_t) {
    if stack.ss_flags & libc::SS_DISABLE != 0 || stack.ss_size >= SMALLEST_ALTERNATE_STACK {
        return;
    }
    let thread = own_or_main();
    // SAFETY: the state is alive. It is changed only if it is this thread's, and once its timer is gone.
    unsafe {
        if thread.is_null() || (*thread).tid != own_tid() {
            return;
        }
        libc::syscall(libc::SYS_timer_delete, (*thread).timer);
        (*thread).timer = NO_TIMER;
    }
    // A note would not be safe in a signal handler. The host may not have started yet.
    SETTINGS.get().inspect(|_| _ = Record::Cramped.write(&[]));
}

/// A child inherits its thread's stack, but no timer.
pub fn restart_after_fork() -> io::Result<()> {
    let thread = own_or_main();
    if let Some(settings) = SETTINGS.get().filter(|_| !thread.is_null()) {
        // SAFETY: the state is alive, and this process has no timer and no other thread.
        let timer = unsafe {
            ((*thread).tid, (*thread).sequence, (*thread).periods_owed) = (own_tid(), 0, 0);
            Thread::create_timer(thread)?
        };
        stop_if_cramped(&own_alternate_stack());
        run(timer, settings);
    }
    Ok(())
}
