//! Thread trace: every instruction that the waves of one compute unit issue.

pub mod code;
pub mod decode;
pub mod mapped;
mod rocm;
