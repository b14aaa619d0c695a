//! The host's allocator. Rust aborts when memory runs out, and a program that copes with that must not end by us.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};

/// Enough for the exit handlers and some notes. Its pages cost nothing until they are used, and it is never reused.
static RESERVE: [AtomicU8; 256 << 10] = [const { AtomicU8::new(0) }; 256 << 10];
static RESERVE_USED: AtomicUsize = AtomicUsize::new(0);

struct WithReserve;

#[global_allocator]
static ALLOCATOR: WithReserve = WithReserve;

fn from_reserve(layout: Layout) -> Option<*mut u8> {
    let size = layout.size().checked_add(layout.align()).filter(|&size| size <= RESERVE.len())?;
    let room =
        RESERVE.get(RESERVE_USED.fetch_add(size, Relaxed)..)?.get(..size)?.as_ptr().cast_mut().cast::<u8>();
    Some(room.wrapping_add(room.align_offset(layout.align())))
}

// SAFETY: each block is the system's, or an aligned part of the reserve that nothing else gets.
unsafe impl GlobalAlloc for WithReserve {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's layout.
        Some(unsafe { System.alloc(layout) })
            .filter(|block| !block.is_null())
            .or_else(|| from_reserve(layout))
            .unwrap_or_default()
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !RESERVE.as_ptr_range().contains(&block.cast_const().cast()) {
            // SAFETY: the block is the system's, with this layout.
            unsafe { System.dealloc(block, layout) }
        }
    }
}
