//! Typed fields. Each begins with a word of 4 bits of type, 24 of key and 36 of value or length.

use rocprof_rs_plugin_api::{Field, Key, Value};

/// Longer text is cut, so that any record fits in a chunk.
pub const LONGEST_TEXT: usize = 60 << 10;
/// Fields beyond this many words are left out, for the same reason.
pub const MOST_FIELD_WORDS: usize = 8000;

const SMALL: u64 = 0;
const BOOL: u64 = 1;
const TEXT: u64 = 2;
// For these the value is in a second word.
const UNSIGNED: u64 = 3;
const SIGNED: u64 = 4;
const FLOAT: u64 = 5;
const ADDRESS: u64 = 6;

const KEY_MASK: u32 = (1 << 24) - 1;

#[inline(always)]
fn head(kind: u64, key: Key, value: u64) -> u64 {
    kind | u64::from(key.0 & KEY_MASK) << 4 | value << 28
}

#[inline(always)]
fn key_of(head: u64) -> Key {
    Key((head >> 4) as u32 & KEY_MASK)
}

/// Stores `text` padded with zeros, and returns the number of words.
#[inline(always)]
pub fn put_text(room: &mut [u64], text: &[u8]) -> Option<usize> {
    let room = room.get_mut(..text.len().div_ceil(8))?;
    if let Some(last) = room.last_mut() {
        *last = 0;
    }
    bytemuck::cast_slice_mut(room)[..text.len()].copy_from_slice(text);
    Some(room.len())
}

#[inline(always)]
fn put_field(room: &mut [u64], field: &Field) -> Option<usize> {
    let (first, rest) = room.split_first_mut()?;
    let mut wide = |kind, value| rest.first_mut().map(|second| *second = value).map(|()| (kind, 0, 1));
    let (kind, value, more_words) = match field.value {
        Value::Unsigned(number) if number < 1 << 36 => (SMALL, number, 0),
        Value::Bool(truth) => (BOOL, truth.into(), 0),
        Value::Unsigned(number) => wide(UNSIGNED, number)?,
        Value::Signed(number) => wide(SIGNED, number as u64)?,
        Value::Float(number) => wide(FLOAT, number.to_bits())?,
        Value::Address(address) => wide(ADDRESS, address)?,
        Value::Text(_) | Value::Bytes(_) => {
            let text = text_of(&field.value);
            (TEXT, text.len() as u64, put_text(rest, text)?)
        }
    };
    *first = head(kind, field.key, value);
    Some(1 + more_words)
}

fn text_of<'a>(value: &Value<'a>) -> &'a [u8] {
    let text = match value {
        Value::Text(text) => text.as_str().as_bytes(),
        Value::Bytes(bytes) => bytes.as_slice(),
        _ => &[],
    };
    &text[..text.len().min(LONGEST_TEXT)]
}

/// Stores `fields` and returns the number of words, or `None` if a fresh chunk would hold more of them.
#[inline(always)]
pub fn put_fields(room: &mut [u64], fields: &[Field]) -> Option<usize> {
    let mut used = 0;
    let limit = room.len().min(MOST_FIELD_WORDS);
    for field in fields {
        match put_field(&mut room[used..limit], field) {
            Some(words) => used += words,
            None if limit < MOST_FIELD_WORDS => return None,
            None => {}
        }
    }
    Some(used)
}

/// Enough words for `fields`.
pub fn words_for(fields: &[Field]) -> usize {
    fields.iter().map(|field| 2 + text_of(&field.value).len() / 8).sum()
}

/// Stored fields. Text comes back as [`Value::Bytes`], unchecked. Damage ends the list.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Fields<'a>(pub &'a [u64]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The value of the last field with `key`.
    #[inline]
    pub fn get(self, key: Key) -> Option<Value<'a>> {
        let (mut rest, mut from_last) = (self, None);
        while let Some(&first) = rest.0.first() {
            from_last = if key_of(first) == key { Some(rest) } else { from_last };
            if rest.next_small().is_none() {
                rest.next();
            }
        }
        Some(from_last?.next()?.value)
    }

    /// Takes the next field if it is a small unsigned number, as most are. Building a [`Field`] of any type
    /// and then moving it costs several times as much.
    #[inline(always)]
    pub fn next_small(&mut self) -> Option<(Key, u64)> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| *first & 15 == SMALL)?;
        self.0 = rest;
        Some((key_of(first), first >> 28))
    }

    pub fn to_buf(self) -> FieldBuf {
        FieldBuf(self.0.to_vec())
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Field<'a>> {
        let (&first, rest) = std::mem::take(&mut self.0).split_first()?;
        let inline = first >> 28;
        let (value, more_words) = match first & 15 {
            SMALL => (Value::Unsigned(inline), 0),
            BOOL => (Value::Bool(inline != 0), 0),
            UNSIGNED => (Value::Unsigned(*rest.first()?), 1),
            SIGNED => (Value::Signed(*rest.first()? as i64), 1),
            FLOAT => (Value::Float(f64::from_bits(*rest.first()?)), 1),
            ADDRESS => (Value::Address(*rest.first()?), 1),
            TEXT => {
                let text: &[u8] = bytemuck::cast_slice(rest).get(..inline as usize)?;
                (Value::Bytes(text.into()), text.len().div_ceil(8))
            }
            _ => return None,
        };
        self.0 = &rest[more_words..];
        Some(Field { key: key_of(first), value })
    }
}

/// Stored fields that own their words.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldBuf(pub Vec<u64>);

impl FieldBuf {
    pub fn new(fields: &[Field]) -> Self {
        let mut words = vec![0; words_for(fields).min(MOST_FIELD_WORDS)];
        let used = put_fields(&mut words, fields).unwrap_or(0);
        words.truncate(used);
        Self(words)
    }

    pub fn iter(&self) -> Fields<'_> {
        Fields(&self.0)
    }
}
