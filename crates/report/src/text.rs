//! Text that comes from the profiled program, made harmless for terminals.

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
    fn json_keeps_the_text_and_holds_no_control_character() {
        let mut json = Vec::new();
        write_json(&mut json, &HOSTILE).unwrap();
        let json = String::from_utf8(json).unwrap();
        assert!(!json.trim_end().contains(acts_on_a_terminal));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }
}
