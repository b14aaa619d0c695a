//! Every key that can be set, with its declaration.

use crate::discovery::Catalog;
use crate::manifest::{OptionSpec, ValueType};
use crate::suggest::{closest, hint};
use indexmap::{IndexMap, IndexSet};

/// Declarations by dotted key. No part of a key has a dot of its own.
#[derive(Clone, Debug)]
pub struct Keys(IndexMap<String, OptionSpec>);

/// The keys of the host itself, other than `window`.
pub(super) fn of_the_host() -> [(&'static str, OptionSpec); 8] {
    let limit = OptionSpec::new(ValueType::Size, "The most that one launcher records");
    let keep = OptionSpec::new(ValueType::Choice, "Which events to keep once the limit is reached");
    let choices = vec!["first".into(), "latest".into()];
    [
        ("only", OptionSpec::new(ValueType::List, "An exact set of plugins, in place of the defaults")),
        ("formats", OptionSpec::new(ValueType::List, "What to write, in place of the default formats")),
        (
            "paused",
            OptionSpec::new(
                ValueType::Bool,
                "Record nothing until `ctl start`, or until the program resumes",
            ),
        ),
        ("capture.limit", OptionSpec { min: Some("1MiB".into()), ..limit }),
        ("capture.keep", OptionSpec { choices, default: Some("first".into()), ..keep }),
        (
            "capture.whole_command",
            OptionSpec::new(ValueType::Bool, "Store and show whole command lines, secrets included"),
        ),
        (
            "report.truncate_kernels",
            OptionSpec::new(ValueType::Bool, "Name kernels without templates or arguments"),
        ),
        ("report.summary", switch(true, "Print the summary after a run")),
    ]
}

/// A key of the top level that follows a table's header ends up in that table.
pub(super) fn advice_if_of_the_top(name: &str) -> Option<String> {
    let is_of_the_top = of_the_host().iter().any(|(key, _)| *key == name);
    is_of_the_top.then(|| "; it belongs at the top, before any table".to_owned())
}

fn switch(default: bool, help: &str) -> OptionSpec {
    OptionSpec { default: Some(default.into()), ..OptionSpec::new(ValueType::Bool, help) }
}

impl Keys {
    pub fn new(catalog: &Catalog) -> Self {
        let mut keys: IndexMap<_, _> =
            of_the_host().into_iter().map(|(key, spec)| (key.to_owned(), spec)).collect();
        for manifest in catalog.manifests() {
            let table = format!("plugins.{}", manifest.name);
            keys.insert(
                format!("{table}.enabled"),
                switch(manifest.default, "Whether the plugin is selected"),
            );
            keys.extend(
                manifest.options.iter().map(|(name, spec)| (format!("{table}.{name}"), spec.clone())),
            );
        }
        for (name, domain) in catalog.manifests().flat_map(|manifest| &manifest.domains) {
            let list = |help| OptionSpec::new(ValueType::List, help);
            keys.insert(format!("domains.{name}.enabled"), switch(domain.default, &domain.help));
            keys.insert(format!("domains.{name}.include"), list("Only these operations, by name or glob"));
            keys.insert(format!("domains.{name}.exclude"), list("Never these operations, by name or glob"));
        }
        Self(keys)
    }

    pub fn get(&self, key: &str) -> Option<&OptionSpec> {
        self.0.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &OptionSpec)> {
        self.0.iter().map(|(key, spec)| (key.as_str(), spec))
    }

    /// The names that the table at `path` can hold. There are none if it is not a table.
    pub(super) fn children(&self, path: &[String]) -> IndexSet<&str> {
        let below = self.0.keys().filter_map(|key| {
            let mut parts = key.split('.');
            path.iter().all(|part| parts.next() == Some(part)).then(|| parts.next())?
        });
        let fixed = path.is_empty().then_some(["plugins", "domains", "window"]);
        below.chain(fixed.into_iter().flatten()).collect()
    }

    /// How many parts at the start of `path` are known.
    pub(super) fn known_parts(&self, path: &[String]) -> usize {
        (0..path.len())
            .take_while(|&known| self.children(&path[..known]).contains(path[known].as_str()))
            .count()
    }

    /// A header that is missing, or left as a comment, puts a right key in the wrong table.
    fn advice_on_home(&self, name: &str) -> Option<String> {
        let mut keys = self.0.keys().filter_map(|key| key.rsplit_once('.'));
        let home = keys.find(|&(_, last)| last == name && name != "enabled");
        advice_if_of_the_top(name).or(home.map(|(home, _)| format!("; it belongs under [{home}]")))
    }

    /// Says what is wrong with `name` in the table at `path`.
    pub(super) fn explain_unknown(&self, catalog: &Catalog, path: &[String], name: &str) -> String {
        let siblings = self.children(path);
        let table = path.join(".");
        if table == "domains" {
            if let Some(owner) = catalog.absent.iter().find(|stock| stock.domains.contains_key(name)) {
                return format!(
                    "the domain {name:?} needs a plugin: {}",
                    catalog.explain_missing(&owner.name)
                );
            }
            let advice = self.advice_on_home(name).unwrap_or_else(|| hint(name, siblings));
            return format!("unknown domain {name:?}{advice}");
        }
        if self.get(&table).is_some() {
            return format!("{table} is a value, and cannot hold {name:?}");
        }
        let place = if path.is_empty() { String::new() } else { format!(" in [{table}]") };
        let advice = match self.advice_on_home(name) {
            Some(advice) => advice,
            None if catalog.get(name).is_some() => format!("; did you mean \"plugins.{name}\"?"),
            None if path.is_empty() && self.get(&format!("domains.{name}.enabled")).is_some() => {
                "; it belongs under [domains]".to_owned()
            }
            None if closest(name, &siblings).is_none() && siblings.len() > 12 => {
                "; `rocprof-rs config show --all` lists the keys".to_owned()
            }
            None => hint(name, siblings),
        };
        format!("unknown key {name:?}{place}{advice}")
    }
}
