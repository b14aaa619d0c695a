//! The view of a capture, and the tables that are made from it.

pub mod view;
