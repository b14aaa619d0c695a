//! The program's text, made fit to show.

use std::borrow::Cow;
use std::ops::Range;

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
    rocprof_rs_plugin_kit::demangle(name).map_or_else(|| escape(name), Cow::Owned)
}

/// The whole words of `name` that are numbers or hexadecimal ids. `conv2d` and `fp16` have none.
pub fn numbers(name: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut searched) = (name.as_bytes(), 0);
    let words_with_digits = std::iter::from_fn(move || {
        let digit = searched + bytes[searched..].iter().position(u8::is_ascii_digit)?;
        let start =
            digit - bytes[..digit].iter().rev().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        searched = digit + bytes[digit..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        searched = searched.max(uuid_at(bytes, start).unwrap_or(0));
        Some(start..searched)
    });
    words_with_digits.filter(move |word| is_number(&bytes[word.clone()]))
}

/// Replaces the content of `pattern` with `name`, each of its numbers as `*` unless it has a bit in `kept`; or
/// returns false if none is left out.
pub fn with_stars(name: &str, mut kept: u64, pattern: &mut String) -> bool {
    pattern.clear();
    let mut copied = 0;
    for word in numbers(name) {
        if kept & 1 == 0 {
            pattern.push_str(&name[copied..word.start]);
            pattern.push('*');
            copied = word.end;
        }
        kept >>= 1;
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

fn is_number(word: &[u8]) -> bool {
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
    fn numbers_are_whole_words() {
        let pattern = |name| {
            let mut pattern = String::new();
            with_stars(name, 0, &mut pattern).then_some(pattern)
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
