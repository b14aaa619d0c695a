//! What is open on a track as a scan passes along it.

use rocprof_rs_plugin_api::view::NONE;

struct Scope {
    end: u64,
    /// When the innermost span that truly nests ends.
    limit: u64,
    path: u32,
    is_detached: bool,
}

/// From this depth on, a span that never ends or is detached takes the place of the like one around it. So a
/// program that leaks ranges has its later ones side by side, with their own ranges still inside them.
const DEEPEST_LEAK: usize = 256;
/// From this depth on, what lies inside a span counts towards the one around it.
const DEEPEST: usize = 4096;

const OUTSIDE: Scope = Scope { end: u64::MAX, limit: u64::MAX, path: NONE, is_detached: false };

#[derive(Default)]
pub struct Nesting {
    /// Outermost first.
    scopes: Vec<Scope>,
    /// Until when a selected range is open.
    pub selected_until: u64,
}

impl Nesting {
    #[inline(always)]
    fn innermost(&self) -> &Scope {
        self.scopes.last().unwrap_or(&OUTSIDE)
    }

    /// Leaves the spans that have ended at `time`.
    #[inline(always)]
    pub fn advance(&mut self, time: u64) {
        while self.scopes.pop_if(|scope| scope.end <= time).is_some() {}
    }

    /// Call it for a range that lasts until `end`, before asking for its path.
    #[inline(always)]
    pub fn make_room_if_deep(&mut self, end: u64) {
        if self.scopes.len() >= DEEPEST_LEAK {
            self.scopes.pop_if(|scope| scope.end == end || scope.is_detached);
        }
    }

    #[inline(always)]
    fn push(&mut self, scope: Scope) {
        if self.scopes.len() < DEEPEST {
            self.scopes.push(scope);
        }
    }

    /// The ranges that are open.
    #[inline(always)]
    pub fn path(&self) -> u32 {
        self.innermost().path
    }

    /// Whether a span that begins now and lasts until `end` nests in the open ones.
    #[inline(always)]
    pub fn has_room_until(&self, end: u64) -> bool {
        end <= self.innermost().limit
    }

    #[inline(always)]
    pub fn enter(&mut self, end: u64, path: u32) {
        self.push(Scope { end, limit: end, path, is_detached: false });
    }

    /// A detached range is not within an earlier one that it outlasts: it takes over from it.
    pub fn make_room_for_detached(&mut self, end: u64) {
        while self.scopes.pop_if(|scope| scope.is_detached && scope.end < end.min(scope.limit)).is_some() {}
    }

    /// What follows counts towards the range, until it or a span around it ends.
    pub fn enter_detached(&mut self, end: u64, path: u32) {
        let limit = self.innermost().limit;
        self.push(Scope { end: end.min(limit), limit, path, is_detached: true });
    }
}
