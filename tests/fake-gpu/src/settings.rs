//! The emulator's environment variables.

use std::num::NonZeroU64;
use std::sync::LazyLock;

pub const MAX_GPUS: u32 = 8;
pub const NEVER: u64 = u64::MAX;

/// How a kernel's timestamps relate to those of the kernel that it queued behind. Its length never changes.
#[derive(Clone, Copy)]
pub enum Overlap {
    /// It starts some time after the other ended.
    None,
    /// It starts at the very tick at which the other ended.
    Tie,
    /// It starts 50 ns before the other ended.
    Partial,
    /// Every second kernel starts together with the other.
    Whole,
}

pub struct Settings {
    /// `FAKE_GPU_COUNT`: 1 to 8, default 2. GPU `i` has the PCI address `0000:0{i+1}:00.0`.
    pub gpus: u32,
    /// `FAKE_GPU_GFX`: `gfx942` (default) or `gfx90a`.
    pub gfx942: bool,
    /// `FAKE_GPU_XCC`: the chiplets of each GPU, 1 (default) to 8.
    pub chiplets: u64,
    /// `FAKE_GPU_KERNEL_NS`: how long a kernel takes, default 2000.
    pub kernel_ns: u64,
    /// `FAKE_GPU_GROUP_NS`: added to that for each workgroup, default 0.
    pub group_ns: u64,
    /// `FAKE_GPU_KERNELS=alpha=5000,beta=never`: lengths of the kernels whose symbols contain these words.
    pub kernels: Vec<(String, u64)>,
    /// `FAKE_GPU_OVERLAP`: `none` (default), `tie`, `partial` or `whole`.
    pub overlap: Overlap,
    /// `FAKE_GPU_CLOCK_OFFSET_NS`: added to the times of all device work. It may be negative.
    pub clock_offset_ns: i64,
    /// `FAKE_GPU_CLOCK_DRIFT_PPM`: how much faster the clock of device work runs. It may be negative.
    pub clock_drift_ppm: i64,
    /// `FAKE_GPU_ZERO_TIMES=N`: every Nth of the program's kernels has zero for its start and end.
    pub zero_times: Option<NonZeroU64>,
    /// `FAKE_GPU_DISPATCHES=PREFIX`: log each dispatch in `PREFIX.<pid>`.
    pub dispatch_log: Option<String>,
    /// `FAKE_GPU_LOG=1`: print each ioctl and kernel.
    pub log: bool,
}

/// Read on first use, since another library's constructor may start HSA before ours would run.
pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings {
    gpus: setting("FAKE_GPU_COUNT", 2, |text| text.parse().ok().filter(|n| (1..=MAX_GPUS).contains(n))),
    gfx942: setting("FAKE_GPU_GFX", true, |text| choose(text, &[("gfx942", true), ("gfx90a", false)])),
    chiplets: setting("FAKE_GPU_XCC", 1, |text| text.parse().ok().filter(|n| (1..=8).contains(n))),
    kernel_ns: setting("FAKE_GPU_KERNEL_NS", 2000, length),
    group_ns: setting("FAKE_GPU_GROUP_NS", 0, length),
    kernels: setting("FAKE_GPU_KERNELS", Vec::new(), |text| text.split(',').map(planted_length).collect()),
    overlap: setting("FAKE_GPU_OVERLAP", Overlap::None, |text| {
        use Overlap::*;
        choose(text, &[("none", None), ("tie", Tie), ("partial", Partial), ("whole", Whole)])
    }),
    clock_offset_ns: setting("FAKE_GPU_CLOCK_OFFSET_NS", 0, |text| text.parse().ok()),
    clock_drift_ppm: setting("FAKE_GPU_CLOCK_DRIFT_PPM", 0, |text| text.parse().ok()),
    zero_times: setting("FAKE_GPU_ZERO_TIMES", None, |text| text.parse().ok().map(NonZeroU64::new)),
    dispatch_log: std::env::var("FAKE_GPU_DISPATCHES").ok(),
    log: setting("FAKE_GPU_LOG", false, |text| choose(text, &[("0", false), ("1", true)])),
});

fn setting<T>(name: &str, default: T, parse: impl Fn(&str) -> Option<T>) -> T {
    let Ok(text) = std::env::var(name) else { return default };
    parse(&text).unwrap_or_else(|| panic!("fake-gpu: {name}={text} is not a valid setting"))
}

fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Option<T> {
    choices.iter().find(|(name, _)| *name == text).map(|&(_, value)| value)
}

fn length(text: &str) -> Option<u64> {
    if text == "never" { Some(NEVER) } else { text.parse().ok() }
}

fn planted_length(text: &str) -> Option<(String, u64)> {
    let (word, ns) = text.split_once('=')?;
    Some((word.to_owned(), length(ns)?))
}
