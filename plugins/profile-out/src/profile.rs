//! What all formats are written from: a tree of stacks, and the time that each track spent in each.

use rocprof_rs_plugin_api::view::Catalog;
use std::borrow::Cow;

/// The index of the empty stack.
pub const ROOT: u32 = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Cpu,
    Gpu,
}

/// The innermost level of a stack: a function, a range, or a piece of device work.
#[derive(Clone, Default)]
pub struct Level<'a> {
    /// It has a lower index.
    pub parent: u32,
    pub name: Cow<'a, str>,
    pub file: &'a str,
    pub line: u32,
    pub module: &'a str,
    pub offset: u64,
}

/// The events of one track with one stack.
pub struct Total {
    pub stack: u32,
    pub track: u32,
    pub count: u64,
    pub nanoseconds: u64,
}

pub struct Profile<'a> {
    pub subject: Subject,
    pub catalog: &'a Catalog<'a>,
    pub levels: Vec<Level<'a>>,
    /// In order of stack and track. None has a time of zero.
    pub totals: Vec<Total>,
}

impl<'a> Profile<'a> {
    pub fn is_empty(&self) -> bool {
        self.totals.is_empty()
    }

    /// The levels of `stack`, innermost first.
    pub fn levels_of(&self, stack: u32) -> impl Iterator<Item = u32> {
        let callers = std::iter::successors(Some(stack), |&level| Some(self.levels[level as usize].parent));
        callers.take_while(|&level| level != ROOT)
    }

    /// The name of the program that `track` belongs to.
    pub fn program_of(&self, track: u32) -> &'a str {
        let (tracks, processes) = (self.catalog.tracks.as_slice(), self.catalog.processes.as_slice());
        let process = tracks.get(track as usize).and_then(|track| processes.get(track.process as usize));
        process.map_or("", |process| process.name.as_str())
    }
}
