//! Turns the text of a `rocprof.toml` into assignments that know their lines.

use super::{Assignment, Layer, Origin, Settings, windows};
use crate::discovery::Catalog;
use crate::manifest::Input;
use anyhow::Result;
use serde::Deserialize;
use std::ops::Range;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

struct Reader<'a> {
    name: &'a str,
    layer: Layer,
    line_ends: Vec<usize>,
    catalog: &'a Catalog,
    settings: &'a mut Settings,
}

pub(super) fn read(
    settings: &mut Settings,
    catalog: &Catalog,
    name: &str,
    text: &str,
    layer: Layer,
) -> Result<()> {
    let line_ends = text.match_indices('\n').map(|(position, _)| position).collect();
    let mut reader = Reader { name, layer, line_ends, catalog, settings };
    let root = DeTable::parse(text).map_err(|error| {
        let span = error.span().unwrap_or_default();
        let line = text.lines().nth(reader.line(&span) - 1).unwrap_or_default();
        // A no-break space looks like any other.
        let visible = |c: char| match c != ' ' && (c.is_control() || c.is_whitespace()) {
            true => c.escape_default().to_string(),
            false => c.to_string(),
        };
        let shown: String = line.trim_ascii().chars().take(100).map(visible).collect();
        reader.origin(span).error(format!("{} in `{shown}`", error.message()))
    })?;
    reader.table(&[], root.into_inner())
}

impl Reader<'_> {
    fn line(&self, span: &Range<usize>) -> usize {
        self.line_ends.partition_point(|&end| end < span.start) + 1
    }

    fn origin(&self, span: Range<usize>) -> Origin {
        Origin { layer: self.layer, place: format!("{}:{}", self.name, self.line(&span)) }
    }

    fn table(&mut self, path: &[String], table: DeTable) -> Result<()> {
        let mut entries: Vec<_> = table.into_iter().collect();
        // So that a domain's table is known to be off before its lists ask for its plugin.
        entries.sort_by_key(|(name, _)| (name.get_ref() != "enabled", name.span().start));
        for (name, value) in entries {
            let origin = self.origin(name.span());
            let path = [path, &[name.into_inner().into_owned()]].concat();
            let is_section = !self.settings.keys.children(&path).is_empty() || path == ["plugins"];
            let span = value.span();
            match value.into_inner() {
                DeValue::Table(table) if is_section && !table.is_empty() => {
                    if path.len() == 2 && path[0] == "plugins" {
                        self.settings.assign(self.catalog, Assignment::select(&path[1], origin))?;
                    }
                    self.table(&path, table)?;
                }
                value => {
                    if let (DeValue::Array(tables), true) = (&value, path == ["window"]) {
                        tables.iter().try_for_each(|table| self.check_window(table))?;
                    }
                    let input = Input::Toml(self.plain(Spanned::new(span, value))?);
                    self.settings.assign(self.catalog, Assignment::at(path, input, origin))?;
                }
            }
        }
        Ok(())
    }

    /// Finds a window's faults while their lines are still known.
    fn check_window(&self, table: &Spanned<DeValue>) -> Result<()> {
        let fields = || table.get_ref().as_table().into_iter().flat_map(|table| table.keys());
        for (name, value) in table.get_ref().as_table().into_iter().flatten() {
            self.plain(value.clone())?;
            windows::check_field(name.get_ref()).map_err(|error| self.origin(name.span()).error(error))?;
        }
        windows::parse(&self.plain(table.clone())?).map(drop).map_err(|error| {
            let blamed =
                fields().find(|name| error.to_string().starts_with(&format!("the {} ", name.get_ref())));
            self.origin(blamed.map_or(table.span(), Spanned::span)).error(error)
        })
    }

    fn plain(&self, value: Spanned<DeValue>) -> Result<toml::Value> {
        let origin = self.origin(value.span());
        let value = toml::Value::deserialize(ValueDeserializer::from(value));
        let value = value.map_err(|error| origin.error(error.message()))?;
        // Bytes of another encoding do no harm in a comment, but would change a value.
        if value.to_string().contains(char::REPLACEMENT_CHARACTER) {
            return Err(origin.error("the value is not UTF-8; save the file as UTF-8"));
        }
        Ok(value)
    }
}
