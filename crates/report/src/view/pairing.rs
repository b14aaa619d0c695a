//! Finds the ends of spans that any number of chunks may leave open: started ones, which any thread may stop, and
//! those that are nested too deeply to keep track of.
//!
//! The halves are sorted by span, which pairs them, and the endings by chunk, which is how a scan needs them.

use super::decode::stopping;
use super::index::ChunkIndex;
use super::item::{Decoded, Ending, flag};
use super::spool::{Sorted, Sorter, Spool};
use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use rocprof_rs_capture::format::FieldBuf;
use std::path::Path;

/// What both halves of a span have in common.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
pub struct SpanKey {
    pub writer: u32,
    /// A domain, or for nested spans a number that no domain has.
    pub family: u32,
    pub id: u64,
}

/// An item of a writer.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
pub struct Place {
    pub stream: u32,
    pub chunk: u32,
    pub item: u32,
}

/// Where an ending's fields are among all.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
struct StoredFields {
    first_word: [u32; 2],
    words: u32,
}

#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
struct Half {
    span: SpanKey,
    time: u64,
    /// [`IS_STOP`] and the thread's id.
    side: u32,
    /// A start's [`Place`], or a stop's [`StoredFields`].
    about: [u32; 3],
}

const IS_STOP: u32 = 1 << 31;

#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
struct Ended {
    writer: u32,
    place: Place,
    time: u64,
    flags: u32,
    fields: StoredFields,
}

/// The first stage, while streams are indexed.
pub struct Halves {
    halves: Sorter<Half>,
    fields: Spool<u64>,
}

impl Halves {
    pub fn new(folder: &Path) -> Self {
        Self { halves: Sorter::new(folder), fields: Spool::new(folder) }
    }

    pub fn start(&mut self, span: SpanKey, time: u64, tid: u32, place: Place) -> Result<()> {
        self.halves.push(Half { span, time, side: tid & !IS_STOP, about: bytemuck::cast(place) })
    }

    pub fn stop(&mut self, span: SpanKey, tid: u32, ending: &Ending) -> Result<()> {
        let first_word = bytemuck::cast(self.fields.extend(&ending.fields.0)?.start);
        let fields = StoredFields { first_word, words: ending.fields.0.len() as u32 };
        self.halves.push(Half { span, time: ending.time, side: tid | IS_STOP, about: bytemuck::cast(fields) })
    }

    pub fn sorted(self, folder: &Path) -> Result<Pairing> {
        Ok(Pairing { halves: self.halves.finish()?, ended: Sorter::new(folder), fields: self.fields })
    }
}

/// The second stage, which takes the writers in order.
pub struct Pairing {
    halves: Sorted<Half>,
    ended: Sorter<Ended>,
    fields: Spool<u64>,
}

impl Pairing {
    /// What is never stopped lasts until `last_sign`, unless it began before `stops_known_from`: then nothing
    /// tells how it ended, and it is left out.
    pub fn pair(
        &mut self,
        writer: usize,
        chunks: &mut [ChunkIndex],
        last_sign: u64,
        stops_known_from: u64,
    ) -> Result<()> {
        while let Some(start) = self.halves.next_if(|half| half.span.writer as usize == writer)? {
            if start.side & IS_STOP != 0 {
                continue;
            }
            let no_fields = StoredFields::zeroed();
            let (time, flags, fields) =
                match self.halves.next_if(|next| next.span == start.span && next.side & IS_STOP != 0)? {
                    Some(stop) => {
                        (stop.time, stopping(start.side, stop.side & !IS_STOP), bytemuck::cast(stop.about))
                    }
                    None if start.time < stops_known_from => {
                        (start.time, flag::HIDDEN | flag::UNFINISHED, no_fields)
                    }
                    None => (last_sign, flag::UNFINISHED, no_fields),
                };
            let place: Place = bytemuck::cast(start.about);
            let wanted = (place.stream as usize, place.chunk as usize);
            if let Ok(found) = chunks.binary_search_by_key(&wanted, |chunk| (chunk.stream, chunk.chunk)) {
                chunks[found].times.end = chunks[found].times.end.max(time);
                self.ended.push(Ended {
                    writer: start.span.writer,
                    place,
                    time,
                    flags: flags.into(),
                    fields,
                })?;
            }
        }
        Ok(())
    }

    /// Tells each of `chunks`, which are all and in order, where its endings are.
    pub fn finish<'a>(
        self,
        chunks: impl Iterator<Item = &'a mut ChunkIndex>,
        folder: &Path,
    ) -> Result<Endings> {
        drop(self.halves);
        let (mut sorted, mut ended) = (self.ended.finish()?, Spool::new(folder));
        for chunk in chunks {
            let (own, first) =
                ([chunk.writer, chunk.stream, chunk.chunk].map(|number| number as u32), ended.len());
            while let Some(next) =
                sorted.next_if(|next| [next.writer, next.place.stream, next.place.chunk] == own)?
            {
                ended.extend(&[next])?;
            }
            chunk.paired_endings = first..ended.len();
        }
        Ok(Endings { ended, fields: self.fields })
    }
}

pub struct Endings {
    ended: Spool<Ended>,
    fields: Spool<u64>,
}

impl Endings {
    /// Ends the spans of a chunk that has just been decoded.
    pub fn apply(&self, chunk: &ChunkIndex, decoded: &mut Decoded) -> Result<()> {
        for Ended { place, time, flags, fields, .. } in self.ended.read(chunk.paired_endings.clone())? {
            let first: u64 = bytemuck::cast(fields.first_word);
            let words = if fields.words == 0 {
                Vec::new()
            } else {
                self.fields.read(first..first + u64::from(fields.words))?
            };
            decoded.end_with(place.item, &Ending { time, flags: flags as u8, fields: FieldBuf(words) });
        }
        Ok(())
    }
}
