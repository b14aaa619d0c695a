//! Work that completes a signal of the program's. The signal is only read, never replaced or delayed.
//!
//! A signal holds the times of its last use, and runtimes use one again at once. So it is *settled*, which is
//! to say read, before anything stores to it, destroys it or puts it in another packet.

use super::timing;
use crate::runtime::{Next, SUCCESS, Signal, Status, hsa};
use crate::sync::{is_forked, lock, slot_of};
use crate::work::clock::Observed;
use crate::work::operations::Untimed;
use crate::work::{Piece, Times};
use arrayvec::ArrayVec;
use foldhash::HashMap;
use rocprof_rs_plugin_api::{guard, now};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{LazyLock, Mutex};

/// A copy may be shown in two domains.
pub type Pieces = ArrayVec<Piece, 2>;

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Queue,
    Dma,
}

/// What can be done with a signal that new work is about to complete.
#[derive(PartialEq)]
pub enum Usability {
    Borrowable,
    /// It counts other work too, or may be freed without our knowing.
    Unusable,
    /// It is ours: a producer has left it in the slot from the last lap.
    Ours,
}

struct Loan {
    pieces: Pieces,
    engine: Engine,
    /// What the signal held when the work was submitted.
    value: i64,
    end_ticks: u64,
    submitted: u64,
}

pub struct Settled {
    pub pieces: Pieces,
    pub times: Result<Times, Untimed>,
    pub observed: Observed,
}

#[derive(Default)]
struct Signals {
    /// Those that HSA has made and not destroyed, and whether each is ours.
    alive: HashMap<Signal, bool>,
    /// All of these are alive.
    loans: HashMap<Signal, Loan>,
    /// For the collector, so that no event is emitted inside a store to a signal.
    settled: Vec<Settled>,
}

static SIGNALS: LazyLock<Mutex<Signals>> = LazyLock::new(Mutex::default);

/// The number of loans among the signals that share a place with this one. It spares most stores the lock.
fn loans_near(signal: Signal) -> &'static AtomicU32 {
    static COUNTS: [AtomicU32; 2048] = [const { AtomicU32::new(0) }; 2048];
    &COUNTS[slot_of::<2048>(signal.0)]
}

impl Loan {
    /// A program may arm a signal again without a store, but the times then show that the work has ended.
    fn has_ended(&self, signal: Signal) -> bool {
        // SAFETY: a signal on loan is alive.
        unsafe {
            signal.value() < self.value
                || (self.engine == Engine::Queue && signal.ticks()[1] != self.end_ticks)
        }
    }

    fn settle(self, signal: Signal) -> Settled {
        let times = match (hsa().filter(|_| self.has_ended(signal)), self.engine, self.pieces.first()) {
            // SAFETY: a signal on loan is alive.
            (Some(hsa), Engine::Queue, Some(piece)) => unsafe {
                timing::of_packet(hsa, piece.site.gpu, signal, self.end_ticks)
            },
            // SAFETY: as above.
            (Some(hsa), Engine::Dma, _) => unsafe { timing::of_copy(hsa, signal) },
            _ => Err(Untimed::UnusableSignal),
        };
        Settled {
            pieces: self.pieces,
            times,
            observed: Observed { submitted: self.submitted, seen_finished: now() },
        }
    }
}

impl Signals {
    /// Ends the signal's loan, even if its work has not ended. Returns whether no such work is left.
    fn settle(&mut self, signal: Signal) -> bool {
        let Some(loan) = self.loans.remove(&signal) else { return true };
        let has_ended = loan.has_ended(signal);
        self.settled.push(loan.settle(signal));
        // Only now may a store pass without the lock.
        loans_near(signal).fetch_sub(1, Release);
        has_ended
    }

    fn settle_ended(&mut self) {
        let ended = self.loans.iter().filter(|&(&signal, loan)| loan.has_ended(signal));
        for signal in ended.map(|(&signal, _)| signal).collect::<Vec<_>>() {
            self.settle(signal);
        }
    }
}

/// For a signal that new work will complete. A value above `most` means that it counts other work too.
pub fn prepare(signal: Signal, most: i64) -> Usability {
    let mut signals = lock(&SIGNALS);
    let is_free = signals.settle(signal);
    match signals.alive.get(&signal) {
        Some(true) => Usability::Ours,
        // SAFETY: it is alive.
        Some(false) if is_free && unsafe { signal.value() } <= most => Usability::Borrowable,
        _ => Usability::Unusable,
    }
}

/// After [`prepare`] has found it borrowable, and before the work can start.
pub fn borrow(signal: Signal, pieces: Pieces, engine: Engine, submitted: u64) {
    // SAFETY: the program is submitting it.
    let (value, [_, end_ticks]) = unsafe { (signal.value(), signal.ticks()) };
    let mut signals = lock(&SIGNALS);
    signals.settle(signal);
    signals.loans.insert(signal, Loan { pieces, engine, value, end_ticks, submitted });
    loans_near(signal).fetch_add(1, Release);
}

/// For work that the runtime has refused.
pub fn cancel(signal: Signal) -> Pieces {
    let Some(loan) = lock(&SIGNALS).loans.remove(&signal) else { return Pieces::new() };
    loans_near(signal).fetch_sub(1, Release);
    loan.pieces
}

pub fn mark_as_ours(signal: Signal) {
    lock(&SIGNALS).alive.insert(signal, true);
}

pub fn take_finished() -> Vec<Settled> {
    let mut signals = lock(&SIGNALS);
    signals.settle_ended();
    std::mem::take(&mut signals.settled)
}

pub fn has_work_from_before(time: u64) -> bool {
    let signals = lock(&SIGNALS);
    !signals.settled.is_empty() || signals.loans.values().any(|loan| loan.submitted < time)
}

/// HSA is shutting down, and frees all signals.
pub fn forget_all() {
    let forgotten = std::mem::take(&mut *lock(&SIGNALS));
    forgotten.loans.keys().for_each(|&signal| _ = loans_near(signal).fetch_sub(1, Release));
}

type Store = unsafe extern "C" fn(Signal, i64);

static NEXT_STORE: [Next<Store>; 4] = [const { Next::new() }; 4];
static NEXT_CREATE: Next<unsafe extern "C" fn(i64, u32, u64, *mut Signal) -> Status> = Next::new();
static NEXT_AMD_CREATE: Next<unsafe extern "C" fn(i64, u32, u64, u64, *mut Signal) -> Status> = Next::new();
static NEXT_ATTACH: Next<unsafe extern "C" fn(u64, *mut Signal) -> Status> = Next::new();
static NEXT_DESTROY: Next<unsafe extern "C" fn(Signal) -> Status> = Next::new();

pub fn hook() {
    let stores: [Store; 4] = [store::<0>, store::<1>, store::<2>, store::<3>];
    // SAFETY: each hook has the type of its function.
    unsafe {
        for ((next, name), hook) in NEXT_STORE.iter().zip(Signal::STORES).zip(stores) {
            next.hook(name, hook);
        }
        NEXT_DESTROY.hook("hsa_signal_destroy", destroy);
        NEXT_CREATE.hook("hsa_signal_create", create);
        NEXT_AMD_CREATE.hook("hsa_amd_signal_create", amd_create);
        NEXT_ATTACH.hook("hsa_amd_ipc_signal_attach", attach);
    }
}

fn with_signals(action: impl FnOnce(&mut Signals)) {
    if !is_forked() {
        guard(|| action(&mut lock(&SIGNALS)));
    }
}

unsafe extern "C" fn store<const WHICH: usize>(signal: Signal, value: i64) {
    if loans_near(signal).load(Acquire) != 0 {
        with_signals(|signals| {
            if signals.loans.get(&signal).is_some_and(|loan| loan.has_ended(signal)) {
                signals.settle(signal);
            }
        });
    }
    // SAFETY: the call is passed on unchanged.
    unsafe { NEXT_STORE[WHICH].get()(signal, value) }
}

unsafe extern "C" fn destroy(signal: Signal) -> Status {
    with_signals(|signals| {
        signals.settle(signal);
        signals.alive.remove(&signal);
    });
    // SAFETY: the call is passed on unchanged.
    unsafe { NEXT_DESTROY.get()(signal) }
}

/// # Safety
/// If `status` is success, `signal` must point to the signal that was made.
unsafe fn created(status: Status, signal: *const Signal) -> Status {
    if status == SUCCESS {
        // SAFETY: the caller's promise.
        with_signals(|signals| _ = signals.alive.insert(unsafe { *signal }, false));
    }
    status
}

unsafe extern "C" fn create(value: i64, count: u32, consumers: u64, signal: *mut Signal) -> Status {
    // SAFETY: the call is passed on unchanged.
    unsafe { created(NEXT_CREATE.get()(value, count, consumers, signal), signal) }
}

unsafe extern "C" fn amd_create(
    value: i64,
    count: u32,
    consumers: u64,
    flags: u64,
    signal: *mut Signal,
) -> Status {
    // SAFETY: the call is passed on unchanged.
    unsafe { created(NEXT_AMD_CREATE.get()(value, count, consumers, flags, signal), signal) }
}

unsafe extern "C" fn attach(shared: u64, signal: *mut Signal) -> Status {
    // SAFETY: the call is passed on unchanged.
    unsafe { created(NEXT_ATTACH.get()(shared, signal), signal) }
}
