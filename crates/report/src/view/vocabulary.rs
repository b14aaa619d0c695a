//! Merges the writers' names, operations and frames.

use super::text::readable;
use super::writer::{OperationRef, Writer};
use bumpalo::Bump;
use foldhash::HashMap;
use rocprof_rs_capture::read::{Definitions, FrameDef, OperationDef};
use rocprof_rs_plugin_api::view::{NONE, OperationInfo};
use rocprof_rs_plugin_api::{Field, Frame, Key, Kind, Name, Stack};

const UNKNOWN: &str = "(unknown)";

pub struct Vocabulary<'a, 'c> {
    arena: &'a Bump,
    /// Names, kinds and keys share these numbers, as they do in a writer.
    pub words: Vec<&'a str>,
    pub word_ids: HashMap<&'a str, u32>,
    pub operations: Vec<OperationInfo<'a>>,
    pub frames: Vec<Frame<'a>>,
    /// All ranks of a job have the same kernels, which need to be demangled only once.
    stored_names: HashMap<&'c [u8], u32>,
    operation_ids: HashMap<(&'c str, &'c str, Kind), OperationRef>,
    frame_ids: HashMap<(Stack, u32, u64, [&'c str; 3]), Stack>,
    frame_texts: HashMap<&'c str, &'a str>,
}

impl<'a, 'c> Vocabulary<'a, 'c> {
    pub fn new(arena: &'a Bump) -> Self {
        let mut words = vec![""; Name::FIRST_FREE as usize];
        words.push(UNKNOWN);
        Name::well_known().for_each(|(name, text)| words[name.0 as usize] = text);
        let unknown = OperationInfo {
            kind: OperationRef::UNKNOWN.kind,
            domain: "".into(),
            name: UNKNOWN.into(),
            fields: Default::default(),
        };
        Self {
            arena,
            word_ids: words.iter().copied().zip(0..).collect(),
            words,
            operations: vec![unknown],
            frames: vec![Frame::default()],
            stored_names: HashMap::default(),
            operation_ids: HashMap::default(),
            frame_ids: HashMap::default(),
            frame_texts: HashMap::default(),
        }
    }

    /// Adds a writer's definitions, and tells it their numbers.
    pub fn add(&mut self, definitions: &'c Definitions, writer: &mut Writer) {
        for (&id, name) in &definitions.names {
            let word = self.stored_names.get(&**name).copied().unwrap_or_else(|| self.word(&readable(name)));
            self.stored_names.insert(name, word);
            writer.words.insert(id, word);
        }
        for (&id, operation) in &definitions.operations {
            let mut operation = self.operation(operation, writer);
            operation.tracker = self.tracker_of(operation, writer).unwrap_or(NONE);
            writer.operations.resize(id.into(), OperationRef::UNKNOWN);
            writer.operations.push(operation);
        }
        for (&id, frame) in &definitions.frames {
            let stack = self.frame(frame, writer.stack(frame.caller));
            writer.stacks.insert(id, stack);
        }
    }

    fn word(&mut self, text: &str) -> u32 {
        self.word_ids.get(text).copied().unwrap_or_else(|| {
            let (text, id) = (&*self.arena.alloc_str(text), self.words.len() as u32);
            self.words.push(text);
            self.word_ids.insert(text, id);
            id
        })
    }

    fn operation(&mut self, stored: &'c OperationDef, writer: &Writer) -> OperationRef {
        let kind = writer.word(stored.kind.0).map_or(OperationRef::UNKNOWN.kind, Kind);
        let identity = (stored.domain.as_str(), stored.name.as_str(), kind);
        if let Some(&known) = self.operation_ids.get(&identity) {
            return known;
        }
        let (name, domain) = (self.word(&stored.name), self.word(&stored.domain));
        let operation =
            OperationRef { index: self.operations.len() as u32, kind, name, domain, tracker: NONE };
        self.operations.push(OperationInfo {
            kind,
            domain: self.words[domain as usize].into(),
            name: self.words[name as usize].into(),
            fields: writer.kept_fields(self.arena, &stored.fields).into(),
        });
        self.operation_ids.insert(identity, operation);
        operation
    }

    /// A tracker is defined before the operations that name it.
    fn tracker_of(&self, operation: OperationRef, writer: &Writer) -> Option<u32> {
        let label =
            Field::find(&self.operations[operation.index as usize].fields, Key::TRACKED_BY)?.as_str()?;
        let is_it =
            |other: &&OperationRef| other.kind == Kind::TRACKER && self.words[other.name as usize] == label;
        Some(writer.operations.iter().find(is_it)?.index)
    }

    fn frame(&mut self, stored: &'c FrameDef, caller: Stack) -> Stack {
        let texts = [&stored.function, &stored.file, &stored.module].map(String::as_str);
        *self.frame_ids.entry((caller, stored.line, stored.offset, texts)).or_insert_with(|| {
            let [function, file, module] = texts.map(|text| {
                (*self.frame_texts.entry(text).or_insert_with(|| self.arena.alloc_str(text))).into()
            });
            self.frames.push(Frame {
                caller,
                line: stored.line,
                offset: stored.offset,
                function,
                file,
                module,
            });
            Stack(self.frames.len() as u32 - 1)
        })
    }
}
