//! What is open on a track as a scan passes along it.

use rocprof_rs_plugin_api::view::NONE;

#[derive(Clone, Copy)]
struct Scope {
    end: u64,
    /// When the innermost span that truly nests ends.
    limit: u64,
    path: u32,
    is_detached: bool,
}

const OUTSIDE: Scope = Scope { end: u64::MAX, limit: u64::MAX, path: NONE, is_detached: false };

#[derive(Clone)]
pub struct Nesting {
    /// Kept out of `outer`, since most events need nothing else.
    innermost: Scope,
    outer: Vec<Scope>,
    /// Until when a selected range is open.
    pub selected_until: u64,
}

impl Default for Nesting {
    fn default() -> Self {
        Self { innermost: OUTSIDE, outer: Vec::new(), selected_until: 0 }
    }
}

impl Nesting {
    /// Leaves the spans that have ended at `time`.
    #[inline(always)]
    pub fn advance(&mut self, time: u64) {
        while self.innermost.end <= time {
            let Some(outer) = self.outer.pop() else { return };
            self.innermost = outer;
        }
    }

    /// The ranges that are open.
    #[inline(always)]
    pub fn path(&self) -> u32 {
        self.innermost.path
    }

    /// Whether a span that begins now and lasts until `end` nests in the open ones.
    #[inline(always)]
    pub fn has_room_until(&self, end: u64) -> bool {
        end <= self.innermost.limit
    }

    #[inline(always)]
    pub fn enter(&mut self, end: u64, path: u32) {
        self.push(Scope { end, limit: end, path, is_detached: false });
    }

    /// A detached range is not within an earlier one that it outlasts: it takes over from it.
    pub fn make_room_for_detached(&mut self, end: u64) {
        while self.innermost.is_detached && self.innermost.end < end.min(self.innermost.limit) {
            self.innermost = self.outer.pop().unwrap_or(OUTSIDE);
        }
    }

    /// What follows counts towards the range, until it or a span around it ends.
    pub fn enter_detached(&mut self, end: u64, path: u32) {
        let limit = self.innermost.limit;
        self.push(Scope { end: end.min(limit), limit, path, is_detached: true });
    }

    #[inline(always)]
    fn push(&mut self, scope: Scope) {
        self.outer.push(std::mem::replace(&mut self.innermost, scope));
    }
}
