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

/// A name that a plugin does not get, because another flag has it.
#[derive(Clone, Debug, PartialEq)]
pub struct Clash<'a> {
    pub plugin: &'a str,
    pub name: String,
    /// The plugin of the flag that has the name.
    pub owner: &'a str,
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
    merge(catalog).0
}

pub fn clashes(catalog: &Catalog) -> Vec<Clash<'_>> {
    merge(catalog).1
}

fn merge(catalog: &Catalog) -> (Vec<PluginFlag<'_>>, Vec<Clash<'_>>) {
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
    declarations.sort_by_key(|(manifest, flag)| {
        (flag.refuse.is_some(), !catalog.stock.contains(&manifest.name), !manifest.default)
    });

    let (mut flags, mut clashes) = (Vec::<PluginFlag>::new(), Vec::new());
    for (manifest, flag) in declarations {
        let mut new = PluginFlag::new(manifest, flag, &keys);
        let namesake = flags.iter().position(|known| known.can_stand_for(&new));
        let (is_refused, declared) = (new.refusal().is_some(), new.names.len());
        new.names.retain(|name| {
            let Some(holder) = flags.iter().position(|known| known.names.contains(name)) else { return true };
            if !is_refused && Some(holder) != namesake {
                let owner = &flags[holder].declarations[0].0.name;
                clashes.push(Clash { plugin: &manifest.name, name: name.clone(), owner });
            }
            false
        });
        match namesake {
            _ if is_refused && new.names.len() < declared => {}
            Some(position) => {
                flags[position].names.extend(new.names);
                flags[position].declarations.extend(new.declarations);
            }
            None => flags.extend((!new.names.is_empty()).then_some(new)),
        }
    }
    flags.iter_mut().for_each(|flag| flag.names.sort_by_key(|name| !name.starts_with("--")));
    (flags, clashes)
}

impl<'a> PluginFlag<'a> {
    fn new(manifest: &'a Manifest, flag: Flag, keys: &Keys) -> Self {
        let value = flag.key.as_ref().and_then(|key| keys.get(key)).cloned();
        let takes = match value.as_ref().map(|spec| spec.value_type) {
            Some(ValueType::List | ValueType::Map) => Takes::Many,
            Some(ValueType::Bool) => Takes::Switch,
            _ if flag.key.is_some() => Takes::One,
            _ => Takes::Switch,
        };
        Self { names: flag.names.clone(), takes, value, declarations: vec![(manifest, flag)] }
    }

    /// Whether the two are one flag. A common letter is chance, and both must accept the same words.
    fn can_stand_for(&self, other: &Self) -> bool {
        let has_long = other.names.iter().any(|name| name.starts_with("--"));
        let is_shared = |name: &String| name.starts_with("--") == has_long && self.names.contains(name);
        let values_agree = self.value.as_ref().zip(other.value.as_ref()).is_none_or(|(a, b)| {
            (a.value_type, a.scalar_type(), &a.choices) == (b.value_type, b.scalar_type(), &b.choices)
        });
        other.names.iter().any(is_shared) && self.takes == other.takes && values_agree
    }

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
