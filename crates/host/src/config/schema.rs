//! A JSON Schema of `rocprof.toml`, for editors.

use super::Keys;
use crate::discovery::Catalog;
use crate::manifest::{OptionSpec, ValueType};
use crate::window::Clock;
use serde_json::{Value as Json, json};

fn table(properties: Json) -> Json {
    json!({ "type": "object", "additionalProperties": false, "properties": properties })
}

fn of_option(spec: &OptionSpec) -> Json {
    let mut scalar = match spec.scalar_type() {
        ValueType::Bool => json!({ "type": "boolean" }),
        ValueType::Integer => json!({ "type": "integer" }),
        ValueType::Float => json!({ "type": "number" }),
        ValueType::String | ValueType::Regex => json!({ "type": "string" }),
        ValueType::Choice => json!({ "enum": spec.choices }),
        ValueType::Duration => json!({ "type": ["string", "number"], "minimum": 0 }),
        ValueType::Size => json!({ "type": ["string", "integer"], "minimum": 0 }),
        ValueType::List | ValueType::Map | ValueType::Unknown => json!({}),
    };
    for (keyword, bound) in [("minimum", &spec.min), ("maximum", &spec.max)] {
        if let Some(bound) = bound.as_ref().filter(|bound| !bound.is_str()) {
            scalar[keyword] = json!(bound);
        }
    }
    let mut schema = match spec.value_type {
        ValueType::List => json!({ "type": "array", "items": scalar }),
        ValueType::Map => json!({ "type": "object", "additionalProperties": scalar }),
        _ => scalar,
    };
    schema["description"] = json!(spec.help);
    if let Some(default) = &spec.default {
        schema["default"] = json!(default);
    }
    schema
}

fn windows() -> Json {
    let time = |help| of_option(&OptionSpec::new(ValueType::Duration, help));
    let count = |least: u8, help| json!({ "type": "integer", "minimum": least, "description": help });
    let clock = table(json!({
        "delay": time("The time before each opening"),
        "duration": time("How long it stays open; until exit if unset"),
        "repeat": count(0, "How often it opens; 0 is for ever"),
        "clock": { "type": ["string", "integer"], "examples": Clock::names().collect::<Vec<_>>() },
    }));
    let mut range = table(json!({
        "range": { "type": "string", "description": "The name of the ranges to record, or a glob" },
        "skip": count(0, "How many of them to let pass first"),
        "count": count(1, "How many to record; all that follow if unset"),
    }));
    range["required"] = json!(["range"]);
    json!({ "type": "array", "description": "When to record", "items": { "anyOf": [clock, range] } })
}

pub fn json_schema(catalog: &Catalog) -> Json {
    let mut root = table(json!({ "window": windows() }));
    for (key, spec) in Keys::new(catalog).iter() {
        let leaf = key.split('.').fold(&mut root, |parent, name| {
            let child = &mut parent["properties"][name];
            if child.is_null() {
                *child = table(json!({}));
            }
            child
        });
        *leaf = of_option(spec);
    }

    let top = &mut root["properties"];
    let formats = catalog.manifests().flat_map(|manifest| manifest.formats.keys()).map(String::as_str);
    top["formats"]["items"] = json!({ "enum": formats.chain(["none"]).collect::<Vec<_>>() });
    top["only"]["items"] =
        json!({ "enum": catalog.manifests().map(|manifest| &manifest.name).collect::<Vec<_>>() });
    for manifest in catalog.manifests() {
        let plugin = [("plugins", &manifest.name, &manifest.description)];
        let domains = manifest.domains.iter().map(|(name, domain)| ("domains", name, &domain.help));
        for (section, name, help) in domains.chain(plugin) {
            let entry = &mut top[section]["properties"][name];
            (entry["type"], entry["description"]) = (json!(["object", "boolean"]), json!(help));
        }
    }
    root["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    root["title"] = json!("rocprof.toml");
    root
}
