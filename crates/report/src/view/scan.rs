//! Merges a machine's chunks into one order of time. Only the chunks that overlap the present are in memory.

use super::CaptureView;
use super::decode::Decoder;
use super::index::ChunkIndex;
use super::join::{Joiner, LaunchKey, Outcome, Run};
use anyhow::{Result, bail};
use bumpalo::Bump;
use foldhash::HashMap;
use rocprof_rs_capture::session::Keep;
use rocprof_rs_plugin_api::view::Batch;
use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};

/// Small enough to stay in the first-level cache.
const BATCH: usize = 192;
const SPARE_RUNS: usize = 4;

/// Some items of a run, ordered by the first of them: the earlier first, then the longer, then the first written.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cursor {
    begin: u64,
    end: Reverse<u64>,
    chunk: usize,
    next: u32,
    limit: u32,
    slot: u32,
}

pub struct Scan<'v> {
    view: &'v CaptureView,
    joiner: Joiner<'v>,
    decoder: Decoder,
    arena: Bump,
    runs: Vec<Run>,
    /// How many cursors each run has.
    users: Vec<u32>,
    free_slots: Vec<u32>,
    cursors: BinaryHeap<Reverse<Cursor>>,
    /// Work that waits for its launch.
    early: HashMap<LaunchKey, Vec<Cursor>>,
    unread_bytes: u64,
}

impl Drop for Scan<'_> {
    fn drop(&mut self) {
        self.view.meter.advance(self.unread_bytes);
    }
}

impl<'v> Scan<'v> {
    pub fn new(view: &'v CaptureView) -> Self {
        let unread_bytes =
            view.opened.machines.iter().flatten().map(|chunk| view.stored(chunk).bytes()).sum();
        view.meter.expect("Reading events", unread_bytes);
        Self {
            view,
            joiner: Joiner::new(view),
            decoder: Decoder::default(),
            arena: Bump::new(),
            runs: Vec::new(),
            users: Vec::new(),
            free_slots: Vec::new(),
            cursors: BinaryHeap::new(),
            early: HashMap::default(),
            unread_bytes,
        }
    }

    pub fn run(&mut self, visit: &mut dyn FnMut(&Batch) -> bool) -> Result<()> {
        for chunks in &self.view.opened.machines {
            let mut chunks = chunks.iter().enumerate().peekable();
            loop {
                let present = self.cursors.peek().map(|Reverse(cursor)| cursor.begin);
                if let Some((order, chunk)) =
                    chunks.next_if(|(_, chunk)| present.is_none_or(|now| chunk.times.start <= now))
                {
                    self.load(order, chunk)?;
                } else if present.is_none() {
                    break;
                } else if !self.batch(chunks.peek().map(|(_, chunk)| chunk.times.start), visit) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Whether work outside the selected ranges has come between work inside them.
    pub fn has_passed_over_work(&self) -> bool {
        self.joiner.interleaving.is_found
    }

    fn load(&mut self, order: usize, chunk: &ChunkIndex) -> Result<()> {
        let view = self.view;
        let (writer, stored) = (&view.opened.writers[chunk.writer], view.stored(chunk));
        self.unread_bytes -= stored.bytes();
        view.meter.advance(stored.bytes());
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.runs.push(Run::default());
            self.users.push(0);
            self.runs.len() as u32 - 1
        });
        let run = &mut self.runs[slot as usize];
        if let Err(problem) =
            self.decoder.decode(&view.capture, writer, stored, chunk.clock, &mut run.decoded)
        {
            // A running flight recorder discards its oldest events at any moment.
            let session = &view.capture.sessions[writer.session];
            if !(session.is_live
                && session.session.info.limit.is_some_and(|limit| limit.keep == Keep::Latest))
            {
                bail!("the capture changed while it was being read: {problem}");
            }
        }
        chunk.endings.iter().for_each(|(item, ending)| run.decoded.end_with(*item, ending));
        view.opened.endings.apply(chunk, &mut run.decoded)?;
        run.writer = chunk.writer;
        self.joiner.prepare(run);
        match run.decoded.items.first() {
            Some(first) => {
                let limit = run.decoded.items.len() as u32;
                self.cursors.push(Reverse(Cursor {
                    begin: first.begin,
                    end: Reverse(first.end),
                    chunk: order,
                    next: 0,
                    limit,
                    slot,
                }));
                self.users[slot as usize] = 1;
            }
            None => self.free_slots.push(slot),
        }
        Ok(())
    }

    /// Hands over the next events that begin before `horizon`, and returns whether to go on.
    fn batch(&mut self, horizon: Option<u64>, visit: &mut dyn FnMut(&Batch) -> bool) -> bool {
        let mut events = Vec::with_capacity(BATCH + 1);
        let were_free = self.free_slots.len();
        // The cursor that has just been advanced, which is out of the heap.
        let mut advanced = None;
        loop {
            let earliest = match (advanced.take(), self.cursors.peek_mut()) {
                (Some(cursor), Some(mut first)) if first.0 < cursor => {
                    Some(std::mem::replace(&mut first.0, cursor))
                }
                (None, Some(first)) => Some(PeekMut::pop(first).0),
                (cursor, _) => cursor,
            };
            let Some(mut cursor) = earliest else { break };
            if events.len() >= BATCH || horizon.is_some_and(|horizon| cursor.begin >= horizon) {
                self.cursors.push(Reverse(cursor));
                break;
            }
            let rival = self.cursors.peek().map_or(u64::MAX, |Reverse(rival)| rival.begin);
            let mut until = rival.min(horizon.unwrap_or(u64::MAX));
            let run = &self.runs[cursor.slot as usize];
            let writer = &self.view.opened.writers[run.writer];
            let mut items = run.decoded.items[cursor.next as usize..cursor.limit as usize].iter().peekable();
            let mut current = items.next();
            while let Some(item) = current {
                match self.joiner.join(run, writer, item, &self.arena, &mut events) {
                    Outcome::Done => {}
                    Outcome::TooEarly(launch) => {
                        self.users[cursor.slot as usize] += 1;
                        self.early
                            .entry(launch)
                            .or_default()
                            .push(Cursor { limit: cursor.next + 1, ..cursor });
                    }
                    Outcome::Launched(_) if self.early.is_empty() => {}
                    Outcome::Launched(launch) => {
                        let waiting = self.early.remove(&launch).into_iter().flatten();
                        self.cursors.extend(
                            waiting
                                .map(|work| Reverse(Cursor { begin: item.begin, end: Reverse(0), ..work })),
                        );
                        until = item.begin;
                    }
                }
                cursor.next += 1;
                current = items.next_if(|next| next.begin < until && events.len() < BATCH);
            }
            if let Some(next) = items.next() {
                advanced = Some(Cursor { begin: next.begin, end: Reverse(next.end), ..cursor });
            } else {
                self.users[cursor.slot as usize] -= 1;
                self.free_slots.extend((self.users[cursor.slot as usize] == 0).then_some(cursor.slot));
            }
        }
        let names = &self.joiner.names;
        let batch =
            Batch { events: events[..].into(), groups: names.groups().into(), paths: names.paths[..].into() };
        let goes_on = events.is_empty() || visit(&batch);
        drop(events);
        self.arena.reset();
        for &slot in self.free_slots.iter().skip(were_free.max(SPARE_RUNS)) {
            self.runs[slot as usize] = Run::default();
        }
        goes_on
    }
}
