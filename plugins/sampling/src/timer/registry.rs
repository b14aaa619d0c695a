//! The timers of this process, and the CPU time of their threads. It neither allocates nor locks.

use super::Settings;
use libc::c_int;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// Each is 0, or a thread's id and that of its timer. Only the pages of those in use are ever touched.
static SLOTS: [AtomicU64; 1 << 16] = [const { AtomicU64::new(0) }; 1 << 16];
static SLOTS_USED: AtomicUsize = AtomicUsize::new(0);
/// The CPU time of the threads whose timers are gone.
static RETIRED_NANOSECONDS: AtomicU64 = AtomicU64::new(0);

/// A timer on a thread's CPU clock.
#[derive(Clone, Copy)]
pub struct Timer {
    tid: u32,
    id: c_int,
    slot: usize,
}

/// How the kernel numbers the clock of one thread's CPU time.
fn clock_of(tid: u32) -> c_int {
    !(tid as c_int) << 3 | 6
}

fn read(clock: c_int) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes `time`.
    unsafe { libc::syscall(libc::SYS_clock_gettime, clock, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

impl Timer {
    /// A timer that does not run yet, whose signals go to the thread with `value`.
    pub fn create(tid: u32, value: *mut libc::c_void) -> io::Result<Self> {
        let mut id: c_int = 0;
        // SAFETY: zeros are a valid `sigevent`, and the call writes one timer id.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_notify_thread_id = tid as c_int;
            event.sigev_signo = super::signal::SIGNAL;
            event.sigev_value.sival_ptr = value;
            if libc::syscall(libc::SYS_timer_create, clock_of(tid), &raw const event, &raw mut id) != 0 {
                return Err(io::Error::last_os_error());
            }
        }
        let entry = u64::from(tid) << 32 | id as u64;
        let claim = |slot: &AtomicU64| {
            slot.load(SeqCst) == 0 && slot.compare_exchange(0, entry, SeqCst, SeqCst).is_ok()
        };
        let Some(slot) = SLOTS.iter().position(claim) else {
            // SAFETY: the timer is ours.
            unsafe { libc::syscall(libc::SYS_timer_delete, id) };
            return Err(io::Error::from_raw_os_error(libc::EAGAIN));
        };
        SLOTS_USED.fetch_max(slot + 1, SeqCst);
        Ok(Self { tid, id, slot })
    }

    pub fn run(self, settings: &Settings) {
        let period = settings.period as i64;
        let period = libc::timespec { tv_sec: period / 1_000_000_000, tv_nsec: period % 1_000_000_000 };
        let schedule = libc::itimerspec { it_interval: period, it_value: period };
        // SAFETY: the schedule is valid, and the old one is not asked for.
        unsafe { libc::syscall(libc::SYS_timer_settime, self.id, 0, &raw const schedule, 0usize) };
    }

    /// Once it has returned on the timer's thread, a signal of the timer has been handled or dropped.
    pub fn delete(self) {
        let entry = u64::from(self.tid) << 32 | self.id as u64;
        if SLOTS[self.slot].compare_exchange(entry, 0, SeqCst, SeqCst).is_ok() {
            // SAFETY: the timer is ours.
            unsafe { libc::syscall(libc::SYS_timer_delete, self.id) };
            RETIRED_NANOSECONDS.fetch_add(read(clock_of(self.tid)), SeqCst);
        }
    }
}

pub fn all() -> impl Iterator<Item = Timer> {
    let entries = SLOTS[..SLOTS_USED.load(SeqCst)].iter().map(|slot| slot.load(SeqCst)).enumerate();
    entries.filter(|(_, entry)| *entry != 0).map(|(slot, entry)| Timer {
        tid: (entry >> 32) as u32,
        id: entry as c_int,
        slot,
    })
}

/// Forgets the timers of other processes, since the child of a `fork` inherits none.
pub fn forget_inherited(is_inherited: impl Fn(u32) -> bool) {
    all().filter(|timer| is_inherited(timer.tid)).for_each(|timer| SLOTS[timer.slot].store(0, SeqCst));
}

pub fn is_own_thread(tid: u32) -> bool {
    read(clock_of(tid)) != 0
}

/// The process's CPU time, and how much of it no timer has followed. Only differences mean anything.
pub fn cpu_time() -> [i64; 2] {
    // In this order, a thread that runs or ends meanwhile never counts as unfollowed.
    let whole = read(libc::CLOCK_PROCESS_CPUTIME_ID);
    let followed =
        all().map(|timer| read(clock_of(timer.tid))).sum::<u64>() + RETIRED_NANOSECONDS.load(SeqCst);
    [whole as i64, whole as i64 - followed as i64]
}
