//! A sampled thread: its timer, its stacks, and the samples that it takes.
//!
//! A new thread runs this before a sanitizer knows of it, and perhaps while its creator holds the loader's lock.
//! So it allocates nothing, and has no `thread_local!`, whose destructor would be registered under that lock.

use super::interpose::Start;
use super::memory::{NO_SIGNAL_STACK, Pages, exchange_signal_stack};
use super::registry::{self, Timer};
use super::{SETTINGS, Settings, has_ended, libraries};
use crate::record::{Record, Registers, StackCopy, ThreadName};
use crate::shadow;
use rocprof_rs_plugin_api::{control, now};
use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering::Relaxed};

/// How far down a main stack of unlimited size is taken to reach.
const LARGEST_MAIN_STACK: u64 = 1 << 30;
/// The kernel saves the registers here, so that a signal takes nothing of the thread's own stack. Those handlers
/// of the program that ask for an alternate stack, and have set none, run here too.
const SIGNAL_STACK_SIZE: usize = 256 << 10;
/// A sample needs a page or two. The rest is for a panic, and is otherwise never touched.
const HANDLER_STACK_SIZE: usize = 64 << 10;
/// The kernel stores up to 3.6 KiB for a signal, and kills a process whose alternate stack has no room for that.
/// A timer may interrupt a handler of the program, so there must be room for two.
const SMALLEST_ALTERNATE_STACK: usize = 8 << 10;

/// It is never freed: `exit` would end its sampling before the program's destructors.
static MAIN: AtomicPtr<Thread> = AtomicPtr::new(null_mut());
/// Holds the state of each other thread.
static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
/// The `errno` of the last thread that got no timer.
pub static LAST_FAILURE: AtomicI32 = AtomicI32::new(0);

/// It lies in its own pages, above its two stacks. While its timer exists, only the signal handler changes it.
pub struct Thread {
    pages: Pages,
    pub handler_stack_top: *mut u8,
    /// What the program asked it to do, and the size of its stack.
    pub start: Start,
    pub stack_size: u64,
    tid: u32,
    timer: Option<Timer>,
    /// It ends with the outermost frame. Above lie the environment, or the thread's own variables.
    stack: Range<u64>,
    /// The shadow of the stack, then room for the changes to it. The first sample maps it.
    buffer: Option<Pages>,
    sequence: u8,
    /// Those of samples that had to be put off. The next one stands for them too.
    periods_owed: u32,
}

impl Thread {
    /// The state of a thread that is about to be sampled. `None` if it cannot be.
    pub fn new(start: Start, stack_size: u64) -> Option<*mut Self> {
        key().filter(|_| !has_ended())?;
        let stacks = SIGNAL_STACK_SIZE + HANDLER_STACK_SIZE;
        let pages = Pages::guarded(stacks + size_of::<Self>()).inspect_err(report).ok()?;
        let (handler_stack_top, thread) = (pages.at(stacks), pages.at(stacks).cast::<Self>());
        let state = Self {
            pages,
            handler_stack_top,
            start,
            stack_size,
            tid: 0,
            timer: None,
            stack: 0..0,
            buffer: None,
            sequence: 0,
            periods_owed: 0,
        };
        // SAFETY: the place is aligned, and within the pages.
        unsafe { thread.write(state) };
        Some(thread)
    }

    /// # Safety
    /// `thread` is from [`Thread::new`], nothing uses it or its stacks, and no timer points to it.
    pub unsafe fn free(thread: *mut Self) {
        // SAFETY: the caller's promise. It moves out of its pages before they go.
        drop(unsafe { thread.read() });
    }

    /// Gives the thread a timer, which runs as soon as there is a host.
    ///
    /// # Safety
    /// `thread` is valid, and no timer of this process points to it.
    unsafe fn start_timer(thread: *mut Self, tid: u32) -> io::Result<()> {
        let timer = Timer::create(tid, thread.cast())?;
        // SAFETY: the caller's promise.
        unsafe { ((*thread).tid, (*thread).timer) = (tid, Some(timer)) };
        if tid == own_tid() {
            settle_signal_stack();
        }
        SETTINGS.get().inspect(|settings| timer.run(settings));
        Ok(())
    }

    fn signal_stack(&self) -> libc::stack_t {
        libc::stack_t { ss_sp: self.pages.at(0).cast(), ss_flags: 0, ss_size: SIGNAL_STACK_SIZE }
    }

    /// Runs in the signal handler.
    pub fn sample(&mut self, registers: Registers, periods: u32) -> Option<()> {
        let settings = SETTINGS.get().filter(|_| control::is_recording())?;
        let time = now().wrapping_add_signed(settings.clock_shift.load(Relaxed));
        self.periods_owed = self.periods_owed.saturating_add(periods);
        libraries::store_news(settings)?;
        let periods = std::mem::take(&mut self.periods_owed);

        // The end of any other stack, such as a coroutine's, is unknown.
        let sp = registers.sp;
        let available = if self.stack.contains(&sp) { self.stack.end - sp } else { 0 };
        let length = available.min(settings.stack_size as u64);
        let shadow_size = shadow::size_for(settings.stack_size);
        if self.buffer.is_none() {
            self.buffer = Pages::new(shadow_size + shadow::largest_changes(settings.stack_size)).ok();
        }
        let (shadow, room) = self.buffer.as_mut()?.bytes().split_at_mut(shadow_size);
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

fn report(failure: &io::Error) {
    LAST_FAILURE.store(failure.raw_os_error().unwrap_or(libc::EINVAL), Relaxed);
}

/// Made early, a key needs no allocation in each thread.
fn key() -> Option<libc::pthread_key_t> {
    *KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: the destructor does not unwind, and this library is never unloaded.
        (unsafe { libc::pthread_key_create(&mut key, Some(thread_ends)) } == 0).then_some(key)
    })
}

pub fn own_name() -> ThreadName {
    let mut name = ThreadName::default();
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::syscall(libc::SYS_prctl, libc::PR_GET_NAME, name.as_mut_ptr()) };
    name
}

fn own_tid() -> u32 {
    // SAFETY: the call has no arguments.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

unsafe extern "C" fn thread_ends(thread: *mut c_void) {
    let thread = thread.cast::<Thread>();
    if has_ended() {
        return;
    }
    // SAFETY: it is this thread's state, which is freed only once its timer is gone and its stack is not in use.
    super::interpose::quietly(|| unsafe {
        (*thread).timer.inspect(|timer| timer.delete());
        if (*thread).buffer.is_some() {
            Record::ThreadEnd { tid: (*thread).tid }.write(&[]);
        }
        let is_in_use =
            exchange_signal_stack(None).is_ok_and(|stack| stack.ss_sp == (*thread).signal_stack().ss_sp);
        if !is_in_use || exchange_signal_stack(Some(&NO_SIGNAL_STACK)).is_ok() {
            Thread::free(thread);
        }
    });
}

/// Samples the calling thread, which has just begun, and whose frames will lie below `stack_end`.
///
/// # Safety
/// `thread` is from [`Thread::new`], and is this thread's from now on.
pub unsafe fn start_own(thread: *mut Thread, stack_end: u64) {
    let Some(key) = key().filter(|_| !has_ended()) else { return };
    // SAFETY: the caller's promise.
    unsafe {
        // glibc keeps a thread's descriptor in the last page of its stack, so this never lies below the stack.
        let stack_start = (libc::pthread_self() + 4096).saturating_sub((*thread).stack_size);
        (*thread).stack = stack_start..stack_end;
        libc::pthread_setspecific(key, thread.cast());
        let _ = Thread::start_timer(thread, own_tid()).inspect_err(report);
    }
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

/// Samples the main thread, and those that libraries started before the host, as OpenBLAS does. Any thread may
/// call it.
pub fn start_earlier_threads(settings: &Settings) -> io::Result<()> {
    registry::forget_inherited(|tid| !registry::is_own_thread(tid));
    registry::all().for_each(|timer| timer.run(settings));
    let main = Thread::new(Start::NONE, 0).ok_or_else(io::Error::last_os_error)?;
    MAIN.store(main, Relaxed);
    // SAFETY: the state is new.
    unsafe {
        (*main).stack = main_stack();
        Thread::start_timer(main, std::process::id())
    }
}

fn own_or_main() -> *mut Thread {
    // SAFETY: the key is ours.
    let own =
        KEY.get().copied().flatten().map(|key| unsafe { libc::pthread_getspecific(key) }.cast::<Thread>());
    own.filter(|thread| !thread.is_null()).unwrap_or_else(|| MAIN.load(Relaxed))
}

/// Whether this is the calling thread's alternate signal stack only because we made it so.
pub fn is_our_signal_stack(stack: &libc::stack_t) -> bool {
    // SAFETY: the state is alive, and its pages never change.
    unsafe { own_or_main().as_ref() }.is_some_and(|thread| thread.signal_stack().ss_sp == stack.ss_sp)
}

/// Gives the calling thread our alternate signal stack if it has none, and keeps off one that is too small.
pub fn settle_signal_stack() {
    let Some(thread) = own_sampled() else { return };
    // SAFETY: the state and its pages live as long as this thread, which takes them back as it ends.
    unsafe {
        match exchange_signal_stack(None) {
            Ok(stack) if stack.ss_flags & libc::SS_DISABLE == 0 => stop_if_cramped(&stack),
            _ => drop(exchange_signal_stack(Some(&(*thread).signal_stack()))),
        }
    }
}

fn own_sampled() -> Option<*mut Thread> {
    // SAFETY: the state is alive, and only its own thread changes these.
    Some(own_or_main())
        .filter(|&thread| unsafe { !thread.is_null() && !has_ended() && (*thread).tid == own_tid() })
}

/// Ends the calling thread's sampling if this, its alternate signal stack, is too small to share.
pub fn stop_if_cramped(stack: &libc::stack_t) {
    if stack.ss_flags & libc::SS_DISABLE != 0 || stack.ss_size >= SMALLEST_ALTERNATE_STACK {
        return;
    }
    // SAFETY: the state is alive, and this thread's.
    if let Some(timer) = own_sampled().and_then(|thread| unsafe { (*thread).timer }) {
        timer.delete();
        // A note would not be safe in a signal handler. The host may not have started yet.
        SETTINGS.get().inspect(|_| _ = Record::Cramped.write(&[]));
    }
}

/// A child inherits its thread's stacks, but no timer.
pub fn restart_after_fork() -> io::Result<()> {
    registry::forget_inherited(|_| true);
    let thread = own_or_main();
    if thread.is_null() {
        return Ok(());
    }
    // SAFETY: the state is alive, and this process has no timer and no other thread.
    unsafe {
        ((*thread).sequence, (*thread).periods_owed) = (0, 0);
        Thread::start_timer(thread, own_tid())
    }
}
