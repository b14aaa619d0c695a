//! Stores a stack as its difference from the thread's earlier samples, since outer frames seldom change.
//!
//! Writer and reader each keep a shadow: a direct-mapped cache of the stack's blocks. A change is a block's
//! number, counted from the block of the stack pointer, and then its content.

use std::ops::Range;

pub const BLOCK: usize = 64;
const CHANGE: usize = size_of::<u16>() + BLOCK;
const WORD: usize = size_of::<u64>();

/// The bytes of a shadow for copies of up to `stack_size` bytes, which may begin anywhere in a block.
pub const fn size_for(stack_size: usize) -> usize {
    (stack_size / BLOCK + 2) * BLOCK
}

/// The most that [`find_changes`] writes.
pub const fn largest_changes(stack_size: usize) -> usize {
    size_for(stack_size) / BLOCK * CHANGE
}

fn slot(shadow: &[u8], block: u64) -> Range<usize> {
    let start = (block % (shadow.len() / BLOCK) as u64) as usize * BLOCK;
    start..start + BLOCK
}

/// Compares the words of `stack` with the shadow. `read_word` gets no address outside that range.
pub fn find_changes<'a>(
    shadow: &[u8],
    stack: Range<u64>,
    read_word: impl Fn(u64) -> u64,
    changes: &'a mut [u8],
) -> &'a [u8] {
    let mut length = 0;
    for (number, block) in (stack.start / BLOCK as u64..stack.end.div_ceil(BLOCK as u64)).enumerate() {
        let (head, content) = changes[length..length + CHANGE].split_at_mut(CHANGE - BLOCK);
        for (word, address) in content.chunks_exact_mut(WORD).zip((block * BLOCK as u64..).step_by(WORD)) {
            let is_inside = address >= stack.start && address + WORD as u64 <= stack.end;
            word.copy_from_slice(&if is_inside { read_word(address) } else { 0 }.to_le_bytes());
        }
        if *content != shadow[slot(shadow, block)] {
            head.copy_from_slice(&(number as u16).to_le_bytes());
            length += CHANGE;
        }
    }
    &changes[..length]
}

pub fn apply(shadow: &mut [u8], stack_pointer: u64, changes: &[u8]) {
    for change in changes.chunks_exact(CHANGE) {
        let number = u16::from_le_bytes([change[0], change[1]]);
        let slot = slot(shadow, stack_pointer / BLOCK as u64 + u64::from(number));
        shadow[slot].copy_from_slice(&change[CHANGE - BLOCK..]);
    }
}

/// The word at an aligned address of the latest copy.
pub fn word_at(shadow: &[u8], address: u64) -> Option<u64> {
    let block = &shadow[slot(shadow, address / BLOCK as u64)];
    block[address as usize % BLOCK..].first_chunk().copied().map(u64::from_le_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    const STACK_SIZE: usize = 1024;

    /// Sends one copy through both shadows, checks what the reader sees, and returns the bytes stored.
    fn send(shadow: &mut [u8], stack: Range<u64>, memory: impl Fn(u64) -> u64) -> usize {
        let mut buffer = [0; largest_changes(STACK_SIZE)];
        let read_word = |address| {
            assert!(stack.contains(&address), "{address:#x} is outside the stack");
            memory(address)
        };
        let changes = find_changes(shadow, stack.clone(), read_word, &mut buffer);
        apply(shadow, stack.start, changes);
        for address in stack.step_by(WORD) {
            assert_eq!(word_at(shadow, address), Some(memory(address)));
        }
        changes.len()
    }

    #[test]
    fn only_changed_blocks_are_stored() {
        let mut shadow = [0; size_for(STACK_SIZE)];
        assert_eq!(send(&mut shadow, 0x7008..0x7408, |address| address), 17 * CHANGE);
        assert_eq!(send(&mut shadow, 0x7008..0x7408, |address| address), 0);
        assert_eq!(
            send(&mut shadow, 0x7008..0x7408, |address| address + u64::from(address == 0x7100)),
            CHANGE
        );
    }

    #[test]
    fn a_window_that_moves_is_read_back_exactly() {
        let mut shadow = [0; size_for(STACK_SIZE)];
        for round in 0..500 {
            let start = 0x10_0000 + round * 7919 % 997 * 8;
            let length = round * 31 % 129 * 8;
            send(&mut shadow, start..start + length, |address| address * (round / 3) % 5);
        }
    }
}
