//! Second names for the preloaded libraries, which do no harm to a program that cannot load them.
//!
//! Static and Go programs start their children without the C library, so nothing of ours examines those. They are
//! given paths with `$PLATFORM` in them. For x86-64 glibc that leads to the library, for 32-bit glibc to an empty
//! one, and for musl, which does not expand it, to a missing file, which musl passes over in silence.

use crate::places::{ensure_link, in_private_cache};
use anyhow::{Context, Result};
use std::fs::{self, DirBuilder};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

/// What glibc takes `$PLATFORM` for. The links lead back to the folder itself, so that a path also survives a
/// shell that expands the word to nothing.
const PLATFORMS: [(&str, &str); 4] = [("haswell", "."), ("xeon_phi", "."), ("i586", "i686"), ("x86_64", ".")];

/// Returns the folder in which `$PLATFORM/NAME` stands for each library.
pub fn make(libraries: &[&Path]) -> Result<String> {
    let name = format!("preload-{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(libraries));
    let names: Option<std::collections::BTreeSet<_>> =
        libraries.iter().map(|library| library.file_name()).collect();
    let names =
        names.filter(|names| names.len() == libraries.len()).context("two libraries have one name")?;
    in_private_cache(|cache| {
        let (folder, for_32_bits) = (cache.join(&name), cache.join(&name).join("i686"));
        DirBuilder::new().recursive(true).mode(0o700).create(&for_32_bits)?;
        for empty in names.iter().map(|name| for_32_bits.join(name)).filter(|empty| !empty.exists()) {
            // Another launcher may be using the folder already, so the file appears whole.
            let partial = empty.with_extension(std::process::id().to_string());
            fs::write(&partial, empty_32_bit_library()).and_then(|()| fs::rename(&partial, &empty))?;
        }
        for library in libraries {
            ensure_link(library, &folder.join(library.file_name().unwrap_or_default()))?;
        }
        for (platform, target) in PLATFORMS {
            ensure_link(target.as_ref(), &folder.join(platform))?;
        }
        folder.into_os_string().into_string().ok().context("its path is not UTF-8")
    })
}

/// The least that glibc's loader accepts: one segment, a stack that is not executable, and no symbol.
fn empty_32_bit_library() -> Vec<u8> {
    const DYNAMIC: u32 = 52 + 3 * 32;
    const ZEROS: u32 = DYNAMIC + 24;
    const SIZE: u32 = ZEROS + 16;
    const READ_WRITE: u32 = libc::PF_R | libc::PF_W;
    let pair = |low: u32, high: u32| low | high << 16;
    let identity = [u32::from_le_bytes(*b"\x7fELF"), u32::from_le_bytes([1, 1, 1, 0]), 0, 0];
    let kind = pair(libc::ET_DYN.into(), libc::EM_386.into());
    let header = [kind, 1, 0, 52, 0, 0, pair(52, 32), pair(3, 40), 0];
    let segments = [
        [libc::PT_LOAD, 0, 0, 0, SIZE, SIZE, READ_WRITE, 4096],
        [libc::PT_DYNAMIC, DYNAMIC, DYNAMIC, DYNAMIC, 24, 24, READ_WRITE, 4],
        [libc::PT_GNU_STACK, 0, 0, 0, 0, 0, READ_WRITE, 16],
    ];
    // The tables of strings and of symbols, and the end.
    let dynamic = [5, ZEROS, 6, ZEROS, 0, 0];
    let words = [&identity[..], &header, segments.as_flattened(), &dynamic, &[0; 4]].concat();
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}
