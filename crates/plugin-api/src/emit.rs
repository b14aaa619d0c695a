//! Emitting events.

use crate::abi::{EventsTable, OperationState, Record};
use crate::glue::link::link;
use crate::{Field, Kind, Name, Shape, Stack, Track};
use abi_stable::std_types::RSlice;
use std::marker::PhantomData;
use std::num::NonZeroU64;
use std::sync::atomic::Ordering::Relaxed;

/// One thing that a domain traces, such as a function, and the handle to emit its events with.
///
/// The emitting methods work on any thread, in signal handlers and in destructors, until the process
/// ends. They take no lock, do not allocate, leave `errno` alone and copy what they are given. Text is
/// cut at 60 KiB. The host applies filters and time windows, and calls subscribers.
#[derive(Clone, Copy)]
pub struct Operation {
    state: &'static OperationState,
    events: &'static EventsTable,
}

/// The identity of a launch, which ties device work to the call, thread and ranges that it came from.
///
/// Its top eight bits are zero, so a plugin may keep flags there while a runtime carries it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin(pub NonZeroU64);

impl Operation {
    /// The operation `name` of `domain`, one of the manifest's domains. It allocates, so keep it.
    pub fn new(domain: &str, name: &str, kind: Kind) -> Self {
        Self::with_fields(domain, name, kind, &[])
    }

    /// The same, with properties such as [`Key::UNIT`](crate::Key::UNIT).
    pub fn with_fields(domain: &str, name: &str, kind: Kind, fields: &[Field]) -> Self {
        let link = link();
        let state =
            (link.definitions.operation)(link.plugin, domain.into(), name.into(), kind, fields.into());
        Self { state, events: link.events }
    }

    /// Whether the buffer filter or a subscriber selects it: one atomic load.
    #[inline]
    pub fn is_selected(&self) -> bool {
        self.state.selected.load(Relaxed) != 0
    }

    /// Whether an event would go anywhere right now: it is selected, and this thread is recording or
    /// there is a subscriber. Ask before work that only prepares an event.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.is_selected() && (self.events.is_wanted)(self.state)
    }

    /// Opens a span called `text` on this thread and returns its level in the domain, from 0.
    /// Levels count whether or not anything is recorded.
    #[inline]
    pub fn push(&self, text: &[u8]) -> u32 {
        (self.events.push)(self.state, text.into())
    }

    /// Closes this thread's innermost span of the domain and returns its level, if one is open.
    #[inline]
    pub fn pop(&self) -> Option<u32> {
        (self.events.pop)(self.state).try_into().ok()
    }

    /// Opens a span named after the operation. Each call needs one [`leave`](Self::leave).
    #[inline]
    pub fn enter(&self, fields: &[Field]) {
        (self.events.enter)(self.state, fields.into());
    }

    /// Like [`enter`](Self::enter), for a call that starts device work. While the thread is recording it
    /// gives an origin, even if the operation is filtered out: the work then keeps its thread, ranges and
    /// these fields. A launch is reported as missing if fewer events name its origin than its field
    /// [`WORK_EXPECTED`](crate::Key::WORK_EXPECTED) says, by default one.
    #[inline]
    pub fn launch(&self, fields: &[Field]) -> Option<Origin> {
        NonZeroU64::new((self.events.launch)(self.state, fields.into())).map(Origin)
    }

    /// Closes the span of `enter` or `launch`, and adds the fields that are only known now.
    #[inline]
    pub fn leave(&self, fields: &[Field]) {
        (self.events.leave)(self.state, fields.into());
    }

    /// Opens a span that ends when the result is dropped.
    #[inline]
    pub fn scope(&self, fields: &[Field]) -> Scope {
        self.enter(fields);
        Scope { operation: *self, same_thread: PhantomData }
    }

    /// Begins to describe any other event. One of the builder's last methods emits it.
    #[inline]
    pub fn event<'a>(&self) -> EventBuilder<'a> {
        let record = Record {
            shape: Shape::INSTANT,
            hidden: false,
            track: Track::CURRENT,
            name: Name::NONE,
            stack: Stack::ROOT,
            begin: Record::NOW,
            end: 0,
            id: 0,
            value: 0.0,
            text: RSlice::EMPTY,
            fields: RSlice::EMPTY,
        };
        EventBuilder { operation: *self, record }
    }
}

/// An open span, from [`Operation::scope`].
#[must_use = "the span ends when this is dropped"]
pub struct Scope {
    operation: Operation,
    same_thread: PhantomData<*const ()>,
}

impl Scope {
    /// Ends the span now, with more fields.
    #[inline]
    pub fn end(self, fields: &[Field]) {
        std::mem::ManuallyDrop::new(self).operation.leave(fields);
    }
}

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        self.operation.leave(&[]);
    }
}

/// An event under description. By default it happens now, on this thread, and is named after its operation.
#[must_use = "nothing is emitted until a method such as `instant` or `span` is called"]
pub struct EventBuilder<'a> {
    operation: Operation,
    record: Record<'a>,
}

impl<'a> EventBuilder<'a> {
    /// Names it with stored text. A mangled name is demangled for the reader.
    #[inline]
    pub fn name(mut self, name: Name) -> Self {
        self.record.name = name;
        self
    }

    /// Names it with text that is copied into the event.
    #[inline]
    pub fn text(mut self, text: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.record.name = Record::NAMED_BY_TEXT;
        self.record.text = text.as_ref().into();
        self
    }

    /// Puts it on a track.
    #[inline]
    pub fn on(mut self, track: Track) -> Self {
        self.record.track = track;
        self
    }

    /// Dates it, in the track's clock: see [`now`](crate::now).
    #[inline]
    pub fn at(mut self, time: u64) -> Self {
        self.record.begin = time;
        self
    }

    /// Adds details.
    #[inline]
    pub fn fields(mut self, fields: &'a [Field<'a>]) -> Self {
        self.record.fields = fields.into();
        self
    }

    /// Ties it to a launch. It is then kept even if recording has stopped since.
    #[inline]
    pub fn origin(mut self, origin: Origin) -> Self {
        self.record.id = origin.0.get();
        self
    }

    /// Keeps it out of all output. It only tells that work of its origin has arrived.
    #[inline]
    pub fn hidden(mut self) -> Self {
        self.record.hidden = true;
        self
    }

    /// Emits a point in time.
    #[inline]
    pub fn instant(self) {
        self.emit(Shape::INSTANT);
    }

    /// Emits a span that is over. Spans on a queue may overlap; those on a lane nest or follow each other.
    #[inline]
    pub fn span(mut self, begin: u64, end: u64) {
        (self.record.begin, self.record.end) = (begin, end);
        self.emit(Shape::SPAN);
    }

    /// Says that work with this name, track and [`origin`](Self::origin) has been handed to a device. If no
    /// span of that origin and name follows, as after a hang or a kill, the report names it as unfinished.
    #[inline]
    pub fn submitted(self) {
        self.hidden().emit(Shape::SUBMISSION);
    }

    /// Starts a span that any thread may [`stop`](Self::stop). `id` is unique in the process and domain.
    #[inline]
    pub fn start(mut self, id: u64) {
        self.record.id = id;
        self.emit(Shape::START);
    }

    /// Stops the span `id`. An unknown id is ignored.
    #[inline]
    pub fn stop(mut self, id: u64) {
        self.record.id = id;
        self.emit(Shape::STOP);
    }

    /// Emits a counter's new value. A track has one series for each name.
    #[inline]
    pub fn counter(mut self, value: f64) {
        self.record.value = value;
        self.emit(Shape::COUNTER);
    }

    /// Emits a call stack that stands for `nanoseconds` of a thread's time.
    #[inline]
    pub fn sample(mut self, stack: Stack, nanoseconds: u64) {
        (self.record.stack, self.record.value) = (stack, nanoseconds as f64);
        self.emit(Shape::SAMPLE);
    }

    #[inline]
    pub(crate) fn measure(mut self, value: f64) {
        self.record.value = value;
        self.emit(Shape::MEASURE);
    }

    #[inline]
    fn emit(mut self, shape: Shape) {
        self.record.shape = shape;
        (self.operation.events.emit)(self.operation.state, &self.record);
    }
}
