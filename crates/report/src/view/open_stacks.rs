//! The nested spans that a stream's chunks have left open so far.

use super::index::Open;
use foldhash::HashMap;

/// A stack keeps so many of its outermost spans, and at least as many of its innermost.
const KEPT_AT_EACH_END: usize = 256;

#[derive(Default)]
struct Stack {
    /// Each with its level.
    open: Vec<(u32, Open)>,
    /// How many lie between the two ends, and have been handed over.
    handed_over: u64,
}

/// One for each domain.
#[derive(Default)]
pub struct OpenStacks(HashMap<u8, Stack>);

impl OpenStacks {
    /// Returns the spans that the stack no longer keeps track of.
    pub fn push(&mut self, domain: u8, level: u32, open: Open) -> Vec<(u32, Open)> {
        let stack = self.0.entry(domain).or_default();
        stack.open.push((level, open));
        if stack.open.len() < 3 * KEPT_AT_EACH_END {
            return Vec::new();
        }
        stack.handed_over += KEPT_AT_EACH_END as u64;
        stack.open.drain(KEPT_AT_EACH_END..2 * KEPT_AT_EACH_END).collect()
    }

    /// The innermost span, if it is at `level` or deeper.
    pub fn pop_from(&mut self, domain: u8, level: u32) -> Option<(u32, Open)> {
        self.0.get_mut(&domain)?.open.pop_if(|(open, _)| *open >= level)
    }

    /// For an end that matched no span here: whether it may be that of one which was handed over.
    pub fn ends_one_handed_over(&mut self, domain: u8) -> bool {
        self.0
            .get_mut(&domain)
            .filter(|stack| stack.handed_over > 0)
            .map(|stack| stack.handed_over -= 1)
            .is_some()
    }

    /// Empties the stacks. Returns their spans, and how many more are open.
    pub fn take(&mut self) -> (Vec<Open>, u64) {
        let more = self.0.values().map(|stack| stack.handed_over).sum();
        (self.0.drain().flat_map(|(_, stack)| stack.open).map(|(_, open)| open).collect(), more)
    }
}
