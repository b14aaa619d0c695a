//! Device work as the capture gets it: whose it is, what it is called, and the events that it becomes.

pub mod caller;
pub mod clock;
pub mod geometry;
pub mod graph;
pub mod group;
pub mod kernels;
pub mod operations;
mod piece;
pub mod stream;
pub mod transfer;

pub use piece::{Content, Piece, Site, Times, last_kernel_ns};
