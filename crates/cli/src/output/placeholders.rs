//! The placeholders of `-d` and `-o`, such as `%rank%`.

use crate::launch::process;
use anyhow::{Context, Result};
use rocprof_rs_host::rank::Rank;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const SHORT_KEYS: [(char, &str); 5] =
    [('h', "hostname"), ('p', "pid"), ('j', "job"), ('r', "rank"), ('s', "size")];
const VARIABLE_FORMS: [(&str, &str); 5] =
    [("%env{", "}%"), ("%ENV{", "}%"), ("$env{", "}"), ("$ENV{", "}"), ("%q{", "}")];
/// With one of these in its path, a directory is one launcher's alone.
const PERSONAL_KEYS: [&str; 3] = ["pid", "rank", "nid"];

pub struct Placeholders<'a> {
    /// The program's command line, with secrets masked.
    pub command: &'a [String],
    pub pid: u32,
    pub rank: Option<&'a Rank>,
}

pub struct Filled {
    pub text: OsString,
    /// Whether every rank gets a different text.
    pub is_personal: bool,
}

impl Placeholders<'_> {
    /// What is no placeholder stays as it is.
    pub fn fill(&self, template: &OsStr) -> Result<Filled> {
        self.fill_except(template, &[])
    }

    /// The same, but leaves `%pid%`, `%rank%` and `%nid%` for the view, which fills them in for each process.
    pub fn fill_for_any_process(&self, template: &OsStr) -> Result<Filled> {
        self.fill_except(template, &PERSONAL_KEYS)
    }

    /// The same for a capture that exists, whose processes may have run on other machines.
    pub fn fill_for_any_machine(&self, template: &OsStr) -> Result<Filled> {
        self.fill_except(template, &[&PERSONAL_KEYS[..], &["hostname"]].concat())
    }

    fn fill_except(&self, template: &OsStr, left: &[&str]) -> Result<Filled> {
        let mut filled = Filled { text: OsString::new(), is_personal: false };
        for chunk in template.as_bytes().utf8_chunks() {
            let mut rest = chunk.valid();
            while let Some(first) = rest.chars().next() {
                rest = if let Some((name, after)) = variable_at(rest) {
                    let unset = || format!("{template:?} needs the variable {name}, which is not set");
                    filled.text.push(std::env::var_os(name).with_context(unset)?);
                    after
                } else if let Some((key, value, after)) = self.key_at(rest) {
                    filled.is_personal |= PERSONAL_KEYS.contains(&key);
                    filled.text.push(if left.contains(&key) { format!("%{key}%").into() } else { value });
                    after
                } else {
                    filled.text.push(&rest[..first.len_utf8()]);
                    &rest[first.len_utf8()..]
                };
            }
            filled.text.push(OsStr::from_bytes(chunk.invalid()));
        }
        Ok(filled)
    }

    /// The base name of the program.
    pub fn tag(&self) -> String {
        let name = self.command.first().and_then(|program| Path::new(program).file_name());
        name.unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The key that `text` begins with, its value, and the text after it.
    fn key_at<'t>(&self, text: &'t str) -> Option<(&'t str, OsString, &'t str)> {
        let named = [('%', '%'), ('{', '}')].map(|(open, close)| text.strip_prefix(open)?.split_once(close));
        let short =
            SHORT_KEYS.map(|(letter, key)| Some((key, text.strip_prefix('%')?.strip_prefix(letter)?)));
        named.into_iter().chain(short).flatten().find_map(|(key, after)| Some((key, self.value(key)?, after)))
    }

    fn value(&self, key: &str) -> Option<OsString> {
        let joined =
            |skipped| self.command.iter().skip(skipped).map(|word| as_name(word)).collect::<Vec<_>>();
        let parent = std::os::unix::process::parent_id();
        let text = match key {
            "hostname" => rustix::system::uname().nodename().to_string_lossy().into_owned(),
            "pid" => self.pid.to_string(),
            "ppid" => parent.to_string(),
            "pgid" => process::group_of(0).to_string(),
            "psid" => process::session().to_string(),
            "psize" => {
                let siblings = std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"));
                siblings.map_or(1, |pids| pids.split_whitespace().count()).to_string()
            }
            "rank" => self.rank.map_or(0, |rank| rank.rank).to_string(),
            "size" => self.rank.map_or(1, |rank| rank.size).to_string(),
            "nid" => self.rank.map_or(self.pid, |rank| rank.rank).to_string(),
            "job" => std::env::var("SLURM_JOB_ID").unwrap_or_else(|_| "0".into()),
            "argv" => joined(0).join("_"),
            "args" => joined(1).join("_"),
            "argt" => self.tag() + &joined(1).join("_"),
            "tag" => self.tag(),
            "cwd" => return std::env::current_dir().ok().map(Into::into),
            "launch_date" => local_time("%F"),
            "launch_time" => local_time("%F_%H.%M"),
            _ => as_name(self.command.get(key.strip_prefix("arg")?.parse::<usize>().ok()?)?),
        };
        Some(text.into())
    }
}

pub fn local_time(format: &str) -> String {
    chrono::Local::now().format(format).to_string()
}

fn variable_at(text: &str) -> Option<(&str, &str)> {
    VARIABLE_FORMS.iter().find_map(|(open, close)| text.strip_prefix(open)?.split_once(close))
}

/// An argument as a part of one file name.
fn as_name(argument: &str) -> String {
    argument.replace('/', "_").trim_start_matches(['.', '_']).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(template: &str) -> Result<Filled> {
        let command = ["./bin/app", "--in", "../a/b"].map(String::from);
        let rank = Rank { rank: 3, size: 8, job: "job".into() };
        Placeholders { command: &command, pid: 77, rank: Some(&rank) }.fill(template.as_ref())
    }

    #[test]
    fn every_form_is_filled_in() {
        for (template, expected) in [
            ("%tag%-%rank%of%size%.{pid}", "app-3of8.77"),
            ("%r_%s_%p_%nid%", "3_8_77_3"),
            ("%argv% %args% %argt% %arg2%", "bin_app_--in_a_b --in_a_b app--in_a_b a_b"),
            (
                "%env{CARGO_PKG_NAME}%/$ENV{CARGO_PKG_NAME}/%q{CARGO_PKG_NAME}",
                "rocprof-rs/rocprof-rs/rocprof-rs",
            ),
            ("100%_é_{x}_%arg9%", "100%_é_{x}_%arg9%"),
        ] {
            assert_eq!(fill(template).unwrap().text, expected);
        }
    }

    #[test]
    fn only_some_keys_set_ranks_apart() {
        assert!(fill("out/%r").unwrap().is_personal);
        assert!(!fill("out/%tag%-%size%").unwrap().is_personal);
    }

    #[test]
    fn an_unset_variable_is_named() {
        assert!(fill("%q{NOT_SET_HERE}/out").err().unwrap().to_string().contains("variable NOT_SET_HERE"));
    }
}
