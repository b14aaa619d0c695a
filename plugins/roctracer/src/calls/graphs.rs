//! Follows a graph from its capture to its launches.

use super::library::Handle;
use crate::sync::lock;
use crate::work::graph::{Captured, CapturedCall, Graph, Likeness};
use crate::work::stream::Stream;
use foldhash::HashMap;
use rocprof_rs_plugin_api::Origin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// A stream's address.
type StreamId = usize;

fn id_of(stream: &Stream) -> StreamId {
    std::ptr::from_ref(stream).addr()
}

#[derive(Clone)]
pub struct Executable {
    pub graph: Graph,
    /// Whether a launch that submits no work must have been missed.
    pub has_kernels: bool,
}

#[derive(Default)]
struct State {
    /// By the stream on which each began.
    captures: HashMap<StreamId, Vec<CapturedCall>>,
    /// The capture that a stream is in, or that an event was recorded in.
    streams: HashMap<StreamId, StreamId>,
    events: HashMap<Handle, StreamId>,
    graphs: HashMap<Handle, Arc<Captured>>,
    executables: HashMap<Handle, Executable>,
    last_number: u32,
}

#[derive(Default)]
pub struct Graphs {
    state: Mutex<State>,
    is_capturing: AtomicBool,
}

impl State {
    fn add_executable(&mut self, handle: Handle, captured: Arc<Captured>, has_kernels: bool) -> &Executable {
        self.last_number += 1;
        let graph = Graph { number: self.last_number, captured };
        self.executables.entry(handle).insert_entry(Executable { graph, has_kernels }).into_mut()
    }
}

impl Graphs {
    /// Whether any stream is.
    #[inline]
    pub fn is_capturing(&self) -> bool {
        self.is_capturing.load(Relaxed)
    }

    #[inline]
    pub fn is_captured(&self, stream: &Stream) -> bool {
        self.is_capturing() && lock(&self.state).streams.contains_key(&id_of(stream))
    }

    pub fn begin_capture(&self, stream: &Stream) {
        let mut state = lock(&self.state);
        state.captures.insert(id_of(stream), Vec::new());
        state.streams.insert(id_of(stream), id_of(stream));
        self.is_capturing.store(true, Relaxed);
    }

    /// `graph` is what the capture has made, if it has succeeded.
    pub fn end_capture(&self, stream: &Stream, graph: Option<Handle>) {
        let mut state = lock(&self.state);
        let Some(calls) = state.captures.remove(&id_of(stream)) else { return };
        state.streams.retain(|_, capture| *capture != id_of(stream));
        state.events.retain(|_, capture| *capture != id_of(stream));
        state.graphs.extend(graph.map(|graph| (graph, Arc::new(Captured::new(calls)))));
        self.is_capturing.store(!state.captures.is_empty(), Relaxed);
    }

    pub fn record_event(&self, event: Handle, stream: &Stream) {
        let State { streams, events, .. } = &mut *lock(&self.state);
        match streams.get(&id_of(stream)) {
            Some(&capture) => events.insert(event, capture),
            None => events.remove(&event),
        };
    }

    /// A stream joins a capture by waiting for one of its events.
    pub fn wait_for_event(&self, event: Handle, stream: &Stream) {
        let State { streams, events, .. } = &mut *lock(&self.state);
        if let Some(&capture) = events.get(&event) {
            streams.entry(id_of(stream)).or_insert(capture);
        }
    }

    pub fn add_call(&self, stream: &Stream, likeness: Likeness, origin: Option<Origin>) {
        let State { streams, captures, .. } = &mut *lock(&self.state);
        if let Some(calls) = streams.get(&id_of(stream)).and_then(|capture| captures.get_mut(capture)) {
            calls.push(CapturedCall { likeness, origin, stream: id_of(stream) });
        }
    }

    pub fn clone_graph(&self, graph: Handle, clone: Handle) {
        let graphs = &mut lock(&self.state).graphs;
        graphs.extend(graphs.get(&graph).map(|captured| (clone, captured.clone())));
    }

    pub fn destroy_graph(&self, graph: Handle) {
        lock(&self.state).graphs.remove(&graph);
    }

    /// Returns its number.
    pub fn instantiate(&self, graph: Handle, executable: Handle, has_kernels: bool) -> u32 {
        let mut state = lock(&self.state);
        let captured = state.graphs.get(&graph).cloned().unwrap_or_default();
        state.add_executable(executable, captured, has_kernels).graph.number
    }

    /// It keeps its number, and takes the calls that `graph` was captured from.
    pub fn update(&self, executable: Handle, graph: Handle) {
        let State { graphs, executables, .. } = &mut *lock(&self.state);
        if let Some(executable) = executables.get_mut(&executable) {
            executable.graph.captured = graphs.get(&graph).cloned().unwrap_or_default();
        }
    }

    /// With a node switched off, the packets can no longer be counted off against the calls.
    pub fn alter(&self, executable: Handle) {
        if let Some(executable) = lock(&self.state).executables.get_mut(&executable) {
            (executable.graph.captured, executable.has_kernels) = Default::default();
        }
    }

    pub fn destroy_executable(&self, executable: Handle) {
        lock(&self.state).executables.remove(&executable);
    }

    pub fn executable(&self, handle: Handle) -> Executable {
        let mut state = lock(&self.state);
        let known = state.executables.get(&handle).cloned();
        known.unwrap_or_else(|| state.add_executable(handle, Arc::default(), false).clone())
    }

    /// For when calls have gone by unseen: any handle may be stale.
    pub fn forget_all(&self) {
        let mut state = lock(&self.state);
        *state = State { last_number: state.last_number, ..State::default() };
        self.is_capturing.store(false, Relaxed);
    }
}
