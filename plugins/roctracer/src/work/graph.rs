//! Graphs and their replays: which captured call each piece of a replay's work comes from.
//!
//! HIP submits the nodes of a graph with branches in an order of its own, but keeps the order within each stream
//! of the capture. So the calls are sorted into classes that a packet can be told to belong to, and the nth
//! packet of a class in a replay is the class's nth call. That is certain if one stream captured the whole class.

use super::Times;
use super::geometry::Geometry;
use super::group::widen;
use super::operations::OPERATIONS;
use super::stream::{Stream, replay_track};
use crate::runtime::devices::Device;
use crate::sync::lock;
use foldhash::HashMap;
use rocprof_rs_plugin_api::{Field, Key, Name, Origin, guard, now};
use std::sync::{Arc, Mutex};

/// What both a captured call and its packet tell.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Likeness {
    /// With the geometry only where the name alone leaves a doubt.
    Kernel(Name, Option<Geometry>),
    Transfer {
        destination: u64,
    },
}

#[derive(Clone, Copy)]
pub struct CapturedCall {
    pub likeness: Likeness,
    /// `None` if recording was off.
    pub origin: Option<Origin>,
    /// Tells the streams of the capture apart.
    pub stream: usize,
}

struct Class {
    /// Indices into the calls.
    calls: Vec<u32>,
    is_of_one_stream: bool,
}

/// The calls that a graph was captured from, if it was.
#[derive(Default)]
pub struct Captured {
    calls: Vec<CapturedCall>,
    classes: Vec<Class>,
    class_of: HashMap<Likeness, u32>,
    /// The class of each call, and what it goes by. Most graphs are submitted in this order, which spares the map.
    in_order: Vec<(Likeness, u32)>,
}

impl Likeness {
    fn by_name_alone(self) -> Self {
        if let Self::Kernel(name, _) = self { Self::Kernel(name, None) } else { self }
    }
}

impl Captured {
    pub fn new(calls: Vec<CapturedCall>) -> Self {
        let mut only_stream = HashMap::default();
        for call in &calls {
            let only = only_stream.entry(call.likeness.by_name_alone()).or_insert(Some(call.stream));
            only.take_if(|stream| *stream != call.stream);
        }
        let (mut classes, mut class_of, mut in_order) = (Vec::<Class>::new(), HashMap::default(), Vec::new());
        for (call, index) in calls.iter().zip(0..) {
            let by_name = call.likeness.by_name_alone();
            let likeness = if only_stream[&by_name].is_some() { by_name } else { call.likeness };
            let class = *class_of.entry(likeness).or_insert_with(|| {
                classes.push(Class { calls: Vec::new(), is_of_one_stream: true });
                classes.len() as u32 - 1
            });
            in_order.push((likeness, class));
            let class = &mut classes[class as usize];
            class.calls.push(index);
            class.is_of_one_stream &= calls[class.calls[0] as usize].stream == call.stream;
        }
        Self { calls, classes, class_of, in_order }
    }
}

/// A graph that can be launched.
#[derive(Clone)]
pub struct Graph {
    pub number: u32,
    pub captured: Arc<Captured>,
}

/// One launch of a graph. It emits its span when it is dropped, which is once all its work has finished.
pub struct Replay {
    pub origin: Origin,
    pub stream: Option<&'static Stream>,
    /// When its call began.
    pub launched: u64,
    graph: Graph,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// By class, how many of its calls have been matched.
    matched: Vec<u32>,
    unmatched: u32,
    submitted: u32,
    finished: u32,
    /// The times on each GPU.
    spans: Vec<(&'static Device, Times)>,
}

/// A piece of work's place in a replay.
pub struct Node {
    replay: Arc<Replay>,
    /// The index of its call. Work without one follows the calls, in order of submission.
    number: u32,
    class: Option<u32>,
}

impl Replay {
    pub fn new(origin: Origin, stream: Option<&'static Stream>, graph: Graph) -> Arc<Self> {
        let progress = Progress { matched: vec![0; graph.captured.classes.len()], ..Progress::default() };
        Arc::new(Self { origin, stream, launched: now(), graph, progress: Mutex::new(progress) })
    }

    /// The node that is submitted next. `more_exactly` is asked if `likeness` is that of no class.
    #[inline(always)]
    pub fn next_node(self: &Arc<Self>, likeness: Likeness, more_exactly: impl FnOnce() -> Likeness) -> Node {
        let Captured { calls, classes, class_of, in_order } = &*self.graph.captured;
        let mut progress = lock(&self.progress);
        let class = match in_order.get(progress.submitted as usize) {
            Some(&(expected, class)) if expected == likeness => Some(class),
            _ => class_of.get(&likeness).or_else(|| class_of.get(&more_exactly())).copied(),
        };
        progress.submitted += 1;
        let call = class.and_then(|class| {
            let matched = &mut progress.matched[class as usize];
            classes[class as usize].calls.get(*matched as usize).copied().inspect(|_| *matched += 1)
        });
        let number = call.unwrap_or_else(|| {
            progress.unmatched += 1;
            calls.len() as u32 + progress.unmatched - 1
        });
        Node { replay: self.clone(), number, class: class.filter(|_| call.is_some()) }
    }

    pub fn has_work(&self) -> bool {
        lock(&self.progress).submitted > 0
    }
}

impl Node {
    #[inline]
    pub(super) fn add_fields(&self, mut add: impl FnMut(Field<'static>)) {
        add(Field::new(Key::GRAPH_NODE, self.number));
        let Captured { calls, classes, .. } = &*self.replay.graph.captured;
        let Some(class) = self.class.map(|class| &classes[class as usize]) else { return };
        let origin = |call: u32| calls[call as usize].origin;
        let mut add = |origin: Origin| add(Field::new(Key::CAPTURED_FROM, origin.0.get()));
        if class.is_of_one_stream {
            origin(self.number).map(add);
        } else if let Some(ends) = origin(class.calls[0]).zip(origin(class.calls[class.calls.len() - 1])) {
            add(ends.0);
            add(ends.1);
        }
    }

    #[inline]
    pub(super) fn finish(&self, span: Option<(&'static Device, Times)>) {
        let mut progress = lock(&self.replay.progress);
        progress.finished += 1;
        let Some((gpu, times)) = span else { return };
        match progress.spans.iter_mut().find(|(other, _)| other.node == gpu.node) {
            Some((_, so_far)) => *so_far = widen(Some(*so_far), times),
            None => progress.spans.push((gpu, times)),
        }
    }

    /// Gives its number back, for the work with which the runtime tries again.
    pub(super) fn withdraw(&self) {
        let mut progress = lock(&self.replay.progress);
        progress.submitted -= 1;
        match self.class {
            Some(class) => progress.matched[class as usize] -= 1,
            None => progress.unmatched -= 1,
        }
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        let progress = lock(&self.progress);
        for &(gpu, [begin, end]) in progress.spans.iter().filter(|_| progress.finished == progress.submitted)
        {
            guard(|| {
                let name = format!("Graph {}", self.graph.number);
                OPERATIONS
                    .replay
                    .event()
                    .origin(self.origin)
                    .on(replay_track(gpu))
                    .text(&name)
                    .span(begin, end);
            });
        }
    }
}
