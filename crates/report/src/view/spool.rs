//! Lists that move to a temporary file once they are long, so that memory does not grow with them.

use anyhow::{Context, Result};
use bytemuck::Pod;
use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const SPOOL_BYTES: usize = 1 << 20;
const SORTED_BYTES: usize = 8 << 20;
/// What is read at a time of each sorted run.
const BLOCK_BYTES: usize = 16 << 10;

/// A list that is only added to.
pub struct Spool<T> {
    folder: PathBuf,
    file: Option<File>,
    in_file: u64,
    latest: Vec<T>,
}

impl<T: Pod> Spool<T> {
    /// The file goes to `folder` if it can, since the usual place for temporary files may be memory.
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), file: None, in_file: 0, latest: Vec::new() }
    }

    pub fn len(&self) -> u64 {
        self.in_file + self.latest.len() as u64
    }

    /// Returns where they are.
    pub fn extend(&mut self, values: &[T]) -> Result<Range<u64>> {
        let start = self.len();
        if size_of_val(&self.latest[..]) + size_of_val(values) <= SPOOL_BYTES {
            self.latest.extend_from_slice(values);
        } else {
            self.write_out(values)
                .context("cannot write a temporary file, beside the capture or in TMPDIR")?;
        }
        Ok(start..self.len())
    }

    fn write_out(&mut self, values: &[T]) -> std::io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.folder).or_else(|_| tempfile::tempfile())?),
        };
        [&self.latest, values].into_iter().try_for_each(|part| file.write_all(bytemuck::cast_slice(part)))?;
        self.in_file += (self.latest.len() + values.len()) as u64;
        self.latest.clear();
        Ok(())
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<T>> {
        let border = self.in_file.clamp(range.start, range.end);
        let mut values = vec![T::zeroed(); (border - range.start) as usize];
        if let Some(file) = &self.file {
            file.read_exact_at(bytemuck::cast_slice_mut(&mut values), range.start * size_of::<T>() as u64)
                .context("cannot read a temporary file")?;
        }
        let [start, end] = [border, range.end].map(|place| place.saturating_sub(self.in_file) as usize);
        values.extend_from_slice(&self.latest[start..end]);
        Ok(values)
    }
}

/// Takes values in any order, and gives them back in theirs.
pub struct Sorter<T> {
    unsorted: Vec<T>,
    spool: Spool<T>,
    runs: Vec<Range<u64>>,
}

impl<T: Pod + Ord> Sorter<T> {
    pub fn new(folder: &Path) -> Self {
        Self { unsorted: Vec::new(), spool: Spool::new(folder), runs: Vec::new() }
    }

    pub fn push(&mut self, value: T) -> Result<()> {
        self.unsorted.push(value);
        if size_of_val(&self.unsorted[..]) >= SORTED_BYTES { self.end_run() } else { Ok(()) }
    }

    fn end_run(&mut self) -> Result<()> {
        self.unsorted.sort_unstable();
        self.runs.push(self.spool.extend(&self.unsorted)?);
        self.unsorted.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted<T>> {
        self.end_run()?;
        let mut runs: Vec<_> =
            self.runs.into_iter().map(|unread| Run { unread, block: Vec::new() }).collect();
        let mut firsts = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            firsts.extend(run.next(&self.spool)?.map(|first| Reverse((first, index))));
        }
        Ok(Sorted { spool: self.spool, runs, firsts })
    }
}

struct Run<T> {
    unread: Range<u64>,
    /// The least is last.
    block: Vec<T>,
}

impl<T: Pod> Run<T> {
    fn next(&mut self, spool: &Spool<T>) -> Result<Option<T>> {
        if self.block.is_empty() {
            let end = self.unread.end.min(self.unread.start + (BLOCK_BYTES / size_of::<T>()) as u64);
            self.block = spool.read(std::mem::replace(&mut self.unread.start, end)..end)?;
            self.block.reverse();
        }
        Ok(self.block.pop())
    }
}

pub struct Sorted<T> {
    spool: Spool<T>,
    runs: Vec<Run<T>>,
    firsts: BinaryHeap<Reverse<(T, usize)>>,
}

impl<T: Pod + Ord> Sorted<T> {
    /// The least value, if it `is_wanted`.
    pub fn next_if(&mut self, is_wanted: impl FnOnce(&T) -> bool) -> Result<Option<T>> {
        let Some(mut first) = self.firsts.peek_mut().filter(|first| is_wanted(&first.0.0)) else {
            return Ok(None);
        };
        let Reverse((value, run)) = *first;
        match self.runs[run].next(&self.spool)? {
            Some(next) => first.0.0 = next,
            None => drop(PeekMut::pop(first)),
        }
        Ok(Some(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_values_than_memory_holds_come_back_in_order() {
        const COUNT: u64 = 2 * (SORTED_BYTES / size_of::<[u64; 8]>()) as u64 + 1001;
        let mut sorter = Sorter::new("/no/such/folder".as_ref());
        (0..COUNT).for_each(|number| sorter.push([number * 7919 % COUNT; 8]).unwrap());
        let mut sorted = sorter.finish().unwrap();
        assert!(
            std::iter::from_fn(|| sorted.next_if(|_| true).unwrap()).eq((0..COUNT).map(|number| [number; 8]))
        );
    }
}
