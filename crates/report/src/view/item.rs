//! A decoded chunk, and the items in it.

use super::text::escape;
use super::writer::Writer;
use rocprof_rs_capture::format::{FieldBuf, Fields};
use rocprof_rs_plugin_api::view::NONE;
use rocprof_rs_plugin_api::{Key, Shape, Stack, Value};
use std::borrow::Cow;
use std::ops::Range;

pub mod flag {
    /// `name` is an index into the chunk's texts.
    pub const TEXT: u8 = 1;
    pub const HIDDEN: u8 = 2;
    pub const UNFINISHED: u8 = 4;
    pub const DETACHED: u8 = 8;
    /// A detached span that its own thread stopped, and that may therefore be said to contain what it did.
    pub const STOPPED_AT_HOME: u8 = 16;
    /// The detail's origin is its own.
    pub const LAUNCH: u8 = 32;
    /// The detail's origin is that of its launch.
    pub const WORK: u8 = 64;
}

/// An event in the making. Whole chunks of these are held at once, so what most lack is in a [`Detail`].
#[derive(Clone, Copy)]
pub struct Item {
    pub begin: u64,
    pub end: u64,
    pub track: u32,
    /// One of the catalog's words or the chunk's texts; [`NONE`] for the operation's name.
    pub name: u32,
    pub detail: u32,
    /// As the writer numbers it.
    pub operation: u16,
    pub shape: Shape,
    pub flags: u8,
}

impl Item {
    #[inline(always)]
    pub fn is(&self, flags: u8) -> bool {
        self.flags & flags != 0
    }
}

#[derive(Clone, Default)]
pub struct Detail {
    pub origin: u64,
    pub value: f64,
    pub stack: Stack,
    /// The words of the fields given at the beginning, and at the end.
    pub fields: [Range<u32>; 2],
}

pub struct Text {
    /// Within the chunk's bytes.
    pub bytes: Range<u32>,
    pub operation: u16,
    /// The reader's, if it was pushed.
    pub id: u16,
}

/// How a span ends.
#[derive(Clone)]
pub struct Ending {
    pub time: u64,
    pub flags: u8,
    pub fields: FieldBuf,
}

impl Ending {
    pub fn unfinished(time: u64) -> Self {
        Self { time, flags: flag::UNFINISHED, fields: FieldBuf::default() }
    }
}

#[derive(Default)]
pub struct Decoded {
    pub words: Vec<u64>,
    /// In the order written.
    pub items: Vec<Item>,
    pub details: Vec<Detail>,
    pub texts: Vec<Text>,
}

impl Decoded {
    #[inline(always)]
    pub fn add_detail(&mut self, detail: Detail) -> u32 {
        self.details.push(detail);
        self.details.len() as u32 - 1
    }

    #[inline(always)]
    pub fn end(&mut self, index: u32, time: u64, flags: u8, fields: Range<u32>) {
        let Some(item) = self.items.get_mut(index as usize) else { return };
        item.end = time.max(item.begin);
        item.flags |= flags;
        if !fields.is_empty() {
            if item.detail == NONE {
                item.detail = self.details.len() as u32;
                self.details.push(Detail::default());
            }
            self.details[item.detail as usize].fields[1] = fields;
        }
    }

    /// Ends a span with what a later chunk holds.
    pub fn end_with(&mut self, item: u32, ending: &Ending) {
        let start = self.words.len() as u32;
        self.words.extend(&ending.fields.0);
        self.end(item, ending.time, ending.flags, start..self.words.len() as u32);
    }

    #[inline(always)]
    pub fn detail(&self, item: &Item) -> Option<&Detail> {
        self.details.get(item.detail as usize)
    }

    #[inline(always)]
    pub fn field_words(&self, detail: &Detail) -> [&[u64]; 2] {
        detail.fields.each_ref().map(|range| &self.words[range.start as usize..range.end as usize])
    }

    /// The value of the item's last field with `key`, one of the constants.
    #[inline]
    pub fn field(&self, item: &Item, key: Key) -> Option<Value<'_>> {
        let [first, last] = self.field_words(self.detail(item)?);
        Fields(last).get(key).or_else(|| Fields(first).get(key))
    }

    /// The numbers in all of the fields with `key` that the item began with.
    #[inline]
    pub fn numbers(&self, item: &Item, key: Key) -> impl Iterator<Item = u64> {
        let words = self.detail(item).map_or(&[][..], |detail| self.field_words(detail)[0]);
        let from_any = if Fields(words).get(key).is_some() { words } else { &[] };
        Fields(from_any).filter(move |field| field.key == key).filter_map(|field| field.value.as_u64())
    }

    #[inline]
    pub fn bytes(&self, text: &Text) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[text.bytes.start as usize..text.bytes.end as usize]
    }

    /// The text that names the item, or else the number of its word. Scans have a faster way.
    pub fn name(&self, writer: &Writer, item: &Item) -> Result<Cow<'_, str>, u32> {
        match self.field(item, Key::NAME) {
            Some(Value::Bytes(bytes)) => Ok(escape(bytes.as_slice())),
            _ if item.is(flag::TEXT) => Ok(escape(self.bytes(&self.texts[item.name as usize]))),
            _ if item.name == NONE => Err(writer.operation(item.operation).name),
            _ => Err(item.name),
        }
    }
}
