//! The command-line flags that manifests declare, and the assignments that they stand for.

use super::{Assignment, Keys, Origin};
use crate::discovery::Catalog;
use crate::manifest::{Flag, Input, Manifest, OptionSpec, ValueType};
use anyhow::{Result, bail};
use toml::Value as Toml;

/// How many values follow a flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    /// None, or `true` or `false`.
    Switch,
    One,
    Many,
}

/// One flag, with all that is declared under any of its names.
#[derive(Clone, Debug)]
pub struct PluginFlag<'a> {
    /// With their dashes, long ones first.
    pub names: Vec<String>,
    pub takes: Takes,
    /// The declaration of the key that takes the value.
    pub value: Option<OptionSpec>,
    /// Never empty. The first supplies the help.
    pub declarations: Vec<(&'a Manifest, Flag)>,
}

/// A manifest's flags, those of its options included.
pub fn declared_by(manifest: &Manifest) -> Vec<Flag> {
    let with_flags = manifest.options.iter().filter(|(_, option)| !option.flags.is_empty());
    let of_options = with_flags.map(|(name, option)| Flag {
        names: option.flags.clone(),
        help: option.help.clone(),
        selects: true,
        set: toml::Table::new(),
        key: Some(format!("plugins.{}.{name}", manifest.name)),
        value_name: option.value_name.clone(),
        only: false,
        refuse: None,
    });
    manifest.flags.iter().cloned().chain(of_options).collect()
}

/// The flags of all installed plugins. Those of absent stock plugins are refused, naming the package.
pub fn all(catalog: &Catalog) -> Vec<PluginFlag<'_>> {
    let keys = Keys::new(catalog);
    let mut declarations = Vec::new();
    for manifest in catalog.manifests() {
        declarations.extend(declared_by(manifest).into_iter().map(|flag| (manifest, flag)));
    }
    for manifest in &catalog.absent {
        let refused = |flag: Flag| Flag {
            refuse: flag.refuse.or(Some(catalog.explain_missing(&manifest.name))),
            ..flag
        };
        declarations.extend(declared_by(manifest).into_iter().map(|flag| (manifest, refused(flag))));
    }
    declarations.sort_by_key(|(manifest, flag)| (flag.refuse.is_some(), !manifest.default));

    let mut flags: Vec<PluginFlag> = Vec::new();
    for (manifest, flag) in declarations {
        let namesake =
            flags.iter().position(|known| known.names.iter().any(|name| flag.names.contains(name)));
        let mut names: Vec<_> = flag.names.clone();
        names.retain(|name| !flags.iter().any(|known| known.names.contains(name)));
        match namesake {
            Some(_) if flag.refuse.is_some() => continue,
            Some(position) => {
                flags[position].names.extend(names);
                flags[position].declarations.push((manifest, flag));
            }
            None => {
                let value = flag.key.as_ref().and_then(|key| keys.get(key)).cloned();
                let takes = match value.as_ref().map(|spec| spec.value_type) {
                    Some(ValueType::List | ValueType::Map) => Takes::Many,
                    Some(ValueType::Bool) => Takes::Switch,
                    _ if flag.key.is_some() => Takes::One,
                    _ => Takes::Switch,
                };
                flags.push(PluginFlag { names, takes, value, declarations: vec![(manifest, flag)] });
            }
        }
    }
    flags.iter_mut().for_each(|flag| flag.names.sort_by_key(|name| !name.starts_with("--")));
    flags
}

impl PluginFlag<'_> {
    pub fn refusal(&self) -> Option<&str> {
        self.declarations[0].1.refuse.as_deref()
    }

    fn is_on(&self, words: &[String]) -> Result<bool> {
        let Some(word) = words.last().filter(|_| self.takes == Takes::Switch) else { return Ok(true) };
        match OptionSpec::new(ValueType::Bool, "").written(&Input::Text(word.clone())) {
            Toml::Boolean(on) => Ok(on),
            _ => bail!("{} takes true, false or no value, not {word:?}", self.names[0]),
        }
    }

    fn input(&self, spec: Option<&OptionSpec>, words: &[String]) -> Input {
        match spec {
            Some(spec) if matches!(spec.value_type, ValueType::List | ValueType::Map) => {
                join_words(spec, words)
            }
            _ if self.takes == Takes::Many => Input::Text(words.join(",")),
            _ => Input::Text(words.last().cloned().unwrap_or_else(|| "true".into())),
        }
    }

    fn turns_on(&self) -> impl Iterator<Item = &String> {
        let exclusive =
            self.declarations.iter().filter(|(_, flag)| flag.only).flat_map(|(_, flag)| &flag.set);
        exclusive
            .filter(|(key, value)| key.starts_with("domains.") && value.as_bool() == Some(true))
            .map(|(key, _)| key)
    }
}

/// One list or map, from words that may each hold several items.
fn join_words(spec: &OptionSpec, words: &[String]) -> Input {
    let (mut list, mut map) = (Vec::new(), toml::Table::new());
    for word in words {
        match spec.written(&Input::Text(word.clone())) {
            Toml::Array(items) => list.extend(items),
            Toml::Table(entries) => map.extend(entries),
            wrong => return Input::Toml(wrong),
        }
    }
    Input::Toml(if spec.value_type == ValueType::Map { map.into() } else { list.into() })
}

/// What the `given` flags set, each with the words that followed it.
pub fn assignments(
    catalog: &Catalog,
    all: &[PluginFlag],
    given: &[(&PluginFlag, Vec<String>)],
) -> Result<Vec<Assignment>> {
    let keys = Keys::new(catalog);
    let (mut cleared, mut set, mut switched_off) = (Vec::new(), Vec::new(), Vec::new());
    for (flag, words) in given {
        if let Some(reason) = flag.refusal() {
            bail!("{} is not supported: {reason}", flag.names.join("/"));
        }
        let origin = Origin::flag(&flag.names[0]);
        let assign = |key: &str, value: Toml| Assignment::new(key, Input::Toml(value), origin.clone());
        let is_on = flag.is_on(words)?;
        if !is_on {
            switched_off.extend(flag.turns_on().map(|key| assign(key, false.into())));
        }
        for (manifest, declared) in &flag.declarations {
            let unasked = (!declared.selects || !is_on).then(|| manifest.name.clone());
            let own = |key: &str, input| Assignment {
                unasked: unasked.clone(),
                ..Assignment::new(key, input, origin.clone())
            };
            set.extend(declared.key.iter().map(|key| own(key, flag.input(keys.get(key), words))));
            if !is_on {
                continue;
            }
            if declared.only && cleared.is_empty() {
                cleared
                    .extend(all.iter().flat_map(PluginFlag::turns_on).map(|key| assign(key, false.into())));
            }
            set.extend(declared.selects.then(|| Assignment::select(&manifest.name, origin.clone())));
            set.extend(declared.set.iter().map(|(key, value)| own(key, Input::Toml(value.clone()))));
        }
    }
    let is_installed =
        |assignment: &Assignment| keys.known_parts(&assignment.path) >= assignment.path.len().min(2);
    Ok([cleared, set, switched_off].into_iter().flatten().filter(is_installed).collect())
}
