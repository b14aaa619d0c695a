//! Output that may not fit in memory, written piece by piece.

use std::fs::{File, OpenOptions};
use std::io::{self, Cursor, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

const BUFFER_BYTES: usize = 1 << 16;

enum Place {
    File(PathBuf),
    /// A folder, and the temporary file in it once one is needed.
    Scratch(PathBuf, Option<TempPath>),
}

/// A buffered writer that opens its file only to append a block: thousands of waves can be
/// under way at once, which is more than a process may have files open.
pub struct Appender {
    buffer: Vec<u8>,
    place: Place,
}

impl Appender {
    /// `path` must not exist yet. Call `flush` at the end.
    pub fn to(path: PathBuf) -> Self {
        Self { buffer: Vec::new(), place: Place::File(path) }
    }

    /// Keeps bytes for [`Self::into_reader`], in `scratch` if they are many.
    pub fn for_later(scratch: &Path) -> Self {
        Self { buffer: Vec::new(), place: Place::Scratch(scratch.to_owned(), None) }
    }

    pub fn into_reader(self) -> io::Result<Box<dyn Read>> {
        let rest = Cursor::new(self.buffer);
        Ok(match self.place {
            Place::Scratch(_, Some(path)) => Box::new(File::open(path)?.chain(rest)),
            _ => Box::new(rest),
        })
    }

    #[inline]
    fn flush_if_full(&mut self) -> io::Result<()> {
        if self.buffer.len() < BUFFER_BYTES { Ok(()) } else { self.flush() }
    }
}

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffer.extend_from_slice(bytes);
        self.flush_if_full().map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let path: &Path = match &mut self.place {
            Place::File(path) => path,
            Place::Scratch(_, Some(path)) => path,
            Place::Scratch(folder, path) => path.insert(NamedTempFile::new_in(folder)?.into_temp_path()),
        };
        OpenOptions::new().create(true).append(true).open(path)?.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}

/// A JSON array of arrays of integers.
pub struct Rows {
    out: Appender,
    count: usize,
}

impl Rows {
    pub fn begin(mut out: Appender) -> Self {
        out.buffer.push(b'[');
        Self { out, count: 0 }
    }

    pub fn for_later(scratch: &Path) -> Self {
        Self::begin(Appender::for_later(scratch))
    }

    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn push<const N: usize>(&mut self, row: [i64; N]) -> io::Result<()> {
        let buffer = &mut self.out.buffer;
        if self.count > 0 {
            buffer.push(b',');
        }
        self.count += 1;
        let mut digits = itoa::Buffer::new();
        for (index, value) in row.into_iter().enumerate() {
            buffer.push(if index == 0 { b'[' } else { b',' });
            match value {
                // Most values are, and a copy of unknown length costs more than the rest.
                0..10 => buffer.push(b'0' + value as u8),
                _ => buffer.extend_from_slice(digits.format(value).as_bytes()),
            }
        }
        buffer.push(b']');
        self.out.flush_if_full()
    }

    pub fn end(mut self) -> Appender {
        self.out.buffer.push(b']');
        self.out
    }

    pub fn copy_to(self, out: &mut Appender) -> io::Result<()> {
        io::copy(&mut self.end().into_reader()?, out).map(drop)
    }
}
