//! Gives each thread its writer.
//!
//! A thread takes a seat from a pool on its first event and gives it back as it ends, so 10,000 short threads
//! share a few rings. A signal handler that interrupts an event finds the seat busy, and uses a spare behind it.

use super::pool::{Entry, Pool};
use crate::runtime::fork;
use crate::runtime::switch::ranges::OpenWindows;
use rocprof_rs_capture::write::{Recorder, ThreadWriter};
use std::arch::{asm, global_asm};
use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, compiler_fence};

/// How many more threads can record at once, where files can no longer be opened.
const RESERVED_SEATS: usize = 16;

pub struct Thread {
    pub writer: ThreadWriter,
    pub windows: OpenWindows,
}

#[repr(C)]
struct Seat {
    is_busy: AtomicBool,
    destructor_rounds: AtomicU8,
    spare: AtomicPtr<Entry<Seat>>,
    thread: UnsafeCell<Thread>,
}

// SAFETY: `thread` is only reached through `occupy`, whose callers have the seat to themselves.
unsafe impl Sync for Seat {}

impl Seat {
    /// # Safety
    /// The seat must not be busy, and must be this thread's, or else that of a thread that is not emitting.
    #[inline(always)]
    unsafe fn occupy<R>(&self, action: impl FnOnce(&mut Thread) -> R) -> R {
        self.is_busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        // SAFETY: the caller's promise; a signal handler now sees the flag.
        let result = action(unsafe { &mut *self.thread.get() });
        compiler_fence(SeqCst);
        self.is_busy.store(false, Relaxed);
        result
    }
}

type SeatRef = &'static Entry<Seat>;

static SEATS: Pool<Seat> = Pool::new();
static BLANK_SEAT: OnceLock<Seat> = OnceLock::new();
static RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(ptr::null_mut());
static EXIT_KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();

// A `thread_local!` in a library goes through `__tls_get_addr`, which may allocate, and which glibc before 2.39
// slows down for good after a `dlopen`. This library is loaded at start-up, so it can have a fixed slot.
global_asm!(
    ".pushsection .tbss.rocprof_rs_seat,\"awT\",@nobits",
    ".balign 8",
    ".globl rocprof_rs_seat",
    ".hidden rocprof_rs_seat",
    ".type rocprof_rs_seat,@tls_object",
    "rocprof_rs_seat: .zero 8",
    ".popsection",
);

#[inline(always)]
fn own_seat() -> Option<SeatRef> {
    let seat: *const Entry<Seat>;
    // SAFETY: it reads this thread's slot, which holds null or an entry of the pool.
    unsafe {
        asm!("mov {0}, [rip + rocprof_rs_seat@GOTTPOFF]", "mov {0}, fs:[{0}]", out(reg) seat, options(nostack, readonly, preserves_flags));
        seat.as_ref()
    }
}

fn set_own_seat(seat: Option<SeatRef>) {
    let seat = seat.map_or(ptr::null(), ptr::from_ref);
    // SAFETY: it writes this thread's slot.
    unsafe {
        asm!("mov {0}, [rip + rocprof_rs_seat@GOTTPOFF]", "mov fs:[{0}], {1}", out(reg) _, in(reg) seat, options(nostack, preserves_flags))
    };
}

/// The seat and its spares.
fn chain(first: Option<SeatRef>) -> impl Iterator<Item = SeatRef> {
    // SAFETY: a spare is null or an entry of the pool.
    std::iter::successors(first, |seat| unsafe { seat.value.spare.load(Relaxed).as_ref() })
}

pub fn install(recorder: &'static Recorder) {
    RECORDER.store(ptr::from_ref(recorder).cast_mut(), Release);
    BLANK_SEAT.get_or_init(|| Seat {
        is_busy: AtomicBool::new(false),
        destructor_rounds: AtomicU8::new(0),
        spare: AtomicPtr::default(),
        thread: UnsafeCell::new(Thread {
            writer: ThreadWriter::new(recorder),
            windows: OpenWindows::default(),
        }),
    });
    let mut key = 0;
    // SAFETY: the destructor does not unwind, and this library is never unloaded.
    if unsafe { libc::pthread_key_create(&mut key, Some(thread_ends)) } == 0 {
        let _ = EXIT_KEY.set(key);
    }
}

pub fn recorder() -> &'static Recorder {
    // SAFETY: only static references are stored.
    unsafe { RECORDER.load(Acquire).as_ref() }.expect("the recorder is installed with the host")
}

/// Runs `action` on this thread's state. `None` if memory has run out.
#[inline(always)]
pub fn with_thread<R>(action: impl FnOnce(&mut Thread) -> R) -> Option<R> {
    let seat = match own_seat() {
        Some(seat) if !seat.value.is_busy.load(Relaxed) && !fork::is_unnoticed() => seat,
        _ => find_seat()?,
    };
    // SAFETY: it is this thread's, and not busy.
    Some(unsafe { seat.value.occupy(action) })
}

#[cold]
#[inline(never)]
fn find_seat() -> Option<SeatRef> {
    fork::catch_up();
    if let Some(spare) = chain(own_seat()).find(|seat| !seat.value.is_busy.load(Relaxed)) {
        return Some(spare);
    }
    let seat = take_seat()?;
    match chain(own_seat()).last() {
        Some(last) => last.value.spare.store(ptr::from_ref(seat).cast_mut(), Relaxed),
        None => {
            set_own_seat(Some(seat));
            ask_for_destructor();
        }
    }
    Some(seat)
}

/// A seat is too large to be built on a fiber's stack, so a new one is a copy of a blank.
fn take_seat() -> Option<SeatRef> {
    let blank = BLANK_SEAT.get()?;
    // SAFETY: a blank seat owns nothing and is never used, so its bytes make another, which is ours alone.
    unsafe {
        SEATS.take_in_place(|seat| {
            seat.copy_from_nonoverlapping(blank, 1);
            (*seat).thread.get_mut().writer.switch_to(recorder(), false);
        })
    }
}

/// Makes rings for this thread and for some that have none yet, before a seccomp filter forbids opening files.
pub fn reserve_buffers() {
    with_thread(|thread| thread.writer.reserve(usize::MAX));
    for seat in [(); RESERVED_SEATS].map(|()| take_seat()).into_iter().flatten() {
        // SAFETY: no thread has it until it is given back.
        unsafe { seat.value.occupy(|thread| thread.writer.reserve(2)) };
        SEATS.give_back(seat);
    }
}

/// Leaves this thread's open spans unfinished, so that closing them reads no clock.
pub fn abandon_open_spans() {
    with_thread(|thread| thread.writer.switch_to(recorder(), false));
}

fn ask_for_destructor() {
    // SAFETY: the key is ours, and its value is never read. Made early, it needs no allocation.
    EXIT_KEY.get().map(|&key| unsafe { libc::pthread_setspecific(key, ptr::dangling()) });
}

extern "C" fn thread_ends(_: *mut c_void) {
    fork::catch_up();
    let Some(first) = own_seat() else { return };
    // Other destructors may still close spans. There are four rounds: wait out two, and leave one to spare.
    if first.value.destructor_rounds.fetch_add(1, Relaxed) < 2 {
        return ask_for_destructor();
    }
    set_own_seat(None);
    for seat in chain(Some(first)) {
        // A seat that is still busy was left by a jump out of a signal handler.
        // SAFETY: it is this thread's, and nothing will return to an event that was interrupted on it.
        unsafe {
            seat.value.occupy(|thread| {
                thread.writer.end_thread();
                thread.windows.close_all();
            });
        }
    }
    vacate(first);
}

fn vacate(seat: SeatRef) {
    seat.value.destructor_rounds.store(0, Relaxed);
    // SAFETY: a spare is null or an entry of the pool.
    let spare = unsafe { seat.value.spare.swap(ptr::null_mut(), Relaxed).as_ref() };
    SEATS.give_back(seat);
    spare.into_iter().for_each(vacate);
}

/// In the launcher, between jobs: closes all streams, and sends later events to `recorder`.
pub fn redirect(recorder: &'static Recorder) {
    RECORDER.store(ptr::from_ref(recorder).cast_mut(), Release);
    for seat in SEATS.entries().filter(|seat| !seat.value.is_busy.load(Acquire)) {
        // SAFETY: plugins join the threads that emit before their job or their shutdown returns.
        unsafe { seat.value.occupy(|thread| thread.writer.switch_to(recorder, true)) };
    }
}

/// In the child of a fork: lets go of the parent's rings, and of the threads that are gone.
pub fn restart_in_child(recorder: &'static Recorder) {
    RECORDER.store(ptr::from_ref(recorder).cast_mut(), Release);
    // After a fork from a signal handler, the interrupted event leaves its seat free, but in the parent's ring.
    if chain(own_seat()).any(|seat| seat.value.is_busy.load(Relaxed)) {
        set_own_seat(None);
    }
    let is_own = |seat: SeatRef| chain(own_seat()).any(|own| ptr::eq(own, seat));
    // A busy seat is in the middle of something. It keeps its ring mapped, and is never used again.
    for seat in SEATS.entries().filter(|seat| !seat.value.is_busy.load(Relaxed)) {
        // SAFETY: the child has no other thread.
        unsafe {
            seat.value.occupy(|thread| {
                thread.writer.switch_to(recorder, false);
                if !is_own(seat) {
                    thread.writer.forget_thread();
                    thread.windows.close_all();
                }
            });
        }
        if !is_own(seat) {
            seat.value.spare.store(ptr::null_mut(), Relaxed);
            vacate(seat);
        }
    }
}
