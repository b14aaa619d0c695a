//! Call-stack samples, as the packets that Perfetto's own sampler writes.

use crate::proto::{Output, defaults, interned, packet, sample};
use crate::sequence::{LATEST, Sequence, Shared};
use foldhash::HashMap;
use rocprof_rs_plugin_api::view::{Catalog, Event};
use rocprof_rs_plugin_api::{Frame, Stack};
use std::collections::hash_map::Entry;

pub struct Samples<'a> {
    sequence: Sequence,
    tables: Tables<'a>,
    /// By [`Stack`], whose number is also the callstack's iid.
    is_interned: Vec<bool>,
    nanoseconds: u64,
}

#[derive(Default)]
struct Tables<'a> {
    /// By table and text.
    texts: HashMap<(u32, &'a str), u32>,
    mappings: HashMap<&'a str, u32>,
    /// By function, module and offset.
    frames: HashMap<(&'a str, &'a str, u64), u32>,
}

impl<'a> Samples<'a> {
    pub fn new(out: &mut Output, shared: &mut Shared) -> Self {
        let sequence = Sequence::open(out, shared, |out| {
            out.message(defaults::PERF_SAMPLE, |out| {
                out.message(defaults::TIMEBASE, |out| {
                    out.number(defaults::TIMEBASE_COUNTER, defaults::CPU_CLOCK)
                });
            });
        });
        let is_interned = vec![false; shared.catalog.frames.len()];
        Self { sequence, tables: Tables::default(), is_interned, nanoseconds: 0 }
    }

    pub fn add(&mut self, out: &mut Output, catalog: &Catalog<'a>, event: &Event, (pid, tid): (u32, u32)) {
        let has_stack = event.stack != Stack::ROOT;
        if has_stack && !std::mem::replace(&mut self.is_interned[event.stack.0 as usize], true) {
            self.sequence.interned_data(out, |out| self.tables.callstack(out, catalog, event.stack));
        }
        self.nanoseconds = self.nanoseconds.saturating_add(event.value as u64);
        out.packet(|out| {
            self.sequence.stamp(out, event.begin.min(LATEST));
            out.message(packet::PERF_SAMPLE, |out| {
                out.number(sample::PID, pid);
                out.number(sample::TID, tid);
                out.number(sample::CPU_MODE, sample::USER_MODE);
                out.number(sample::TIMEBASE_COUNT, self.nanoseconds);
                if has_stack {
                    out.number(sample::CALLSTACK_IID, event.stack.0);
                }
            });
        });
    }
}

impl<'a> Tables<'a> {
    fn callstack(&mut self, out: &mut Output, catalog: &Catalog<'a>, stack: Stack) {
        let frames: Vec<_> = catalog.frames_of(stack).map(|frame| self.frame(out, frame)).collect();
        out.message(interned::CALLSTACKS, |out| {
            out.number(interned::IID, stack.0);
            frames.iter().rev().for_each(|&frame| out.number(interned::CALLSTACK_FRAME_ID, frame));
        });
    }

    fn frame(&mut self, out: &mut Output, frame: &Frame<'a>) -> u32 {
        let (iid, is_new) =
            number(&mut self.frames, (frame.function.as_str(), frame.module.as_str(), frame.offset));
        if is_new {
            let function = self.text(out, interned::FUNCTION_NAMES, frame.function.as_str());
            let mapping = self.mapping(out, frame.module.as_str());
            let file =
                (!frame.file.is_empty()).then(|| self.text(out, interned::SOURCE_PATHS, frame.file.as_str()));
            out.message(interned::FRAMES, |out| {
                out.number(interned::IID, iid);
                out.number(interned::FRAME_FUNCTION_ID, function);
                out.number(interned::FRAME_MAPPING_ID, mapping);
                out.number(interned::FRAME_OFFSET, frame.offset);
                if let Some(file) = file {
                    out.number(interned::FRAME_SOURCE_ID, file);
                    out.number(interned::FRAME_LINE, frame.line);
                }
            });
        }
        iid
    }

    fn mapping(&mut self, out: &mut Output, module: &'a str) -> u32 {
        let (iid, is_new) = number(&mut self.mappings, module);
        if is_new {
            // Perfetto puts a slash before each part of a path.
            let path = self.text(out, interned::MAPPING_PATHS, module.trim_start_matches('/'));
            out.message(interned::MAPPINGS, |out| {
                out.number(interned::IID, iid);
                out.number(interned::MAPPING_PATH_ID, path);
            });
        }
        iid
    }

    fn text(&mut self, out: &mut Output, table: u32, text: &'a str) -> u32 {
        let (iid, is_new) = number(&mut self.texts, (table, text));
        if is_new {
            out.interned_text(table, iid, text);
        }
        iid
    }
}

/// The number of `key`, from 1, and whether it has only now been given.
fn number<K: Eq + std::hash::Hash>(table: &mut HashMap<K, u32>, key: K) -> (u32, bool) {
    let next = table.len() as u32 + 1;
    match table.entry(key) {
        Entry::Occupied(entry) => (*entry.get(), false),
        Entry::Vacant(entry) => (*entry.insert(next), true),
    }
}
