//! The view of a capture, and the tables that are made from it.

#![forbid(unsafe_code)]

pub mod analysis;
mod circumstances;
pub mod device_notes;
pub mod diff;
mod html;
mod programs;
mod render;
mod report;
mod text;
pub mod view;

pub use circumstances::{Edge, Note, Run, UnfinishedThread};
pub use diff::{Diff, parse_percent};
pub use html::Charts;
pub use render::Screen;
pub use report::Report;
pub use text::{base_name, printable};
