//! The few files of `/proc` that sampling reads.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A range of executable memory.
#[derive(Clone, Debug, PartialEq)]
pub struct CodeMapping {
    pub addresses: Range<u64>,
    /// Where in the file it begins.
    pub offset: u64,
    pub inode: u64,
    /// As a JIT maps its code. The loader never does.
    pub is_shared: bool,
    pub path: PathBuf,
}

impl CodeMapping {
    pub fn new(addresses: Range<u64>, offset: u64, inode: u64, is_shared: bool, path: &[u8]) -> Self {
        let path = OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into();
        Self { addresses, offset, inode, is_shared, path }
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut columns = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(columns.next()?).ok();
        let (addresses, permissions, offset, _device, inode) = (text()?, text()?, text()?, text()?, text()?);
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = addresses.split_once('-').filter(|_| permissions.contains('x'))?;
        let path = columns.next().unwrap_or_default().trim_ascii_start();
        Some(Self::new(
            hex(start)?..hex(end)?,
            hex(offset)?,
            inode.parse().ok()?,
            permissions.contains('s'),
            path,
        ))
    }
}

/// `process` names a folder of `/proc`. One that has ended has none.
pub fn code_mappings(process: impl std::fmt::Display) -> Vec<CodeMapping> {
    let maps = std::fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
    maps.split(|&byte| byte == b'\n').filter_map(CodeMapping::parse).collect()
}

/// How far this process's `CLOCK_BOOTTIME` is ahead of the kernel's own, in nanoseconds, as in a time namespace.
pub fn boot_offset() -> i64 {
    let offsets = text_of("/proc/self/timens_offsets");
    let line = offsets.lines().find_map(|line| line.strip_prefix("boottime")).unwrap_or_default();
    let numbers = line.split_whitespace().map_while(|number| number.parse::<i64>().ok());
    numbers.zip([1_000_000_000, 1]).map(|(number, unit)| number.saturating_mul(unit)).sum()
}

/// A file's text; nothing if it cannot be read.
pub fn text_of(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

/// The number after `name` in lines like `name: 12 kB` or `name 12`.
pub fn value_in(text: &str, name: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix([':', ' ']))?;
    rest.split_whitespace().next()?.parse().ok()
}

/// The entries of a folder that are named by a number.
pub fn numbered_entries(folder: impl AsRef<Path>) -> impl Iterator<Item = u32> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// A thread of the process that has not ended, and its `status`. Once the main thread has, `/proc/PID` shows no
/// memory and is closed to all but root, while `/proc/TID` still describes the whole process.
pub fn living_thread(pid: u32) -> Option<(u32, String)> {
    let others = std::iter::once_with(|| numbered_entries(format!("/proc/{pid}/task"))).flatten();
    let mut threads =
        std::iter::once(pid).chain(others).map(|tid| (tid, text_of(format!("/proc/{tid}/status"))));
    threads.find(|(_, status)| value_in(status, "VmRSS").is_some())
}

/// Part of `/proc/PID/stat`.
pub struct Stat {
    pub name: String,
    pub parent: u32,
    pub minor_faults: u64,
    pub major_faults: u64,
    /// Those of the children that it has reaped.
    pub childrens_faults: u64,
    /// Tells apart processes that have had the same pid.
    pub started: u64,
}

impl Stat {
    pub fn of(pid: u32) -> Option<Self> {
        let text = text_of(format!("/proc/{pid}/stat"));
        let (name, rest) = text.split_once('(')?.1.rsplit_once(')')?;
        let columns: Vec<_> = rest.split_whitespace().collect();
        // The manual counts from 1, and the name is its second column.
        let column = |number: usize| columns.get(number - 3)?.parse::<u64>().ok();
        Some(Self {
            name: name.into(),
            parent: column(4)? as u32,
            minor_faults: column(10)?,
            major_faults: column(12)?,
            childrens_faults: column(11)?,
            started: column(22)?,
        })
    }
}
