//! Reads the raw records that a plugin left for its resolver.

use super::Loader;
use super::decode::Splitter;
use super::index::Index;
use crate::format::tag;
use std::path::Path;

/// Calls `visit` with each record's pid and bytes until it returns false. Returns the damage that it met.
pub fn raw_records(
    folder: &Path,
    may_change: bool,
    mut visit: impl FnMut(u32, &[u8]) -> bool,
) -> Vec<String> {
    let (mut problems, mut loader, mut words) = (Vec::new(), Loader::default(), Vec::new());
    let mut processes = Index::of(folder, may_change, &mut problems).into_processes();
    processes.sort_by_key(|streams| streams[0].chunks[0].header.nanos);
    for chunk in processes.iter().flatten().flat_map(|stream| &stream.chunks) {
        problems.extend(loader.load(chunk, &mut words).err());
        for (head, body) in Splitter::new(&words).filter(|(head, _)| head.tag() == tag::RAW) {
            let bytes = bytemuck::cast_slice(body).get(..head.time() as usize);
            if bytes.is_some_and(|bytes| !visit(chunk.header.pid, bytes)) {
                return problems;
            }
        }
    }
    problems
}
