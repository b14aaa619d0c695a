//! Opens a capture: merges its definitions, indexes it, and makes the catalog.

use super::decode::Decoder;
use super::device_facts::correct_clocks;
use super::filter::Filter;
use super::index::{ChunkIndex, Context, Index, widen};
use super::item::Decoded;
use super::pairing::{Endings, Halves};
use super::progress::Meter;
use super::recording::Recording;
use super::tracks::{Tracks, rank_of};
use super::vocabulary::Vocabulary;
use super::work::Work;
use super::writer::{Writer, is_program};
use super::{Facts, Selection};
use anyhow::{Result, ensure};
use bumpalo::Bump;
use foldhash::HashMap;
use rocprof_rs_capture::read::{Capture, SessionRecord};
use rocprof_rs_plugin_api::view::{Catalog, NONE};
use std::cmp::Reverse;
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

/// What borrows from the view's arena.
pub struct Tables<'a> {
    pub catalog: Catalog<'a>,
    pub words: Vec<&'a str>,
    pub word_ids: HashMap<&'a str, u32>,
}

/// What does not.
pub struct Opened {
    pub facts: Facts,
    pub writers: Vec<Writer>,
    pub filter: Filter,
    /// The chunks of each machine that a scan needs, in order of their earliest times.
    pub machines: Vec<Vec<ChunkIndex>>,
    /// By writer.
    pub work: Vec<Work>,
    /// By writer, in order: the origins whose launches are in the capture.
    pub launches: Vec<Vec<Range<u64>>>,
    pub endings: Endings,
}

pub fn open<'a>(
    arena: &'a Bump,
    capture: &Capture,
    output: &Path,
    selection: &Selection,
    meter: &Meter,
) -> Result<(Tables<'a>, Opened)> {
    let (mut writers, sessions) = select_writers(capture, selection)?;
    let mut vocabulary = Vocabulary::new(arena);
    let mut tracks = Tracks::new(arena, capture, selection);
    let mut recording = Recording::new(capture);
    // A program knows its devices better than a launcher does, so it goes first.
    writers.sort_by_key(|writer| (!writer.is_program, rank_of(capture, &capture.processes[writer.source])));
    let mut clocks = Vec::new();
    for writer in &mut writers {
        let source = &capture.processes[writer.source];
        vocabulary.add(&source.definitions, writer);
        tracks.add(writer);
        clocks.extend(correct_clocks(capture, writer));
        recording.add(source, Some(writer.process).filter(|&process| process != NONE));
    }
    let Vocabulary { words, word_ids, operations, frames, .. } = vocabulary;

    let mut facts =
        Facts { damage: capture.problems.clone(), run_begin: run_begin(capture), clocks, ..Facts::default() };
    let filter = Filter::new(selection, facts.run_begin, &words, tracks.so_far(), recording)?;
    let halves = Mutex::new(Halves::new(output));
    let context = Context {
        capture,
        writers: &writers,
        words: &words,
        tracks: tracks.so_far(),
        filter: &filter,
        meter,
        halves: &halves,
    };
    let mut indexes = index_all(context)?;
    let mut pairing = halves.into_inner().unwrap_or_else(PoisonError::into_inner).sorted(output)?;

    let mut times = None;
    for (number, (writer, index)) in writers.iter_mut().zip(&mut indexes).enumerate() {
        index.threads.iter().for_each(|(&tid, name)| tracks.add_thread(writer, tid, name));
        let end = capture.sessions[writer.session].end.as_ref();
        let last_sign =
            index.times.map_or(0, |(_, last)| last.saturating_add(1)).max(known_end(capture, writer));
        index.finish(last_sign);
        pairing.pair(
            number,
            &mut index.chunks,
            last_sign,
            capture.sessions[writer.session].stops_known_from(),
        )?;
        let is_open = index.chunks.iter().any(|chunk| chunk.times.end == last_sign);
        times = index
            .times
            .map(|(first, last)| (first, if is_open { last_sign } else { last }))
            .into_iter()
            .fold(times, widen);
        facts.events += index.events;
        facts.omits.work |= index.omits_work;
        facts.damage.append(&mut index.problems);
        facts.add_untimed_work(index, tracks.so_far());
        // Where records were dropped or discarded, work that lacks one may well have finished.
        let session = &capture.sessions[writer.session];
        // Kernels that had no room are counted as such, and not as missing too.
        if session.losses.dropped_kernels == 0
            && session.losses.discarded_kernels == 0
            && let Some(since) = facts.add_missing_work(capture, writer, index, &operations)
            && session.dropped == 0
            && !session.has_evicted
        {
            facts.add_unfinished_work(capture, writer, index, &words, since);
        }
        // Without a launcher, nobody knows how the program ended.
        let has_launcher = capture.sessions[writer.session].session.info.has_launcher;
        facts.add_unfinished(writer, index, end.map_or(has_launcher, |end| end.signal.is_some()));
    }
    facts.omits.calls = selection.regex.is_some();
    facts.add_sessions(capture, &sessions, selection);
    facts.add_notes_and_edges(capture, &writers);
    facts.unfinished.sort_by_key(|thread| thread.track);
    for session in &facts.sessions {
        // What a flight recorder has discarded is no part of the time that the events account for.
        let end = session.end.as_ref().filter(|end| end.began != 0);
        let run = end
            .map(|end| (if session.has_evicted { end.ended } else { end.began.min(end.ended) }, end.ended));
        times = run.into_iter().fold(times, widen);
    }
    // An import may have no time but cycles.
    let (first, last) = times.unwrap_or_default();
    let [begin, end] = [first, last].map(|time| time.clamp(*filter.period.start(), *filter.period.end()));
    (facts.run_begin, facts.run_end) = (facts.run_begin.min(last), last);
    let selected = capture.sessions.iter().zip(&sessions).filter(|(_, is_selected)| **is_selected);
    facts.add_losses(&selected.map(|(record, _)| record).collect::<Vec<_>>());
    ensure!(
        *filter.period.start() <= last || selection.from == Some(0),
        "the selected period begins after the run's end, at {:.3} s",
        (last - facts.run_begin) as f64 / 1e9
    );

    let (processes, tracks) = tracks.finish();
    let catalog = Catalog {
        begin,
        end,
        processes: (&*arena.alloc_slice_fill_iter(processes)).into(),
        tracks: (&*arena.alloc_slice_fill_iter(tracks)).into(),
        operations: (&*arena.alloc_slice_fill_iter(operations)).into(),
        frames: (&*arena.alloc_slice_fill_iter(frames)).into(),
        words: (&*arena.alloc_slice_fill_iter(words.iter().map(|&word| word.into()))).into(),
        fields: Default::default(),
    };
    let endings = pairing.finish(indexes.iter_mut().flat_map(|index| &mut index.chunks), output)?;
    let mut opened = Opened {
        facts,
        writers,
        filter,
        machines: Vec::new(),
        work: Vec::new(),
        launches: Vec::new(),
        endings,
    };
    opened.plan_scans(capture, indexes);
    Ok((Tables { catalog, words, word_ids }, opened))
}

/// The writers of the selected ranks, and whether each session has any such rank.
fn select_writers(capture: &Capture, selection: &Selection) -> Result<(Vec<Writer>, Vec<bool>)> {
    let has_rank = |process| selection.has_rank(rank_of(capture, process));
    let mut sessions: Vec<_> =
        capture.sessions.iter().map(|record| selection.has_rank(record.session.info.rank)).collect();
    capture
        .processes
        .iter()
        .filter(|process| has_rank(process))
        .for_each(|process| sessions[process.session] = true);
    ensure!(sessions.contains(&true), "the capture has none of the selected ranks");
    let sources = capture.processes.iter().enumerate();
    let selected =
        sources.filter(
            |(_, process)| if is_program(process) { has_rank(process) } else { sessions[process.session] },
        );
    let writers = selected.map(|(source, process)| Writer {
        source,
        session: process.session,
        is_program: is_program(process),
        ..Writer::default()
    });
    Ok((writers.collect(), sessions))
}

/// The same for every selection of ranks, so that a time means the same in all.
fn run_begin(capture: &Capture) -> u64 {
    let began = |record: &SessionRecord| record.end.as_ref().map(|end| end.began).filter(|&began| began != 0);
    let sessions = capture.sessions.iter().map(|record| began(record).unwrap_or(record.created));
    let programs =
        capture.processes.iter().filter(|process| is_program(process)).map(|process| process.started);
    sessions.chain(programs).filter(|&time| time != 0).min().unwrap_or(0)
}

/// When the writer ended, if it is the program that its launcher waited for; otherwise 0.
fn known_end(capture: &Capture, writer: &Writer) -> u64 {
    let pid = capture.processes[writer.source].identity.pid;
    let end = capture.sessions[writer.session].end.as_ref().filter(|end| writer.is_program && end.pid == pid);
    let mut later =
        capture.processes[writer.source + 1..].iter().take_while(|other| other.session == writer.session);
    end.filter(|_| !later.any(|other| is_program(other) && other.identity.pid == pid))
        .map_or(0, |end| end.ended)
}

/// An index for each writer. Streams are independent, so they are shared among threads, the longest first.
fn index_all(context: Context) -> Result<Vec<Index>> {
    let mut streams = Vec::new();
    for (writer, Writer { source, .. }) in context.writers.iter().enumerate() {
        for (number, stream) in context.capture.processes[*source].streams.iter().enumerate() {
            streams.push((
                Reverse(stream.chunks.iter().map(|chunk| chunk.bytes()).sum::<u64>()),
                writer,
                number,
            ));
        }
    }
    streams.sort_unstable();
    let bytes = streams.iter().map(|(Reverse(bytes), ..)| bytes).sum();
    context.meter.expect("Indexing the capture", bytes);
    let workers = match bytes >> 20 {
        0 => 1,
        megabytes => std::thread::available_parallelism()
            .map_or(1, usize::from)
            .min(streams.len())
            .min(megabytes as usize),
    };
    let pending = Mutex::new(streams.into_iter());
    let work = || {
        let (mut decoder, mut decoded) = (Decoder::default(), Decoded::default());
        let next = std::iter::from_fn(|| pending.lock().ok()?.next());
        next.map(|(_, writer, stream)| {
            (writer, stream, Index::of_stream(context, writer, stream, &mut decoder, &mut decoded))
        })
        .collect::<Vec<_>>()
    };
    let mut done = std::thread::scope(|scope| {
        // Where no thread can be had, this one does it all.
        let helpers: Vec<_> =
            (1..workers).filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
        let mut done = work();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_unstable_by_key(|&(writer, stream, _)| (writer, stream));
    let mut indexes: Vec<_> = context.writers.iter().map(|_| Index::default()).collect();
    for (writer, _, index) in done {
        indexes[writer].merge(index?);
    }
    Ok(indexes)
}

impl Opened {
    fn plan_scans(&mut self, capture: &Capture, indexes: Vec<Index>) {
        let mut machines = HashMap::default();
        let period = &self.filter.period;
        for (writer, Index { chunks, work, .. }) in self.writers.iter().zip(indexes) {
            let machine = *machines
                .entry(&capture.processes[writer.source].identity.machine.host)
                .or_insert_with(|| {
                    self.machines.push(Vec::new());
                    self.machines.len() - 1
                });
            let mut launches: Vec<_> = chunks
                .iter()
                .map(|chunk| chunk.origins.clone())
                .filter(|origins| !origins.is_empty())
                .collect();
            launches.sort_by_key(|origins| origins.start);
            self.launches.push(launches);
            self.work.push(work);
            self.machines[machine].extend(chunks);
        }
        for chunks in &mut self.machines {
            chunks.retain(|chunk| chunk.times.start <= chunk.times.end);
            chunks.sort_by_key(|chunk| chunk.times.start);
            // Work in the period needs its launch, and the launch needs the ranges that are open around it.
            let has_work = |chunk: &&ChunkIndex| {
                let Work { parts, others, captured, .. } = &self.work[chunk.writer];
                chunk
                    .origins
                    .clone()
                    .any(|origin| [parts, others, captured].iter().any(|counts| counts.get(origin) > 0))
            };
            let from =
                chunks.iter().find(has_work).map_or(u64::MAX, |chunk| chunk.times.start).min(*period.start());
            let to = chunks.iter().rfind(has_work).map_or(0, |chunk| chunk.times.start).max(*period.end());
            chunks.retain(|chunk| {
                self.writers[chunk.writer].has_cycles || (chunk.times.start <= to && chunk.times.end >= from)
            });
        }
    }
}
