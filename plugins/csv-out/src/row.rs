//! Rows as rocprofv3 writes them: text always in quotes, numbers bare. Unlike its rows, they are valid CSV.

use std::borrow::Cow;
use std::fmt::Write;

/// A row that is being appended to a file's buffer.
pub struct Row<'a>(pub &'a mut Vec<u8>);

impl Row<'_> {
    #[inline]
    pub fn number(&mut self, value: u64) -> &mut Self {
        self.bare(itoa::Buffer::new().format(value))
    }

    /// An unknown value is an empty cell.
    #[inline]
    pub fn known(&mut self, value: Option<u64>) -> &mut Self {
        match value {
            Some(value) => self.number(value),
            None => self.bare(""),
        }
    }

    /// Text that is CSV already.
    #[inline]
    pub fn bare(&mut self, cell: &str) -> &mut Self {
        self.0.extend_from_slice(cell.as_bytes());
        self.0.push(b',');
        self
    }

    #[inline]
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.0.push(b'"');
        if looks_like_a_formula(text) {
            self.0.push(b'\'');
        }
        // No early exit, so that the check is vectorised. 0xc2 begins the second set of control characters.
        let is_special = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == 0x7f) | (byte == 0xc2);
        match text.bytes().fold(false, |any, byte| any | is_special(byte)) {
            false => self.0.extend_from_slice(text.as_bytes()),
            true => self.escaped(text),
        }
        self.bare("\"")
    }

    #[cold]
    fn escaped(&mut self, text: &str) {
        let (text, start) = (without_controls(text), self.0.len());
        self.0.resize(start + 2 * text.len(), 0);
        let (.., written) = csv_core::quote(text.as_bytes(), &mut self.0[start..], b'"', b'\\', true);
        self.0.truncate(start + written);
    }

    #[inline]
    pub fn agent(&mut self, node: Option<u64>) -> &mut Self {
        if let Some(node) = node {
            self.0.extend_from_slice(b"\"Agent ");
            self.0.extend_from_slice(itoa::Buffer::new().format(node).as_bytes());
            self.0.push(b'"');
        }
        self.bare("")
    }

    #[inline]
    pub fn end(&mut self) {
        self.0.pop();
        self.0.push(b'\n');
    }
}

/// The header row for headings that spaces separate.
pub fn header(headings: &str) -> Vec<u8> {
    let mut buffer = Vec::new();
    let mut row = Row(&mut buffer);
    headings.split_whitespace().fold(&mut row, |row, heading| row.text(heading)).end();
    buffer
}

/// Quotes do not stop a spreadsheet from evaluating a cell. A leading apostrophe does.
#[inline]
fn looks_like_a_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@'])
}

/// Line breaks and tabs are fine inside quotes. Other control characters are spelled out.
fn without_controls(text: &str) -> Cow<'_, str> {
    let is_harmful = |character: char| character.is_control() && !matches!(character, '\n' | '\r' | '\t');
    if !text.contains(is_harmful) {
        return text.into();
    }
    let mut safe = String::new();
    for character in text.chars() {
        let _ = match character {
            _ if !is_harmful(character) => safe.write_char(character),
            '\0'..='\x7f' => write!(safe, "\\x{:02x}", u32::from(character)),
            _ => write!(safe, "{}", character.escape_unicode()),
        };
    }
    safe.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cell(text: &str) -> String {
        let mut buffer = Vec::new();
        Row(&mut buffer).text(text).end();
        String::from_utf8(buffer).unwrap().trim_end().into()
    }

    #[test]
    fn text_survives() {
        assert_eq!(cell("say \"hi\", é°\r\n日本"), "\"say \"\"hi\"\", é°\r\n日本\"");
        assert_eq!(cell("\"\""), "\"\"\"\"\"\"");
        assert_eq!(cell("123"), "\"123\"");
    }

    #[test]
    fn text_is_neither_formula_nor_escape_sequence() {
        for formula in ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", " =1"] {
            assert_eq!(cell(formula), format!("\"'{formula}\""));
        }
        assert_eq!(cell("\x1b[2J\u{9b}"), r#""\x1b[2J\u{9b}""#);
    }
}
