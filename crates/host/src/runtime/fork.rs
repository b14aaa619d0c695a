//! Surviving `fork`: no lock of the host is held across one, and the child records as a process of its own.
//!
//! A child can emit before our handler has run: from a library's earlier handler, or after `_Fork` or `clone`,
//! which run none. It would write over its parent's events, so it finds out by a page that the kernel wipes.

use super::signals::Blocked;
use super::tables::shielded;
use super::{Host, emit, lifecycle, program, switch};
use rocprof_rs_capture::seccomp::{FILE_CALLS, allows};
use rustix::mm::{Advice, madvise};
use std::cell::{Cell, LazyCell};
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

/// Only a fork from a signal handler that has interrupted the host waits this long.
const PATIENCE: Duration = Duration::from_secs(1);

static FORKS: RwLock<()> = RwLock::new(());

#[repr(align(4096))]
struct OwnPage(AtomicU32);

/// The process whose recorder the host has; 0 in a child that has none yet.
static OWNER: OwnPage = OwnPage(AtomicU32::new(0));

// Without destructors, these work while the thread is ending.
thread_local! {
    static HELD: Cell<Option<ManuallyDrop<RwLockWriteGuard<'static, ()>>>> = const { Cell::new(None) };
    /// A handler that emitted in a new child would restart the host while `malloc` is still locked.
    static BLOCKED: Cell<Option<ManuallyDrop<Blocked>>> = const { Cell::new(None) };
}

/// Keeps other threads from forking. Hold it around every lock of the host, and never around plugin code.
pub fn hold_off() -> Option<RwLockReadGuard<'static, ()>> {
    catch_up();
    // Other fork handlers run while this thread has the lock.
    let held = HELD.take();
    let is_forking = held.is_some();
    HELD.set(held);
    (!is_forking).then(|| FORKS.read().unwrap_or_else(PoisonError::into_inner))
}

/// `None` where a seccomp filter forbids asking.
pub fn pid() -> Option<u32> {
    allows(&[libc::SYS_getpid]).then(std::process::id)
}

pub fn own_this_process() {
    OWNER.0.store(pid().unwrap_or(u32::MAX), Relaxed);
}

pub fn install() {
    // SAFETY: the page holds nothing else, and zero is a valid value. A kernel that refuses leaves the handlers,
    // which do not unwind; this library is never unloaded.
    unsafe {
        let _ = madvise(OWNER.0.as_ptr().cast(), size_of::<OwnPage>(), Advice::LinuxWipeOnFork);
        libc::pthread_atfork(Some(prepare), Some(release), Some(in_child));
    }
}

/// Whether this is a child that still has its parent's recorder.
#[inline(always)]
pub fn is_unnoticed() -> bool {
    OWNER.0.load(Relaxed) == 0
}

/// Whether this is the process that the host records, and not a child that it has yet to notice.
pub fn is_own_process() -> bool {
    pid().map_or(!is_unnoticed(), |pid| OWNER.0.load(Relaxed) == pid)
}

/// Whether this is the child of a `vfork`, whose memory is its parent's.
pub fn is_vfork_child() -> bool {
    !is_unnoticed() && !is_own_process()
}

/// Not in the child of a `vfork`, whose mappings would stay with its parent.
pub fn may_map_memory() -> bool {
    allows(&[libc::SYS_mmap, libc::SYS_munmap]) && !is_vfork_child()
}

/// Call it before anything that writes to the capture.
pub fn catch_up() {
    if is_unnoticed() {
        let _blocked = Blocked::all();
        restart();
    }
}

extern "C" fn prepare() {
    shielded(|| {
        BLOCKED.set(Some(ManuallyDrop::new(Blocked::all())));
        let began = LazyCell::new(Instant::now);
        // Trying, unlike waiting, does not hold up a thread that takes a second `hold_off`.
        loop {
            match FORKS.try_write() {
                Ok(guard) => return HELD.set(Some(ManuallyDrop::new(guard))),
                Err(_) if began.elapsed() >= PATIENCE => return,
                Err(_) if allows(&[libc::SYS_sched_yield]) => std::thread::yield_now(),
                Err(_) => {}
            }
        }
    });
}

fn unlock() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

extern "C" fn release() {
    unlock();
    drop(BLOCKED.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    if !is_own_process() {
        restart();
    }
    release();
}

fn restart() {
    own_this_process();
    unlock();
    shielded(|| {
        let parent = emit::recorder();
        parent.abandon();
        // Without files the child can only count its events as dropped, for which any recorder will do.
        let has_files = allows(&FILE_CALLS);
        emit::restart_in_child(if has_files {
            parent.for_child(program::identity_after_fork())
        } else {
            parent
        });
        lifecycle::FLUSH_GUARDS.forget_other_threads();
        switch::restart_in_child();
        Host::get().components().forked();
    });
}
