//! A pool that can be drawn from in a signal handler: it takes no lock, and its memory is not `malloc`'s.

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

/// Entries are only ever added, and never freed, so walking the list needs no care.
pub struct Pool<T: 'static>(AtomicPtr<Entry<T>>);

#[repr(C)]
pub struct Entry<T: 'static> {
    pub value: T,
    is_taken: AtomicBool,
    next: *mut Entry<T>,
}

// SAFETY: `next` does not change once the entry is in the list.
unsafe impl<T: Sync> Sync for Entry<T> {}

impl<T> Entry<T> {
    pub fn give_back(&self) {
        self.is_taken.store(false, Release);
    }
}

impl<T: Sync> Pool<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// All entries, taken or not.
    pub fn entries(&self) -> impl Iterator<Item = &'static Entry<T>> + use<T> {
        // SAFETY: the list holds only whole entries, which live for ever.
        let entry = |pointer: *mut Entry<T>| unsafe { pointer.as_ref() };
        std::iter::successors(entry(self.0.load(Acquire)), move |last| entry(last.next))
    }

    /// An entry that nobody else has until it is given back. `None` if memory has run out.
    pub fn take(&self, make: impl FnOnce() -> T) -> Option<&'static Entry<T>> {
        let claim = |entry: &&Entry<T>| !entry.is_taken.load(Relaxed) && !entry.is_taken.swap(true, Acquire);
        self.entries().find(claim).or_else(|| self.grow(make))
    }

    fn grow(&self, make: impl FnOnce() -> T) -> Option<&'static Entry<T>> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the memory is fresh, page-aligned and large enough, and is ours alone until it is in the list.
        unsafe {
            let entry = mmap_anonymous(ptr::null_mut(), size_of::<Entry<T>>(), access, MapFlags::PRIVATE)
                .ok()?
                .cast::<Entry<T>>();
            // Field by field, so that the value need not pass through a signal handler's small stack.
            (&raw mut (*entry).value).write(make());
            (&raw mut (*entry).is_taken).write(AtomicBool::new(true));
            let _ = self.0.fetch_update(Release, Acquire, |first| {
                (*entry).next = first;
                Some(entry)
            });
            Some(&*entry)
        }
    }

    /// Starts afresh, leaving the entries to whoever has them.
    pub fn forget_all(&self) {
        self.0.store(ptr::null_mut(), Release);
    }
}
