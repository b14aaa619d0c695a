//! C++ symbols as `c++filt` shows them, so that a name is the same in every table, filter and other tool.
//!
//! The parser spells three things its own way, which are spelled anew here.

use std::fmt::Write;

/// Deeply nested templates are the rule in GPU libraries, and exceed the parser's default limits.
const DEPTH: u32 = 400;
/// Back-references let a short symbol stand for gigabytes of text.
const LONGEST: usize = 1 << 20;
/// The types whose constants C++ writes with a suffix.
const SUFFIXES: [(&str, &str); 5] = [
    ("(unsigned int)", "u"),
    ("(long)", "l"),
    ("(unsigned long)", "ul"),
    ("(long long)", "ll"),
    ("(unsigned long long)", "ull"),
];

/// The readable form of `symbol`, if it is a mangled C++ name.
///
/// ```
/// use rocprof_rs_plugin_kit::demangle;
///
/// assert_eq!(demangle("_Z5scalePfi").as_deref(), Some("scale(float*, int)"));
/// assert_eq!(demangle("main"), None);
/// ```
pub fn demangle(symbol: impl AsRef<[u8]>) -> Option<String> {
    // The parser also takes a bare type, and would turn a kernel named `f` into `float`.
    let symbol = Some(symbol.as_ref()).filter(|symbol| symbol.starts_with(b"_Z"))?;
    let parse = cpp_demangle::ParseOptions::default().recursion_limit(DEPTH);
    let parsed = cpp_demangle::Symbol::new_with_options(symbol, &parse).ok()?;
    let mut text = Bounded::default();
    parsed
        .structured_demangle(&mut text, &cpp_demangle::DemangleOptions::new().recursion_limit(DEPTH))
        .ok()?;
    Some(with_function_addresses(without_empty_packs(with_suffixes(text.0))))
}

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// `2ul` for `(unsigned long)2`.
fn with_suffixes(name: String) -> String {
    SUFFIXES.into_iter().fold(name, |name, (cast, suffix)| {
        let mut parts = name.split(cast);
        let mut text = String::from(parts.next().unwrap_or_default());
        for part in parts {
            let digits = part.strip_prefix('-').unwrap_or(part);
            let rest = digits.trim_start_matches(|character: char| character.is_ascii_digit());
            match rest.len() < digits.len() {
                true => text.extend([&part[..part.len() - rest.len()], suffix, rest]),
                false => text.extend([cast, part]),
            }
        }
        text
    })
}

/// `f<int>(int)` for `f<int, >(int, )`.
fn without_empty_packs(mut name: String) -> String {
    for (with, without) in [(", >", ">"), (", )", ")")] {
        while name.contains(with) {
            name = name.replace(with, without);
        }
    }
    name
}

/// `f<&(g(int))>` for `f<&g(int)>`, and `f<&scope::g>` for `f<&scope::g(int)>`.
fn with_function_addresses(mut name: String) -> String {
    let starts = name.match_indices('&').map(|(at, _)| at + 1);
    let starts = starts.filter(|&at| name[..at].ends_with("<&") || name[..at].ends_with(", &"));
    // From the last, so that the earlier ones stay where they are.
    for start in starts.take(DEPTH as usize).collect::<Vec<_>>().into_iter().rev() {
        let (mut depth, mut outermost, mut parameters) = (0, String::new(), 0);
        let length = name[start..].char_indices().find_map(|(at, character)| {
            match character {
                ',' | '>' if depth == 0 => return Some(at),
                '(' if depth == 0 => (depth, parameters) = (1, at),
                '<' | '(' => depth += 1,
                '>' | ')' => depth -= 1,
                _ => outermost.extend((depth == 0).then_some(character)),
            }
            None
        });
        let Some(end) = length.map(|length| start + length).filter(|&end| name[..end].ends_with(')')) else {
            continue;
        };
        // Only a template has its return type in front.
        if outermost.contains("::") && !outermost.contains(' ') {
            name.replace_range(start + parameters..end, "");
        } else {
            name.insert(end, ')');
            name.insert(start, '(');
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_are_those_of_the_gnu_tools() {
        for (symbol, name) in [
            ("_Z4gemmIDF16_Li128EEvPT_", "void gemm<_Float16, 128>(_Float16*)"),
            ("_Z4eachI5arrayIPcLm2EEEvT_", "void each<array<char*, 2ul> >(array<char*, 2ul>)"),
            ("_Z1fILln3ELj4ELs5EEvv", "void f<-3l, 4u, (short)5>()"),
            ("_Z1fPFvmE", "f(void (*)(unsigned long))"),
            ("_Z6packedIiJEEvT_DpT0_", "void packed<int>(int)"),
            ("_Z1fIXadL_Z3addffEEiEvv", "void f<&(add(float, float)), int>()"),
            ("_Z1fIXadL_Z3addIfEvT_EEEvv", "void f<&(void add<float>(float))>()"),
            ("_Z1fIXadL_ZN2op3addEffEEEvv", "void f<&op::add>()"),
        ] {
            assert_eq!(demangle(symbol).as_deref(), Some(name));
        }
    }

    #[test]
    fn other_text_is_no_symbol() {
        assert_eq!([&b"f"[..], b"", b"_Z!\xff"].map(demangle), [None, None, None]);
    }
}
