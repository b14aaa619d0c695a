//! Follows processes, threads and their code through the kernel's messages, and stores each sample as a node
//! of a tree of stacks.

use super::message::{Message, Sample, Task};
use crate::binary;
use crate::procfs::{self, CodeMapping};
use crate::record::{Place, Record, ThreadName};
use crate::unwind::{AddressSpace, Snapshot, Unwinder};
use foldhash::{HashMap, HashSet};
use std::collections::hash_map::Entry;

/// At this many stacks they are forgotten, and stored again when they recur. It bounds memory to 100 MB.
const MOST_STACKS: usize = 1_500_000;

#[derive(Default)]
struct Thread {
    name: ThreadName,
    is_name_stored: bool,
}

#[derive(Default)]
struct Process {
    space: AddressSpace,
    threads: HashMap<u32, Thread>,
    /// Stored with its first sample.
    introduction: Option<Record>,
    /// The count of lost messages when its mappings were last known to be complete.
    complete_at: u64,
}

impl Process {
    fn map(&mut self, pid: u32, mapping: CodeMapping, unwinder: &mut Unwinder) {
        let code = binary::hold(pid, &mapping).map(|(binary, bias)| (unwinder.id_of(binary), bias));
        self.space.map(mapping.addresses, code);
    }
}

/// The stacks and binaries that the capture already has.
#[derive(Default)]
struct StackTree {
    stacks: HashMap<(u32, Place), u32>,
    last_id: u32,
    binaries: HashSet<u32>,
}

impl StackTree {
    /// Gives nothing if the capture has no room.
    fn store(&mut self, places: &[Place], unwinder: &Unwinder) -> Option<u32> {
        if self.stacks.len() >= MOST_STACKS {
            self.stacks.clear();
        }
        places.iter().rev().try_fold(0, |caller, &place| match self.stacks.entry((caller, place)) {
            Entry::Occupied(known) => Some(*known.get()),
            Entry::Vacant(new) => {
                if let Place::Binary { id, .. } = place
                    && !self.binaries.contains(&id)
                {
                    let binary = unwinder.binary(id);
                    let record = Record::Binary { id, identity: binary.identity.clone() };
                    record
                        .write(binary.path.as_os_str().as_encoded_bytes())
                        .then(|| self.binaries.insert(id))?;
                }
                self.last_id = self.last_id.checked_add(1)?;
                Record::Stack { id: self.last_id, caller, place }
                    .write(&[])
                    .then(|| *new.insert(self.last_id))
            }
        })
    }
}

#[derive(Default)]
pub struct Tracker {
    /// The kernel dates its messages by its own clock, whatever our time namespace.
    pub boot_offset: i64,
    processes: HashMap<u32, Process>,
    unwinder: Unwinder,
    tree: StackTree,
    places: Vec<Place>,
    lost: u64,
    was_throttled: bool,
}

impl Tracker {
    pub fn new(boot_offset: i64) -> Self {
        Self { boot_offset, ..Self::default() }
    }

    pub fn handle(&mut self, message: Message) {
        match message {
            Message::Sample(sample) => self.sample(&sample),
            Message::Mapped { pid, mapping } => {
                self.processes.entry(pid).or_default().map(pid, mapping, &mut self.unwinder);
            }
            Message::Named { task, name, by_exec } => self.name(task, name, by_exec),
            Message::Forked { task, parent } => self.fork(task, parent),
            Message::Exited(task) => {
                if let Entry::Occupied(mut process) = self.processes.entry(task.pid) {
                    process.get_mut().threads.remove(&task.tid);
                    if process.get().threads.is_empty() {
                        process.remove();
                    }
                }
            }
            Message::Lost(count) => self.lose_in_all(self.lost + count),
            Message::Throttled => self.was_throttled = self.was_throttled || Record::Throttled.write(&[]),
        }
    }

    /// Takes note that `total` messages have been lost since the start.
    pub fn lose_in_all(&mut self, total: u64) {
        if total > self.lost {
            Record::Lost { count: total - self.lost }.write(&[]);
            self.lost = total;
        }
    }

    fn name(&mut self, task: Task, name: ThreadName, by_exec: bool) {
        let process = self.processes.entry(task.pid).or_default();
        if by_exec {
            let introduction = Some(Record::process(task.pid, name, None));
            *process = Process { introduction, complete_at: self.lost, ..Default::default() };
        }
        process.threads.insert(task.tid, Thread { name, is_name_stored: false });
    }

    fn fork(&mut self, task: Task, parent: Task) {
        let original = self.processes.entry(parent.pid).or_default();
        let name = original.threads.get(&parent.tid).map(|thread| thread.name).unwrap_or_default();
        if task.pid != parent.pid {
            let copy = Process {
                space: original.space.clone(),
                threads: HashMap::default(),
                introduction: Some(Record::process(task.pid, name, Some(parent.pid))),
                ..*original
            };
            self.processes.insert(task.pid, copy);
        }
        self.name(task, name, false);
    }

    fn sample(&mut self, sample: &Sample) {
        let Task { pid, tid } = sample.task;
        // The kernel samples a task a little longer than it tells of it.
        if self.lost == 0 && !self.processes.contains_key(&pid) {
            return;
        }
        self.unwind(sample);
        let process = self.processes.entry(pid).or_default();
        let has_unknown_code = self.places.iter().any(|place| matches!(place, Place::Generated { .. }));
        if has_unknown_code && process.complete_at != self.lost {
            // The message about that code may be among the lost ones.
            process.complete_at = self.lost;
            for mapping in procfs::code_mappings(pid) {
                process.map(pid, mapping, &mut self.unwinder);
            }
            return self.sample(sample);
        }

        if let Some(introduction) = process.introduction.take() {
            introduction.write(&[]);
        }
        if let Some(thread) = process.threads.get_mut(&tid).filter(|thread| !thread.is_name_stored) {
            thread.is_name_stored = Record::Thread { pid, tid, name: thread.name }.write(&[]);
        }
        if let Some(stack) = self.tree.store(&self.places, &self.unwinder) {
            Record::Sample { pid, tid, time: sample.time.wrapping_add_signed(self.boot_offset), stack }
                .write(&[]);
        }
    }

    fn unwind(&mut self, sample: &Sample) {
        self.places.clear();
        self.places.extend(sample.is_in_kernel.then_some(Place::Kernel));
        match sample.user {
            // While a thread executes another program or exits, it has no stack.
            Some((_, [])) | None if sample.is_in_kernel => {}
            None => self.places.push(Place::Truncated),
            Some((registers, stack)) => {
                let word_at = |address: u64| {
                    stack[(address - registers.sp) as usize..].first_chunk().copied().map(u64::from_ne_bytes)
                };
                let pid = sample.task.pid;
                let space = &self.processes.entry(pid).or_default().space;
                let thread =
                    Snapshot { pid, space, registers, length: stack.len() as u64, is_whole: false, word_at };
                self.unwinder.unwind(&thread, &mut self.places);
            }
        }
    }
}
