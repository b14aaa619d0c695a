//! Turns the token stream of one shader engine into occupancy, waves and instructions.
//!
//! Decoding is one pass in bounded memory: a [`Sink`] receives each wave in parts. Three stages
//! run in step. A generation's module (`gfx9`, `rdna`) splits the bytes into tokens and runs a
//! state machine for each wave slot, which gives every instruction a category and a time.
//! `stitch` then walks the disassembly to find which instruction each record stands for, because
//! tokens carry no program counter except after an indirect jump.

mod gfx9;
mod gfx9_wave;
mod health;
mod rdna;
mod rdna_tables;
mod rdna_wave;
mod records;
mod registers;
mod stitch;
mod stream;
mod timeline;
mod wave;

use anyhow::{Result, bail};

pub use health::Health;
pub use records::*;

use crate::code::Listing;
use stream::Stream;

const HEADER_BYTES: usize = 8;

/// What is known about a stream once it has been read to its end.
#[derive(Debug)]
pub struct Decoded {
    pub generation: Generation,
    /// Entry points, which [`Occupancy::kernel`] indexes.
    pub kernels: Vec<Pc>,
    /// Ticks of [`Realtime::realtime_clock`] in a second, if the stream says.
    pub realtime_frequency: Option<u64>,
    pub health: Health,
}

/// Reads the generation from a stream's header.
pub fn generation(bytes: &[u8]) -> Result<Generation> {
    let Some(header) = bytes.first_chunk::<HEADER_BYTES>() else {
        match bytes.len() {
            0 => bail!("the stream is empty"),
            length => bail!("the stream ends within its header, after {length} bytes"),
        }
    };
    let header = u64::from_le_bytes(*header);
    if matches!(bits(header, 0, 13), 0 | 0x11) && matches!(bits(header, 13, 3), 4..=6) {
        return Ok(Generation::Gfx9);
    }
    match (bits(header, 0, 7), bits(header, 7, 6)) {
        (0x11, 3) => Ok(Generation::Gfx11),
        (0x11, 4) => Ok(Generation::Gfx12),
        (0x11, 1 | 2) => bail!("the stream is from a gfx10 GPU; gfx9, gfx11 and gfx12 can be decoded"),
        (0x11, 5) => bail!("the stream is from a gfx1250 GPU; gfx9, gfx11 and gfx120x can be decoded"),
        _ => bail!("not a thread trace of a known kind (its header is {header:#018x})"),
    }
}

/// Decodes one stream. Damage after the header is counted in [`Decoded::health`], not an error.
/// `progress` hears, about once in a megabyte, how many bytes are done with.
pub fn decode(
    bytes: &[u8],
    listing: &Listing,
    sink: &mut dyn Sink,
    progress: &mut dyn FnMut(usize),
) -> Result<Decoded> {
    let generation = generation(bytes)?;
    let mut stream = Stream::new(generation, listing, sink, progress);
    match generation {
        Generation::Gfx9 => gfx9::decode(bytes, &mut stream),
        Generation::Gfx11 | Generation::Gfx12 => rdna::decode(bytes, &mut stream),
    }
    Ok(stream.finish())
}

/// The `width` bits of `word` that start at bit `low`.
#[inline(always)]
const fn bits(word: u64, low: u32, width: u32) -> u64 {
    (word >> low) & ((1 << width) - 1)
}

/// The eight bytes at `offset`, with zeros past the end.
#[inline(always)]
fn word_at(bytes: &[u8], offset: usize) -> u64 {
    #[cold]
    #[inline(never)]
    fn padded(bytes: &[u8], offset: usize) -> u64 {
        bytes.iter().skip(offset).rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
    }
    let word = bytes.get(offset..offset + 8).and_then(<[u8]>::first_chunk);
    word.map_or_else(|| padded(bytes, offset), |word| u64::from_le_bytes(*word))
}
