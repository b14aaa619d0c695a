//! Encodes one thread's events, and keeps its nesting.

use super::Recorder;
use super::encode::{hash, put_event, put_with_fields, put_words};
use super::open_spans::OpenSpans;
use super::stream::Stream;
use crate::clock::{self, Point};
use crate::format::*;
use crate::seccomp;
use rocprof_rs_plugin_api::abi::Record;
use rocprof_rs_plugin_api::{Field, Key, Kind, Shape};
use std::sync::atomic::Ordering::Relaxed;

/// An operation's number, and its domain's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Op {
    pub id: u16,
    pub domain: u8,
    /// Kernels are counted among the events that are lost.
    pub is_kernel: bool,
}

impl Op {
    pub const fn new(id: u16, domain: u8, kind: Kind) -> Self {
        Self { id, domain, is_kernel: matches!(kind, Kind::KERNEL | Kind::COMMUNICATION) }
    }
}

/// How a call's span begins.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    Call = tag::ENTER,
    Launch = tag::LAUNCH,
    HiddenLaunch = tag::HIDDEN_LAUNCH,
}

/// A domain's open spans on one thread. A span is recorded whole or not at all, as decided at its start.
#[derive(Clone, Copy, Default)]
struct Nesting {
    depth: u32,
    /// The depth as the reader knows it. No span from this level up is recorded, so their ends cost nothing.
    recorded_depth: u32,
}

/// What a record is for, which matters only when it does not fit.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// It is dated anew after the change of chunk, so that its span is not charged for that.
    Opening,
    Event,
    /// Dropping it does not count as a lost event.
    Bookkeeping,
}

const RECENT_TEXTS: usize = 512;
const MOST_FILLER_WORDS: usize = 64;

/// One thread's writer. When its thread ends, another can adopt it and go on in the same chunk.
pub struct ThreadWriter {
    stream: Stream,
    /// The ticks of the last calibration point.
    base: u64,
    launches: u64,
    nesting: [Nesting; MOST_DOMAINS],
    /// By hash, one more than the position in this chunk of a `PUSH`.
    recent_texts: [u16; RECENT_TEXTS],
    recorder: &'static Recorder,
    /// Whether the open chunk has said which thread is writing.
    is_introduced: bool,
    /// The thread's id and name at the last look. A seccomp filter may forbid another.
    thread: (u32, [u64; 2]),
    open_spans: OpenSpans,
}

impl ThreadWriter {
    /// It owns nothing until it records, so the host may copy its bytes to make another.
    pub fn new(recorder: &'static Recorder) -> Self {
        Self {
            stream: recorder.unused_stream(),
            base: 0,
            launches: 0,
            nesting: [Nesting::default(); MOST_DOMAINS],
            recent_texts: [0; RECENT_TEXTS],
            recorder,
            is_introduced: false,
            thread: (0, [0; 2]),
            open_spans: OpenSpans::new(),
        }
    }

    /// Opens a span that is not recorded, and returns its level.
    #[inline(always)]
    pub fn skip(&mut self, op: Op) -> u32 {
        let nesting = &mut self.nesting[usize::from(op.domain)];
        let level = nesting.depth;
        nesting.depth = level.wrapping_add(1);
        level
    }

    /// Opens a span called `text`, and returns its level.
    #[inline(always)]
    pub fn push(&mut self, op: Op, text: &[u8], ticks: u64) -> u32 {
        if text.len() > MOST_EXTRA {
            return self.push_long(op, text, ticks);
        }
        let recent = hash(text) % RECENT_TEXTS;
        self.begin(
            op,
            ticks,
            #[inline(always)]
            move |recent_texts, committed, room, time| {
                let (head, room) = room.split_first_mut()?;
                let earlier = usize::from(recent_texts[recent]).wrapping_sub(1);
                if text_at(committed, earlier) == Some(text) {
                    *head = Head::new(tag::PUSH_AGAIN, op.id, earlier, time).0;
                    return Some(1);
                }
                *head = Head::new(tag::PUSH, op.id, text.len(), time).0;
                let words = put_text(room, text)?;
                recent_texts[recent] = committed.len() as u16 + 1;
                Some(1 + words)
            },
        )
    }

    #[cold]
    fn push_long(&mut self, op: Op, text: &[u8], ticks: u64) -> u32 {
        let level = self.nesting[usize::from(op.domain)].depth;
        self.enter(op, Opening::Call, &[Field::new(Key::NAME, text)], ticks);
        level
    }

    /// Opens a call's span. A launch gives its origin, even if it is dropped, so that its work is counted.
    #[inline(always)]
    pub fn enter(&mut self, op: Op, opening: Opening, fields: &[Field], ticks: u64) -> OriginId {
        self.begin(op, ticks, with_fields(opening as u8, op, fields));
        if opening == Opening::Call {
            return OriginId(0);
        }
        self.launches += 1;
        OriginId::new(self.stream.number(), self.launches - 1)
    }

    #[inline(always)]
    fn begin(&mut self, op: Op, ticks: u64, encode: impl Encode) -> u32 {
        let Nesting { depth, recorded_depth } = self.nesting[usize::from(op.domain)];
        if depth != recorded_depth {
            self.restate_level(op.domain, ticks);
        }
        let is_recorded = self.append(ticks, Purpose::Opening, encode);
        let nesting = &mut self.nesting[usize::from(op.domain)];
        nesting.depth = depth.wrapping_add(1);
        if is_recorded {
            nesting.recorded_depth = nesting.depth;
        }
        depth
    }

    #[cold]
    fn restate_level(&mut self, domain: u8, ticks: u64) {
        let nesting = &mut self.nesting[usize::from(domain)];
        nesting.recorded_depth = nesting.depth;
        let head = Head::new(tag::LEVEL, domain.into(), 0, nesting.depth);
        self.append(ticks, Purpose::Bookkeeping, move |_, _, room, _| put_words(room, &[head.0]));
    }

    /// Closes the innermost span of the operation's domain, and returns its level.
    #[inline(always)]
    pub fn end(&mut self, op: Op, fields: &[Field]) -> Option<u32> {
        let nesting = &mut self.nesting[usize::from(op.domain)];
        let level = nesting.depth.checked_sub(1)?;
        nesting.depth = level;
        if level < nesting.recorded_depth {
            self.append(clock::ticks(), Purpose::Bookkeeping, with_fields(tag::END, op, fields));
            self.nesting[usize::from(op.domain)].recorded_depth = level;
        }
        Some(level)
    }

    /// Records any other event. `ticks` dates one that has no time of its own.
    #[inline(always)]
    pub fn event(&mut self, op: Op, record: &Record, ticks: Option<u64>) {
        let purpose = match record.shape {
            _ if record.hidden => Purpose::Bookkeeping,
            Shape::STOP => Purpose::Bookkeeping,
            Shape::START => Purpose::Opening,
            _ => Purpose::Event,
        };
        let is_recorded = self.append(
            ticks.unwrap_or(self.base),
            purpose,
            #[inline(always)]
            move |_, _, room, time| put_event(room, op, record, time),
        );
        if !is_recorded && purpose == Purpose::Event {
            // Work is recorded well after it has run, so the capture is not whole from its beginning on.
            let is_dated_work = record.id != 0 && record.begin != Record::NOW;
            self.stream.describe_drop(is_dated_work.then_some(record.begin), op.is_kernel);
        }
    }

    /// Says that the thread has ended, and readies the writer for another.
    pub fn end_thread(&mut self) {
        if self.is_introduced {
            let (_, [first, second]) = self.identify_thread();
            let record = move |time| [Head::new(tag::THREAD_END, 0, 2, time).0, first, second];
            self.append(clock::ticks(), Purpose::Bookkeeping, move |_, _, room, time| {
                put_words(room, &record(time))
            });
        }
        self.forget_thread();
    }

    pub fn forget_thread(&mut self) {
        self.nesting.fill(Nesting::default());
        self.is_introduced = false;
        self.open_spans.forget();
        self.stream.cursor().shut();
    }

    /// Leaves the stream and goes on under another recorder. Open spans keep their levels, unrecorded.
    /// The child of a fork must not `close`, since the ring is still its parent's.
    pub fn switch_to(&mut self, recorder: &'static Recorder, close: bool) {
        let stream = std::mem::replace(&mut self.stream, recorder.unused_stream());
        if close && stream.number() != DEFINITIONS_STREAM {
            stream.close();
        }
        self.nesting.iter_mut().for_each(|nesting| nesting.recorded_depth = 0);
        self.open_spans.forget();
        (self.recorder, self.launches, self.is_introduced) = (recorder, 0, false);
    }

    #[inline(always)]
    fn append(&mut self, ticks: u64, purpose: Purpose, encode: impl Encode) -> bool {
        let time = ticks.wrapping_sub(self.base);
        (time < SYNC_TICKS && self.try_append(time as u32, encode))
            || self.append_slowly(ticks, purpose, &encode)
    }

    #[inline(always)]
    fn try_append(
        &mut self,
        time: u32,
        encode: impl Fn(&mut RecentTexts, &[u64], &mut [u64], u32) -> Option<usize>,
    ) -> bool {
        self.stream.cursor().append(
            #[inline(always)]
            |committed, room| encode(&mut self.recent_texts, committed, room, time),
        )
    }

    #[cold]
    #[inline(never)]
    fn append_slowly(&mut self, ticks: u64, purpose: Purpose, encode: &AnyEncode) -> bool {
        // A calibration point that is taken now lies after the event, whose time is then negative.
        let attempt = |writer: &mut Self, ticks: u64| {
            (writer.is_introduced || writer.introduce())
                && (ticks.abs_diff(writer.base) < SYNC_TICKS || writer.sync())
                && writer.try_append(
                    (ticks.wrapping_sub(writer.base) as i64).clamp(i32::MIN.into(), i32::MAX.into()) as u32,
                    encode,
                )
        };
        self.stream.cursor().reopen();
        let mut is_recorded = attempt(self, ticks);
        // First in a longer chunk, then in a new one, and then in that one made longer.
        let mut is_new = false;
        while !is_recorded {
            let has_room = match is_new {
                false if self.stream.lengthen_if_cheap() => true,
                false => {
                    is_new = true;
                    self.next_chunk()
                }
                true => self.stream.lengthen(),
            };
            if !has_room {
                break;
            }
            is_recorded = attempt(self, if purpose == Purpose::Opening { clock::ticks() } else { ticks });
        }
        if !is_recorded {
            self.stream.count_drop((purpose != Purpose::Bookkeeping).into());
        }
        is_recorded
    }

    /// Makes the ring now, with up to `slots`, for a time when no file can be opened.
    pub fn reserve(&mut self, slots: usize) {
        self.identify_thread();
        self.take_own_stream();
        self.stream.reserve(slots);
    }

    fn take_own_stream(&mut self) {
        if self.stream.number() == DEFINITIONS_STREAM {
            self.stream = self.recorder.new_stream();
        }
    }

    fn identify_thread(&mut self) -> (u32, [u64; 2]) {
        if seccomp::allows(&[libc::SYS_gettid]) {
            self.thread.0 = rustix::thread::gettid().as_raw_nonzero().get() as u32;
        }
        if seccomp::allows(&[libc::SYS_prctl]) {
            self.thread.1 = thread_name();
        }
        self.thread
    }

    fn next_chunk(&mut self) -> bool {
        self.take_own_stream();
        self.gather_open_spans();
        self.fill_up();
        let Some(point) = self.stream.next_chunk(self.launches) else { return false };
        // Definitions that a full disk held back get another chance.
        self.recorder.open();
        self.base = point.ticks;
        self.recent_texts.fill(0);
        self.is_introduced = false;
        true
    }

    fn gather_open_spans(&mut self) {
        let Self { stream, open_spans, recorder, nesting, .. } = self;
        let control = recorder.destination.control;
        let Some(opened_at) = stream.opened_at().filter(|_| control.budget.keeps_latest()) else { return };
        let depth_of = |domain| nesting[usize::from(domain)].recorded_depth;
        if open_spans.gather(stream.cursor().split().0, opened_at, |op| recorder.domain_of(op), depth_of) {
            control.loss_details.has_stray_stops.store(1, Relaxed);
        }
    }

    /// Fills the last few words of the chunk with a record that changes nothing. Whole chunks stay aligned in
    /// their file, where the kernel stores them in three quarters of the time.
    fn fill_up(&mut self) {
        let restated = Head::new(tag::LEVEL, 0, 0, self.nesting[0].recorded_depth);
        self.stream.cursor().append(|_, room| {
            let room = Some(room).filter(|room| self.is_introduced && room.len() <= MOST_FILLER_WORDS)?;
            room.fill(restated.0);
            Some(room.len())
        });
    }

    fn put(&mut self, words: &[u64]) -> bool {
        self.stream.cursor().append(|_, room| put_words(room, words))
    }

    fn sync(&mut self) -> bool {
        let point = Point::now();
        self.base = point.ticks;
        self.put(&[Head::new(tag::SYNC, 0, 2, 0).0, point.ticks, point.nanos])
    }

    /// States the thread and its levels, so that the chunk can be read without those before it.
    fn introduce(&mut self) -> bool {
        if self.stream.cursor().split().1.len() < 3 + MOST_DOMAINS {
            return false;
        }
        let (thread, [first, second]) = self.identify_thread();
        self.put(&[Head::new(tag::THREAD, 0, 2, thread).0, first, second]);
        if let Some(opened_at) = self.stream.opened_at() {
            let still_open = self.open_spans.take(opened_at);
            self.stream.cursor().append(|_, room| put_words(room, still_open));
        }
        for domain in 0..MOST_DOMAINS {
            if let level @ 1.. = self.nesting[domain].recorded_depth {
                self.put(&[Head::new(tag::LEVEL, domain as u16, 0, level).0]);
            }
        }
        self.is_introduced = true;
        true
    }
}

type RecentTexts = [u16; RECENT_TEXTS];

/// An [`Encode`] whose type is erased, so that the slow path exists once.
type AnyEncode<'a> = dyn Fn(&mut RecentTexts, &[u64], &mut [u64], u32) -> Option<usize> + 'a;

/// Given the chunk's recent texts, its committed words, its room and the time: stores a record and returns
/// its length, unless it does not fit.
trait Encode: Fn(&mut RecentTexts, &[u64], &mut [u64], u32) -> Option<usize> + Copy {}
impl<F: Fn(&mut RecentTexts, &[u64], &mut [u64], u32) -> Option<usize> + Copy> Encode for F {}

#[inline(always)]
fn with_fields(tag: u8, op: Op, fields: &[Field]) -> impl Encode {
    #[inline(always)]
    move |_: &mut RecentTexts, _: &[u64], room: &mut [u64], time| put_with_fields(room, tag, op, fields, time)
}

fn thread_name() -> [u64; 2] {
    let mut name = [0u64; 2];
    // SAFETY: the kernel stores at most 16 bytes. The call cannot fail, so `errno` is untouched.
    unsafe { libc::syscall(libc::SYS_prctl, libc::PR_GET_NAME, name.as_mut_ptr()) };
    name
}
