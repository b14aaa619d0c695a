//! The layout of chunks and records, shared by the writer and the reader. All numbers are little-endian.

mod chunk;
mod definition;
mod fields;
mod record;

pub use chunk::SlotState;
pub(crate) use chunk::*;
pub use definition::{Definition, EdgeScope, Identity, ProcessRole};
pub use fields::{FieldBuf, Fields, LONGEST_TEXT};
pub(crate) use fields::{put_fields, put_text};
pub(crate) use record::*;
pub use record::{MOST_DOMAINS, MOST_OPERATIONS, OriginId};

#[cfg(not(target_endian = "little"))]
compile_error!("captures are stored as a little-endian machine holds them");
