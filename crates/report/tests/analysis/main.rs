//! Reports on events with exactly known times.

mod diff;
mod figures;
mod findings;
mod rendering;
mod script;
mod steps;
