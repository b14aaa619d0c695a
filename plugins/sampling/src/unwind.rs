//! Turns registers and stack memory into a list of places, by the binaries' unwind tables.

use crate::binary::Binary;
use crate::record::{Place, Registers};
use crate::tables::{Cover, Tables};
use foldhash::HashMap;
use framehop::FrameAddress;
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use std::ops::Range;

/// Each frame takes at least a word of the stack, so only a loop gets this far.
const DEEPEST: usize = 8192;

#[derive(Clone)]
struct Mapping {
    addresses: Range<u64>,
    binary: u32,
    bias: u64,
}

/// The binaries that one process has loaded, in order of address.
#[derive(Clone, Default)]
pub struct AddressSpace(Vec<Mapping>);

impl AddressSpace {
    /// Replaces whatever was at these addresses with a binary and its bias, or with generated code.
    pub fn map(&mut self, addresses: Range<u64>, code: Option<(u32, u64)>) {
        if addresses.is_empty() {
            return;
        }
        let first = self.0.partition_point(|old| old.addresses.end <= addresses.start);
        let end = self.0.partition_point(|old| old.addresses.start < addresses.end);
        let overlapped = &self.0[first..end];
        let part = |old: &Mapping, addresses| Mapping { addresses, ..*old };
        let parts = [
            overlapped.first().map(|old| part(old, old.addresses.start..addresses.start)),
            code.map(|(binary, bias)| Mapping { addresses: addresses.clone(), binary, bias }),
            overlapped.last().map(|old| part(old, addresses.end..old.addresses.end)),
        ];
        self.0.splice(first..end, parts.into_iter().flatten().filter(|part| !part.addresses.is_empty()));
    }

    fn find(&self, address: u64) -> Option<&Mapping> {
        let index = self.0.partition_point(|mapping| mapping.addresses.end <= address);
        self.0.get(index).filter(|mapping| mapping.addresses.start <= address)
    }
}

/// A thread, as a sample found it.
pub struct Snapshot<'a, F> {
    pub pid: u32,
    pub space: &'a AddressSpace,
    pub registers: Registers,
    /// How many bytes of the stack there are, from the stack pointer upwards.
    pub length: u64,
    /// Whether the stack is known to end there.
    pub is_whole: bool,
    /// Gives the word at an address within those bytes.
    pub word_at: F,
}

/// Numbers the binaries of all processes, and reads each one's tables once.
#[derive(Default)]
pub struct Unwinder {
    ids: HashMap<Binary, u32>,
    /// With its tables, once they have been asked for.
    binaries: Vec<(Binary, Option<Option<Tables>>)>,
    cache: CacheX86_64,
}

impl Unwinder {
    pub fn id_of(&mut self, binary: Binary) -> u32 {
        *self.ids.entry(binary).or_insert_with_key(|binary| {
            self.binaries.push((binary.clone(), None));
            self.binaries.len() as u32 - 1
        })
    }

    pub fn binary(&self, id: u32) -> &Binary {
        &self.binaries[id as usize].0
    }

    /// Appends the thread's places, innermost first.
    pub fn unwind(&mut self, thread: &Snapshot<impl Fn(u64) -> Option<u64>>, places: &mut Vec<Place>) {
        let Registers { ip, sp, bp } = thread.registers;
        let stack = sp..sp.saturating_add(thread.length);
        let mut read =
            |address| stack.contains(&address).then(|| (thread.word_at)(address)).flatten().ok_or(());
        let mut registers = UnwindRegsX86_64::new(ip, sp, bp);
        let mut frame = FrameAddress::InstructionPointer(ip);
        for _ in 0..DEEPEST {
            let address = frame.address_for_lookup();
            let mapping = thread.space.find(address);
            let (mut cover, mut module) = (Cover::None, None);
            if let Some(&Mapping { binary: id, bias, .. }) = mapping {
                let address = address.wrapping_sub(bias);
                places.push(Place::Binary { id, address });
                let (binary, tables) = &mut self.binaries[id as usize];
                if let Some(tables) = tables.get_or_insert_with(|| Tables::read(binary)) {
                    cover = tables.cover(address);
                    module = tables.module(cover);
                }
                frame = without_bias(frame, bias);
            } else {
                places.push(Place::Generated { pid: thread.pid, address });
            }
            if (mapping.is_none() || cover == Cover::Stub)
                && let Some(caller) = leave_trampoline(frame, &mut registers, thread.space, &mut read)
            {
                frame = caller;
                continue;
            }
            // Without a module, this follows the frame pointer.
            let caller = UnwinderX86_64::unwind_frame_with_module(
                module,
                frame,
                &mut registers,
                &mut self.cache,
                &mut read,
            );
            let is_guess = mapping.is_some() && module.is_none();
            match caller {
                _ if cover == Cover::Entry => return,
                // Compiled code may keep anything in that register.
                Ok(Some(caller)) if is_guess && thread.space.find(caller.address_for_lookup()).is_none() => {
                    break;
                }
                Ok(Some(caller)) => frame = caller,
                // Without tables, a frame pointer of zero proves nothing.
                Ok(None) if module.is_some() => return,
                Err(_) if thread.is_whole && registers.sp() == stack.end => return,
                _ => break,
            }
        }
        places.push(Place::Truncated);
    }
}

/// Tables are shared by all processes, so they are asked in the addresses of their file.
fn without_bias(frame: FrameAddress, bias: u64) -> FrameAddress {
    let address = frame.address().wrapping_sub(bias);
    let as_return = FrameAddress::from_return_address(address).filter(|_| frame.is_return_address());
    as_return.unwrap_or(FrameAddress::InstructionPointer(address))
}

/// Python gives each function a trampoline that has no tables, and before 3.13 no frame pointer either. It
/// keeps one word on the stack, and returns into the interpreter. A stub of the PLT is left in the same way.
fn leave_trampoline(
    frame: FrameAddress,
    registers: &mut UnwindRegsX86_64,
    space: &AddressSpace,
    read: &mut impl FnMut(u64) -> Result<u64, ()>,
) -> Option<FrameAddress> {
    let sp = registers.sp();
    // At its first and last instruction, that word is not there.
    let offsets: &[u64] = if frame.is_return_address() { &[8] } else { &[0, 8] };
    let (slot, caller) = offsets.iter().find_map(|offset| {
        let slot = sp.checked_add(*offset)?;
        Some((slot, read(slot).ok().filter(|&word| space.find(word).is_some())?))
    })?;
    let bp = if registers.bp() == sp && slot != sp { read(sp).ok()? } else { registers.bp() };
    *registers = UnwindRegsX86_64::new(caller, slot.checked_add(8)?, bp);
    FrameAddress::from_return_address(caller)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_replaces_only_what_it_covers() {
        let mut space = AddressSpace::default();
        space.map(100..200, Some((1, 0)));
        space.map(300..400, Some((2, 0)));
        space.map(150..350, Some((3, 0)));
        space.map(120..130, None);
        let binaries =
            [99, 100, 120, 130, 150, 349, 350, 400].map(|at| space.find(at).map(|found| found.binary));
        assert_eq!(binaries, [None, Some(1), None, Some(1), Some(3), Some(3), Some(2), None]);
    }
}
