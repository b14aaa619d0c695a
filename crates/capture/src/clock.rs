//! Time: cheap ticks for the hot path, and the points that tie them to `CLOCK_BOOTTIME`.

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use std::fs;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

static TICKS_ARE_TSC: AtomicBool = AtomicBool::new(false);

fn nanoseconds(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Nanoseconds of `CLOCK_BOOTTIME`.
#[inline(never)]
pub fn now() -> u64 {
    nanoseconds(ClockId::Boottime)
}

/// The time stamp counter, once [`Machine::this`] has found it trustworthy; otherwise [`now`].
#[inline(always)]
pub fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    if TICKS_ARE_TSC.load(Relaxed) {
        // SAFETY: every x86-64 processor has the instruction.
        return unsafe { std::arch::x86_64::_rdtsc() };
    }
    now()
}

/// One moment on both clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point {
    pub ticks: u64,
    pub nanos: u64,
}

impl Point {
    /// The tightest of three readings, since an interrupt can fall between the two clocks.
    pub fn now() -> Self {
        let readings = [(); 3].map(|()| {
            let (before, nanos, after) = (ticks(), now(), ticks());
            let spread = after.wrapping_sub(before);
            (spread, Self { ticks: before.wrapping_add(spread / 2), nanos })
        });
        readings.into_iter().min_by_key(|reading| reading.0).unwrap_or_default().1
    }
}

/// The machine and clock that a process ran on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub host: String,
    /// Equal wherever both clocks read the same: one boot, one time namespace.
    pub clock_id: u64,
    /// The time of day less `CLOCK_BOOTTIME`, which aligns machines.
    pub wall_offset: i64,
    pub point: Point,
}

impl Machine {
    /// Describes this process's machine, and decides what [`ticks`] reads.
    pub fn this() -> Self {
        // The kernel takes the counter off this list if it drifts, halts or differs between processors.
        let sources =
            fs::read_to_string("/sys/devices/system/clocksource/clocksource0/available_clocksource");
        let has_tsc = sources.is_ok_and(|list| list.split_whitespace().any(|source| source == "tsc"));
        TICKS_ARE_TSC.store(has_tsc, Relaxed);

        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let namespace = fs::read_link("/proc/self/ns/time").unwrap_or_default();
        let checksum = |text: &str| u64::from(crc32fast::hash(text.as_bytes()));
        let clock_id = u64::from(this_boot()) << 32 | checksum(&format!("{has_tsc} {}", namespace.display()));
        let wall_offset = nanoseconds(ClockId::Realtime).wrapping_sub(now()) as i64;
        Self { host, clock_id, wall_offset, point: Point::now() }
    }

    /// Tells machines apart. A container has a name of its own, but shares the boot.
    pub fn boot(&self) -> u32 {
        (self.clock_id >> 32) as u32
    }
}

pub(crate) fn boot_id() -> String {
    let host = |_| rustix::system::uname().nodename().to_string_lossy().into_owned();
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_else(host)
}

pub(crate) fn boot_of(boot_id: &str) -> u32 {
    crc32fast::hash(boot_id.as_bytes())
}

/// The [boot](Machine::boot) of this machine.
pub(crate) fn this_boot() -> u32 {
    static BOOT: AtomicU32 = AtomicU32::new(0);
    if BOOT.load(Relaxed) == 0 {
        BOOT.store(boot_of(&boot_id()), Relaxed);
    }
    BOOT.load(Relaxed)
}
