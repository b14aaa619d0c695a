//! Launches that later events refer to: the work that a stream waits for, and the calls that a graph's nodes were
//! captured from. A scan remembers each until its last reference has gone by.

use super::join::LaunchKey;
use super::names::Names;
use bumpalo::Bump;
use foldhash::HashMap;
use rocprof_rs_plugin_api::view::NONE;
use rocprof_rs_plugin_api::{Field, Key};
use std::collections::hash_map::Entry;

#[derive(Clone, Copy)]
pub struct Referent {
    pub id: u64,
    pub path: u32,
    pub is_in_selected_range: bool,
}

#[derive(Default)]
pub struct References {
    /// Each with the number of references that are still to come.
    launches: HashMap<LaunchKey, (Referent, u32)>,
    /// By the paths of a replay and of a captured call.
    combined_paths: HashMap<(u32, u32), u32>,
}

impl References {
    pub fn remember(&mut self, launch: LaunchKey, referent: Referent, references: u32) {
        self.launches.insert(launch, (referent, references));
    }

    pub fn follow(&mut self, launch: LaunchKey) -> Option<Referent> {
        let Entry::Occupied(mut entry) = self.launches.entry(launch) else { return None };
        entry.get_mut().1 -= 1;
        Some(if entry.get().1 == 0 { entry.remove().0 } else { entry.get().0 })
    }

    /// The call that a node with these fields was captured from. Where it is one of several, the result has no id,
    /// and only the ranges around them all.
    pub fn captured_call(&mut self, writer: usize, fields: &[Field], names: &Names) -> Option<Referent> {
        let origins = fields.iter().filter(|field| field.key == Key::CAPTURED_FROM);
        let calls = origins.map(|origin| self.follow((writer, origin.value.as_u64()?)));
        calls.reduce(|first, last| {
            let (first, last) = first.zip(last)?;
            let path = common_path(names, first.path, last.path);
            let is_in_selected_range =
                first.is_in_selected_range && last.is_in_selected_range && path != NONE;
            Some(Referent { id: 0, path, is_in_selected_range })
        })?
    }

    /// The ranges around a replay, and within them those of the capture that they do not have already.
    pub fn combine(&mut self, names: &mut Names, replay: u32, capture: u32) -> u32 {
        if capture == NONE {
            return replay;
        }
        *self.combined_paths.entry((replay, capture)).or_insert_with(|| {
            let shared = common_path(names, replay, capture);
            let outwards =
                std::iter::successors(Some(capture), |&path| Some(names.paths.get(path as usize)?.parent));
            let own: Vec<_> = outwards
                .take_while(|&path| path != shared)
                .map(|path| names.paths[path as usize].group)
                .collect();
            own.into_iter().rfold(replay, |parent, group| names.path(parent, group))
        })
    }
}

/// A path's parent has a lower index.
fn common_path(names: &Names, mut first: u32, mut second: u32) -> u32 {
    while first != second {
        let inner = if first > second { &mut first } else { &mut second };
        let Some(node) = names.paths.get(*inner as usize) else { return NONE };
        *inner = node.parent;
    }
    first
}

/// `fields` with `value` in place of all that they have for `key`.
pub fn replace<'a>(arena: &'a Bump, fields: &[Field<'a>], key: Key, value: Option<u64>) -> &'a [Field<'a>] {
    let mut replaced = bumpalo::collections::Vec::with_capacity_in(fields.len() + 1, arena);
    replaced.extend(fields.iter().filter(|field| field.key != key));
    replaced.extend(value.map(|value| Field::new(key, value)));
    replaced.into_bump_slice()
}
