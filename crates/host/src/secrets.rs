//! Hides what looks like a secret in a command line, before it is stored or shown.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

const MASK: &str = "***";
/// A name that ends in one of these announces a secret: `--hf-token`, `PGPASSWORD`, `apiKey`.
const SECRET_ENDINGS: [&str; 12] = [
    "token",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "credential",
    "credentials",
    "authorization",
    "apikey",
    "cookie",
    "signature",
    "bearer",
];
/// These count only as a whole last word, or `--monkey` and `--bypass` would match.
const SECRET_WORDS: [&str; 6] = ["key", "pass", "pwd", "auth", "sig", "pat"];
/// How the tokens of well-known services begin.
const TOKEN_PREFIXES: [&str; 10] =
    ["hf_", "sk-", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "xoxb-", "AKIA", "eyJ"];
const SHORTEST_TOKEN: usize = 20;

/// The arguments as text, with `***` for each secret and `\xNN` for each byte that is not UTF-8.
pub fn mask(arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Vec<String> {
    let mut follows_secret_flag = false;
    let masked = arguments.into_iter().map(|argument| {
        let text = as_text(argument.as_ref());
        let is_value = follows_secret_flag && !text.starts_with("--");
        follows_secret_flag = !is_value && is_secret_flag(&text);
        if is_value { MASK.to_owned() } else { mask_within(&text) }
    });
    masked.collect()
}

fn as_text(argument: &OsStr) -> String {
    let chunks = argument.as_bytes().utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

fn is_name_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_.".contains(character)
}

fn is_secret_flag(text: &str) -> bool {
    text.starts_with('-') && text.chars().all(is_name_char) && is_secret_name(text)
}

fn is_secret_name(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let is_last_word = |word: &&str| {
        lower.strip_suffix(word).is_some_and(|before| {
            let is_camel_case = name.as_bytes()[before.len()].is_ascii_uppercase()
                && name[..before.len()].ends_with(|last: char| last.is_ascii_lowercase());
            is_camel_case || !before.ends_with(|last: char| last.is_ascii_alphanumeric())
        })
    };
    SECRET_ENDINGS.iter().any(|ending| lower.ends_with(ending)) || SECRET_WORDS.iter().any(is_last_word)
}

fn is_token(word: &str) -> bool {
    word.len() >= SHORTEST_TOKEN
        && TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
        && word.contains(|character: char| character.is_ascii_uppercase() || character.is_ascii_digit())
        && word.split(['-', '_', '.']).any(|part| part.len() >= 16)
}

/// An argument may be a script, a URL, a header or JSON, with secrets anywhere in it.
fn mask_within(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(start) = rest.find(is_name_char) {
        let length = rest[start..].find(|character| !is_name_char(character)).unwrap_or(rest.len() - start);
        let (word, after) = rest[start..].split_at(length);
        masked.push_str(&rest[..start]);
        // In `name=value` alone, the shell has taken the quotes away and the value may hold anything.
        let is_whole = rest.len() == text.len() && start == 0;
        let secret = if masked.ends_with("://") { url_password(after) } else { None };
        let secret = secret.or_else(|| is_secret_name(word).then(|| value_after(word, after, is_whole))?);
        masked.push_str(if is_token(word) { MASK } else { word });
        rest = after;
        if let Some(secret) = secret {
            masked.extend([&after[..secret.start], MASK]);
            rest = &after[secret.end..];
        }
    }
    masked + rest
}

/// Where the password is in the `:password@host` that follows a URL's user.
fn url_password(text: &str) -> Option<std::ops::Range<usize>> {
    let authority = text.split(['/', ' ', '"', '\'']).next()?;
    Some(authority.find(':')? + 1..authority.rfind('@')?).filter(|password| !password.is_empty())
}

/// Where the value is in the text that follows a secret's name.
fn value_after(name: &str, text: &str, is_whole: bool) -> Option<std::ops::Range<usize>> {
    if is_whole && text.starts_with('=') {
        return Some(1..text.len());
    }
    let sign = text.trim_start_matches(['"', '\'', '\\']).trim_start();
    let takes_next_word = name.starts_with('-') || name.eq_ignore_ascii_case("bearer");
    let value = match sign.strip_prefix(['=', ':']) {
        Some(value) => value.trim_start(),
        None if takes_next_word && text.starts_with(' ') && !sign.starts_with("--") => sign,
        None => return None,
    };
    let quote = value.trim_start_matches('\\').chars().next().filter(|first| "\"'".contains(*first));
    let value = quote.and_then(|quote| value.split_once(quote)).map_or(value, |(_, quoted)| quoted);
    let length = match quote {
        Some(quote) => value.find(quote),
        // A header's value has a scheme before the secret.
        None if sign.starts_with(':') => value.find(['"', '\'', '\n', ',', '}']),
        None => value.find([' ', '\t', '\n', '&', ';', '"', '\'']),
    };
    let start = text.len() - value.len();
    Some(start..start + length.unwrap_or(value.len())).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flags_value_is_masked() {
        assert_eq!(
            mask(["app", "--api-key", "a b", "--hf_token=c d", "-password", "-e", "--steps", "5"]),
            ["app", "--api-key", "***", "--hf_token=***", "-password", "***", "--steps", "5"]
        );
    }

    #[test]
    fn secrets_inside_an_argument_are_masked() {
        for (argument, expected) in [
            ("token=x", "token=***"),
            ("db.password=two words", "db.password=***"),
            ("AWS_SECRET_ACCESS_KEY=a/b+c", "AWS_SECRET_ACCESS_KEY=***"),
            ("cd x; PGPASSWORD='a b' psql --api-key k -v", "cd x; PGPASSWORD='***' psql --api-key *** -v"),
            ("postgres://me:p@ss@db:5432/x", "postgres://me:***@db:5432/x"),
            ("https://host/path?sig=abc&page=2", "https://host/path?sig=***&page=2"),
            ("Authorization: Basic YTpi", "Authorization: ***"),
            (r#"{"accessKey": "abc", "n": 1}"#, r#"{"accessKey": "***", "n": 1}"#),
            ("login(hf_AbCdEfGhIjKlMnOpQrStUv)", "login(***)"),
        ] {
            assert_eq!(mask([argument]), [expected]);
        }
    }

    #[test]
    fn ordinary_arguments_stay() {
        let arguments = [
            "--max-tokens",
            "512",
            "--tokenizer=gpt2",
            "--monkey",
            "see",
            "--use-auth-token",
            "--bypass=1",
            "http://host:8000/a@b",
            "hf_model_directory_name_2",
            "the key to naïve speed",
        ];
        assert_eq!(mask(arguments), arguments);
    }

    #[test]
    fn bad_bytes_are_spelled_out() {
        assert_eq!(mask([OsStr::from_bytes(b"a\xffb")]), ["a\\xffb"]);
    }
}
