//! Reads the raw records that a plugin left for its resolver.

use super::Loader;
use super::index::{Chunk, Index};
use super::raw_writers::process_of;
use crate::format::{Splitter, tag};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::path::Path;

/// A position in one stream.
#[derive(Default)]
struct Cursor<'a> {
    chunks: std::slice::Iter<'a, Chunk>,
    words: Vec<u64>,
    next: usize,
    /// Where the current record's bytes lie in the words.
    bytes: Range<usize>,
}

impl Cursor<'_> {
    /// Moves to the next record, and returns its ticket.
    fn advance(&mut self, loader: &mut Loader, problems: &mut Vec<String>) -> Option<u64> {
        loop {
            let Some((head, body)) = Splitter::new(&self.words[self.next..]).next() else {
                problems.extend(loader.load(self.chunks.next()?, &mut self.words).err());
                self.next = 0;
                continue;
            };
            let start = (self.next + 2) * size_of::<u64>();
            self.next += 1 + body.len();
            self.bytes = start..start + head.time() as usize;
            if head.tag() == tag::RAW && self.bytes.end <= self.next * size_of::<u64>() {
                return Some(body[0]);
            }
        }
    }
}

/// Calls `visit` with the pid and bytes of each record of the wanted processes, until it returns false. Returns
/// the damage that it met.
pub fn raw_records(
    folder: &Path,
    is_wanted: impl Fn(u64) -> bool,
    may_change: bool,
    mut visit: impl FnMut(u32, &[u8]) -> bool,
) -> Vec<String> {
    let (mut problems, mut loader) = (Vec::new(), Loader::default());
    let is_wanted = |file: &Path| process_of(file).is_some_and(&is_wanted);
    let mut processes = Index::of(folder, is_wanted, may_change, &mut problems).into_processes();
    processes.sort_by_key(|streams| streams[0].chunks[0].header.nanos);
    for streams in &processes {
        let pid = streams[0].chunks[0].header.pid;
        let mut cursors: Vec<_> = streams
            .iter()
            .map(|stream| Cursor { chunks: stream.chunks.iter(), ..Default::default() })
            .collect();
        let mut queue = BinaryHeap::new();
        for (index, cursor) in cursors.iter_mut().enumerate() {
            queue.extend(cursor.advance(&mut loader, &mut problems).map(|ticket| Reverse((ticket, index))));
        }
        while let Some(Reverse((_, index))) = queue.pop() {
            let cursor = &mut cursors[index];
            if !visit(pid, &bytemuck::cast_slice(&cursor.words)[cursor.bytes.clone()]) {
                return problems;
            }
            queue.extend(cursor.advance(&mut loader, &mut problems).map(|ticket| Reverse((ticket, index))));
        }
    }
    problems
}
