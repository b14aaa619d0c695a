//! Text that comes from the profiled program: making it harmless for terminals, and taking C++ names apart.

use std::borrow::Cow;
use std::io;

/// Control characters move the cursor or begin escape sequences; the others reorder or break the line.
fn acts_on_a_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with whatever a terminal would act on spelled out: `\n`, `\t`, `\x1b`, `\u{202e}`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(acts_on_a_terminal) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        match character {
            _ if !acts_on_a_terminal(character) => safe.push(character),
            '\0'..='\x7f' => safe.extend((character as u8).escape_ascii().map(char::from)),
            _ => safe.extend(character.escape_unicode()),
        }
    }
    safe.into()
}

/// `text` without the brackets that it ends in, and all between them.
pub(crate) fn without_last_brackets(text: &str) -> Option<&str> {
    let (open, close) =
        [('(', ')'), ('<', '>'), ('[', ']')].into_iter().find(|pair| text.ends_with(pair.1))?;
    let mut depth = 0;
    let start = text.rfind(|character| {
        depth += i32::from(character == close) - i32::from(character == open);
        depth == 0
    })?;
    Some(&text[..start])
}

/// A function's own name: `scale` of `void model::scale<float, 2>(float*)`.
pub fn base_name(demangled: &str) -> &str {
    let shorter = std::iter::successors(Some(demangled), |name| without_last_brackets(name.trim_end()));
    let name = shorter.last().and_then(|name| name.trim_end().rsplit([' ', ':']).next());
    name.filter(|name| !name.is_empty()).unwrap_or(demangled)
}

/// JSON allows some of those characters raw. Escaped, they parse the same and are safe to `cat`.
struct SafeJson;

impl serde_json::ser::Formatter for SafeJson {
    fn write_string_fragment<W: ?Sized + io::Write>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        let mut written = 0;
        for (at, character) in text.char_indices().filter(|&(_, character)| acts_on_a_terminal(character)) {
            write!(out, "{}\\u{:04x}", &text[written..at], u32::from(character))?;
            written = at + character.len_utf8();
        }
        out.write_all(&text.as_bytes()[written..])
    }
}

pub(crate) fn write_json(out: impl io::Write, value: &impl serde::Serialize) -> io::Result<()> {
    let mut out = io::BufWriter::new(out);
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut out, SafeJson))?;
    io::Write::write_all(&mut out, b"\n")?;
    io::Write::flush(&mut out)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\"b,\\ é日本\n\t\x1b[2J\x7f\u{9b}\u{202e}z";

    #[test]
    fn only_what_a_terminal_acts_on_is_spelled_out() {
        assert_eq!(printable(HOSTILE), r#"a"b,\ é日本\n\t\x1b[2J\x7f\u{9b}\u{202e}z"#);
    }

    #[test]
    fn a_base_name_has_no_type_scope_or_arguments() {
        for (whole, base) in [
            ("void model::scale<float, 2>(float*)", "scale"),
            ("Grid<int, float>::fill(a[], int (int)) [clone .kd]", "fill"),
            ("(anonymous namespace)::shift(float*)", "shift"),
            ("Cijk_Ailk_MT64x64", "Cijk_Ailk_MT64x64"),
            ("(odd)", "(odd)"),
        ] {
            assert_eq!(base_name(whole), base);
        }
    }

    #[test]
    fn json_keeps_the_text_and_holds_no_control_character() {
        let mut json = Vec::new();
        write_json(&mut json, &HOSTILE).unwrap();
        let json = String::from_utf8(json).unwrap();
        assert!(!json.trim_end().contains(acts_on_a_terminal));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }
}
