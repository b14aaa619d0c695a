//! The code that a trace ran: code objects, their disassembly and their source lines.

mod class;
mod disassembler;
mod function;
mod isolated;
mod listing;
mod object;
mod source;
mod target;

pub use class::Class;
pub use disassembler::{Choice, Disassembler};
pub use function::{Function, Row, demangle};
pub use listing::{Library, Listed, Listing, Position};
pub use object::CodeObject;
pub use source::INLINED_AT;
pub use target::name as target_name;
