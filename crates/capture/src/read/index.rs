//! Finds the chunks of a folder, in its ring files and its chunk files.

use super::Stream;
use crate::clock::Point;
use crate::format::*;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, File};
use std::io::{ErrorKind, Result};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Where a chunk's records are.
#[derive(Clone)]
pub struct Chunk {
    pub(super) header: ChunkHeader,
    pub(super) place: Place,
    /// How many of its words are there: all, unless the file is cut short.
    pub(super) words: usize,
    /// Whether records of its stream are missing just before it. Spans that were open then have lost their end.
    pub follows_gap: bool,
    /// Whether its stream had earlier chunks, and all of them are missing.
    pub(super) is_first_kept: bool,
}

#[derive(Clone)]
pub(super) enum Place {
    File {
        path: Arc<Path>,
        offset: u64,
        has_checksum: bool,
    },
    /// A copy, of a ring that is still in use.
    Memory(Arc<[u64]>),
}

impl Chunk {
    pub fn is_nearly_full(&self) -> bool {
        let short_slot = HEADER_BYTES + self.words * 8 + STAMP_ROOM;
        self.words >= PAYLOAD_WORDS * 7 / 8 || (short_slot >= SHORTEST_SLOT && short_slot.is_power_of_two())
    }

    pub fn sequence(&self) -> u32 {
        self.header.sequence
    }

    /// The [number](OriginId::number) of the first launch in this chunk or, if it has none, after it.
    pub fn first_launch(&self) -> u64 {
        self.header.first_launch
    }

    pub fn bytes(&self) -> u64 {
        self.words as u64 * 8
    }

    pub(super) fn point(&self) -> Point {
        Point { ticks: self.header.ticks, nanos: self.header.nanos }
    }
}

#[derive(Default)]
pub struct Index(BTreeMap<(u64, u32, u32), Chunk>);

impl Index {
    /// With `may_change`, rings are copied now. A chunk leaves its ring only once it is in a file, so
    /// reading the rings before listing the files misses none.
    pub fn of(
        folder: &Path,
        is_wanted: impl Fn(&Path) -> bool,
        may_change: bool,
        problems: &mut Vec<String>,
    ) -> Self {
        let mut index = Self::default();
        for suffix in [RING_SUFFIX, CHUNKS_SUFFIX] {
            for path in files(folder, suffix).into_iter().filter(|path| is_wanted(path)) {
                let path: Arc<Path> = path.into();
                let damage = File::open(&path).and_then(|file| match suffix {
                    RING_SUFFIX => index.add_ring(&file, &path, may_change),
                    _ => index.add_file(&file, &path),
                });
                match damage {
                    Ok(Some(Damage::CutShort)) if may_change => {}
                    Ok(Some(Damage::CutShort)) => problems.push(format!("{} is cut short", path.display())),
                    Ok(Some(Damage::Garbled)) => problems.push(format!("{} is damaged", path.display())),
                    Err(error) if error.kind() != ErrorKind::NotFound => {
                        problems.push(format!("cannot read {}: {error}", path.display()));
                    }
                    Ok(None) | Err(_) => {}
                }
            }
        }
        index
    }

    /// Of two copies, the longer is the later or the whole one. Between equals, one with a checksum comes last.
    fn add(&mut self, header: ChunkHeader, words: usize, place: Place) {
        let chunk = Chunk { header, place, words, follows_gap: false, is_first_kept: false };
        match self.0.entry((header.process, header.stream, header.sequence)) {
            Entry::Occupied(other) if other.get().words > words => {}
            entry => drop(entry.insert_entry(chunk)),
        }
    }

    fn add_ring(&mut self, file: &File, path: &Arc<Path>, may_change: bool) -> Result<Option<Damage>> {
        let length = file.metadata()?.len();
        let Ok(RingStart { magic, slots: states, slot_bytes, .. }) = RingStart::read(file) else {
            // A process that is killed as it makes the file leaves it empty.
            return Ok((length > 0).then_some(Damage::CutShort));
        };
        let mut damage = (![0, RING_MAGIC].contains(&magic)).then_some(Damage::Garbled);
        for (slot, state) in
            states.into_iter().map(SlotState).enumerate().filter(|(_, state)| *state != SlotState::FREE)
        {
            let offset = slot_offset(slot) as u64;
            let Some(header) = header_at(file, offset).filter(ChunkHeader::is_plausible) else {
                damage = Some(Damage::Garbled);
                continue;
            };
            let offset = offset + HEADER_BYTES as u64;
            if may_change {
                let mut copy = vec![0; header.words as usize];
                file.read_exact_at(bytemuck::cast_slice_mut(&mut copy), offset)?;
                if SlotState(RingStart::read(file)?.slots[slot]).sealed() == state.sealed() {
                    self.add(header, copy.len(), Place::Memory(copy.into()));
                }
            } else if slot_bytes != 0 && was_reused(file, stamp_offset(slot, slot_bytes as usize), &header) {
                // The chunk is in a file by now, if that was copied late enough.
            } else {
                damage = self.add_stored(header, path, offset, length, false).or(damage);
            }
        }
        Ok(damage)
    }

    fn add_stored(
        &mut self,
        header: ChunkHeader,
        path: &Arc<Path>,
        offset: u64,
        length: u64,
        has_checksum: bool,
    ) -> Option<Damage> {
        let words = (length.saturating_sub(offset) / 8).min(header.words.into()) as usize;
        let is_whole = words == header.words as usize;
        self.add(
            header,
            words,
            Place::File { path: path.clone(), offset, has_checksum: has_checksum && is_whole },
        );
        (!is_whole).then_some(Damage::CutShort)
    }

    fn add_file(&mut self, file: &File, path: &Arc<Path>) -> Result<Option<Damage>> {
        let length = file.metadata()?.len();
        let (mut offset, mut damage) = (0, None);
        while offset < length {
            match header_at(file, offset) {
                None => return Ok(damage.or(Some(Damage::CutShort))),
                Some(header) if header.is_intact() => {
                    offset += HEADER_BYTES as u64;
                    damage = damage.or(self.add_stored(header, path, offset, length, true));
                    offset += u64::from(header.words) * 8;
                }
                Some(_) => {
                    damage = Some(Damage::Garbled);
                    offset = next_header(file, offset + 1)?;
                }
            }
        }
        Ok(damage)
    }

    /// The streams of each process. Neither list is ever empty.
    pub fn into_processes(self) -> Vec<Vec<Stream>> {
        let mut processes: Vec<Vec<Stream>> = Vec::new();
        let mut last_process = None;
        for ((process, number, sequence), mut chunk) in self.0 {
            if last_process.replace(process) != Some(process) {
                processes.push(Vec::new());
            }
            let Some(streams) = processes.last_mut() else { continue };
            if streams.last().is_none_or(|stream| stream.number != number) {
                streams.push(Stream { number, chunks: Vec::new() });
            }
            let Some(Stream { chunks, .. }) = streams.last_mut() else { continue };
            let is_next = match chunks.last() {
                Some(last) => last.sequence() + 1 == sequence && last.words == last.header.words as usize,
                None => sequence == 0,
            };
            chunk.follows_gap = !is_next || chunk.header.follows_drops != 0;
            chunk.is_first_kept = chunks.is_empty() && !is_next;
            chunks.push(chunk);
        }
        processes
    }
}

/// Whether a later chunk took the slot while the ring was being copied, so that it holds parts of both.
fn was_reused(ring: &File, stamp_offset: usize, header: &ChunkHeader) -> bool {
    let mut stamp = [0; 4];
    ring.read_exact_at(&mut stamp, stamp_offset as u64).is_ok()
        && ![0, header.sequence.wrapping_add(1)].contains(&u32::from_le_bytes(stamp))
}

#[derive(Clone, Copy)]
enum Damage {
    CutShort,
    Garbled,
}

/// Only plain files: opening a pipe that someone left in a capture would hang.
pub(crate) fn files(folder: &Path, suffix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<_> = entries
        .filter(|path| path.as_os_str().as_encoded_bytes().ends_with(suffix.as_bytes()) && path.is_file())
        .collect();
    paths.sort();
    paths
}

fn header_at(file: &File, offset: u64) -> Option<ChunkHeader> {
    let mut header: ChunkHeader = bytemuck::Zeroable::zeroed();
    file.read_exact_at(bytemuck::bytes_of_mut(&mut header), offset).ok().map(|()| header)
}

/// The offset of the next intact header, or the file's end.
fn next_header(file: &File, mut offset: u64) -> Result<u64> {
    let mut block = vec![0; 1 << 16];
    loop {
        let read = file.read_at(&mut block, offset)?;
        if read < HEADER_BYTES {
            return Ok(u64::MAX);
        }
        let is_header = |&at: &usize| {
            block[..read]
                .get(at..at + HEADER_BYTES)
                .is_some_and(|bytes| bytemuck::pod_read_unaligned::<ChunkHeader>(bytes).is_intact())
        };
        match memchr::memmem::find_iter(&block[..read], &CHUNK_MAGIC).find(is_header) {
            Some(at) => return Ok(offset + at as u64),
            None => offset += (read - HEADER_BYTES + 1) as u64,
        }
    }
}
