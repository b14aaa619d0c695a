//! The first pass over a capture. It finds what a scan cannot know when it comes to a chunk: when the chunk's
//! events begin, how its open spans end, and how much work its launches have.

use super::decode::{Decoder, Loose};
use super::filter::Filter;
use super::item::{Decoded, Ending, Item, flag};
use super::open_stacks::OpenStacks;
use super::pairing::{Halves, Place, SpanKey};
use super::progress::Meter;
use super::work::{Work, is_part};
use super::writer::Writer;
use anyhow::Result;
use rocprof_rs_capture::read::{Capture, Stream};
use rocprof_rs_plugin_api::view::TrackInfo;
use rocprof_rs_plugin_api::{Key, Kind, Shape, Value};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub struct ChunkIndex {
    pub writer: usize,
    /// Indices into the writer's streams, and into that stream's chunks.
    pub stream: usize,
    pub chunk: usize,
    /// What to decode it with.
    pub clock: u64,
    /// From the first beginning to the last end.
    pub times: Range<u64>,
    pub origins: Range<u64>,
    /// By item: the ends that are not in the chunk.
    pub endings: Vec<(u32, Ending)>,
    /// Where more of them are among the [paired](super::pairing) ones.
    pub paired_endings: Range<u64>,
}

/// A span whose end is in a later chunk, if anywhere.
pub struct Open {
    /// An index into the indexed chunks.
    pub chunk: usize,
    pub item: u32,
    pub begin: u64,
    /// Of a launch: its origin, and the records that it expects unless its end says otherwise.
    launch: Option<(u64, u32)>,
    pub kind: Kind,
    pub name: Box<str>,
}

/// Where a thread was when its stream ended.
#[derive(Default)]
pub struct LastState {
    pub tid: u32,
    pub open: Vec<Open>,
    /// How many more are open, between the outermost and the innermost of those.
    pub unlisted: u64,
    pub last_call: Option<Box<str>>,
}

fn as_count(value: Option<Value>) -> Option<u32> {
    Some(value?.as_u64()?.try_into().unwrap_or(u32::MAX))
}

fn expected_by(decoded: &Decoded, launch: &Item) -> u32 {
    as_count(decoded.field(launch, Key::WORK_EXPECTED)).unwrap_or(1)
}

/// The index of one stream, or of all of a writer's.
#[derive(Default)]
pub struct Index {
    pub chunks: Vec<ChunkIndex>,
    pub work: Work,
    /// The names of the threads that have events on their own tracks.
    pub threads: BTreeMap<u32, Box<[u8]>>,
    pub last_states: Vec<LastState>,
    /// The first and last time in nanoseconds.
    pub times: Option<(u64, u64)>,
    pub events: u64,
    /// Whether a filter on names has left out kernels or copies.
    pub omits_work: bool,
    /// By track and operation, how much work has no times.
    pub untimed: BTreeMap<(u32, u32), u64>,
    pub problems: Vec<String>,
}

/// What indexing needs to know.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub capture: &'a Capture,
    pub writers: &'a [Writer],
    pub words: &'a [&'a str],
    pub tracks: &'a [TrackInfo<'a>],
    pub filter: &'a Filter,
    pub meter: &'a Meter,
    pub halves: &'a Mutex<Halves>,
}

pub fn widen(times: Option<(u64, u64)>, (begin, end): (u64, u64)) -> Option<(u64, u64)> {
    Some(times.map_or((begin, end), |(first, last)| (first.min(begin), last.max(end))))
}

struct StreamIndexer<'a> {
    context: Context<'a>,
    writer: &'a Writer,
    index: Index,
    stacks: OpenStacks,
    /// How often they have been given up.
    abandoned: u32,
    thread: Option<(u32, Box<[u8]>)>,
    last_call: Option<Box<str>>,
}

impl Index {
    pub fn of_stream(
        context: Context,
        writer: usize,
        stream: usize,
        decoder: &mut Decoder,
        decoded: &mut Decoded,
    ) -> Result<Self> {
        let mut indexer = StreamIndexer {
            context,
            writer: &context.writers[writer],
            index: Self::default(),
            stacks: OpenStacks::default(),
            abandoned: 0,
            thread: None,
            last_call: None,
        };
        let Stream { chunks, .. } = &context.capture.processes[indexer.writer.source].streams[stream];
        let mut clock = 0;
        for (chunk, stored) in chunks.iter().enumerate() {
            let outcome = decoder.decode(context.capture, indexer.writer, stored, clock, decoded);
            context.meter.advance(stored.bytes());
            if stored.follows_gap || outcome.is_err() {
                indexer.abandon(clock);
            }
            match outcome {
                Ok(later) => {
                    let (times, origins, endings, paired_endings) = Default::default();
                    let mut entry =
                        ChunkIndex { writer, stream, chunk, clock, times, origins, endings, paired_endings };
                    indexer.count(decoded, &mut entry);
                    indexer.index.chunks.push(entry);
                    indexer.stitch(decoded, &mut decoder.loose, clock)?;
                    clock = later;
                }
                Err(problem) => indexer.index.problems.push(problem),
            }
        }
        // A stream that stops at a full chunk has most likely had its next records dropped, ends included.
        let has_drops = context.capture.sessions[indexer.writer.session].dropped > 0;
        if has_drops && chunks.last().is_some_and(|last| last.is_nearly_full()) {
            indexer.abandon(clock);
        }
        if let Some((tid, _)) = indexer.thread {
            let (mut open, unlisted) = indexer.stacks.take();
            open.sort_by_key(|open| open.begin);
            indexer.index.last_states.push(LastState { tid, open, unlisted, last_call: indexer.last_call });
        }
        Ok(indexer.index)
    }

    pub fn merge(&mut self, mut other: Self) {
        let offset = self.chunks.len();
        other.last_states.iter_mut().flat_map(|state| &mut state.open).for_each(|open| open.chunk += offset);
        self.chunks.extend(other.chunks);
        self.work.merge(other.work);
        other.untimed.into_iter().for_each(|(place, count)| self.add_untimed(place, count));
        self.threads.extend(other.threads);
        self.last_states.extend(other.last_states);
        self.times = other.times.into_iter().fold(self.times, widen);
        self.events += other.events;
        self.omits_work |= other.omits_work;
        self.problems.extend(other.problems);
    }

    fn add_untimed(&mut self, place: (u32, u32), count: u64) {
        let total = self.untimed.entry(place).or_default();
        *total = total.saturating_add(count);
    }

    /// Once all of a writer's streams are merged: ends the nested spans that are still open at `time`.
    pub fn finish(&mut self, time: u64) {
        let states = std::mem::take(&mut self.last_states);
        states.iter().flat_map(|state| &state.open).for_each(|open| self.end(open, Ending::unfinished(time)));
        self.last_states = states;
    }

    fn end(&mut self, open: &Open, ending: Ending) {
        if let Some((origin, expected)) = open.launch {
            let expected = as_count(ending.fields.iter().get(Key::WORK_EXPECTED)).unwrap_or(expected);
            // A call that never returned may not have come to launch anything.
            self.work.expect(origin, if ending.flags & flag::UNFINISHED == 0 { expected } else { 0 });
        }
        let chunk = &mut self.chunks[open.chunk];
        chunk.times.end = chunk.times.end.max(ending.time);
        chunk.endings.push((open.item, ending));
    }
}

impl StreamIndexer<'_> {
    fn count(&mut self, decoded: &Decoded, entry: &mut ChunkIndex) {
        let (mut first, mut last, mut hidden) = (u64::MAX, 0, 0);
        for item in &decoded.items {
            (first, last) = (first.min(item.begin), last.max(item.end));
            if item.is(flag::LAUNCH | flag::WORK | flag::HIDDEN) {
                hidden += u64::from(item.is(flag::HIDDEN));
                self.count_linked(decoded, item, entry);
            }
        }
        entry.times = first..last;
        self.index.events += decoded.items.len() as u64 - hidden;

        let tracks = self.context.tracks;
        let counts_cycles =
            |item: &&Item| tracks.get(item.track as usize).is_some_and(|track| track.counts_cycles);
        if self.writer.has_cycles {
            let timed = decoded.items.iter().filter(|item| !counts_cycles(item));
            self.index.times = timed.map(|item| (item.begin, item.end)).fold(self.index.times, widen);
        } else if first <= last {
            self.index.times = widen(self.index.times, (first, last));
        }
    }

    fn count_linked(&mut self, decoded: &Decoded, item: &Item, entry: &mut ChunkIndex) {
        let origin = decoded.detail(item).map_or(0, |detail| detail.origin);
        let operation = self.writer.operation(item.operation);
        if operation.kind == Kind::UNTIMED {
            let count = decoded.field(item, Key::COUNT).and_then(|count| count.as_u64()).unwrap_or(1);
            self.index.add_untimed((item.track, operation.index), count);
        }
        if item.shape == Shape::SUBMISSION {
            self.index.work.submitted.add(origin, 1);
        } else if item.is(flag::LAUNCH) {
            if let Some(awaited) = decoded.field(item, Key::WAITS_FOR).and_then(|origin| origin.as_u64()) {
                self.index.work.waiters.add(awaited, 1);
            }
            if entry.origins.is_empty() {
                entry.origins.start = origin;
            }
            entry.origins.end = origin.saturating_add(1);
            // One that is still open has no length yet.
            if item.end > item.begin {
                self.index
                    .work
                    .expect(origin, if item.is(flag::UNFINISHED) { 0 } else { expected_by(decoded, item) });
            }
        } else if item.is(flag::WORK) {
            let Work { parts, hidden, others, captured, .. } = &mut self.index.work;
            match (is_part(operation.kind, item), self.context.filter.admits(self.writer, decoded, item)) {
                (true, true) => {
                    parts.add(origin, 1);
                    decoded.numbers(item, Key::CAPTURED_FROM).for_each(|call| captured.add(call, 1));
                }
                (true, false) => {
                    hidden.add(origin, 1);
                    self.index.omits_work |= self.context.filter.omits_by_name(self.writer, decoded, item);
                }
                (false, true) => others.add(origin, 1),
                (false, false) => {}
            }
        }
    }

    /// Joins the newest chunk's loose ends with those before it, whose last time was `clock`.
    fn stitch(&mut self, decoded: &Decoded, loose: &mut Vec<Loose>, clock: u64) -> Result<()> {
        let chunk = self.index.chunks.len() - 1;
        let writer = self.writer;
        let words = self.context.words;
        let name =
            |item| decoded.name(writer, item).unwrap_or_else(|word| words[word as usize].into()).into();
        let mut since = 0;
        for loose in loose.drain(..) {
            match loose {
                Loose::Thread { tid, name } => {
                    if self.thread.as_ref().is_some_and(|(before, _)| *before != tid) {
                        self.abandon(clock);
                    }
                    self.thread = Some((tid, name));
                }
                Loose::ThreadEnd { time, name } => {
                    self.abandon(time);
                    since = time;
                    let known = self.thread.take().and_then(|(tid, _)| self.index.threads.get_mut(&tid));
                    known.into_iter().for_each(|known| known.clone_from(&name));
                }
                Loose::OwnEvents => self.index.threads.extend(self.thread.clone()),
                Loose::End { domain, level, ending } => {
                    self.index.times = widen(self.index.times, (ending.time, ending.time));
                    let mut is_matched = false;
                    while let Some((open_level, open)) = self.stacks.pop_from(domain, level) {
                        is_matched = true;
                        let ending = if open_level == level {
                            ending.clone()
                        } else {
                            Ending::unfinished(ending.time)
                        };
                        self.index.end(&open, ending);
                    }
                    if !is_matched && self.stacks.ends_one_handed_over(domain) {
                        self.halves().stop(self.nested_key(domain, level), 0, &ending)?;
                    }
                }
                Loose::Open { domain, level, item: index } => {
                    let item = &decoded.items[index as usize];
                    let origin =
                        decoded.detail(item).filter(|_| item.is(flag::LAUNCH)).map(|detail| detail.origin);
                    let launch = origin.map(|origin| (origin, expected_by(decoded, item)));
                    let kind = writer.operation(item.operation).kind;
                    let open = Open { chunk, item: index, begin: item.begin, launch, kind, name: name(item) };
                    for (level, open) in self.stacks.push(domain, level, open) {
                        let place = self.place(open.chunk, open.item);
                        // No thread has this id, so the span does not pass for one that its own thread stopped.
                        self.halves().start(self.nested_key(domain, level), open.begin, u32::MAX, place)?;
                    }
                }
                Loose::Start { id, operation, tid, item } => {
                    let time = decoded.items[item as usize].begin;
                    self.halves().start(
                        self.started_key(operation, id),
                        time,
                        tid,
                        self.place(chunk, item),
                    )?;
                }
                Loose::Stop { id, operation, tid, ending } => {
                    self.index.times = widen(self.index.times, (ending.time, ending.time));
                    self.halves().stop(self.started_key(operation, id), tid, &ending)?;
                }
            }
        }
        let is_call = |item: &&Item| {
            item.shape == Shape::SPAN
                && !item.is(flag::TEXT | flag::WORK)
                && is_call(writer.operation(item.operation).kind)
        };
        if let Some(call) = decoded.items.iter().rfind(is_call).filter(|call| call.begin > since) {
            self.last_call = Some(name(call));
        }
        Ok(())
    }

    fn halves(&self) -> MutexGuard<'_, Halves> {
        self.context.halves.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn place(&self, chunk: usize, item: u32) -> Place {
        let ChunkIndex { stream, chunk, .. } = self.index.chunks[chunk];
        Place { stream: stream as u32, chunk: chunk as u32, item }
    }

    fn started_key(&self, operation: u16, id: u64) -> SpanKey {
        SpanKey {
            writer: self.index.chunks[0].writer as u32,
            family: self.writer.operation(operation).domain,
            id,
        }
    }

    fn nested_key(&self, domain: u8, level: u32) -> SpanKey {
        let ChunkIndex { writer, stream, .. } = self.index.chunks[0];
        let id = u64::from(self.abandoned) << 40 | u64::from(domain) << 32 | u64::from(level);
        SpanKey { writer: writer as u32, family: 1 << 31 | stream as u32, id }
    }

    /// Ends the open spans, whose thread has ended or whose ends are lost.
    fn abandon(&mut self, time: u64) {
        self.abandoned = self.abandoned.wrapping_add(1);
        for open in self.stacks.take().0 {
            self.index.end(&open, Ending::unfinished(time));
        }
        self.last_call = None;
    }
}

pub fn is_call(kind: Kind) -> bool {
    matches!(kind, Kind::CALL | Kind::LAUNCH | Kind::SYNC | Kind::ALLOCATION | Kind::TRANSFER)
}
