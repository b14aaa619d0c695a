//! Decides which plugins run, and which formats are written.

use super::settings::Wish;
use super::{Layer, Origin, Setting, Settings};
use crate::discovery::{Catalog, Installed};
use crate::manifest::Manifest;
use crate::suggest::{closest, hint};
use anyhow::{Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};

pub(super) struct Selection {
    pub plugins: Vec<Installed>,
    pub formats: Vec<String>,
}

/// What the layers so far say about one plugin.
#[derive(Clone, Default)]
struct Verdict {
    selected: bool,
    /// Whether `enabled` said so, which a mere table in a later file does not undo.
    explicit: bool,
    origin: Option<Origin>,
}

/// Checks the names of formats, and asks for the plugins that write them.
pub(super) fn format_wishes(catalog: &Catalog, formats: &[String]) -> Result<Vec<Wish>> {
    if formats.iter().any(|format| format == "none") {
        ensure!(formats.len() == 1, "the format \"none\" cannot go with others");
        return Ok(Vec::new());
    }
    let wish = |format: &String| {
        let mut manifests = catalog.manifests().chain(&catalog.absent);
        match manifests.find(|manifest| manifest.formats.contains_key(format)) {
            Some(writer) => Ok(Wish::Mentioned(writer.name.clone())),
            None => {
                let known = catalog.manifests().flat_map(|manifest| manifest.formats.keys());
                bail!(
                    "no installed plugin writes the format {format:?}{}",
                    hint(format, known.map(String::as_str).chain(["none"]))
                )
            }
        }
    };
    formats.iter().map(wish).collect()
}

pub(super) fn select(catalog: &Catalog, settings: &mut Settings, also: &[String]) -> Result<Selection> {
    let verdicts = weigh_wishes(catalog, &settings.wishes, also);
    for (name, verdict) in verdicts.iter().filter(|(name, _)| catalog.get(name).is_none()) {
        let origin = verdict.origin.as_ref().expect("only a wish names a plugin that is not installed");
        let is_stock = catalog.absent.iter().any(|stock| stock.name == *name);
        // Switching off a plugin that is not there is harmless, unless another was meant.
        let is_misspelt =
            !is_stock && closest(name, catalog.manifests().map(|manifest| &manifest.name)).is_some();
        if verdict.selected || is_misspelt {
            return Err(origin.error(catalog.explain_missing(name)));
        } else if !is_stock {
            settings.warnings.push(origin.error(format!("there is no plugin {name:?}")).to_string());
        }
    }

    let named = settings.get("formats").map(|setting| setting.origin.clone());
    let mut formats: IndexSet<String> = settings.list("formats").into_iter().collect();
    let mut plugins = Vec::new();
    for plugin in &catalog.plugins {
        let (manifest, mut verdict) = (&plugin.manifest, verdicts[&plugin.manifest.name].clone());
        let is_written =
            |formats: &IndexSet<String>| manifest.formats.keys().any(|format| formats.contains(format));
        let outranks_list = named
            .as_ref()
            .is_none_or(|named| verdict.origin.as_ref().is_some_and(|own| own.layer > named.layer));
        if verdict.selected && outranks_list && !is_written(&formats) {
            formats.extend(manifest.default_formats().cloned());
        }
        if verdict.selected && manifest.only_writes_formats() && !is_written(&formats) {
            verdict = Verdict { selected: false, explicit: false, origin: named.clone() };
        }
        if verdict.selected {
            plugins.push(plugin.clone());
        }
        record(settings, manifest, verdict);
    }

    formats.retain(|format| {
        let has_writer = plugins.iter().any(|plugin| plugin.manifest.formats.contains_key(format));
        if !has_writer && format != "none" {
            settings
                .warnings
                .push(format!("the format {format} is not written, since its plugin is switched off"));
        }
        has_writer
    });
    Ok(Selection { plugins, formats: formats.into_iter().collect() })
}

/// Makes `enabled` tell the outcome and its cause.
fn record(settings: &mut Settings, manifest: &Manifest, verdict: Verdict) {
    if let Some(origin) = verdict.origin {
        let setting = Setting { written: verdict.selected.into(), value: verdict.selected.into(), origin };
        settings.values.insert(format!("plugins.{}.enabled", manifest.name), setting);
    }
}

fn weigh_wishes(catalog: &Catalog, wishes: &[(Wish, Origin)], also: &[String]) -> IndexMap<String, Verdict> {
    let by_default = |manifest: &Manifest| Verdict {
        selected: manifest.default || also.contains(&manifest.name),
        ..Verdict::default()
    };
    let mut verdicts: IndexMap<_, _> =
        catalog.manifests().map(|manifest| (manifest.name.clone(), by_default(manifest))).collect();

    for layer in wishes.chunk_by(|a, b| a.1.layer == b.1.layer) {
        let verdict = |selected, explicit, origin: &Origin| Verdict {
            selected,
            explicit,
            origin: Some(origin.clone()),
        };
        let only = layer.iter().rev().find(|(wish, _)| matches!(wish, Wish::Only(_)));
        if let Some((Wish::Only(names), origin)) = only {
            verdicts.values_mut().for_each(|each| *each = verdict(false, false, origin));
            verdicts.extend(names.iter().map(|name| (name.clone(), verdict(true, false, origin))));
        }
        for (wish, origin) in layer {
            let Wish::Mentioned(name) = wish else { continue };
            let current = verdicts.entry(name.clone()).or_insert_with(|| verdict(false, false, origin));
            if origin.layer == Layer::Flags || (only.is_none() && !current.explicit) {
                *current = verdict(true, false, origin);
            }
        }
        for (wish, origin) in layer {
            if let Wish::Enabled(name, enabled) = wish {
                verdicts.insert(name.clone(), verdict(*enabled, true, origin));
            }
        }
    }
    verdicts
}
