//! Carries the beginnings of a thread's open spans from each chunk into the next.
//!
//! A flight recorder discards old chunks, and a range that lasts must not go with the one that it began in. The
//! spans are found by reading the chunk once it is full, so recording an event costs nothing more.

use crate::clock::Point;
use crate::format::*;
use rocprof_rs_plugin_api::Shape;

const MOST_NESTED: usize = 32;
const MOST_STARTED: usize = 16;
const MOST_WORDS: usize = 448;
/// Of one span's record. With a longer name it would crowd the others out.
const LONGEST_RECORD: usize = 64;
const SYNC_WORDS: usize = 3;

#[derive(Clone, Copy, Default)]
struct Open {
    /// Its id if it was started, and otherwise its level.
    key: u64,
    is_started: bool,
    domain: u8,
    /// Where its record is in the chunk, and the calibration point before that, if it is not the header's.
    position: u16,
    sync: Option<u16>,
}

pub struct OpenSpans {
    /// Oldest first.
    open: [Open; MOST_NESTED + MOST_STARTED],
    count: usize,
    started: usize,
    depths: [u32; MOST_DOMAINS],
    /// A [`tag::STILL_OPEN`] record without its last calibration point, or nothing.
    record: [u64; MOST_WORDS],
    words: usize,
}

impl OpenSpans {
    #[inline(always)]
    pub fn new() -> Self {
        let open = [Open::default(); MOST_NESTED + MOST_STARTED];
        Self { open, count: 0, started: 0, depths: [0; MOST_DOMAINS], record: [0; MOST_WORDS], words: 0 }
    }

    /// Reads a chunk that was opened at `first_point`. `depth_of` gives how deep a domain's spans are nested now.
    /// Returns whether the chunk stops a span that was not known to be open.
    #[inline(never)]
    pub fn gather(
        &mut self,
        chunk: &[u64],
        first_point: Point,
        domain_of: impl Fn(u16) -> u8,
        depth_of: impl Fn(u8) -> u32,
    ) -> bool {
        let has_stray_stop = self.find(chunk, domain_of);
        self.words = 1;
        let mut spans = 0;
        for Open { key, is_started, domain, position, sync } in self.open.into_iter().take(self.count) {
            let mut records = Splitter::new(&chunk[usize::from(position)..]);
            let Some((head, body)) = records.next().filter(|_| is_started || key < depth_of(domain).into())
            else {
                continue;
            };
            let (head, body) = without_references(head, body, chunk);
            let point = sync.map_or([first_point.ticks, first_point.nanos], |at| {
                [chunk[usize::from(at) + 1], chunk[usize::from(at) + 2]]
            });
            let level = [Head::new(tag::LEVEL, domain.into(), 0, key as u32).0];
            let level = if is_started { &[][..] } else { &level };
            let parts = [&[Head::new(tag::SYNC, 0, 2, 0).0][..], &point, level, &[head.0], body];
            let length: usize = parts.iter().map(|part| part.len()).sum();
            if body.len() < LONGEST_RECORD && self.words + length + SYNC_WORDS <= MOST_WORDS {
                self.record[self.words..]
                    .iter_mut()
                    .zip(parts.into_iter().flatten())
                    .for_each(|(to, from)| *to = *from);
                (self.words, spans) = (self.words + length, spans + 1);
            }
        }
        self.record[0] = Head::new(tag::STILL_OPEN, 0, self.words + SYNC_WORDS - 1, spans).0;
        self.words = if spans == 0 { 0 } else { self.words };
        has_stray_stop
    }

    /// The record for a chunk that was opened at `point`, once. It is empty if no span is open.
    pub fn take(&mut self, point: Point) -> &[u64] {
        let words @ 1.. = std::mem::take(&mut self.words) else { return &[] };
        self.record[words..][..SYNC_WORDS].copy_from_slice(&[
            Head::new(tag::SYNC, 0, 2, 0).0,
            point.ticks,
            point.nanos,
        ]);
        &self.record[..words + SYNC_WORDS]
    }

    pub fn forget(&mut self) {
        self.words = 0;
    }

    fn find(&mut self, chunk: &[u64], domain_of: impl Fn(u16) -> u8) -> bool {
        (self.count, self.started) = (0, 0);
        let (mut records, mut sync, mut has_stray_stop) = (Splitter::new(chunk), None, false);
        while let position = records.position
            && let Some((head, body)) = records.next()
        {
            let (domain, position) = (domain_of(head.operation()), position as u16);
            let depth = &mut self.depths[usize::from(domain)];
            match head.tag() {
                tag::PUSH | tag::PUSH_AGAIN | tag::ENTER | tag::LAUNCH | tag::HIDDEN_LAUNCH => {
                    let level = std::mem::replace(depth, depth.wrapping_add(1));
                    if head.tag() != tag::HIDDEN_LAUNCH && self.count - self.started < MOST_NESTED {
                        self.add(Open { key: level.into(), is_started: false, domain, position, sync });
                    }
                }
                tag::END => {
                    let level = depth.saturating_sub(1);
                    self.unwind(domain, level);
                }
                tag::LEVEL => self.unwind(head.operation() as u8, head.time()),
                tag::THREAD => {
                    while self.remove(|open| !open.is_started) {}
                    self.depths.fill(0);
                }
                tag::SYNC => sync = Some(position),
                tag::STILL_OPEN => records.position = usize::from(position) + 1,
                tag::EVENT => match started_span(body) {
                    Some((Shape::START, key)) if self.started < MOST_STARTED => {
                        self.add(Open { key, is_started: true, domain, position, sync });
                    }
                    Some((Shape::STOP, key)) => {
                        has_stray_stop |=
                            !self.remove(|open| open.is_started && (open.domain, open.key) == (domain, key));
                    }
                    _ => {}
                },
                _ => {}
            }
        }
        has_stray_stop
    }

    #[inline(always)]
    fn add(&mut self, open: Open) {
        self.open[self.count] = open;
        self.count += 1;
        self.started += usize::from(open.is_started);
    }

    /// Leaves the domain `level` spans deep.
    #[inline(always)]
    fn unwind(&mut self, domain: u8, level: u32) {
        let depth = std::mem::replace(&mut self.depths[usize::from(domain)], level);
        let has_ended = |open: &Open| !open.is_started && open.domain == domain && open.key >= level.into();
        _ = (level..depth).all(|_| self.remove(has_ended));
    }

    /// Removes the latest that `is_meant`, and returns whether there was one.
    #[inline(always)]
    fn remove(&mut self, is_meant: impl Fn(&Open) -> bool) -> bool {
        let Some(index) = self.open[..self.count].iter().rposition(is_meant) else { return false };
        self.started -= usize::from(self.open[index].is_started);
        self.count -= 1;
        if index < self.count {
            self.open.copy_within(index + 1..=self.count, index);
        }
        true
    }
}

/// The shape and id of a start or a stop.
fn started_span(event: &[u64]) -> Option<(Shape, u64)> {
    let (&flags, rest) = event.split_first()?;
    let shape = Some(Shape(flags as u8)).filter(|&shape| matches!(shape, Shape::START | Shape::STOP))?;
    let before = flags & (event_flag::NAME_AND_STACK | event_flag::BEGIN | event_flag::END);
    Some((shape, if flags & event_flag::ID == 0 { 0 } else { *rest.get(before.count_ones() as usize)? }))
}

/// A span's record in a form that needs nothing else of its chunk, and takes no launch's number.
fn without_references<'a>(head: Head, body: &'a [u64], chunk: &'a [u64]) -> (Head, &'a [u64]) {
    let changed = |tag, extra| Head::new(tag, head.operation(), extra, head.time());
    match head.tag() {
        tag::PUSH_AGAIN => match chunk.get(head.extra()..).and_then(|rest| Splitter::new(rest).next()) {
            Some((first, text)) => (changed(tag::PUSH, first.extra()), text),
            None => (changed(tag::PUSH, 0), &[]),
        },
        tag::LAUNCH => (changed(tag::ENTER, head.extra()), body),
        _ => (head, body),
    }
}
