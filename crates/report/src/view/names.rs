//! Gives a scan's names their numbers and groups, and its ranges their paths, all in bounded memory.

use super::counters::Counters;
use crate::text::base_name;
use foldhash::HashMap;
use rocprof_rs_plugin_api::abi::RString;
use rocprof_rs_plugin_api::view::{NONE, PathNode};

/// A name that has a counter seldom comes twice, so such names must not use up the numbers.
const NUMBERED_IN_A_GROUP: u32 = 1 << 10;
const MOST_NUMBERED: usize = 1 << 17;
const MOST_PATHS: usize = 1 << 21;
const MOST_GROUPS: usize = 1 << 18;
/// For the numbered names and for the groups, each.
const MOST_BYTES: usize = 32 << 20;
/// A user who asks for each name on its own gets this many times the groups.
const UNGROUPED_ALLOWANCE: usize = 8;
/// The group of all names that come after the last group has been made.
const OVERFLOW: &str = "(other names)";

#[derive(Clone, Copy)]
pub struct Label {
    pub name_id: u32,
    pub group: u32,
}

/// A name, and its group if counters are kept and if they are left out. [`NONE`] until it is needed.
#[derive(Clone, Copy)]
struct Known {
    name_id: u32,
    groups: [u32; 2],
}

pub struct Names<'a> {
    words: &'a [&'a str],
    word_ids: &'a HashMap<&'a str, u32>,
    word_groups: Vec<[u32; 2]>,
    texts: HashMap<Box<str>, Known>,
    text_bytes: usize,
    truncated: HashMap<u32, (&'a str, Label)>,
    groups: Groups<'a>,
    pub paths: Vec<PathNode>,
    path_ids: HashMap<(u32, u32), u32>,
    /// By group, the last path that ended in it: its parent and its own index.
    recent_paths: Vec<(u32, u32)>,
}

#[derive(Default)]
struct Groups<'a> {
    /// `None` if each name is a group.
    counters: Option<&'a Counters>,
    names: Vec<RString>,
    /// How many names have joined each.
    members: Vec<u32>,
    ids: HashMap<Box<str>, u32>,
    bytes: usize,
    pattern: String,
}

impl Groups<'_> {
    /// The group of a name that has not been seen, as far as is known.
    fn join(&mut self, name: &str, may_have_counters: bool) -> u32 {
        let has_counters = may_have_counters
            && self.counters.is_some_and(|counters| counters.leave_out(name, &mut self.pattern));
        let key = if has_counters { &self.pattern } else { name };
        if let Some(&group) = self.ids.get(key) {
            let (shown, members) = (&mut self.names[group as usize], &mut self.members[group as usize]);
            if *members > 1 || shown.as_str() != name {
                if *members == 1 {
                    *shown = key.into();
                }
                *members = members.saturating_add(1);
            }
            return group;
        }
        // Stored names are in memory anyway, and a kernel must never lose its own.
        let allowance = if self.counters.is_some() { 1 } else { UNGROUPED_ALLOWANCE };
        let has_room = self.names.len() < MOST_GROUPS * allowance && self.bytes < MOST_BYTES * allowance;
        let is_full = may_have_counters && !has_room;
        let (key, name) = if is_full { (OVERFLOW, OVERFLOW) } else { (key, name) };
        if let Some(&overflow) = self.ids.get(key).filter(|_| is_full) {
            return overflow;
        }
        let group = self.names.len() as u32;
        self.ids.insert(key.into(), group);
        self.names.push(name.into());
        self.members.push(1);
        self.bytes += name.len();
        group
    }
}

impl<'a> Names<'a> {
    pub fn new(
        words: &'a [&'a str],
        word_ids: &'a HashMap<&'a str, u32>,
        counters: Option<&'a Counters>,
    ) -> Self {
        Self {
            words,
            word_ids,
            word_groups: vec![[NONE; 2]; words.len()],
            texts: HashMap::default(),
            text_bytes: 0,
            truncated: HashMap::default(),
            groups: Groups { counters, ..Groups::default() },
            paths: Vec::new(),
            path_ids: HashMap::default(),
            recent_paths: Vec::new(),
        }
    }

    pub fn groups(&self) -> &[RString] {
        &self.groups.names
    }

    /// One of the catalog's words.
    #[inline(always)]
    pub fn word(&mut self, word: u32, may_have_counters: bool) -> (&'a str, Label) {
        let name = self.words[word as usize];
        let group = &mut self.word_groups[word as usize][usize::from(may_have_counters)];
        if *group == NONE {
            *group = self.groups.join(name, may_have_counters);
        }
        (name, Label { name_id: word, group: *group })
    }

    pub fn is_signature(&self, word: u32) -> bool {
        self.words[word as usize].ends_with(')')
    }

    /// The same as [`word`](Self::word), for a kernel that goes by its function's own name.
    pub fn truncated(&mut self, word: u32) -> (&'a str, Label) {
        self.truncated.get(&word).copied().unwrap_or_else(|| {
            let name = base_name(self.words[word as usize]);
            let named = (name, self.text(name, false));
            self.truncated.insert(word, named);
            named
        })
    }

    pub fn text(&mut self, name: &str, may_have_counters: bool) -> Label {
        if let Some(Known { name_id, groups }) = self.texts.get_mut(name) {
            let group = &mut groups[usize::from(may_have_counters)];
            if *group == NONE {
                *group = self.groups.join(name, may_have_counters);
            }
            return Label { name_id: *name_id, group: *group };
        }
        let group = self.groups.join(name, may_have_counters);
        if self.groups.members[group as usize] > NUMBERED_IN_A_GROUP {
            return Label { name_id: NONE, group };
        }
        if let Some(&name_id) = self.word_ids.get(name) {
            return Label { name_id, group };
        }
        if self.texts.len() >= MOST_NUMBERED || self.text_bytes >= MOST_BYTES {
            return Label { name_id: NONE, group };
        }
        let mut known = Known { name_id: (self.words.len() + self.texts.len()) as u32, groups: [NONE; 2] };
        known.groups[usize::from(may_have_counters)] = group;
        self.texts.insert(name.into(), known);
        self.text_bytes += name.len();
        Label { name_id: known.name_id, group }
    }

    /// The path of a range of `group` within `parent`.
    #[inline(always)]
    pub fn path(&mut self, parent: u32, group: u32) -> u32 {
        match self.recent_paths.get(group as usize) {
            Some(&(recent, path)) if recent == parent && path != NONE => path,
            _ => self.find_path(parent, group),
        }
    }

    fn find_path(&mut self, parent: u32, group: u32) -> u32 {
        // In a full tree a range goes to its top, which adds at most one node for each group.
        let is_full = self.paths.len() >= MOST_PATHS && !self.path_ids.contains_key(&(parent, group));
        let above = if is_full { NONE } else { parent };
        let path = *self.path_ids.entry((above, group)).or_insert_with(|| {
            self.paths.push(PathNode { parent: above, group });
            self.paths.len() as u32 - 1
        });
        self.recent_paths.resize(self.groups.names.len(), (NONE, NONE));
        self.recent_paths[group as usize] = (parent, path);
        path
    }
}
