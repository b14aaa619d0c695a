//! The first word of every record, and the second of an event.

/// How many operations a process can define.
pub const MOST_OPERATIONS: usize = 1 << 14;
/// How many domains they can belong to.
pub const MOST_DOMAINS: usize = 256;
/// Ticks after which a record needs a new calibration point: about a tenth of a second.
pub const SYNC_TICKS: u64 = 1 << 28;

/// The type of a record. Zero is none, so that zeroed bytes are never taken for records.
pub mod tag {
    /// `extra` is the length of the text that follows.
    pub const PUSH: u8 = 1;
    /// `extra` is the position in this chunk of a `PUSH` with the same text. Nothing follows.
    pub const PUSH_AGAIN: u8 = 2;
    // For all of these, `extra` is the number of words that follow.
    pub const ENTER: u8 = 3;
    pub const LAUNCH: u8 = 4;
    pub const HIDDEN_LAUNCH: u8 = 5;
    pub const END: u8 = 6;
    pub const EVENT: u8 = 7;
    /// `operation` is a domain and `time` its level.
    pub const LEVEL: u8 = 8;
    /// Ticks and nanoseconds follow; later times count from them.
    pub const SYNC: u8 = 9;
    /// `time` is the thread's id; its name follows.
    pub const THREAD: u8 = 10;
    /// The thread's last name follows.
    pub const THREAD_END: u8 = 11;
    /// `operation` is the type of definition; fields follow.
    pub const DEFINITION: u8 = 12;
    /// `time` is the number of bytes that follow.
    pub const RAW: u8 = 13;
    /// The records follow that began the spans which are open, for a reader that lacks the earlier chunks.
    /// `time` is how many spans they are.
    pub const STILL_OPEN: u8 = 14;
}

/// The largest value of [`Head::extra`].
pub const MOST_EXTRA: usize = (1 << 14) - 1;

/// 4 bits of tag, 14 of operation, 14 of extra, and 32 of signed ticks from the last calibration point.
#[derive(Clone, Copy)]
pub struct Head(pub u64);

impl Head {
    #[inline(always)]
    pub fn new(tag: u8, operation: u16, extra: usize, time: u32) -> Self {
        Self(u64::from(tag) | u64::from(operation) << 4 | (extra as u64) << 18 | u64::from(time) << 32)
    }

    #[inline(always)]
    pub fn tag(self) -> u8 {
        self.0 as u8 & 15
    }

    #[inline(always)]
    pub fn operation(self) -> u16 {
        (self.0 >> 4) as u16 & (MOST_OPERATIONS - 1) as u16
    }

    #[inline(always)]
    pub fn extra(self) -> usize {
        (self.0 >> 18) as usize & MOST_EXTRA
    }

    #[inline(always)]
    pub fn time(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// An event's second word has its shape in bits 0 to 7, these flags above, and its track in bits 32 to 63.
/// The optional words follow in this order, and then the fields.
pub mod event_flag {
    /// The name in the low half, the stack in the high.
    pub const NAME_AND_STACK: u64 = 1 << 8;
    pub const BEGIN: u64 = 1 << 9;
    pub const END: u64 = 1 << 10;
    pub const ID: u64 = 1 << 11;
    pub const VALUE: u64 = 1 << 12;
    /// The length, then the bytes.
    pub const TEXT: u64 = 1 << 13;
    pub const HIDDEN: u64 = 1 << 14;
    /// It lets a kernel be counted without its process's definitions.
    pub const KERNEL: u64 = 1 << 15;
}

/// A launch, by its place in the capture, so that making one needs nothing shared between threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OriginId(pub u64);

impl OriginId {
    const NUMBER_BITS: u32 = 40;

    /// Streams are numbered from 1, so the id is never 0, except past the 65,535 streams that it can name.
    #[inline]
    pub fn new(stream: u32, number: u64) -> Self {
        let number = number & ((1 << Self::NUMBER_BITS) - 1);
        Self(if stream <= u16::MAX.into() { u64::from(stream) << Self::NUMBER_BITS | number } else { 0 })
    }

    pub fn stream(self) -> u32 {
        (self.0 >> Self::NUMBER_BITS) as u32
    }

    /// How many launches of its stream came before it.
    pub fn number(self) -> u64 {
        self.0 & ((1 << Self::NUMBER_BITS) - 1)
    }
}

/// The text of the `PUSH` at `position`.
#[inline(always)]
pub fn text_at(words: &[u64], position: usize) -> Option<&[u8]> {
    let (&head, rest) = words.get(position..)?.split_first()?;
    bytemuck::cast_slice(rest).get(..Head(head).extra()).filter(|_| Head(head).tag() == tag::PUSH)
}

/// Splits words into records, without regard to their meaning.
pub(crate) struct Splitter<'a> {
    pub words: &'a [u64],
    pub position: usize,
}

impl<'a> Splitter<'a> {
    pub fn new(words: &'a [u64]) -> Self {
        Self { words, position: 0 }
    }
}

impl<'a> Iterator for Splitter<'a> {
    type Item = (Head, &'a [u64]);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let head = Head(*self.words.get(self.position)?);
        let length = match head.tag() {
            0 => return None,
            tag::PUSH => head.extra().div_ceil(8),
            tag::PUSH_AGAIN => 0,
            _ => head.extra(),
        };
        let body = self.words.get(self.position + 1..self.position + 1 + length)?;
        self.position += 1 + length;
        Some((head, body))
    }
}
