//! Checks assignments, and merges them by key.

use super::{Keys, keys, windows};
use crate::discovery::Catalog;
use crate::manifest::{Input, ValueType};
use crate::suggest::did_you_mean;
use crate::window::Window;
use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use serde_json::Value as Json;
use std::fmt;
use toml::Value as Toml;
use wildmatch::WildMatch;

/// The sources of settings, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    System,
    User,
    Project,
    Environment,
    Flags,
}

/// Where a setting was made.
#[derive(Clone, Debug)]
pub struct Origin {
    pub layer: Layer,
    /// A file and line, a variable or a flag.
    pub place: String,
}

impl Origin {
    pub fn flag(name: &str) -> Self {
        Self { layer: Layer::Flags, place: name.to_owned() }
    }

    pub(super) fn error(&self, message: impl fmt::Display) -> anyhow::Error {
        anyhow!("{}: {message:#}", self.place)
    }
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub path: Vec<String>,
    pub input: Input,
    pub origin: Origin,
    /// A plugin that this must not select.
    pub(super) unasked: Option<String>,
}

impl Assignment {
    pub(super) fn at(path: Vec<String>, input: Input, origin: Origin) -> Self {
        Self { path, input, origin, unasked: None }
    }

    pub fn new(key: &str, input: Input, origin: Origin) -> Self {
        Self::at(key.split('.').map(|part| part.trim().trim_matches('"').to_owned()).collect(), input, origin)
    }

    /// From the argument of `--set`.
    pub fn parse(text: &str) -> Result<Self> {
        let (key, value) =
            text.split_once('=').with_context(|| format!("--set {text:?} is not KEY=VALUE"))?;
        let origin = Origin::flag(&format!("--set {}", key.trim().escape_debug()));
        Ok(Self::new(key, Input::Text(value.trim().to_owned()), origin))
    }

    /// Asks for a plugin, as its table does.
    pub fn select(plugin: &str, origin: Origin) -> Self {
        Self::at(vec!["plugins".into(), plugin.into()], Input::Toml(toml::Table::new().into()), origin)
    }
}

#[derive(Clone, Debug)]
pub struct Setting {
    /// As it would stand in a file.
    pub written: Toml,
    /// As a plugin gets it.
    pub value: Json,
    pub origin: Origin,
}

/// Something that bears on whether a plugin is selected.
#[derive(Clone, Debug)]
pub(super) enum Wish {
    Only(Vec<String>),
    Enabled(String, bool),
    /// Its table, or one of its options, formats or domains, was named.
    Mentioned(String),
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub keys: Keys,
    pub windows: Option<(Vec<Window>, Origin)>,
    /// The files that were read.
    pub files: Vec<std::path::PathBuf>,
    pub(super) values: IndexMap<String, Setting>,
    pub(super) wishes: Vec<(Wish, Origin)>,
    pub(super) warnings: Vec<String>,
}

impl Settings {
    pub(super) fn new(catalog: &Catalog) -> Self {
        let keys = Keys::new(catalog);
        Self { keys, windows: None, files: vec![], values: IndexMap::new(), wishes: vec![], warnings: vec![] }
    }

    /// What the user set `key` to.
    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.values.get(key)
    }

    /// The user's value, or the default.
    pub fn value(&self, key: &str) -> Json {
        let set = self.get(key).map(|setting| setting.value.clone());
        set.or_else(|| Some(self.keys.get(key)?.default_value())).unwrap_or_default()
    }

    pub(super) fn list(&self, key: &str) -> Vec<String> {
        serde_json::from_value(self.value(key)).unwrap_or_default()
    }

    pub(super) fn assign(&mut self, catalog: &Catalog, assignment: Assignment) -> Result<()> {
        let Assignment { path, input, origin, unasked } = assignment;
        let earlier = self.wishes.len();
        self.assign_at(catalog, &path, input, &origin).map_err(|error| origin.error(error))?;
        let is_unasked =
            |(wish, _): &mut _| matches!(wish, Wish::Mentioned(name) if unasked.as_ref() == Some(name));
        self.wishes.extract_if(earlier.., is_unasked).for_each(drop);
        Ok(())
    }

    fn assign_at(&mut self, catalog: &Catalog, path: &[String], input: Input, origin: &Origin) -> Result<()> {
        let known = self.keys.known_parts(path);
        let key = path[..known].join(".");
        let spec = self.keys.get(&key).cloned();
        let as_toml = |input| match input {
            Input::Toml(value) => value,
            Input::Text(text) => text.parse().unwrap_or(text.into()),
        };
        match (spec, &path[known..]) {
            (Some(spec), []) => self.store(catalog, path, spec.written(&input), origin),
            (Some(spec), entry) if spec.value_type == ValueType::Map => {
                let item = crate::manifest::OptionSpec { value_type: spec.items, ..spec }.written(&input);
                self.store(
                    catalog,
                    &path[..known],
                    toml::Table::from_iter([(entry.join("."), item)]).into(),
                    origin,
                )
            }
            (None, []) if key == "window" => {
                self.windows = Some((windows::parse_list(&as_toml(input))?, origin.clone()));
                Ok(())
            }
            (None, []) => self.assign_table(catalog, path, as_toml(input), origin),
            // Whether that is an error depends on whether the plugin ends up selected.
            (None, [plugin, rest @ ..])
                if key == "plugins" && keys::advice_if_of_the_top(plugin).is_none() =>
            {
                let value = as_toml(input);
                let enabled = if rest == ["enabled"] {
                    value.as_bool()
                } else {
                    value.get("enabled").and_then(Toml::as_bool)
                };
                let enabled = if rest.is_empty() { enabled.or(value.as_bool()) } else { enabled };
                let wish =
                    enabled.map_or(Wish::Mentioned(plugin.clone()), |on| Wish::Enabled(plugin.clone(), on));
                self.wishes.push((wish, origin.clone()));
                Ok(())
            }
            (None, _) if key == "window" => bail!("write [[window]], with two pairs of brackets, or give -P"),
            (_, [unknown, ..]) => bail!(self.keys.explain_unknown(catalog, &path[..known], unknown)),
        }
    }

    fn assign_table(
        &mut self,
        catalog: &Catalog,
        path: &[String],
        value: Toml,
        origin: &Origin,
    ) -> Result<()> {
        let below = |name: &str| [path, &[name.to_owned()]].concat();
        let has_switch = self.keys.get(&below("enabled").join(".")).is_some();
        match value {
            Toml::Table(table) => {
                self.mention(catalog, path, origin);
                let mut entries = table.into_iter();
                entries.try_for_each(|(name, value)| {
                    self.assign_at(catalog, &below(&name), Input::Toml(value), origin)
                })
            }
            Toml::Boolean(_) if has_switch => self.store(catalog, &below("enabled"), value, origin),
            _ if path[0] == "domains" && has_switch => {
                bail!(
                    "{}: expected true, false, {{ include = [...] }} or {{ exclude = [...] }}, found {value}",
                    path[1]
                )
            }
            _ => bail!("{}: expected a table, found {value}", path.join(".")),
        }
    }

    fn store(&mut self, catalog: &Catalog, path: &[String], written: Toml, origin: &Origin) -> Result<()> {
        let key = path.join(".");
        let spec = self.keys.get(&key).expect("a known key");
        let value = spec.convert(&written).with_context(|| key.clone())?;
        let is_off = value == false;
        let setting = Setting { written, value, origin: origin.clone() };
        if spec.value_type == ValueType::Map {
            self.merge_map(&key, setting);
        } else {
            self.values.insert(key.clone(), setting);
        }

        let mut wishes = Vec::new();
        match path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["only"] => wishes.push(Wish::Only(self.list(&key))),
            ["formats"] => wishes = super::selection::format_wishes(catalog, &self.list(&key))?,
            ["plugins", plugin, "enabled"] => wishes.push(Wish::Enabled(plugin.to_owned(), !is_off)),
            ["domains", _, "enabled"] if is_off => {}
            ["domains", domain, "include" | "exclude"] => {
                let warnings = check_operations(catalog, domain, &self.list(&key))?;
                self.warnings.extend(warnings.into_iter().map(|warning| origin.error(warning).to_string()));
                self.mention(catalog, &path[..2], origin);
            }
            ["plugins" | "domains", _, _] => self.mention(catalog, &path[..2], origin),
            _ => {}
        }
        self.wishes.extend(wishes.into_iter().map(|wish| (wish, origin.clone())));
        Ok(())
    }

    fn merge_map(&mut self, key: &str, addition: Setting) {
        let spec = self.keys.get(key).expect("a known key");
        let merged = self.values.entry(key.to_owned()).or_insert_with(|| Setting {
            written: spec.written_default().expect("a map has a default"),
            value: spec.default_value(),
            origin: addition.origin.clone(),
        });
        merged.origin = addition.origin;
        if let (Toml::Table(old), Toml::Table(new)) = (&mut merged.written, addition.written) {
            old.extend(new);
        }
        if let (Json::Object(old), Json::Object(new)) = (&mut merged.value, addition.value) {
            old.extend(new);
        }
    }

    /// A plugin's table asks for the plugin. A domain's table turns the domain on, and asks for its plugin.
    fn mention(&mut self, catalog: &Catalog, table: &[String], origin: &Origin) {
        let plugin = match table {
            [section, plugin] if section == "plugins" => plugin,
            [section, domain] if section == "domains" => {
                let key = format!("domains.{domain}.enabled");
                if self.get(&key).is_none_or(|setting| setting.origin.layer < origin.layer) {
                    self.values.insert(
                        key,
                        Setting { written: true.into(), value: true.into(), origin: origin.clone() },
                    );
                }
                let mut owners = catalog.manifests().filter(|manifest| manifest.domains.contains_key(domain));
                match (owners.next(), owners.next()) {
                    (Some(owner), None) if self.value(&format!("domains.{domain}.enabled")) == true => {
                        &owner.name
                    }
                    _ => return,
                }
            }
            _ => return,
        };
        self.wishes.push((Wish::Mentioned(plugin.clone()), origin.clone()));
    }
}

/// Gives the warnings.
fn check_operations(catalog: &Catalog, domain: &str, patterns: &[String]) -> Result<Vec<String>> {
    let declared = catalog.manifests().filter_map(|manifest| manifest.domains.get(domain));
    if declared.clone().any(|declared| declared.operations.is_empty()) {
        return Ok(Vec::new());
    }
    let is_open = declared.clone().any(|declared| declared.open);
    let known = declared.flat_map(|declared| &declared.operations);
    let mut warnings = Vec::new();
    for pattern in patterns {
        let glob = WildMatch::new(pattern);
        if known.clone().any(|operation| glob.matches(operation)) {
            continue;
        }
        let message = format!(
            "the domain {domain} has no operation {pattern:?}{}",
            did_you_mean(pattern, known.clone())
        );
        ensure!(is_open, message);
        ensure!(pattern.contains(['*', '?']), "{message} (for one that is newer than the plugin, add a *)");
        warnings.push(format!("{pattern:?} matches no known operation of the domain {domain}"));
    }
    Ok(warnings)
}
