//! Decodes the records of one chunk.

use super::Chunk;
use super::definitions::Definitions;
use super::timeline::{Rate, Timeline};
use crate::clock::Point;
use crate::format::*;
use rocprof_rs_plugin_api::{Name, Shape, Stack, Track};

/// How a span of the writing thread begins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BeginKind<'a> {
    /// Named by `text`. Within a chunk, an equal `text_id` (below 16,384) means equal text.
    Push { text: &'a [u8], text_id: u16 },
    /// Named by its operation, unless it has a `NAME` field.
    Call,
    /// The same, with an origin. A hidden launch is not to be shown.
    Launch { origin: OriginId, is_hidden: bool },
}

/// What a collector gave to the `emit` function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StoredEvent<'a> {
    pub operation: u16,
    pub shape: Shape,
    pub is_hidden: bool,
    pub track: Track,
    pub name: Name,
    pub text: Option<&'a [u8]>,
    pub stack: Stack,
    pub begin: u64,
    /// Whether the writer took that time itself, as it does for the edges of its spans.
    pub is_dated_by_writer: bool,
    /// Never before `begin`, and equal to it unless the event is a span.
    pub end: u64,
    /// For a start or stop, the span's id; otherwise an [`OriginId`], or 0.
    pub id: u64,
    pub value: f64,
    pub fields: Fields<'a>,
}

/// Times are nanoseconds on the capture's timeline, except on a track that counts cycles. Those that the
/// writer took itself never decrease within a chunk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Record<'a> {
    /// Who writes what follows. Every chunk begins with one.
    Thread {
        tid: u32,
        name: &'a [u8],
    },
    /// That thread has ended; its open spans never will.
    ThreadEnd {
        time: u64,
        name: &'a [u8],
    },
    /// A span opens at `level` of the thread's stack for `domain`. Levels may be skipped: those spans were not recorded.
    Begin {
        time: u64,
        operation: u16,
        domain: u8,
        level: u32,
        kind: BeginKind<'a>,
        fields: Fields<'a>,
    },
    /// The span at `level` closes. If none was recorded there, the record means nothing.
    End {
        time: u64,
        domain: u8,
        level: u32,
        fields: Fields<'a>,
    },
    Event(StoredEvent<'a>),
}

/// A span with nothing in it, named by a [text](Records::text) or else by its operation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Leaf {
    pub begin: u64,
    pub end: u64,
    pub operation: u16,
    pub text_id: Option<u16>,
}

pub struct Records<'a> {
    splitter: Splitter<'a>,
    definitions: &'a Definitions,
    timeline: &'a Timeline,
    base: u64,
    rate: Rate,
    latest: u64,
    stream: u32,
    next_launch: u64,
    depths: [u32; MOST_DOMAINS],
    lacks_beginnings: bool,
}

impl<'a> Records<'a> {
    pub(super) fn new(
        chunk: &Chunk,
        words: &'a [u64],
        definitions: &'a Definitions,
        timeline: &'a Timeline,
    ) -> Self {
        let header = &chunk.header;
        let mut records = Self {
            splitter: Splitter::new(words),
            definitions,
            timeline,
            base: 0,
            rate: 0,
            latest: 0,
            stream: header.stream,
            next_launch: header.first_launch,
            depths: [0; MOST_DOMAINS],
            lacks_beginnings: chunk.is_first_kept,
        };
        records.calibrate(Point { ticks: header.ticks, nanos: header.nanos });
        records
    }

    /// Once the records have ended: whether that was because of damage.
    pub fn met_damage(&self) -> bool {
        self.splitter.position < self.splitter.words.len()
    }

    /// Takes the next two records if they are a span without fields and its end, as most records are.
    /// It is only a faster way to what [`next`](Self::next) would give.
    #[inline(always)]
    pub fn next_leaf(&mut self) -> Option<Leaf> {
        let Splitter { words, position } = self.splitter;
        let begin = Head(*words.get(position)?);
        let (text_id, length) = match begin.tag() {
            tag::PUSH_AGAIN => (Some(begin.extra()), 0),
            tag::PUSH => (Some(position), begin.extra().div_ceil(8)),
            tag::ENTER if begin.extra() == 0 => (None, 0),
            _ => return None,
        };
        let (operation, end) = (begin.operation(), Head(*words.get(position + 1 + length)?));
        if end.0 as u32 != Head::new(tag::END, operation, 0, 0).0 as u32 {
            return None;
        }
        self.splitter.position = position + length + 2;
        Some(Leaf {
            begin: self.time(begin),
            end: self.time(end),
            operation,
            text_id: text_id.map(|id| id as u16),
        })
    }

    /// The text that has `text_id`.
    #[inline(always)]
    pub fn text(&self, text_id: u16) -> &'a [u8] {
        text_at(self.splitter.words, text_id.into()).unwrap_or_default()
    }

    fn calibrate(&mut self, point: Point) {
        (self.base, self.rate) = (self.timeline.shifted(point.nanos), self.timeline.rate_at(point.nanos));
    }

    #[inline(always)]
    fn time(&mut self, head: Head) -> u64 {
        let nanos = (i128::from(head.time() as i32) * i128::from(self.rate)) >> 32;
        self.latest = self.latest.max(self.base.wrapping_add_signed(nanos as i64));
        self.latest
    }

    #[inline(always)]
    fn begin(&mut self, head: Head, kind: BeginKind<'a>, fields: &'a [u64]) -> Record<'a> {
        let (operation, domain) = (head.operation(), self.definitions.domain_of(head.operation()));
        let depth = &mut self.depths[usize::from(domain)];
        let level = std::mem::replace(depth, depth.wrapping_add(1));
        Record::Begin { time: self.time(head), operation, domain, level, kind, fields: Fields(fields) }
    }

    #[inline]
    fn event(&mut self, head: Head, body: &'a [u64]) -> Option<StoredEvent<'a>> {
        let (&flags, mut rest) = body.split_first()?;
        let mut word = |flag| {
            if flags & flag != 0 { rest.split_off_first().map(|&word| Some(word)) } else { Some(None) }
        };
        let name_and_stack = word(event_flag::NAME_AND_STACK)?.unwrap_or(0);
        let (begin, end) = (word(event_flag::BEGIN)?, word(event_flag::END)?);
        let (id, value) = (word(event_flag::ID)?.unwrap_or(0), word(event_flag::VALUE)?.unwrap_or(0));
        let text = match word(event_flag::TEXT)? {
            Some(length) => Some(bytemuck::cast_slice::<_, u8>(rest).get(..usize::try_from(length).ok()?)?),
            None => None,
        };
        let track = Track((flags >> 32) as u32);
        let (definitions, timeline) = (self.definitions, self.timeline);
        let place = |time| {
            let shifted = timeline.shifted(time);
            if shifted != time && definitions.counts_cycles(track) { time } else { shifted }
        };
        let is_dated_by_writer = begin.is_none();
        let begin = begin.map_or_else(|| self.time(head), place);
        Some(StoredEvent {
            operation: head.operation(),
            shape: Shape(flags as u8),
            is_hidden: flags & event_flag::HIDDEN != 0,
            track,
            name: Name(name_and_stack as u32),
            text,
            stack: Stack((name_and_stack >> 32) as u32),
            begin,
            is_dated_by_writer,
            end: end.map_or(begin, place).max(begin),
            id,
            value: f64::from_bits(value),
            fields: Fields(&rest[text.map_or(0, |text| text.len().div_ceil(8))..]),
        })
    }
}

fn thread_name(body: &[u64]) -> &[u8] {
    bytemuck::cast_slice(body).split(|&byte: &u8| byte == 0).next().unwrap_or_default()
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Record<'a>> {
        loop {
            let position = self.splitter.position;
            let (head, body) = self.splitter.next()?;
            return Some(match head.tag() {
                tag::PUSH | tag::PUSH_AGAIN => {
                    let position = if head.tag() == tag::PUSH { position } else { head.extra() };
                    let text_id = position as u16;
                    self.begin(head, BeginKind::Push { text: self.text(text_id), text_id }, &[])
                }
                tag::END => {
                    let domain = self.definitions.domain_of(head.operation());
                    let depth = &mut self.depths[usize::from(domain)];
                    let Some(level) = depth.checked_sub(1) else { continue };
                    *depth = level;
                    Record::End { time: self.time(head), domain, level, fields: Fields(body) }
                }
                tag::ENTER => self.begin(head, BeginKind::Call, body),
                tag::LAUNCH | tag::HIDDEN_LAUNCH => {
                    let origin = OriginId::new(self.stream, self.next_launch);
                    self.next_launch = self.next_launch.wrapping_add(1);
                    self.begin(
                        head,
                        BeginKind::Launch { origin, is_hidden: head.tag() == tag::HIDDEN_LAUNCH },
                        body,
                    )
                }
                tag::EVENT => match self.event(head, body) {
                    Some(event) => Record::Event(event),
                    None => continue,
                },
                tag::THREAD => {
                    self.depths.fill(0);
                    Record::Thread { tid: head.time(), name: thread_name(body) }
                }
                tag::THREAD_END => Record::ThreadEnd { time: self.time(head), name: thread_name(body) },
                other => {
                    match (other, body) {
                        (tag::LEVEL, _) => self.depths[usize::from(head.operation() as u8)] = head.time(),
                        (tag::STILL_OPEN, _) if self.lacks_beginnings => {
                            self.splitter.position = position + 1
                        }
                        (tag::SYNC, &[ticks, nanos, ..]) => self.calibrate(Point { ticks, nanos }),
                        _ => {}
                    }
                    continue;
                }
            });
        }
    }
}
