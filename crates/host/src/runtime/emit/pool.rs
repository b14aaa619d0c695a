//! A pool that can be drawn from in a signal handler: it takes no lock, and its memory is not `malloc`'s.

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicPtr};

/// Entries are only ever added, and never freed, so walking the list needs no care.
pub struct Pool<T: 'static> {
    first: AtomicPtr<Entry<T>>,
    /// About how many are free, so that thousands of new threads do not each search the list in vain.
    free: AtomicIsize,
}

#[repr(C)]
pub struct Entry<T: 'static> {
    pub value: T,
    is_taken: AtomicBool,
    next: *mut Entry<T>,
}

// SAFETY: `next` does not change once the entry is in the list.
unsafe impl<T: Sync> Sync for Entry<T> {}

impl<T: Sync> Pool<T> {
    pub const fn new() -> Self {
        Self { first: AtomicPtr::new(ptr::null_mut()), free: AtomicIsize::new(0) }
    }

    /// All entries, taken or not.
    pub fn entries(&self) -> impl Iterator<Item = &'static Entry<T>> + use<T> {
        // SAFETY: the list holds only whole entries, which live for ever.
        let entry = |pointer: *mut Entry<T>| unsafe { pointer.as_ref() };
        std::iter::successors(entry(self.first.load(Acquire)), move |last| entry(last.next))
    }

    /// An entry that nobody else has until it is given back. `None` if memory has run out.
    pub fn take(&self, make: impl FnOnce() -> T) -> Option<&'static Entry<T>> {
        // SAFETY: it writes a value.
        unsafe { self.take_in_place(|value| value.write(make())) }
    }

    /// The same, for a value that should not pass through the stack.
    ///
    /// # Safety
    /// `make` must leave a valid value in the place that it is given.
    pub unsafe fn take_in_place(&self, make: impl FnOnce(*mut T)) -> Option<&'static Entry<T>> {
        let claim = |entry: &&Entry<T>| !entry.is_taken.load(Relaxed) && !entry.is_taken.swap(true, Acquire);
        let found = (self.free.load(Relaxed) > 0).then(|| self.entries().find(claim)).flatten();
        found.inspect(|_| _ = self.free.fetch_sub(1, Relaxed)).or_else(|| self.grow(make))
    }

    /// The entry must be of this pool. It may be free already.
    pub fn give_back(&self, entry: &Entry<T>) {
        // Counted first: a fork in between then costs the child a search, and not an entry.
        if entry.is_taken.load(Relaxed) {
            self.free.fetch_add(1, Relaxed);
            entry.is_taken.store(false, Release);
        }
    }

    fn grow(&self, make: impl FnOnce(*mut T)) -> Option<&'static Entry<T>> {
        rocprof_rs_capture::seccomp::allows(&[libc::SYS_mmap]).then_some(())?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the memory is fresh, page-aligned and large enough, and is ours alone until it is in the list.
        unsafe {
            let entry = mmap_anonymous(ptr::null_mut(), size_of::<Entry<T>>(), access, MapFlags::PRIVATE)
                .ok()?
                .cast::<Entry<T>>();
            rocprof_rs_capture::race_detectors::ignore(entry as usize, size_of::<Entry<T>>());
            make(&raw mut (*entry).value);
            (&raw mut (*entry).is_taken).write(AtomicBool::new(true));
            let _ = self.first.fetch_update(Release, Acquire, |first| {
                (*entry).next = first;
                Some(entry)
            });
            Some(&*entry)
        }
    }

    /// Starts afresh, leaving the entries to whoever has them.
    pub fn forget_all(&self) {
        self.first.store(ptr::null_mut(), Release);
        self.free.store(0, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_grows_only_when_no_entry_is_free() {
        let pool = Pool::new();
        let take = |value| pool.take(|| value).unwrap();
        let [first, _] = [take(1), take(2)];
        pool.give_back(first);
        pool.give_back(first);
        assert_eq!([take(3).value, take(4).value], [1, 4]);
        assert_eq!((pool.entries().count(), pool.free.load(Relaxed)), (3, 0));
    }
}
