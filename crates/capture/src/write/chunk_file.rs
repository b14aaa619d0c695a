//! Where chunks go when they leave their rings.

use super::budget::{Account, Content};
use super::eviction::{self, entry};
use super::files::{FileName, Folder, append};
use crate::format::{CHUNKS_SUFFIX, ChunkHeader, HEADER_BYTES};
use rustix::fs::OFlags;
use rustix::io::Result;
use std::fmt::Arguments;

/// One writer's file. Under a flight recorder, each chunk that may be discarded gets a file of its own instead.
pub struct ChunkFile {
    name: FileName,
    length: u64,
}

/// A chunk that has been stored.
pub struct Stored(Option<u64>);

impl Stored {
    /// Another has stored the same chunk. Readers take only one, but a flight recorder would count both.
    pub fn withdraw(self, account: Account) {
        if let Some(Ok(length)) = self.0.map(|number| account.session.remove(&entry(number, CHUNKS_SUFFIX))) {
            account.control.budget.refund(Content::Events, [0, length]);
        }
    }
}

impl ChunkFile {
    pub fn new(stem: Arguments) -> Self {
        Self { name: FileName::new(format_args!("{stem}{CHUNKS_SUFFIX}")), length: 0 }
    }

    /// The file in which a stream's writer stores its own chunks.
    pub fn of_stream(process: u64, stream: u32) -> Self {
        Self::new(format_args!("{process:016x}-{stream}"))
    }

    /// Goes on where a writer that has ended left off.
    pub fn resumed(self, folder: &Folder) -> Self {
        Self { length: folder.length_of(&self.name).unwrap_or(0), ..self }
    }

    pub fn store(
        &mut self,
        folder: &Folder,
        account: Account,
        header: ChunkHeader,
        payload: &[u8],
    ) -> Result<Stored> {
        let (header, length) = (header.with_checksums(payload), (HEADER_BYTES + payload.len()) as u64);
        let parts = [bytemuck::bytes_of(&header), payload];
        let Account { session, control, .. } = account;
        let content = Content::of_stream(folder.private_name().is_some(), header.stream);
        let create = |name: &FileName| {
            append(&folder.open_file(name, OFlags::CREATE | OFlags::EXCL)?, 0, parts).map(drop)
        };
        match content {
            Content::Events if control.budget.keeps_latest() => account.spend(content, [0, length], || {
                let number =
                    eviction::enqueue(session, control, |number| create(&entry(number, CHUNKS_SUFFIX)))?;
                Ok(Stored(Some(number)))
            }),
            Content::DisposableRaw if control.budget.keeps_latest() => {
                let ChunkHeader { process, stream, sequence, .. } = header;
                let file = Self::new(format_args!("{process:016x}-{stream}-{sequence}"));
                account.spend(content, [0, length], || create(&file.name))?;
                file.make_discardable(folder, account);
                Ok(Stored(None))
            }
            _ => {
                let grow = || append(&folder.open_file(&self.name, OFlags::CREATE)?, self.length, parts);
                self.length = account.spend(content, [self.length, self.length + length], grow)?;
                Ok(Stored(None))
            }
        }
    }

    /// Lets a flight recorder discard the file, after all that it has now.
    pub fn make_discardable(&self, folder: &Folder, account: Account) {
        // On a file system without links it stays, and is still paid for.
        _ = eviction::enqueue_link(account.session, account.control, folder, &self.name);
    }
}
