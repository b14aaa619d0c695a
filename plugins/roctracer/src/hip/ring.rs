//! A map for keys that count up and are mostly removed soon. Neighbouring keys lie side by side, each under
//! a lock of its own, so that the usual access misses no cache and waits for nobody.

use crate::lock;
use foldhash::HashMap;
use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::sync::Mutex;

/// Twice what HIP holds back on one stream.
const SLOTS: usize = 2048;

pub struct Ring<V> {
    slots: Box<[Slot<V>]>,
    /// Values whose slot was needed again. Locked only while that slot is.
    displaced: Mutex<HashMap<u64, V>>,
}

type Slot<V> = Mutex<(u64, Option<V>)>;

impl<V> Default for Ring<V> {
    fn default() -> Self {
        Self { slots: (0..SLOTS).map(|_| Mutex::new((0, None))).collect(), displaced: Mutex::default() }
    }
}

impl<V> Ring<V> {
    fn slot(&self, key: u64) -> &Slot<V> {
        &self.slots[key as usize % SLOTS]
    }

    pub fn insert(&self, key: u64, value: V) {
        // SAFETY: a prefetch has no effect but on the cache.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(self.slot(key + 2)).cast()) };
        let mut slot = lock(self.slot(key));
        if let (old_key, Some(old)) = std::mem::replace(&mut *slot, (key, Some(value))) {
            lock(&self.displaced).insert(old_key, old);
        }
    }

    /// `change` gets the key's value, if there is one, and may take it.
    pub fn update<R>(&self, key: u64, change: impl FnOnce(&mut Option<V>) -> R) -> R {
        let mut slot = lock(self.slot(key));
        if slot.0 == key {
            return change(&mut slot.1);
        }
        let mut displaced = lock(&self.displaced);
        let mut value = displaced.remove(&key);
        let result = change(&mut value);
        displaced.extend(value.map(|value| (key, value)));
        result
    }

    pub fn keys(&self) -> Vec<u64> {
        let occupied = self.slots.iter().filter_map(|slot| Some(lock(slot)).filter(|slot| slot.1.is_some()));
        let mut keys: Vec<_> = occupied.map(|slot| slot.0).collect();
        keys.extend(lock(&self.displaced).keys());
        keys
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_outlive_many_turns_of_the_ring() {
        let (ring, count) = (Ring::default(), 3 * SLOTS as u64);
        (1..=count).for_each(|key| ring.insert(key, key * 10));
        assert_eq!(ring.keys().len() as u64, count);
        assert!((1..=count).all(|key| ring.update(key, |value| *value) == Some(key * 10)));
        assert!((1..=count).all(|key| ring.update(key, Option::take) == Some(key * 10)));
        assert!(ring.keys().is_empty());
    }
}
