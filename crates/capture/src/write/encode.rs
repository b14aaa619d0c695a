//! The bodies of records. Each function returns the words that it stored, unless they do not fit.

use super::Op;
use crate::format::*;
use rocprof_rs_plugin_api::abi::Record;
use rocprof_rs_plugin_api::{Field, Name, Shape, Stack};

#[inline(always)]
pub fn put_words(room: &mut [u64], words: &[u64]) -> Option<usize> {
    room.get_mut(..words.len())?.copy_from_slice(words);
    Some(words.len())
}

#[inline(always)]
pub fn put_with_fields(room: &mut [u64], tag: u8, op: Op, fields: &[Field], time: u32) -> Option<usize> {
    let (head, room) = room.split_first_mut()?;
    let words = put_fields(room, fields)?;
    *head = Head::new(tag, op.id, words, time).0;
    Some(1 + words)
}

#[inline(always)]
pub fn put_event(room: &mut [u64], op: Op, record: &Record, time: u32) -> Option<usize> {
    let fixed: &mut [u64; 8] = room.first_chunk_mut()?;
    let has_text = record.name == Record::NAMED_BY_TEXT;
    let name = if has_text { Name::NONE } else { record.name };
    let text = &record.text[..record.text.len().min(LONGEST_TEXT)];
    let mut flags =
        u64::from(record.hidden) * event_flag::HIDDEN + u64::from(op.is_kernel) * event_flag::KERNEL;
    let mut used = 2;
    for (flag, is_present, word) in [
        (
            event_flag::NAME_AND_STACK,
            name != Name::NONE || record.stack != Stack::ROOT,
            u64::from(name.0) | u64::from(record.stack.0) << 32,
        ),
        (event_flag::BEGIN, record.begin != Record::NOW, record.begin),
        (event_flag::END, record.shape == Shape::SPAN, record.end),
        (event_flag::ID, record.id != 0, record.id),
        (event_flag::VALUE, record.value.to_bits() != 0, record.value.to_bits()),
        (event_flag::TEXT, has_text, text.len() as u64),
    ] {
        if is_present {
            fixed[used] = word;
            (flags, used) = (flags | flag, used + 1);
        }
    }
    fixed[1] = u64::from(record.shape.0) | flags | u64::from(record.track.0) << 32;
    if has_text {
        used += put_text(&mut room[used..], text)?;
    }
    used += put_fields(&mut room[used..], &record.fields)?;
    room[0] = Head::new(tag::EVENT, op.id, used - 1, time).0;
    Some(used)
}

/// Names that differ mostly differ at an end or in length, and a collision only costs a copy.
#[inline(always)]
pub fn hash(text: &[u8]) -> usize {
    let ends = match (text.first_chunk(), text.last_chunk()) {
        (Some(&first), Some(&last)) => u64::from_le_bytes(first).rotate_left(29) ^ u64::from_le_bytes(last),
        _ => text.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    ((ends ^ ends >> 32).wrapping_add(text.len() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize
}
