//! The system clock and the GPUs' counters.

use crate::settings::SETTINGS;
use std::sync::OnceLock;

pub const NS_PER_TICK: u64 = 10;

pub fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place to write to.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The HSA system clock, rounded down to a whole tick so that conversions to and from ticks are exact.
pub fn now() -> u64 {
    read(libc::CLOCK_BOOTTIME) / NS_PER_TICK * NS_PER_TICK
}

/// Each GPU has its own epoch, so that an untranslated tick stands out.
pub fn ticks(gpu: u32, ns: u64) -> u64 {
    ns / NS_PER_TICK + (u64::from(gpu + 1) << 40)
}

/// The ticks that device work is stamped with. Only these are skewed, and not the readings by which the runtime
/// aligns the clocks, so that the error reaches whoever reads the work's times.
pub fn work_ticks(gpu: u32, ns: u64) -> u64 {
    static FIRST_WORK: OnceLock<u64> = OnceLock::new();
    let elapsed = ns.wrapping_sub(*FIRST_WORK.get_or_init(|| ns)) as i64;
    let drift = (i128::from(elapsed) * i128::from(SETTINGS.clock_drift_ppm) / 1_000_000) as i64;
    ticks(gpu, ns).wrapping_add_signed((SETTINGS.clock_offset_ns + drift) / NS_PER_TICK as i64)
}
