//! The program and its living descendants.

use crate::binary::{self, Binary};
use crate::options::Mode;
use crate::procfs::{self, CodeMapping, Stat};
use crate::record::Record;
use foldhash::{HashMap, HashSet};
use std::ops::Range;

#[derive(Default)]
struct Member {
    started: u64,
    /// The sizes of its program and libraries when its files were last held.
    code_size: (Option<u64>, Option<u64>),
    mappings: Vec<CodeMapping>,
}

/// Not every kernel lists a process's children, so new entries of `/proc` are asked for their parent.
pub struct Family {
    members: HashMap<u32, Member>,
    /// All processes at the last look.
    listed: HashSet<u32>,
    /// The pid that the kernel had given out last, which shows whether another look is needed.
    latest_pid: Option<String>,
}

impl Family {
    /// The program has not executed yet, so no other process descends from it.
    pub fn of(program: u32) -> Self {
        let listed = procfs::numbered_entries("/proc").collect();
        let mut family = Self { members: HashMap::default(), listed, latest_pid: None };
        Stat::of(program).inspect(|stat| family.admit(program, stat));
        family
    }

    fn admit(&mut self, pid: u32, stat: &Stat) {
        self.members.insert(pid, Member { started: stat.started, ..Default::default() });
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.members.keys().copied()
    }

    pub fn update(&mut self) {
        let latest_pid = procfs::text_of("/proc/loadavg").split_whitespace().nth(4).map(String::from);
        // Containers that imitate the file leave the number at zero.
        if latest_pid == self.latest_pid && latest_pid.as_ref().is_some_and(|pid| pid != "0") {
            return;
        }
        self.latest_pid = latest_pid;
        self.members.retain(|&pid, member| Stat::of(pid).is_some_and(|stat| stat.started == member.started));

        let listed: HashSet<_> = procfs::numbered_entries("/proc").collect();
        let mut new: Vec<_> =
            listed.difference(&self.listed).filter_map(|&pid| Some((pid, Stat::of(pid)?))).collect();
        new.sort_by_key(|(pid, stat)| (stat.started, *pid));
        for (pid, stat) in new {
            if self.members.contains_key(&stat.parent) {
                self.admit(pid, &stat);
            }
        }
        self.listed = listed;
    }

    /// Keeps open what the resolver will read, and tells it of libraries that a process with timers does not
    /// notice, such as those of `dlmopen`. Perf events tell of the binaries themselves.
    pub fn hold_files(&mut self, mode: Mode) {
        for (&pid, member) in self.members.iter_mut().filter(|_| mode != Mode::Off) {
            binary::perf_map(pid);
            if mode == Mode::Timer
                && let Some((tid, status)) = procfs::living_thread(pid)
            {
                let code_size = (procfs::value_in(&status, "VmExe"), procfs::value_in(&status, "VmLib"));
                if std::mem::replace(&mut member.code_size, code_size) != code_size {
                    let earlier = std::mem::replace(&mut member.mappings, procfs::code_mappings(tid));
                    for mapping in member.mappings.iter().filter(|mapping| !earlier.contains(mapping)) {
                        if let Some((Binary { path, identity }, bias)) = binary::hold(tid, mapping) {
                            let Range { start, end } = mapping.addresses;
                            Record::Seen { pid, identity, start, end, bias }
                                .write(path.as_os_str().as_encoded_bytes());
                        }
                    }
                }
            }
        }
    }
}
