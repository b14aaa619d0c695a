//! Feeds the decoder arbitrary streams. `docs/thread-trace.md` has the command.
#![no_main]

#[path = "../tests/support/mod.rs"]
mod support;

libfuzzer_sys::fuzz_target!(|stream: &[u8]| support::fuzzed::decode_anything(stream));
