//! A number for each launch, in a byte at most and usually in far less.

use foldhash::HashMap;

const PAGE: usize = 512;

/// By origin. A stream's origins are dense, so they fill pages; a stray one costs only its page.
#[derive(Default)]
pub struct Counts {
    pages: HashMap<u64, Page>,
    /// What a byte cannot hold.
    excess: HashMap<u64, u32>,
}

enum Page {
    /// Nearly every launch has one piece of work, so most pages end up like this.
    Uniform(u8),
    /// With the number of slots that are not zero.
    Mixed(Box<[u8; PAGE]>, usize),
}

impl Page {
    #[inline]
    fn get(&self, slot: usize) -> u8 {
        match self {
            Self::Uniform(count) => *count,
            Self::Mixed(counts, _) => counts[slot],
        }
    }

    /// `count` is never less than it was.
    #[inline]
    fn set(&mut self, slot: usize, count: u8) {
        if let Self::Uniform(all) = *self {
            *self = Self::Mixed(Box::new([all; PAGE]), if all == 0 { 0 } else { PAGE });
        }
        if let Self::Mixed(counts, used) = self
            && std::mem::replace(&mut counts[slot], count) == 0
        {
            *used += 1;
            if *used == PAGE && **counts == [count; PAGE] {
                *self = Self::Uniform(count);
            }
        }
    }
}

fn page_and_slot(origin: u64) -> (u64, usize) {
    (origin / PAGE as u64, origin as usize % PAGE)
}

impl Counts {
    #[inline]
    pub fn add(&mut self, origin: u64, amount: u32) {
        let (page, slot) = page_and_slot(origin);
        let page = self.pages.entry(page).or_insert(Page::Uniform(0));
        let total = amount.saturating_add(page.get(slot).into());
        page.set(slot, total.min(u8::MAX.into()) as u8);
        if let Some(more @ 1..) = total.checked_sub(u8::MAX.into()) {
            let excess = self.excess.entry(origin).or_default();
            *excess = excess.saturating_add(more);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    #[inline]
    pub fn get(&self, origin: u64) -> u32 {
        let (page, slot) = page_and_slot(origin);
        match self.pages.get(&page).map_or(0, |page| page.get(slot)) {
            u8::MAX => self.excess.get(&origin).map_or(0, |&excess| excess).saturating_add(u8::MAX.into()),
            count => count.into(),
        }
    }

    pub fn merge(&mut self, mut other: Self) {
        if other.pages.len() > self.pages.len() {
            std::mem::swap(self, &mut other);
        }
        for (page, counts) in other.pages {
            for slot in (0..PAGE).filter(|&slot| counts.get(slot) > 0) {
                self.add(page * PAGE as u64 + slot as u64, counts.get(slot).into());
            }
        }
        other.excess.into_iter().for_each(|(origin, excess)| self.add(origin, excess));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_of_equal_counts_shrinks_and_can_grow_again() {
        let mut counts = Counts::default();
        (0..PAGE as u64).rev().for_each(|origin| counts.add(origin, 1));
        assert!(matches!(counts.pages[&0], Page::Uniform(1)));
        counts.add(5, 1);
        assert_eq!([4, 5, PAGE as u64].map(|origin| counts.get(origin)), [1, 2, 0]);
    }

    #[test]
    fn counts_pass_a_byte_and_merge() {
        let (mut first, mut second) = (Counts::default(), Counts::default());
        (0..300).for_each(|_| first.add(7, 1));
        first.add(8, 200);
        second.add(7, 1000);
        second.add(8, 55);
        second.add(u64::MAX, 2);
        first.merge(second);
        assert_eq!([6, 7, 8, u64::MAX].map(|origin| first.get(origin)), [0, 1300, 255, 2]);
    }
}
