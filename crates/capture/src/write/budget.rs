//! The size limit's accounts. Nothing in a session grows until it has been paid for here.

use super::eviction;
use super::files::Folder;
use crate::control::Page;
use crate::format::{CHUNK_BYTES, DEFINITIONS_STREAM};
use crate::session::{Keep, SizeLimit};
use rustix::io::{Errno, Result};
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The error that stands for the size limit. No call that writes a file gives it.
pub const OVER_LIMIT: Errno = Errno::RANGE;
/// Set in the number of a stream of raw records that a flight recorder may discard.
pub const DISPOSABLE_STREAM: u32 = 1 << 31;

const BLOCK: u64 = 4096;
/// A file's name in its folder, and in the list of the session's files.
const NAME_BYTES: u64 = 192;
/// For the files that launchers add around a session, and for a resolver's first buffers.
const SET_ASIDE: u64 = 96 << 10;

#[repr(C, align(64))]
#[derive(Default)]
pub(crate) struct Budget {
    /// 0 for none.
    limit: AtomicU64,
    used: AtomicU64,
    /// The parts of that which are in rings, and in what a flight recorder cannot discard.
    in_rings: AtomicU64,
    lasting: AtomicU64,
    /// A flight recorder's files are numbered.
    pub next_file: AtomicU64,
    pub oldest_file: AtomicU64,
    keeps_latest: AtomicBool,
    /// Once the limit has dropped an event, no later one is among the first.
    is_spent: AtomicBool,
}

/// What room on disk is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Definitions,
    Events,
    Raw,
    DisposableRaw,
    Attachment,
    /// A ring that a writer cannot do without.
    Ring,
    /// More of a ring, which only makes its writer faster.
    SpareRing,
}

impl Content {
    pub fn of_stream(is_raw: bool, stream: u32) -> Self {
        match is_raw {
            true if stream & DISPOSABLE_STREAM != 0 => Self::DisposableRaw,
            true => Self::Raw,
            false if stream == DEFINITIONS_STREAM => Self::Definitions,
            false => Self::Events,
        }
    }

    /// What a resolver reads also pays for the events that it will give. A record that others refer to, such as
    /// a stack's address, grows the most.
    fn weight(self) -> u64 {
        match self {
            Self::Raw => 8,
            Self::DisposableRaw => 3,
            Self::Attachment => 2,
            _ => 1,
        }
    }

    /// Of a file of `length` bytes.
    fn cost(self, length: u64) -> u64 {
        if length == 0 {
            0
        } else {
            length.saturating_mul(self.weight()).min(1 << 60).next_multiple_of(BLOCK) + NAME_BYTES
        }
    }
}

/// The bytes that the files under `folder` take.
pub fn disk_use(folder: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    entries
        .filter_map(|entry| entry.path().symlink_metadata().ok())
        .map(|file| Content::Events.cost(file.len()))
        .sum()
}

impl Budget {
    /// For a session that has `used` so much for its own files.
    pub fn set_for_session(&self, limit: SizeLimit, used: u64) {
        self.set(limit, used + SET_ASIDE);
    }

    pub fn set(&self, SizeLimit { bytes, keep }: SizeLimit, used: u64) {
        self.limit.store(bytes.max(1), SeqCst);
        self.keeps_latest.store(keep == Keep::Latest, SeqCst);
        self.used.store(used, SeqCst);
    }

    pub fn is_limited(&self) -> bool {
        self.limit.load(SeqCst) != 0
    }

    pub fn keeps_latest(&self) -> bool {
        self.keeps_latest.load(SeqCst)
    }

    pub fn is_spent(&self) -> bool {
        self.is_spent.load(SeqCst)
    }

    pub fn note_refusal(&self) {
        self.is_spent.store(self.is_limited() && !self.keeps_latest(), SeqCst);
    }

    /// Whether rings take so much that it pays to look for those of processes that have ended.
    pub fn is_crowded(&self) -> bool {
        self.is_limited() && self.in_rings.load(SeqCst) > self.limit.load(SeqCst) / 8
    }

    /// The longest chunk worth having. Chunks are kept or lost whole, so a small limit needs short ones.
    pub fn longest_chunk(&self, content: Content) -> usize {
        let parts = if matches!(content, Content::Raw | Content::DisposableRaw) { 256 } else { 16 };
        (self.limit.load(SeqCst) / parts).min(CHUNK_BYTES as u64) as usize
    }

    fn share_of(&self, content: Content) -> Option<&AtomicU64> {
        match content {
            Content::Ring | Content::SpareRing => Some(&self.in_rings),
            Content::Raw | Content::Attachment => Some(&self.lasting),
            _ => None,
        }
    }

    /// Takes back what a file was charged for growing from one length to the other.
    pub fn refund(&self, content: Content, [from, to]: [u64; 2]) {
        let cost = content.cost(to) - content.cost(from);
        for account in self.share_of(content).into_iter().chain([&self.used]).filter(|_| self.is_limited()) {
            _ = account.fetch_update(SeqCst, SeqCst, |used| Some(used.saturating_sub(cost)));
        }
    }
}

/// A way to pay for room in a session.
#[derive(Clone, Copy)]
pub struct Account<'a> {
    pub session: &'a Folder,
    pub control: &'a Page,
    /// Definitions, and moves that free a ring, may use the last sixteenth of the limit.
    pub has_priority: bool,
}

impl Account<'_> {
    /// Pays for a file to grow from one length to the other. A flight recorder discards its oldest events for that.
    pub fn charge(self, content: Content, [from, to]: [u64; 2]) -> Result<()> {
        let (budget, cost) = (&self.control.budget, content.cost(to) - content.cost(from));
        let limit = budget.limit.load(SeqCst);
        if limit == 0 {
            return Ok(());
        }
        let most = match content {
            Content::SpareRing => limit / 4,
            Content::Raw | Content::Attachment if budget.keeps_latest() => limit / 2,
            _ => limit,
        };
        let ceiling = if self.has_priority { limit } else { limit - limit / 16 };
        let share = budget.share_of(content);
        if cost > ceiling || share.is_some_and(|share| share.load(SeqCst) + cost > most) {
            return Err(OVER_LIMIT);
        }
        let take = |used: u64| Some(used + cost).filter(|&used| used <= ceiling || cost == 0);
        while budget.used.fetch_update(SeqCst, SeqCst, take).is_err() {
            if !(budget.keeps_latest() && eviction::discard_oldest(self.session, self.control)?) {
                return Err(OVER_LIMIT);
            }
        }
        share.inspect(|share| _ = share.fetch_add(cost, SeqCst));
        Ok(())
    }

    /// Pays for a file's growth, unless `grow` then fails.
    pub fn spend<T>(
        self,
        content: Content,
        lengths: [u64; 2],
        grow: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.charge(content, lengths)?;
        grow().inspect_err(|_| self.control.budget.refund(content, lengths))
    }
}
