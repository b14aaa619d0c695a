//! A JSON array of arrays of integers, written piece by piece because it may not fit in memory.

use std::io::{self, Seek, Write};
use std::path::Path;

use tempfile::SpooledTempFile;

const BUFFER_BYTES: usize = 1 << 16;

pub struct Rows<W = SpooledTempFile> {
    buffer: Vec<u8>,
    count: usize,
    writer: W,
}

impl<W: Write> Rows<W> {
    /// Begins the array after the text `before`.
    pub fn after(before: &[u8], writer: W) -> Self {
        Self { buffer: [before, b"["].concat(), count: 0, writer }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn push<const N: usize>(&mut self, row: [i64; N]) -> io::Result<()> {
        if self.count > 0 {
            self.buffer.push(b',');
        }
        self.count += 1;
        let mut digits = itoa::Buffer::new();
        for (index, value) in row.into_iter().enumerate() {
            self.buffer.push(if index == 0 { b'[' } else { b',' });
            match value {
                // Most values are, and a copy of unknown length costs more than the rest.
                0..10 => self.buffer.push(b'0' + value as u8),
                _ => self.buffer.extend_from_slice(digits.format(value).as_bytes()),
            }
        }
        self.buffer.push(b']');
        if self.buffer.len() >= BUFFER_BYTES {
            self.writer.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    pub fn close(mut self) -> io::Result<W> {
        self.buffer.push(b']');
        self.writer.write_all(&self.buffer)?;
        Ok(self.writer)
    }
}

impl Rows {
    /// An array for later. If it grows, it waits in a nameless file in `scratch`.
    pub fn spooled(scratch: &Path) -> Self {
        Self::after(b"", spool(scratch))
    }

    pub fn copy_to(self, out: &mut impl Write) -> io::Result<()> {
        let mut spool = self.close()?;
        spool.rewind()?;
        io::copy(&mut spool, out).map(drop)
    }
}

pub fn spool(scratch: &Path) -> SpooledTempFile {
    SpooledTempFile::new_in(BUFFER_BYTES, scratch)
}
