//! Feeds the decoder arbitrary streams. `scripts/fuzz` runs it.
#![no_main]

#[path = "../tests/support/mod.rs"]
mod support;

libfuzzer_sys::fuzz_target!(|stream: &[u8]| support::fuzzed::decode_anything(stream));
