//! An option's declaration, and the checking of values against it.

use crate::suggest::did_you_mean;
use crate::window::parse_time;
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value as Json;
use toml::Value as Toml;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    Bool,
    Integer,
    Float,
    #[default]
    String,
    Choice,
    List,
    Map,
    Duration,
    Size,
    Regex,
    /// One that a later release added. Its values are passed on unchecked.
    #[serde(other)]
    Unknown,
}

impl ValueType {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn expectation(self) -> &'static str {
        match self {
            Self::Bool => "true or false",
            Self::Integer => "a whole number",
            Self::Float => "a number",
            Self::String | Self::Choice | Self::Unknown => "a string",
            Self::List => "a list, as in [\"a\", \"b\"]",
            Self::Map => "a table, as in { a = 1 }",
            Self::Duration => "a time, as in \"500ms\"",
            Self::Size => "a size, as in \"64MiB\"",
            Self::Regex => "a regular expression in a string",
        }
    }
}

/// A value as the user gave it.
#[derive(Clone, Debug)]
pub enum Input {
    /// From a file, where it has a type of its own.
    Toml(Toml),
    /// From a command line or a variable, where the option decides how to read it.
    Text(String),
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct OptionSpec {
    #[serde(rename = "type")]
    pub value_type: ValueType,
    pub default: Option<Toml>,
    #[serde(default)]
    pub help: String,
    pub min: Option<Toml>,
    pub max: Option<Toml>,
    #[serde(default)]
    pub choices: Vec<String>,
    /// The type of a list's or a map's values.
    #[serde(default)]
    pub items: ValueType,
    #[serde(default)]
    pub flags: Vec<String>,
    pub value_name: Option<String>,
}

impl OptionSpec {
    pub fn new(value_type: ValueType, help: &str) -> Self {
        Self { value_type, help: help.to_owned(), ..Self::default() }
    }

    /// The default as a user would write it.
    pub fn written_default(&self) -> Option<Toml> {
        self.default.clone().or(match self.value_type {
            ValueType::Bool => Some(false.into()),
            ValueType::List => Some(Toml::Array(Vec::new())),
            ValueType::Map => Some(toml::Table::new().into()),
            _ => None,
        })
    }

    /// The default as the plugin gets it.
    pub fn default_value(&self) -> Json {
        self.written_default().and_then(|default| self.convert(&default).ok()).unwrap_or_default()
    }

    /// The type of the value itself, or of its items.
    pub fn scalar_type(&self) -> ValueType {
        if matches!(self.value_type, ValueType::List | ValueType::Map) { self.items } else { self.value_type }
    }

    pub(super) fn check(&self) -> Result<()> {
        let scalar = self.scalar_type();
        ensure!(!matches!(scalar, ValueType::List | ValueType::Map), "its items cannot be lists or maps");
        ensure!(scalar != ValueType::Choice || !self.choices.is_empty(), "it has no choices");
        for bound in self.min.iter().chain(&self.max) {
            self.unbounded(bound).context("its bound")?;
        }
        self.default.iter().try_for_each(|default| self.convert(default).map(drop)).context("its default")
    }

    /// What `input` would be in a file.
    pub fn written(&self, input: &Input) -> Toml {
        let text = match input {
            Input::Toml(value) => return value.clone(),
            Input::Text(text) => text,
        };
        // Commas occur inside regular expressions.
        let parts =
            || text.split(|c| c == ',' && self.items != ValueType::Regex).filter(|part| !part.is_empty());
        match (self.value_type, text.parse::<Toml>()) {
            (ValueType::List, Ok(Toml::Array(items))) => {
                let as_text = |item: Toml| match item {
                    Toml::Integer(number) if self.items == ValueType::String => number.to_string().into(),
                    item => item,
                };
                Toml::Array(items.into_iter().map(as_text).collect())
            }
            (ValueType::Map, Ok(table @ Toml::Table(_))) => table,
            (ValueType::List, _) => {
                Toml::Array(parts().map(|part| self.written_scalar(part.trim())).collect())
            }
            (ValueType::Map, _) => parts()
                .map(|part| {
                    part.split_once('=').map(|(key, value)| (key.to_owned(), self.written_scalar(value)))
                })
                .collect::<Option<toml::Table>>()
                .map_or_else(|| text.as_str().into(), Toml::Table),
            _ => self.written_scalar(text),
        }
    }

    fn written_scalar(&self, text: &str) -> Toml {
        let is_textual =
            matches!(self.scalar_type(), ValueType::String | ValueType::Choice | ValueType::Regex);
        match (self.scalar_type(), text.to_lowercase().as_str(), text.parse::<Toml>()) {
            (ValueType::Bool, "true" | "1" | "yes" | "on" | "y" | "t", _) => true.into(),
            (ValueType::Bool, "false" | "0" | "no" | "off" | "n" | "f", _) => false.into(),
            (_, _, Ok(value)) if value.is_str() || !is_textual => value,
            _ => text.into(),
        }
    }

    /// Checks a written value, and gives it as the plugin gets it.
    pub fn convert(&self, value: &Toml) -> Result<Json> {
        match (self.value_type, value) {
            (ValueType::List, Toml::Array(items)) => items.iter().map(|item| self.scalar(item)).collect(),
            (ValueType::Map, Toml::Table(items)) => {
                items.iter().map(|(key, item)| Ok((key.clone(), self.scalar(item)?))).collect()
            }
            (ValueType::List | ValueType::Map, _) => Err(mismatch(self.value_type, value)),
            _ => self.scalar(value),
        }
    }

    fn scalar(&self, value: &Toml) -> Result<Json> {
        let converted = self.unbounded(value)?;
        let number = |bound: &Toml| self.unbounded(bound).ok()?.as_f64();
        if let Some(min) = &self.min {
            ensure!(converted.as_f64() >= number(min), "{value} is less than {min}, the least allowed");
        }
        if let Some(max) = &self.max {
            ensure!(converted.as_f64() <= number(max), "{value} is more than {max}, the most allowed");
        }
        Ok(converted)
    }

    fn unbounded(&self, value: &Toml) -> Result<Json> {
        let wrong_type = || mismatch(self.scalar_type(), value);
        Ok(match (self.scalar_type(), value) {
            (ValueType::Bool, Toml::Boolean(flag)) => (*flag).into(),
            (ValueType::Integer | ValueType::Float, Toml::Integer(number)) => (*number).into(),
            (ValueType::Float, Toml::Float(number)) if number.is_finite() => (*number).into(),
            (ValueType::String, Toml::String(text)) => text.as_str().into(),
            (ValueType::Choice, Toml::String(text)) => {
                if !self.choices.contains(text) {
                    bail!(
                        "{value} is not one of {}{}",
                        self.choices.join(", "),
                        did_you_mean(text, &self.choices)
                    );
                }
                text.as_str().into()
            }
            (ValueType::Regex, Toml::String(text)) => {
                regex_syntax::parse(text).map_err(|error| {
                    let error = error.to_string();
                    anyhow!(
                        "{value} is not a regular expression: {}",
                        error.rsplit("error: ").next().unwrap_or("")
                    )
                })?;
                text.as_str().into()
            }
            (ValueType::Duration, Toml::String(text)) => parse_time(text)?.into(),
            (ValueType::Duration, Toml::Integer(_) | Toml::Float(_)) => {
                parse_time(&value.to_string())?.into()
            }
            (ValueType::Size, Toml::Integer(bytes)) => {
                u64::try_from(*bytes).map_err(|_| wrong_type())?.into()
            }
            (ValueType::Size, Toml::String(text)) => {
                parse_size::parse_size(text.trim()).map_err(|_| wrong_type())?.into()
            }
            (ValueType::Unknown, _) => serde_json::to_value(value)?,
            _ => return Err(wrong_type()),
        })
    }
}

fn mismatch(expected: ValueType, found: &Toml) -> anyhow::Error {
    match found {
        Toml::Table(_) => anyhow!("expected {}, found a table", expected.expectation()),
        _ => anyhow!("expected {}, found {found}", expected.expectation()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn read(declaration: &str, text: &str) -> Result<Json> {
        let spec: OptionSpec = toml::from_str(declaration).unwrap();
        spec.convert(&spec.written(&Input::Text(text.into())))
    }

    #[test]
    fn text_is_read_as_the_option_needs() {
        for (declaration, text, expected) in [
            ("type = 'bool'", "ON", json!(true)),
            ("type = 'integer'", "0x10", json!(16)),
            ("type = 'float'", "2", json!(2)),
            ("type = 'string'", "12", json!("12")),
            ("type = 'string'", "\"a b\"", json!("a b")),
            ("type = 'regex'", "[0]", json!("[0]")),
            ("type = 'duration'", "1.5", json!(1_500_000_000)),
            ("type = 'duration'", "2ms", json!(2_000_000)),
            ("type = 'size'", "64MiB", json!(64 << 20)),
            ("type = 'list'", "a, b", json!(["a", "b"])),
            ("type = 'list'", "[\"a,b\", 3]", json!(["a,b", "3"])),
            ("type = 'list'\nitems = 'integer'", "1,2", json!([1, 2])),
            ("type = 'map'\nitems = 'integer'", "7=0x100", json!({"7": 256})),
        ] {
            assert_eq!(read(declaration, text).unwrap(), expected, "{declaration} {text}");
        }
    }

    #[test]
    fn refusals_say_what_is_expected() {
        for (declaration, text, message) in [
            ("type = 'integer'", "fast", "expected a whole number, found \"fast\""),
            ("type = 'float'", "nan", "expected a number"),
            ("type = 'size'\nmin = '1MiB'", "5", "5 is less than \"1MiB\""),
            ("type = 'size'", "-5", "expected a size"),
            ("type = 'choice'\nchoices = ['first', 'latest']", "lates", "did you mean \"latest\"?"),
            ("type = 'regex'", "(", "unclosed group"),
            ("type = 'map'", "a", "expected a table"),
        ] {
            let error = read(declaration, text).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
