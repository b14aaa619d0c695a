//! A number for each launch, in about a byte.

use foldhash::HashMap;

const PAGE: usize = 512;

/// By origin. A stream's origins are dense, so they fill pages; a stray one costs only its page.
#[derive(Default)]
pub struct Counts {
    pages: HashMap<u64, Box<[u8; PAGE]>>,
    /// What a byte cannot hold.
    excess: HashMap<u64, u32>,
}

fn page_and_slot(origin: u64) -> (u64, usize) {
    (origin / PAGE as u64, origin as usize % PAGE)
}

impl Counts {
    #[inline]
    pub fn add(&mut self, origin: u64, amount: u32) {
        let (page, slot) = page_and_slot(origin);
        let byte = &mut self.pages.entry(page).or_insert_with(|| Box::new([0; PAGE]))[slot];
        let total = amount.saturating_add((*byte).into());
        *byte = total.min(u8::MAX.into()) as u8;
        if let Some(more @ 1..) = total.checked_sub(u8::MAX.into()) {
            let excess = self.excess.entry(origin).or_default();
            *excess = excess.saturating_add(more);
        }
    }

    #[inline]
    pub fn get(&self, origin: u64) -> u32 {
        let (page, slot) = page_and_slot(origin);
        match self.pages.get(&page).map_or(0, |page| page[slot]) {
            u8::MAX => self.excess.get(&origin).map_or(0, |&excess| excess).saturating_add(u8::MAX.into()),
            count => count.into(),
        }
    }

    pub fn merge(&mut self, mut other: Self) {
        if other.pages.len() > self.pages.len() {
            std::mem::swap(self, &mut other);
        }
        for (page, counts) in other.pages {
            for (origin, &count) in
                (page * PAGE as u64..=u64::MAX).zip(&*counts).filter(|(_, count)| **count > 0)
            {
                self.add(origin, count.into());
            }
        }
        other.excess.into_iter().for_each(|(origin, excess)| self.add(origin, excess));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
