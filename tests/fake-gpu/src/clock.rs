//! The system clock and the GPUs' counters.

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
