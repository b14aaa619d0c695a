//! Keeps the plainly harmless parts of a command line, before it is stored or shown.
//!
//! No list of what a secret looks like can be complete, so all that is not known to be harmless is hidden.

use rustix::fs::{AtFlags, CWD, statat};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

const MASK: &str = "***";
/// Bytes of a command line that are stored.
pub const LONGEST_COMMAND: usize = 8 << 10;
const LONGEST_NAME: usize = 48;
/// A name with more digits than `--fp16-layer-2` looks generated.
const MOST_DIGITS_IN_NAME: usize = 4;
/// A longer number may be an account or a key.
const LONGEST_NUMBER: usize = 12;
/// `-ngl` is a flag, but in `-uadmin` a value follows the first letter.
const MOST_JOINED_LETTERS: usize = 3;
/// After a name that has one of these as a word or at its end, not even a number or a file's name is shown.
const SECRET_WORDS: &str =
    "password passwd pass pwd pw passphrase passcode pin otp secret token key auth credential credentials";

/// The arguments as text, with `\xNN` for each byte that is not UTF-8. Unless the user wants it `whole`, `***`
/// replaces all but the program, its subcommand, flags' names, numbers and the names of files that exist.
pub fn command_line(arguments: impl IntoIterator<Item: AsRef<OsStr>>, whole: bool) -> Vec<String> {
    let mut shown: Vec<String> = Vec::new();
    let mut room = LONGEST_COMMAND;
    for argument in arguments {
        let bytes = argument.as_ref().as_bytes();
        let argument = OsStr::from_bytes(&bytes[..bytes.len().min(room)]);
        let text = as_text(argument);
        room = room.saturating_sub(bytes.len() + 1);
        shown.push(match &shown[..] {
            _ if whole => text,
            [] if is_path(&text) || exists(argument) => text,
            [_] if is_subcommand(&text) => text,
            [program, .., flag] if flag == "-m" && is_python(program) && is_name(&text) => text,
            // A flag may take several values.
            before => {
                let last_shown = before.iter().rfind(|word| *word != MASK || text.starts_with('-'));
                harmless_part(argument, &text, last_shown.filter(|word| awaits_value(word)))
            }
        });
        if room == 0 {
            break;
        }
    }
    shown
}

fn harmless_part(argument: &OsStr, text: &str, flag: Option<&String>) -> String {
    let is_secret = flag.is_some_and(|flag| names_a_secret(flag));
    let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
    let is_long_flag = name.strip_prefix("--").is_some_and(|name| name.is_empty() || is_name(name));
    // Base64 ends in `=`, and a flag's value may have one anywhere.
    let is_assignment =
        flag.is_none() && is_name(name) && value.is_some_and(|value| !value.trim_matches('=').is_empty());
    match value {
        None if is_long_flag => text.into(),
        Some(value) if is_long_flag || is_assignment => {
            let is_shown = !names_a_secret(name) && (is_number(value) || exists(value.as_ref()));
            format!("{name}={}", if is_shown { value } else { MASK })
        }
        _ if is_secret => MASK.into(),
        _ if matches!(text, "" | "-") || is_number(text) || exists(argument) => text.into(),
        _ => short_flag(text).unwrap_or(MASK.into()),
    }
}

fn short_flag(text: &str) -> Option<String> {
    let letters = text.strip_prefix('-')?;
    let rest = letters.strip_prefix(|first: char| first.is_ascii_alphabetic())?;
    let are_flags =
        letters.len() <= MOST_JOINED_LETTERS && rest.bytes().all(|byte| byte.is_ascii_alphabetic());
    // Database clients and archivers take a password right after `-p`.
    let is_shown = rest.is_empty() || (!letters.starts_with('p') && (are_flags || is_number(rest)));
    Some(if is_shown { text.into() } else { format!("{}{MASK}", &text[..2]) })
}

fn awaits_value(shown: &str) -> bool {
    shown.starts_with('-') && shown != "--" && !shown.contains('=') && !is_number(shown)
}

fn names_a_secret(name: &str) -> bool {
    // The rest of `-password` is hidden, and with it what it announces.
    name.strip_prefix("-p").is_some_and(|rest| rest.is_empty() || rest == MASK)
        || (name.to_ascii_lowercase().split(['-', '_', '.']))
            .any(|word| SECRET_WORDS.split(' ').any(|secret| word.ends_with(secret)))
}

fn as_text(argument: &OsStr) -> String {
    let chunks = argument.as_bytes().utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

fn exists(path: &OsStr) -> bool {
    statat(CWD, path, AtFlags::NO_AUTOMOUNT | AtFlags::SYMLINK_NOFOLLOW).is_ok()
}

/// A process can put any text in the place of its name.
fn is_path(text: &str) -> bool {
    text.chars().all(|character| character.is_alphanumeric() || "/-_.+".contains(character))
}

fn is_python(program: &str) -> bool {
    program.rsplit('/').next().is_some_and(|name| name.starts_with("python"))
}

fn is_subcommand(text: &str) -> bool {
    text.len() <= 16
        && text.split('-').all(|word| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase()))
}

fn is_name(text: &str) -> bool {
    text.len() <= LONGEST_NAME
        && text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && text.bytes().filter(u8::is_ascii_digit).count() <= MOST_DIGITS_IN_NAME
}

/// One number, or a list such as `0,1` or `512x512`.
fn is_number(text: &str) -> bool {
    let is_one =
        |part: &str| part.ends_with(|last: char| last.is_ascii_digit()) && part.parse::<f64>().is_ok();
    text.bytes().filter(u8::is_ascii_digit).count() <= LONGEST_NUMBER && text.split([',', 'x']).all(is_one)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(line: &str) -> String {
        command_line(line.split(' '), false).join(" ")
    }

    #[test]
    fn harmless_parts_stay() {
        for line in [
            "./bin/app serve --steps 5 --lr=1e-3 -ngl 99 -j8 -v -1 0,1 512x512 -- /dev/null --in=/dev/null n=3",
            "python3 -u -m torch.distributed.run --max-tokens 512 --use-auth-token --fp16",
        ] {
            assert_eq!(shown(line), line);
        }
    }

    #[test]
    fn all_else_is_hidden() {
        for (line, expected) in [
            ("app redis://:pw@host", "app ***"),
            ("env SECRET_KEY_BASE=x DSN=y dGVzdA== app", "env SECRET_KEY_BASE=*** DSN=*** *** ***"),
            ("app --api-key a b -p pw -x a=b", "app --api-key *** *** -p *** -x ***"),
            ("mysql -uadmin -ppw --model=gpt -p1234", "mysql -u*** -p*** --model=*** -p***"),
            ("app --pin 1234 --db.password=5 -password 7", "app --pin *** --db.password=*** -p*** ***"),
            ("app hunter2 4111111111111111 /no/such/file --a1b2c3d4e5", "app *** *** *** ***"),
            ("app login swordfish -m hello", "app login *** -m ***"),
            ("app --api-key 11 22 bb=cc -n 3", "app --api-key *** *** *** -n 3"),
            (
                "sshpass -p 1234 --pw 5 --otp=6 --credentials 7",
                "sshpass -p *** --pw *** --otp=*** --credentials ***",
            ),
            ("TOKEN=x", "TOKEN=***"),
        ] {
            assert_eq!(shown(line), expected);
        }
        assert_eq!(command_line(["worker: redis://:pw@host"], false), [MASK]);
    }

    #[test]
    fn a_whole_line_has_its_bad_bytes_spelled_out() {
        assert_eq!(
            command_line([b"app".as_slice(), b"a\xffb"].map(OsStr::from_bytes), true),
            ["app", "a\\xffb"]
        );
    }
}
