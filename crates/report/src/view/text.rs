//! The program's text, made fit to show.

use std::borrow::Cow;
use std::fmt::Write;

/// `bytes` as UTF-8, with each bad byte as `\xNN`.
#[inline]
pub fn escape(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text.into()
}

/// A stored name, demangled if it is a C++ symbol.
pub fn readable(name: &[u8]) -> Cow<'_, str> {
    // Deeply nested templates are the rule in GPU libraries, and exceed the default limits.
    const DEPTH: u32 = 400;
    let demangle = || {
        let parse = cpp_demangle::ParseOptions::default().recursion_limit(DEPTH);
        let symbol = cpp_demangle::Symbol::new_with_options(name, &parse).ok()?;
        let mut text = Bounded::default();
        symbol
            .structured_demangle(&mut text, &cpp_demangle::DemangleOptions::new().recursion_limit(DEPTH))
            .ok()?;
        Some(text.0)
    };
    // The demangler also takes a bare type, and would turn a kernel named `f` into `float`.
    name.starts_with(b"_Z").then(demangle).flatten().map_or_else(|| escape(name), Cow::Owned)
}

/// Back-references let a short symbol stand for gigabytes of text.
#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 1 << 20 { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// Replaces the content of `pattern` with `name`, each counter as `*`; or returns false if it has none.
///
/// A counter is a whole word that is a number or a hexadecimal id, so `conv2d` and `fp16` have none.
pub fn without_counters(name: &str, pattern: &mut String) -> bool {
    pattern.clear();
    let bytes = name.as_bytes();
    let (mut copied, mut searched) = (0, 0);
    while let Some(digit) = bytes[searched..].iter().position(u8::is_ascii_digit).map(|at| searched + at) {
        let start =
            digit - bytes[..digit].iter().rev().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        searched = digit + bytes[digit..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        searched = searched.max(uuid_at(bytes, start).unwrap_or(0));
        if is_counter(&bytes[start..searched]) {
            pattern.push_str(&name[copied..start]);
            pattern.push('*');
            copied = searched;
        }
    }
    if copied > 0 {
        pattern.push_str(&name[copied..]);
    }
    copied > 0
}

/// The end of the UUID that begins at `start`. Its short parts would not pass for ids on their own.
fn uuid_at(bytes: &[u8], start: usize) -> Option<usize> {
    const FORM: &[u8] = b"00000000-0000-0000-0000-000000000000";
    let text = bytes.get(start..start + FORM.len()).filter(|text| text[8] == b'-')?;
    let fits = |(byte, form): (&u8, &u8)| if *form == b'-' { byte == form } else { byte.is_ascii_hexdigit() };
    text.iter().zip(FORM).all(fits).then_some(start + FORM.len())
}

fn is_counter(word: &[u8]) -> bool {
    const SHORTEST_ID: usize = 8;
    let is_hexadecimal = |text: &[u8]| text.iter().all(|&byte| byte.is_ascii_hexdigit() || byte == b'-');
    word.iter().all(u8::is_ascii_digit)
        || (word.len() >= SHORTEST_ID && is_hexadecimal(word))
        || word.strip_prefix(b"0x").is_some_and(is_hexadecimal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_bytes_are_spelled_out() {
        assert_eq!(escape(b"caf\xc3\xa9 \xff\xc3"), "café \\xff\\xc3");
    }

    #[test]
    fn only_symbols_are_demangled() {
        assert_eq!(readable(b"_Z5alphaPfi"), "alpha(float*, int)");
        assert_eq!(readable(b"_Z4gemmIDF16_Li128EEvPT_"), "void gemm<_Float16, 128>(_Float16*)");
        assert_eq!(readable(b"f"), "f");
        assert_eq!(readable(b"_Z!\xff"), "_Z!\\xff");
    }

    #[test]
    fn counters_are_whole_words() {
        let pattern = |name| {
            let mut pattern = String::new();
            without_counters(name, &mut pattern).then_some(pattern)
        };
        for (name, expected) in [
            ("step 17", "step *"),
            ("17", "*"),
            ("aten::conv2d, seq = 4, op_id = 123", "aten::conv2d, seq = *, op_id = *"),
            ("layer_3.fp16 é9é", "layer_*.fp16 é*é"),
            ("free 0x7f00ab", "free *"),
            ("request 3fa85f64-5717-4562-b3fc-2c963f66afa6 done", "request * done"),
            ("commit deadbee1", "commit *"),
        ] {
            assert_eq!(pattern(name).as_deref(), Some(expected));
        }
        for name in ["", "conv2d", "fp16", "bf16", "3d", "resnet50", "3x3", "deadbeef"] {
            assert_eq!(pattern(name), None, "{name}");
        }
    }
}
