//! What the test host remembers.

use super::TestEvent;
use crate::abi::{Callback, ComponentEntry, HookEvent, HookList, OperationState};
use crate::filter::Call;
use crate::{Field, Kind, Name, Severity, Shape, Value};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

pub struct Hook {
    pub component: String,
    pub list: HookList,
    pub label: String,
    pub callback: Callback<HookEvent>,
}

/// Which open spans an ending refers to.
#[derive(PartialEq, Eq, Hash)]
pub enum Nesting {
    /// A thread's, in a domain.
    Thread(i32, String),
    /// The one that was started with this id, in a domain.
    Detached(u64, String),
}

#[derive(Default)]
pub struct State {
    /// These two outlive a test, since a plugin may keep their handles in statics.
    pub names: Vec<String>,
    pub operations: Vec<(String, String, Kind)>,

    pub options: serde_json::Value,
    pub attachments: PathBuf,
    pub components: Vec<ComponentEntry>,
    pub set_up: Vec<&'static str>,
    pub is_started: bool,
    pub is_paused: bool,
    pub hooks: Vec<Hook>,
    pub subscribers: Vec<Option<(String, Arc<Callback<Call<'static>>>)>>,
    pub definitions: u32,
    pub events: Vec<TestEvent>,
    /// Indices into `events`.
    pub open: HashMap<Nesting, Vec<usize>>,
    pub raw: Vec<Vec<u8>>,
    pub notes: Vec<(Severity, String)>,
    pub panic: Option<String>,
}

/// Never held while a plugin's code runs.
pub fn state() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The spellings of the numbers below [`Name::FIRST_FREE`].
pub fn well_known_words() -> Vec<String> {
    let mut words = vec![String::new(); Name::FIRST_FREE as usize];
    Name::well_known().for_each(|(name, text)| words[name.0 as usize] = text.to_owned());
    words
}

/// The position of `item`, which is added if it is new.
pub fn intern<T: PartialEq>(items: &mut Vec<T>, item: T) -> u32 {
    let known = items.iter().position(|known| *known == item);
    known.unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    }) as u32
}

impl State {
    pub fn reset(options: serde_json::Value, components: Vec<ComponentEntry>, attachments: PathBuf) {
        let mut state = state();
        let mut earlier = std::mem::take(&mut *state);
        let names =
            if earlier.names.is_empty() { well_known_words() } else { std::mem::take(&mut earlier.names) };
        let operations = std::mem::take(&mut earlier.operations);
        *state = Self { names, operations, options, components, attachments, ..Self::default() };
        // Dropping the earlier callbacks runs the plugin's code.
        drop(state);
    }

    pub fn domain(&self, operation: &OperationState) -> String {
        self.operations[operation.host_data as usize].0.clone()
    }

    /// Adds an event, and gives its index.
    pub fn add(
        &mut self,
        operation: &OperationState,
        shape: Shape,
        name: Option<String>,
        begin: u64,
    ) -> usize {
        let (domain, own_name, kind) = self.operations[operation.host_data as usize].clone();
        let event = TestEvent::span(&name.unwrap_or(own_name), kind, begin, begin);
        self.events.push(TestEvent { domain, shape, ..event });
        self.events.len() - 1
    }

    pub fn add_fields(&mut self, event: usize, fields: &[Field]) {
        for field in fields {
            let value = match field.value {
                Value::Unsigned(number) | Value::Address(number) => number.into(),
                Value::Signed(number) => number.into(),
                Value::Float(number) => number.into(),
                Value::Bool(flag) => flag.into(),
                Value::Text(text) => text.as_str().into(),
                Value::Bytes(bytes) => String::from_utf8_lossy(&bytes).into(),
            };
            let key = self.names.get(field.key.0 as usize).cloned().unwrap_or_default();
            self.events[event].fields.insert(key, value);
        }
    }

    /// Marks a span as open, and gives its level.
    pub fn open(&mut self, nesting: Nesting, event: usize) -> usize {
        self.events[event].is_unfinished = true;
        let stack = self.open.entry(nesting).or_default();
        stack.push(event);
        stack.len() - 1
    }

    /// Ends the innermost span, and gives its level.
    pub fn close(&mut self, nesting: Nesting, end: u64, fields: &[Field]) -> Option<usize> {
        let stack = self.open.get_mut(&nesting)?;
        let (event, level) = (stack.pop()?, stack.len());
        (self.events[event].end, self.events[event].is_unfinished) = (end, false);
        self.add_fields(event, fields);
        Some(level)
    }
}

pub fn run_hooks(component: &ComponentEntry, list: HookList) {
    let take_next = || {
        let hooks = &mut state().hooks;
        let position =
            hooks.iter().position(|hook| hook.component == *component.name && hook.list == list)?;
        Some(hooks.remove(position))
    };
    while let Some(hook) = take_next() {
        // SAFETY: the event outlives the call, and the host owns the callback.
        unsafe { hook.callback.call(&HookEvent { backend: (component.backend)() }) };
    }
}
