//! The records that a plugin leaves for its resolver.

use super::Recorder;
use super::budget::DISPOSABLE_STREAM;
use super::files::Folder;
use super::stream::{Destination, Stream};
use crate::format::{Head, tag};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

/// Writes one plugin's raw records, apart from events so that they can be deleted.
pub struct RawWriter {
    lasting: Stream,
    /// Only a size limit needs them apart.
    disposable: Option<Stream>,
}

/// The private folder of a plugin's raw records.
pub struct RawFolder(Folder);

impl RawFolder {
    pub fn new(path: &Path) -> Self {
        Self(Folder::private(path))
    }
}

impl RawWriter {
    const LONGEST: usize = 120 << 10;

    pub fn new(recorder: &Recorder, folder: &'static RawFolder) -> Self {
        let destination = Destination { folder: &folder.0, ..recorder.destination };
        // The launcher does not drain these, so more slots would gain nothing.
        let stream = |number| Stream::new(destination, number, 1);
        let number = recorder.next_stream_number();
        let disposable = destination.control.budget.is_limited().then(|| stream(number | DISPOSABLE_STREAM));
        Self { lasting: stream(number), disposable }
    }

    /// Tidies its ring away. The child of a fork must drop it instead, since the ring is still its parent's.
    pub fn close(self) {
        self.disposable.into_iter().chain([self.lasting]).for_each(Stream::close);
    }

    /// Stores the concatenation of `parts`, and returns whether there was room. A flight recorder may discard a
    /// disposable record while it keeps later ones.
    pub fn write<'a>(&mut self, parts: impl Iterator<Item = &'a [u8]> + Clone, is_disposable: bool) -> bool {
        let length: usize = parts.clone().map(<[u8]>::len).sum();
        static WRITTEN: AtomicU64 = AtomicU64::new(0);
        let (ticket, words) = (WRITTEN.fetch_add(1, SeqCst), 1 + length.div_ceil(8));
        let encode = |room: &mut [u64]| {
            let room = room.get_mut(..=words)?;
            room[words] = 0;
            room[0] = Head::new(tag::RAW, 0, words, length as u32).0;
            room[1] = ticket;
            let mut bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut room[2..]);
            for part in parts.clone() {
                bytes.split_off_mut(..part.len())?.copy_from_slice(part);
            }
            Some(1 + words)
        };
        let stream = self.disposable.as_mut().filter(|_| is_disposable).unwrap_or(&mut self.lasting);
        let is_stored = length <= Self::LONGEST && stream.append(encode);
        if !is_stored {
            stream.count_drop(1);
        }
        is_stored
    }
}
