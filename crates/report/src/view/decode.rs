//! Turns one chunk into items, with the spans paired that begin and end in it. Indexing and scanning both start here.

use super::item::{Decoded, Detail, Ending, Item, Text, flag};
use super::writer::Writer;
use foldhash::HashMap;
use rocprof_rs_capture::format::{Fields, MOST_DOMAINS};
use rocprof_rs_capture::read::{BeginKind, Capture, Chunk, Leaf, Loader, Record, StoredEvent};
use rocprof_rs_plugin_api::view::NONE;
use rocprof_rs_plugin_api::{Shape, Stack, Track};
use std::ops::Range;

/// What a chunk leaves for others to complete, or completes of theirs.
pub enum Loose {
    Thread {
        tid: u32,
        name: Box<[u8]>,
    },
    ThreadEnd {
        time: u64,
        name: Box<[u8]>,
    },
    /// The thread has written on its own track since it was introduced.
    OwnEvents,
    End {
        domain: u8,
        level: u32,
        ending: Ending,
    },
    Open {
        domain: u8,
        level: u32,
        item: u32,
    },
    Start {
        id: u64,
        operation: u16,
        tid: u32,
        item: u32,
    },
    Stop {
        id: u64,
        operation: u16,
        tid: u32,
        ending: Ending,
    },
}

pub struct Decoder {
    loader: Loader,
    /// By domain: the level and the item of each open span.
    stacks: Box<[Vec<(u32, u32)>; MOST_DOMAINS]>,
    /// By domain and id: the item and the thread.
    starts: HashMap<(u32, u64), (u32, u32)>,
    /// By a text's id, its index among the chunk's texts if the entry there agrees. So it needs no clearing.
    text_slots: Vec<u16>,
    /// In the order written, except that `Open` and `Start` come last.
    pub loose: Vec<Loose>,
}

/// The thread that is writing.
#[derive(Clone, Copy)]
struct Thread {
    tid: u32,
    track: u32,
    has_own_events: bool,
}

impl Default for Decoder {
    fn default() -> Self {
        Self {
            loader: Loader::default(),
            stacks: Box::new([const { Vec::new() }; MOST_DOMAINS]),
            starts: HashMap::default(),
            text_slots: vec![0; 1 << 16],
            loose: Vec::new(),
        }
    }
}

impl Decoder {
    /// The times that the writer took are made to come after `clock`, and after each other; the last is returned.
    pub fn decode(
        &mut self,
        capture: &Capture,
        writer: &Writer,
        chunk: &Chunk,
        mut clock: u64,
        out: &mut Decoded,
    ) -> Result<u64, String> {
        self.loose.clear();
        out.items.clear();
        out.details.clear();
        out.texts.clear();
        self.loader.load(chunk, &mut out.words)?;
        let words = std::mem::take(&mut out.words);
        let mut thread = Thread { tid: 0, track: NONE, has_own_events: false };
        let mut records = capture.records(&capture.processes[writer.source], chunk, &words);
        loop {
            while let Some(Leaf { begin, end, operation, text_id }) = records.next_leaf() {
                let begin = after(clock, begin);
                clock = after(begin, end);
                thread.has_own_events = true;
                let (name, flags) = text_id.map_or((NONE, 0), |id| {
                    (self.text(out, id, operation, || byte_range(&words, records.text(id))), flag::TEXT)
                });
                let (track, shape) = (thread.track, Shape::SPAN);
                out.items.push(Item {
                    begin,
                    end: clock,
                    track,
                    name,
                    detail: NONE,
                    operation,
                    shape,
                    flags,
                });
            }
            let Some(record) = records.next() else { break };
            match record {
                Record::Begin { time, operation, domain, level, kind, fields } => {
                    clock = after(clock, time);
                    thread.has_own_events = true;
                    let (name, flags, origin) = match kind {
                        BeginKind::Push { text, text_id } => {
                            (self.text(out, text_id, operation, || byte_range(&words, text)), flag::TEXT, 0)
                        }
                        BeginKind::Call => (NONE, 0, 0),
                        BeginKind::Launch { origin, is_hidden } => {
                            let launch = if origin.0 == 0 { 0 } else { flag::LAUNCH };
                            (NONE, launch | if is_hidden { flag::HIDDEN } else { 0 }, origin.0)
                        }
                    };
                    let detail = if origin == 0 && fields.is_empty() {
                        NONE
                    } else {
                        out.add_detail(Detail {
                            origin,
                            fields: [word_range(&words, fields), 0..0],
                            ..Detail::default()
                        })
                    };
                    let stack = &mut self.stacks[usize::from(domain)];
                    abandon_from(level, stack, out, clock);
                    stack.push((level, out.items.len() as u32));
                    let (track, shape) = (thread.track, Shape::SPAN);
                    out.items.push(Item {
                        begin: clock,
                        end: clock,
                        track,
                        name,
                        detail,
                        operation,
                        shape,
                        flags,
                    });
                }
                Record::End { time, domain, level, fields } => {
                    clock = after(clock, time);
                    let stack = &mut self.stacks[usize::from(domain)];
                    abandon_from(level + 1, stack, out, clock);
                    match stack.last() {
                        Some(&(open, item)) if open == level => {
                            stack.pop();
                            out.end(item, clock, 0, word_range(&words, fields));
                        }
                        Some(_) => {}
                        None => {
                            let ending = Ending { time: clock, flags: 0, fields: fields.to_buf() };
                            self.loose.push(Loose::End { domain, level, ending });
                        }
                    }
                }
                Record::Event(mut event) => {
                    if event.is_dated_by_writer {
                        clock = after(clock, event.begin);
                        (event.begin, event.end) = (clock, event.end.max(clock));
                    }
                    self.event(writer, &words, &event, &mut thread, out);
                }
                Record::Thread { tid, name } => {
                    self.leave_thread(&mut thread, out, clock);
                    thread.tid = tid;
                    thread.track = writer.threads.get(&tid).copied().unwrap_or(NONE);
                    self.loose.push(Loose::Thread { tid, name: name.into() });
                }
                Record::ThreadEnd { time, name } => {
                    clock = after(clock, time);
                    self.leave_thread(&mut thread, out, clock);
                    self.loose.push(Loose::ThreadEnd { time: clock, name: name.into() });
                }
            }
        }
        out.words = words;
        self.loose.extend(thread.has_own_events.then_some(Loose::OwnEvents));
        for (domain, stack) in (0..=u8::MAX).zip(self.stacks.iter_mut()) {
            self.loose.extend(stack.drain(..).map(|(level, item)| Loose::Open { domain, level, item }));
        }
        self.loose.extend(self.starts.drain().map(|((_, id), (item, tid))| Loose::Start {
            id,
            operation: out.items[item as usize].operation,
            tid,
            item,
        }));
        Ok(clock)
    }

    fn leave_thread(&mut self, thread: &mut Thread, out: &mut Decoded, time: u64) {
        self.stacks.iter_mut().for_each(|stack| abandon_from(0, stack, out, time));
        self.loose.extend(std::mem::take(&mut thread.has_own_events).then_some(Loose::OwnEvents));
    }

    #[inline(always)]
    fn text(
        &mut self,
        out: &mut Decoded,
        id: u16,
        operation: u16,
        bytes: impl FnOnce() -> Range<u32>,
    ) -> u32 {
        let slot = &mut self.text_slots[usize::from(id)];
        if !out.texts.get(usize::from(*slot)).is_some_and(|text| text.id == id && text.operation == operation)
        {
            *slot = out.texts.len() as u16;
            out.texts.push(Text { bytes: bytes(), operation, id });
        }
        (*slot).into()
    }

    #[inline]
    fn event(
        &mut self,
        writer: &Writer,
        words: &[u64],
        event: &StoredEvent,
        thread: &mut Thread,
        out: &mut Decoded,
    ) {
        let &StoredEvent { operation, mut shape, mut begin, mut end, id, value, .. } = event;
        let fields = word_range(words, event.fields);
        let mut flags = if event.is_hidden { flag::HIDDEN } else { 0 };
        let span = || (writer.operation(operation).domain, id);
        match shape {
            Shape::STOP => {
                match self.starts.remove(&span()) {
                    Some((item, tid)) => out.end(item, begin, stopping(tid, thread.tid), fields),
                    None => {
                        let ending = Ending { time: begin, flags: 0, fields: event.fields.to_buf() };
                        self.loose.push(Loose::Stop { id, operation, tid: thread.tid, ending });
                    }
                }
                return;
            }
            Shape::START => {
                if let Some((item, _)) = self.starts.insert(span(), (out.items.len() as u32, thread.tid)) {
                    out.end(item, begin, flag::UNFINISHED, 0..0);
                }
                (shape, flags) = (Shape::SPAN, flags | flag::DETACHED);
            }
            Shape::SPAN | Shape::INSTANT | Shape::COUNTER | Shape::SAMPLE | Shape::MEASURE if id != 0 => {
                flags |= flag::WORK
            }
            Shape::SPAN | Shape::INSTANT | Shape::COUNTER | Shape::SAMPLE | Shape::MEASURE => {}
            Shape::SUBMISSION if id != 0 => flags |= flag::WORK | flag::HIDDEN,
            _ => return,
        }
        if !writer.clock_offsets.is_empty()
            && !event.is_dated_by_writer
            && let Some(&offset) = writer.clock_offsets.get(&event.track.0)
        {
            [begin, end] = [begin, end].map(|time| time.saturating_add_signed(offset));
        }
        let defined = if event.track == Track::CURRENT { None } else { writer.track_at(event.track, begin) };
        thread.has_own_events |= defined.is_none();
        if defined == Some(NONE) {
            flags |= flag::HIDDEN;
        }
        let name = match event.text {
            Some(text) => {
                flags |= flag::TEXT;
                out.texts.push(Text { bytes: byte_range(words, text), operation, id: u16::MAX });
                out.texts.len() as u32 - 1
            }
            None => writer.word(event.name.0).unwrap_or(NONE),
        };
        let is_plain =
            flags & flag::WORK == 0 && fields.is_empty() && matches!(shape, Shape::SPAN | Shape::INSTANT);
        let detail = if is_plain {
            NONE
        } else {
            let stack = if shape == Shape::SAMPLE { writer.stack(event.stack) } else { Stack::ROOT };
            out.add_detail(Detail { origin: id, value, stack, fields: [fields, 0..0] })
        };
        let end = if shape == Shape::SPAN { end } else { begin };
        out.items.push(Item {
            begin,
            end,
            track: defined.unwrap_or(thread.track),
            name,
            detail,
            operation,
            shape,
            flags,
        });
    }
}

/// `time`, unless that is not after `clock`.
#[inline(always)]
fn after(clock: u64, time: u64) -> u64 {
    time.max(clock.saturating_add(1))
}

/// The flags of a span that one thread started and one stopped.
pub fn stopping(starter: u32, stopper: u32) -> u8 {
    if starter == stopper { flag::STOPPED_AT_HOME } else { 0 }
}

/// Gives up the open spans from `level` upwards, whose ends were never recorded.
#[inline(always)]
fn abandon_from(level: u32, stack: &mut Vec<(u32, u32)>, out: &mut Decoded, time: u64) {
    while let Some((_, item)) = stack.pop_if(|(open, _)| *open >= level) {
        out.end(item, time, flag::UNFINISHED, 0..0);
    }
}

/// Where `part` lies within `words`.
#[inline(always)]
fn byte_range<T>(words: &[u64], part: &[T]) -> Range<u32> {
    let start = if part.is_empty() { 0 } else { part.as_ptr().addr() - words.as_ptr().addr() };
    start as u32..(start + size_of_val(part)) as u32
}

#[inline(always)]
fn word_range(words: &[u64], fields: Fields) -> Range<u32> {
    let bytes = byte_range(words, fields.0);
    bytes.start / 8..bytes.end / 8
}
