//! Fetches chunks, with at most one file open.

use super::index::{Chunk, Place};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

#[derive(Default)]
pub struct Loader {
    open: Option<(Arc<Path>, File)>,
}

impl Loader {
    /// Replaces the content of `words` with the chunk's. On damage it is left empty, and the error says where.
    pub fn load(&mut self, chunk: &Chunk, words: &mut Vec<u64>) -> Result<(), String> {
        words.resize(chunk.words, 0);
        let (path, offset, has_checksum) = match &chunk.place {
            Place::Memory(copy) => {
                words.copy_from_slice(copy);
                return Ok(());
            }
            Place::File { path, offset, has_checksum } => (path, *offset, *has_checksum),
        };
        let bytes = bytemuck::cast_slice_mut(words);
        let problem = match self.file(path).and_then(|file| file.read_exact_at(bytes, offset)) {
            Err(error) => format!("cannot read {}: {error}", path.display()),
            Ok(()) if has_checksum && crc32fast::hash(bytes) != chunk.header.payload_checksum => {
                format!(
                    "{} is damaged: {} bytes at offset {offset} are left out",
                    path.display(),
                    bytes.len()
                )
            }
            Ok(()) => return Ok(()),
        };
        words.clear();
        Err(problem)
    }

    fn file(&mut self, path: &Arc<Path>) -> std::io::Result<&File> {
        let file = match self.open.take().filter(|(open, _)| Arc::ptr_eq(open, path)) {
            Some((_, file)) => file,
            None => File::open(path)?,
        };
        Ok(&self.open.insert((path.clone(), file)).1)
    }
}
