//! The names of generated code, which Python, Node.js, Java and others write to `/tmp/perf-PID.map`.

use super::frames::text;
use crate::binary;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Seek};
use std::os::unix::fs::MetadataExt;

/// The launcher hears of a process a little late, and file times are coarse.
const SLACK_SECONDS: u64 = 5;
/// Reused pids could make the chain of parents a circle.
const MOST_ANCESTORS: usize = 16;

/// By start address, the end and the name of each piece of code.
type Names = BTreeMap<u64, (u64, String)>;

#[derive(Default)]
pub struct PerfMaps {
    /// Each process's parent by `fork`, and when it began.
    processes: HashMap<u32, (Option<u32>, u64)>,
    names: HashMap<u32, Names>,
}

impl PerfMaps {
    pub fn introduce(&mut self, pid: u32, forked_from: Option<u32>, since: u64) {
        self.processes.insert(pid, (forked_from, since));
    }

    /// The child of a `fork` also runs the code that its parent had named.
    pub fn name(&mut self, pid: u32, address: u64) -> Option<&str> {
        let mut lineage =
            std::iter::successors(Some(pid), |pid| self.processes.get(pid)?.0).take(MOST_ANCESTORS);
        let owner = lineage.find(|pid| {
            let since = self.processes.get(pid).map_or(0, |(_, since)| *since);
            find(self.names.entry(*pid).or_insert_with(|| read(*pid, since).unwrap_or_default()), address)
                .is_some()
        })?;
        find(&self.names[&owner], address)
    }
}

fn find(names: &Names, address: u64) -> Option<&str> {
    names
        .range(..=address)
        .next_back()
        .filter(|(_, (end, _))| address < *end)
        .map(|(_, (_, name))| name.as_str())
}

/// A file of another user, or one that an earlier process with this pid left, is not the process's.
fn read(pid: u32, since: u64) -> Option<Names> {
    let file = binary::perf_map(pid)?;
    let metadata = file.metadata().ok()?;
    // SAFETY: the call has no arguments.
    let user = unsafe { libc::geteuid() };
    let is_ours = [0, user].contains(&metadata.uid()) || user == 0;
    let is_recent = metadata.mtime() as u64 >= since.saturating_sub(SLACK_SECONDS);
    (&*file).rewind().ok().filter(|()| is_ours && is_recent)?;
    Some(parse(BufReader::new(&*file)))
}

/// Each line is a start and a size, in hexadecimal, and a name. Later code takes the place of earlier code.
fn parse(lines: impl BufRead) -> Names {
    let entry = |line: Vec<u8>| {
        let line = text(&line);
        let mut columns = line.trim_end().splitn(3, ' ');
        let mut number = || u64::from_str_radix(columns.next()?.trim_start_matches("0x"), 16).ok();
        let (start, size) = (number()?, number().filter(|&size| size > 0)?);
        Some((start, start.checked_add(size)?, columns.next()?.to_owned()))
    };
    let mut names = Names::new();
    for (start, end, name) in lines.split(b'\n').map_while(Result::ok).filter_map(entry) {
        names.extract_if(start..end, |_, _| true).for_each(drop);
        names.insert(start, (end, name));
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_code_replaces_earlier_code_and_bad_lines_are_skipped() {
        let file = b"1000 10 py::old:/a b.py\n1020 10 covered\nnonsense\n0x1018 0x20 new \xff\r\nffffffffffffffff 2 x\n20";
        let names = parse(&file[..]);
        let found = [0xfff, 0x100f, 0x1010, 0x1024, 0x1038].map(|address| find(&names, address));
        assert_eq!(found, [None, Some("py::old:/a b.py"), None, Some("new \\xff"), None]);
    }
}
