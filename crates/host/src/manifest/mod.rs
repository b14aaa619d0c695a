//! A plugin's description of itself. `docs/manifest.md` is the reference.

mod elf;
mod option;

pub use option::{Input, OptionSpec, ValueType};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use rocprof_rs_plugin_api::abi::ABI_VERSION;
use serde::Deserialize;
use std::path::Path;

#[derive(Clone, Debug, Deserialize)]
pub struct Manifest {
    pub name: String,
    #[serde(default)]
    pub version: String,
    pub description: String,
    /// Whether it is selected when the user says nothing.
    #[serde(default)]
    pub default: bool,
    #[serde(default)]
    pub roles: Vec<Role>,
    #[serde(default)]
    pub requires: Vec<String>,
    pub self_test: Option<SelfTest>,
    #[serde(default)]
    pub formats: IndexMap<String, Format>,
    #[serde(default)]
    pub options: IndexMap<String, OptionSpec>,
    #[serde(default)]
    pub domains: IndexMap<String, Domain>,
    #[serde(default)]
    pub flags: Vec<Flag>,
    #[serde(default)]
    pub launch: LaunchNeeds,
    /// The keys that this release does not know.
    #[serde(skip)]
    pub ignored: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Collects in the profiled processes.
    Collector,
    LauncherCollector,
    Importer,
    Resolver,
    Exporter,
    Preflight,
    /// One that a later release added.
    #[serde(other)]
    Unknown,
}

impl Role {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Collector => "collector",
            Self::LauncherCollector => "launcher-collector",
            Self::Importer => "importer",
            Self::Resolver => "resolver",
            Self::Exporter => "exporter",
            Self::Preflight => "preflight",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct SelfTest {
    /// The kind of event that proves it.
    pub expects: String,
    #[serde(default)]
    pub help: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Format {
    pub help: String,
    pub default: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Domain {
    #[serde(default)]
    pub help: String,
    #[serde(default = "yes")]
    pub default: bool,
    /// Empty if any name may occur.
    #[serde(default)]
    pub operations: Vec<String>,
    /// Whether a newer runtime may have more operations than these.
    #[serde(default)]
    pub open: bool,
    /// Left out unless the user includes them.
    #[serde(default)]
    pub off: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Flag {
    pub names: Vec<String>,
    #[serde(default)]
    pub help: String,
    #[serde(default = "yes")]
    pub selects: bool,
    #[serde(default)]
    pub set: toml::Table,
    /// The key that the flag's value goes to.
    pub key: Option<String>,
    pub value_name: Option<String>,
    /// Whether it belongs to the flags that record only what they name.
    #[serde(default)]
    pub only: bool,
    pub refuse: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct LaunchNeeds {
    pub preload: bool,
    pub deep_bind: bool,
    pub audit: bool,
    /// Variables to set unless the user has.
    pub set: IndexMap<String, String>,
    pub append: Vec<ListEntry>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ListEntry {
    pub name: String,
    pub value: Option<String>,
    pub separator: Option<String>,
}

fn yes() -> bool {
    true
}

impl Manifest {
    /// Reads the manifest of a library without running any of its code.
    pub fn read(library: &Path) -> Result<Self> {
        Self::parse(&elf::manifest_text(library)?)
    }

    pub fn parse(text: &str) -> Result<Self> {
        // Another major version may have another syntax, so its first line is all that can be trusted.
        let abi = text.lines().next().and_then(|line| line.strip_prefix("abi = ")?.parse::<u32>().ok());
        let abi = abi.context("its manifest does not begin with the ABI version")?;
        ensure!(
            abi == ABI_VERSION,
            "it was built for plugin ABI {abi}, and this rocprof-rs has ABI {ABI_VERSION}"
        );

        let mut ignored = Vec::new();
        let parsed = toml::Deserializer::parse(text)
            .and_then(|source| serde_ignored::deserialize(source, |key| ignored.push(key.to_string())));
        let mut manifest: Self = match parsed {
            Ok(manifest) => manifest,
            Err(error) => {
                // The first two lines are not the author's.
                let line = error.span().map_or(0, |span| text[..span.start].matches('\n').count());
                bail!("line {} of its manifest is wrong: {}", line.max(2) - 1, error.message())
            }
        };
        manifest.ignored = ignored.into_iter().filter(|key| key != "abi").collect();
        manifest.check().context("its manifest is wrong")?;
        Ok(manifest)
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    /// The formats to write when none is named.
    pub fn default_formats(&self) -> impl Iterator<Item = &String> {
        let any_marked = self.formats.values().any(|format| format.default);
        self.formats.iter().filter(move |(_, format)| format.default || !any_marked).map(|(name, _)| name)
    }

    /// Whether it has nothing to do unless one of its formats is chosen.
    pub fn only_writes_formats(&self) -> bool {
        !self.formats.is_empty()
            && self.roles.iter().all(|role| matches!(role, Role::Exporter | Role::Preflight))
    }

    fn check(&self) -> Result<()> {
        let keys = self.formats.keys().chain(self.options.keys()).chain(self.domains.keys());
        for name in keys.chain([&self.name]) {
            ensure!(is_name(name), "{name:?} is not a name of lower-case letters, digits, - and _");
        }
        ensure!(!self.options.contains_key("enabled"), "an option cannot be called \"enabled\"");
        ensure!(!self.formats.contains_key("none"), "a format cannot be called \"none\"");
        for (name, option) in &self.options {
            option.check().with_context(|| format!("the option {name}"))?;
        }
        ensure!(self.flags.iter().all(|flag| !flag.names.is_empty()), "a flag has no name");
        let of_options = self.options.values().flat_map(|option| &option.flags);
        for flag in self.flags.iter().flat_map(|flag| &flag.names).chain(of_options) {
            let is_short = matches!(flag.as_bytes(), [b'-', letter] if letter.is_ascii_alphabetic());
            let is_long = flag.strip_prefix("--").is_some_and(is_name);
            ensure!(is_short || is_long, "{flag:?} is not a flag like -x or --name");
        }
        for name in self.launch.set.keys().chain(self.launch.append.iter().map(|entry| &entry.name)) {
            ensure!(!name.is_empty() && !name.contains(['=', '\0']), "{name:?} cannot name a variable");
        }
        Ok(())
    }
}

/// Whether `text` can name a plugin, an option, a domain or a format. Such names are safe in paths and keys.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(body: &str) -> Result<Manifest> {
        Manifest::parse(&format!("abi = 1\nversion = \"1.0.0\"\n{body}"))
    }

    #[test]
    fn the_documented_example_has_no_unknown_key() {
        let page = include_str!("../../../../docs/manifest.md");
        let example = page.split("```toml other\n").nth(1).unwrap().split("```").next().unwrap();
        let manifest = parse(example).unwrap();
        assert!(manifest.ignored.is_empty(), "{:?}", manifest.ignored);
        assert_eq!(manifest.options["shortest"].default_value(), 10_000);
    }

    #[test]
    fn what_a_newer_plugin_adds_is_ignored() {
        let manifest = parse(
            "name = 'x'\ndescription = ''\nroles = ['oracle', 'exporter']\ncolour = 'red'\n\
             [options.a]\ntype = 'tensor'\nshape = [2]\ndefault = [1, 2]",
        )
        .unwrap();
        assert_eq!(manifest.ignored, ["colour", "options.a.shape"]);
        assert_eq!(manifest.roles, [Role::Unknown, Role::Exporter]);
        assert_eq!(manifest.options["a"].default_value(), serde_json::json!([1, 2]));
    }

    #[test]
    fn faults_are_named() {
        for (body, message) in [
            ("name = '../x'\ndescription = ''", "\"../x\" is not a name"),
            ("name = 'x'\ndescription = ''\ndefault = 3", "line 3 of its manifest"),
            ("name = 'x'\ndescription = ''\nflags = [{ names = ['x'] }]", "\"x\" is not a flag"),
            (
                "name = 'x'\ndescription = ''\noptions.a = { type = 'integer', default = 0, min = 1 }",
                "less than 1",
            ),
        ] {
            let error = format!("{:#}", parse(body).unwrap_err());
            assert!(error.contains(message), "{error}");
        }
        assert!(Manifest::parse("abi = 2\n{}").unwrap_err().to_string().contains("plugin ABI 2"));
    }
}
