//! Takes kernels, copies and barriers from where every runtime submits them: HSA's queues and DMA engines.
//!
//! There are two layers of hooks. The lower one goes into HSA's table before any other tool's, where that can be
//! done, and follows signals, copies and intercept queues. The upper one, the [`gate`], goes in last.

mod borrowed;
mod collector;
mod copies;
mod examiner;
mod gate;
mod hooks;
mod in_flight;
mod intercept;
mod packet;
mod queue;
mod registry;
mod ring;
mod timing;

use crate::options::Options;
use crate::runtime::{self, hsa};
use crate::sync::{is_forked, lock, try_lock, wait_until};
use crate::work::kernels::Kernels;
use crate::work::operations::OPERATIONS;
use collector::Collector;
use queue::Queue;
use rocprof_rs_plugin_api::{Result, Severity, note, now};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// How often finished work is collected, and so the most that a killed process lacks the times of.
const PERIOD: Duration = Duration::from_millis(10);
/// The period while much work finishes, which keeps the signals few enough to stay in the cache.
const BUSY_PERIOD: Duration = Duration::from_millis(2);
const MUCH_WORK: usize = 256;
/// The period while packets wait for room in an intercept queue.
const BACKLOG_PERIOD: Duration = Duration::from_micros(200);

static HAS_LOWER_HOOKS: AtomicBool = AtomicBool::new(false);
static HAS_GATE: AtomicBool = AtomicBool::new(false);
/// Whether the end of a wait is to be compared with the GPU's clock. Once in a period is enough.
static WANTS_WAIT: AtomicBool = AtomicBool::new(true);

/// Whether packets are being examined, so that a call without any has truly submitted none.
pub fn has_gate() -> bool {
    HAS_GATE.load(Relaxed)
}

fn is_active() -> bool {
    HAS_LOWER_HOOKS.load(Relaxed) && !is_forked()
}

/// With the device domains off, it leaves HSA alone.
pub fn install_lower_hooks() {
    if (OPERATIONS.wants_packets() || OPERATIONS.wants_hsa_copies()) && !HAS_LOWER_HOOKS.swap(true, Relaxed) {
        borrowed::hook();
        copies::hook();
        intercept::hook();
    }
}

/// While HSA starts, before there is any queue: a gate cannot be put on one that is in use.
pub fn install(options: &Options) -> Result<()> {
    install_lower_hooks();
    if !is_active() {
        return Ok(());
    }
    copies::switch_timing_on(runtime::snapshot()?);
    if !OPERATIONS.wants_packets() {
        return Ok(());
    }
    if std::env::var_os("DEBUG_CLR_DIRECT_DOORBELL").is_some_and(|value| value != "0") {
        let text = "No kernel is recorded, since DEBUG_CLR_DIRECT_DOORBELL makes HIP ring the GPU without HSA. Unset it.";
        note(Severity::Warning, text);
        return Ok(());
    }
    registry::start_adopting(Kernels::new(options.kernel_filter()?));
    hooks::install();
    HAS_GATE.store(true, Relaxed);
    Ok(())
}

/// The queues whose handles can be used unprompted.
fn queues() -> Vec<&'static Queue> {
    let queues = registry::all();
    if has_gate() && hooks::have_been_removed() {
        queues.iter().for_each(|queue| queue.disown());
    }
    queues
}

/// The timer's work. Returns when it is next due.
pub fn tend() -> Duration {
    static LAST_CHECK_FOR_STALLS: AtomicU64 = AtomicU64::new(0);
    if !is_active() {
        return 10 * PERIOD;
    }
    let time = now();
    let checks_for_stalls = time - LAST_CHECK_FOR_STALLS.load(Relaxed) >= PERIOD.as_nanos() as u64;
    if checks_for_stalls {
        LAST_CHECK_FOR_STALLS.store(time, Relaxed);
        WANTS_WAIT.store(true, Relaxed);
    }
    let backlogs = queues().iter().filter(|queue| queue.tend(checks_for_stalls)).count();
    match collector::if_free(Collector::collect_all) {
        _ if backlogs > 0 => BACKLOG_PERIOD,
        Some(MUCH_WORK..) => BUSY_PERIOD,
        _ => PERIOD,
    }
}

/// A thread has just waited for the GPU, so what has finished did so only a moment ago. That bounds the GPU's clock.
#[inline]
pub fn wait_has_ended() {
    if WANTS_WAIT.load(Relaxed) && is_active() {
        let has_noted =
            |queue: &&&Queue| try_lock(&queue.in_flight).is_some_and(|mut work| work.note_if_finished());
        WANTS_WAIT.store(registry::all().iter().filter(has_noted).count() == 0, Relaxed);
    }
}

/// Collects the work that has been submitted so far, as it finishes. Returns false if some has not within `limit`.
pub fn drain(limit: Duration) -> bool {
    if !is_active() {
        return true;
    }
    let (start, queues) = (now(), queues());
    for queue in &queues {
        lock(&queue.in_flight).mark(start);
        queue.tend(false);
    }
    let is_drained = |collector: &mut Collector| {
        collector.collect_all();
        !borrowed::has_work_from_before(start)
            && !queues.iter().any(|queue| lock(&queue.in_flight).has_work_from_before(start))
    };
    wait_until(limit, || collector::in_turn(is_drained).unwrap_or(true))
}

/// HSA may be about to shut down. ROCr 7.2 refuses all calls by the time that it unloads its tools, so this is the
/// last moment to read times, and to destroy signals that it would report as leaks.
pub fn settle() {
    drain(Duration::ZERO);
    let Some(hsa) = hsa().filter(|_| is_active()) else { return };
    for queue in registry::all_with_unused() {
        let spare = lock(&queue.in_flight).take_spare_signals();
        // SAFETY: they are ours, and no packet has them.
        spare.into_iter().for_each(|signal| _ = unsafe { (hsa.signal_destroy)(signal) });
    }
}

/// HSA is shutting down. It resets its table, and the program may start it again.
pub fn uninstall() {
    if !is_active() {
        return;
    }
    settle();
    let queues = registry::stop_adopting();
    queues.iter().for_each(|queue| queue.close());
    collector::in_turn(|collector| {
        collector.collect_all();
        borrowed::forget_all();
        for queue in &queues {
            let mut in_flight = lock(&queue.in_flight);
            in_flight.abandon();
            // The next start of HSA must not find signals of this one.
            in_flight.take_spare_signals();
        }
    });
    HAS_GATE.store(false, Relaxed);
    HAS_LOWER_HOOKS.store(false, Relaxed);
}
