//! The options of `plugin.toml`.

use serde::Deserialize;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Replaced by one of the others before the program starts.
    Auto,
    Perf,
    Timer,
    Off,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Options {
    pub frequency: u64,
    pub mode: Mode,
    /// No setting: the launcher tells the timers its [`boot_offset`](crate::procfs::boot_offset).
    #[serde(default)]
    pub launcher_boot_offset: i64,
    stack_size: usize,
    pub debug_dirs: Vec<PathBuf>,
    /// In nanoseconds.
    pub interval: u64,
    pub sysfs: PathBuf,
}

impl Options {
    /// The nanoseconds of CPU time between two samples of a thread.
    pub fn period(&self) -> u64 {
        1_000_000_000 / self.frequency.max(1)
    }

    pub fn stack_size(&self) -> usize {
        self.stack_size.next_multiple_of(crate::shadow::BLOCK)
    }
}
