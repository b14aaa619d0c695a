//! Turns raw records into samples with symbols, after which the capture needs none of the binaries.

mod debug_file;
mod frames;
mod perf_map;
mod seen;
mod symbols;
mod tally;

use crate::binary::{Binary, Identity};
use crate::options::Options;
use crate::record::{Place, Record, StackCopy, ThreadName, until_zero};
use crate::shadow;
use crate::unwind::{AddressSpace, Snapshot, Unwinder};
use foldhash::HashMap;
use frames::Frames;
use rocprof_rs_plugin_api::{Kind, Operation, Resolve, Resolver, Result, Stack, Track, TrackSpec, options};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use symbols::Storage;
use tally::Tally;

/// More than the option allows. A record that claims more is damaged.
const LARGEST_STACK_SIZE: u32 = 1 << 16;

pub struct Stacks;

impl Resolver for Stacks {
    fn resolve(job: &Resolve) -> Result<()> {
        let options: Options = options()?;
        let storage = Storage::default();
        let mut unwinder = Unwinder::default();
        let mut replay = Replay {
            operation: Operation::new("", "CPU sample", Kind::SAMPLE),
            frames: Frames::new(&storage, &options.debug_dirs),
            seen: seen::address_spaces(job, &mut unwinder)?,
            unwinder,
            writers: HashMap::default(),
            threads: HashMap::default(),
            binaries: HashMap::default(),
            stacks: HashMap::from_iter([(0, (Stack::ROOT, false))]),
            places: Vec::new(),
            tally: Tally::default(),
        };
        job.raw_records(|pid, bytes| {
            if Record::read(bytes).and_then(|(record, tail)| replay.record(pid, record, tail)).is_none() {
                replay.tally.unusable += 1;
            }
            Ok(())
        })?;
        let awaited: Vec<_> = replay.frames.awaited_binaries(&replay.unwinder).collect();
        awaited.iter().for_each(|path| job.lacks(path.to_string_lossy()));
        let missing = replay.frames.missing_binaries();
        replay.tally.report(&missing, missing.iter().any(|path| awaited.contains(path)));
        Ok(())
    }
}

/// A process that wrote records: the launcher, or one with timers.
#[derive(Default)]
struct Writer {
    period: u64,
    stack_size: usize,
    space: AddressSpace,
    /// For each thread, the next sequence number and the shadow of its stack.
    shadows: HashMap<u32, (u8, Vec<u8>)>,
}

struct Replay<'a> {
    operation: Operation,
    frames: Frames<'a>,
    unwinder: Unwinder,
    seen: HashMap<u32, AddressSpace>,
    writers: HashMap<u32, Writer>,
    /// By pid and thread id.
    threads: HashMap<(u32, u32), (Track, ThreadName)>,
    /// The unwinder's ids for the launcher's.
    binaries: HashMap<u32, u32>,
    /// For each of the launcher's stacks, its frames and whether it is truncated.
    stacks: HashMap<u32, (Stack, bool)>,
    places: Vec<Place>,
    tally: Tally,
}

impl Replay<'_> {
    /// Gives nothing for a record that depends on one that is missing.
    fn record(&mut self, writer: u32, record: Record, tail: &[u8]) -> Option<()> {
        let binary = |identity: Identity| Binary { path: OsStr::from_bytes(tail).into(), identity };
        match record {
            Record::Start { period, stack_size } => {
                let stack_size = (stack_size <= LARGEST_STACK_SIZE).then_some(stack_size as usize)?;
                let space = self.seen.get(&writer).cloned().unwrap_or_default();
                self.writers.insert(writer, Writer { period, stack_size, space, ..Default::default() });
            }
            Record::Process { pid, name, forked_from, since } => {
                TrackSpec::process(pid).named(until_zero(&name)).define();
                self.frames.perf_maps.introduce(pid, forked_from, since);
            }
            Record::Binary { id, identity } => {
                self.binaries.insert(id, self.unwinder.id_of(binary(identity)));
            }
            Record::Stack { id, caller, mut place } => {
                if let Place::Binary { id, .. } = &mut place {
                    *id = *self.binaries.get(id)?;
                }
                let (caller, is_truncated) = *self.stacks.get(&caller)?;
                let stack = self.frames.extend(caller, place, &self.unwinder);
                self.stacks.insert(id, (stack, is_truncated || place == Place::Truncated));
            }
            Record::Thread { pid, tid, name } => _ = self.track(pid, tid, Some(name)),
            Record::Sample { pid, tid, time, stack } => {
                let (stack, is_truncated) = *self.stacks.get(&stack)?;
                let period = self.writers.get(&writer)?.period;
                self.operation.event().on(self.track(pid, tid, None)).at(time).sample(stack, period);
                self.tally.count(period, is_truncated);
            }
            Record::Lost { count } => self.tally.lost = self.tally.lost.saturating_add(count),
            Record::Throttled => self.tally.was_throttled = true,
            Record::Seen { .. } => {}
            Record::Cramped => self.tally.was_cramped = true,
            Record::Library { identity, start, end, bias } => {
                let id = self.unwinder.id_of(binary(identity));
                self.writers.get_mut(&writer)?.space.map(start..end, Some((id, bias)));
            }
            Record::Copy(copy) => self.copy(writer, &copy, tail)?,
            Record::ThreadEnd { tid } => drop(self.writers.get_mut(&writer)?.shadows.remove(&tid)),
        }
        Some(())
    }

    fn copy(&mut self, pid: u32, copy: &StackCopy, changes: &[u8]) -> Option<()> {
        let Writer { period, stack_size, space, shadows } = self.writers.get_mut(&pid)?;
        if copy.sequence == 0 {
            shadows.insert(copy.tid, (0, vec![0; shadow::size_for(*stack_size)]));
        }
        // After a flight recorder has discarded the first copies, the thread's next whole one is awaited.
        let Some(known) = shadows.get_mut(&copy.tid) else { return Some(()) };
        let (next, shadow) = Some(known).filter(|(next, _)| *next == copy.sequence)?;
        *next = next.wrapping_add(1);
        shadow::apply(shadow, copy.registers.sp, changes);

        let StackCopy { registers, is_whole, .. } = *copy;
        let word_at = |address| shadow::word_at(shadow, address);
        let thread = Snapshot { pid, space, registers, length: copy.length.into(), is_whole, word_at };
        self.places.clear();
        self.unwinder.unwind(&thread, &mut self.places);
        let extend = |caller, &place| self.frames.extend(caller, place, &self.unwinder);
        let stack = self.places.iter().rev().fold(Stack::ROOT, extend);

        let nanoseconds = period.saturating_mul(copy.periods.into());
        self.tally.count(nanoseconds, self.places.last() == Some(&Place::Truncated));
        self.tally.timer_period = Some(*period);
        if let Some(&Place::Generated { pid, address }) = self.places.first()
            && self.frames.perf_maps.name(pid, address).is_none()
        {
            self.tally.unknown_nanoseconds = self.tally.unknown_nanoseconds.saturating_add(nanoseconds);
        }
        self.operation
            .event()
            .on(self.track(pid, copy.tid, Some(copy.name)))
            .at(copy.time)
            .sample(stack, nanoseconds);
        Some(())
    }

    fn track(&mut self, pid: u32, tid: u32, name: Option<ThreadName>) -> Track {
        match self.threads.get(&(pid, tid)) {
            Some(&(track, known)) if name.is_none_or(|name| name == known) => track,
            _ => {
                let name = name.unwrap_or_default();
                let track = TrackSpec::thread(TrackSpec::process(pid).define(), tid)
                    .named(until_zero(&name))
                    .define();
                self.threads.insert((pid, tid), (track, name));
                track
            }
        }
    }
}
