//! The words that events are described in.

use crate::glue::link::link;
use abi_stable::StableAbi;
use abi_stable::std_types::{RSlice, RStr};

/// Text that is stored once and then referred to by number, such as a kernel's name.
///
/// Names are kept until the process ends. Text that may differ in every event belongs in the event.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, StableAbi)]
pub struct Name(pub u32);

impl Name {
    /// No name: the event is named by its text, or else by its operation.
    pub const NONE: Self = Self(0);
    /// Numbers below this one belong to the constants of [`Kind`] and [`Key`].
    pub const FIRST_FREE: u32 = 256;

    /// The name for `text`, which need not be UTF-8. It allocates on first use of a text.
    pub fn new(text: impl AsRef<[u8]>) -> Self {
        (link().definitions.name)(text.as_ref().into())
    }

    /// The number and text of every constant of [`Kind`] and [`Key`].
    pub fn well_known() -> impl Iterator<Item = (Self, &'static str)> {
        Kind::WELL_KNOWN.iter().chain(Key::WELL_KNOWN).map(|&(id, text)| (Self(id), text))
    }
}

macro_rules! vocabulary {
    ($(#[$doc:meta])* $word:ident { $($(#[$item_doc:meta])* $item:ident = $id:literal $text:literal,)* }) => {
        $(#[$doc])*
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, StableAbi)]
        pub struct $word(pub u32);

        impl $word {
            $($(#[$item_doc])* pub const $item: Self = Self($id);)*
            const WELL_KNOWN: &[(u32, &str)] = &[$(($id, $text)),*];

            /// A word of the plugin's own, or the constant that is spelled `text`. For collectors;
            /// an exporter asks [`Catalog`](crate::view::Catalog).
            pub fn new(text: &str) -> Self {
                Self(Name::new(text).0)
            }
        }
    };
}

vocabulary! {
    /// What an operation means. Reports and exporters go by this, never by a function's name.
    Kind {
        /// A region that the program names itself. Ranges form the tree that work is attributed to.
        RANGE = 1 "range",
        /// A point in time that the program names itself.
        MARK = 2 "mark",
        /// A call into a library, of none of the kinds below.
        CALL = 3 "call",
        /// A call that starts kernels.
        LAUNCH = 4 "launch",
        /// A call that waits for a device.
        SYNC = 5 "sync",
        /// A call that allocates or frees memory.
        ALLOCATION = 6 "allocation",
        /// A call that starts a copy or a fill.
        TRANSFER = 7 "transfer",
        /// Computation on a device.
        KERNEL = 8 "kernel",
        /// A copy, as the device ran it.
        COPY = 9 "copy",
        /// A fill of memory, as the device ran it.
        FILL = 10 "fill",
        /// A device's wait for other work. It does not make the device busy.
        BARRIER = 11 "barrier",
        /// A kernel that exchanges data with other ranks. It is not counted as computation.
        COMMUNICATION = 12 "communication",
        /// A quantity over time.
        COUNTER = 13 "counter",
        /// A sampled call stack.
        SAMPLE = 14 "sample",
        /// The values of a [`Tracker`](crate::Tracker).
        TRACKER = 15 "tracker",
        /// Detail for a timeline, which summaries leave out: a wave and its states, for instance.
        DETAIL = 16 "detail",
        /// One run of a graph, from the start of its first node to the end of its last. The nodes are the work.
        REPLAY = 17 "graph replay",
        /// Device work whose times are not known: a hidden instant on its device's track, which may have a
        /// [`COUNT`](Key::COUNT). The report counts them under the operation's name, with its
        /// [`ADVICE`](Key::ADVICE), and withholds that device's idle time. One with an origin takes the place
        /// of a piece of that launch's work.
        UNTIMED = 18 "untimed",
    }
}

vocabulary! {
    /// What a [`Field`] means.
    Key {
        /// Text that replaces the event's name.
        NAME = 64 "name",
        /// Of an operation: a sentence about it.
        DESCRIPTION = 65 "description",
        /// Of a counter or tracker: its unit. Reports scale `ns` and `bytes`.
        UNIT = 66 "unit",
        /// A size in bytes. On an allocation call it is negative when memory is freed.
        BYTES = 67 "bytes",
        /// The memory that a call allocates or frees.
        ADDRESS = 68 "address",
        /// Of a copy: `host_to_device`, `device_to_host`, `device_to_device` or `host_to_host`.
        DIRECTION = 69 "direction",
        /// The program's handle of a stream.
        STREAM = 70 "stream",
        /// A stream's number in order of creation; the null stream is 0.
        STREAM_INDEX = 71 "stream_index",
        /// Blocks in the grid.
        GRID_X = 72 "grid_x",
        /// Blocks in the grid.
        GRID_Y = 73 "grid_y",
        /// Blocks in the grid.
        GRID_Z = 74 "grid_z",
        /// Threads in a block.
        BLOCK_X = 75 "block_x",
        /// Threads in a block.
        BLOCK_Y = 76 "block_y",
        /// Threads in a block.
        BLOCK_Z = 77 "block_z",
        /// Shared memory that a launch asks for.
        SHARED_BYTES = 78 "shared_bytes",
        /// Shared memory that a kernel declares.
        LDS_BYTES = 79 "lds_bytes",
        /// Scratch memory for each thread.
        SCRATCH_BYTES = 80 "scratch_bytes",
        /// Vector registers.
        VGPRS = 81 "vgprs",
        /// Accumulation registers.
        AGPRS = 82 "agprs",
        /// Scalar registers.
        SGPRS = 83 "sgprs",
        /// Of a launch: how many device records it should give, if not one.
        WORK_EXPECTED = 84 "work_expected",
        /// The number that the program knows a device by.
        DEVICE_ORDINAL = 85 "device_ordinal",
        /// A device's node in the driver's topology.
        NODE = 86 "node",
        /// Of a copy: the topology node that it reads.
        SOURCE_NODE = 87 "source_node",
        /// Of a copy: the topology node that it writes.
        DESTINATION_NODE = 88 "destination_node",
        /// The runtime's handle of a device.
        AGENT = 89 "agent",
        /// Of a sync or transfer call: whether the thread waits for the device in it.
        BLOCKING = 90 "blocking",
        /// Of a launch: what the user can do if its device records do not arrive.
        ADVICE = 91 "advice",
        /// Of device work: the hardware queue that it went through, from 1 in each process.
        QUEUE = 92 "queue",
        /// Of a graph's launch, and so of its work: the graph's number, from 1 in each process.
        GRAPH = 93 "graph",
        /// Of a graph's work: the node's number, from 0. It is the same in every replay.
        GRAPH_NODE = 94 "graph_node",
        /// Of a call: true if it was captured into a graph, and so started nothing.
        CAPTURED = 95 "captured",
        /// Of a graph's work: the origin of the call that it was captured from, whose ranges it then belongs to
        /// as well. If it is given twice, the call is one of those between the two, and only the ranges around
        /// both count. The view gives the call's [`id`](crate::view::Event::id), if there is one call.
        CAPTURED_FROM = 96 "captured_from",
        /// Of a launch, and so of its barrier: the origin of the work that it waits for. The view gives that
        /// work's [`id`](crate::view::Event::id).
        WAITS_FOR = 97 "waits_for",
        /// Of the last piece of a launch's work, in the view: how many launches wait for it.
        WAITERS = 98 "waiters",
        /// Of a call: true if it failed.
        FAILED = 99 "failed",
        /// Of a device or node in the view: its machine's name.
        HOST = 100 "host",
        /// Of an allocation that failed: the size that it asked for.
        REQUESTED_BYTES = 101 "requested_bytes",
        /// How many things an event stands for, if not one.
        COUNT = 102 "count",
        /// Threads in the grid, where its last block is not full.
        THREADS_X = 103 "threads_x",
        /// Threads in the grid, where its last block is not full.
        THREADS_Y = 104 "threads_y",
        /// Threads in the grid, where its last block is not full.
        THREADS_Z = 105 "threads_z",
        /// Of a device: nanoseconds, with a sign, that the view adds to the times of all spans that this process
        /// puts on the device's queues. Of work in the view: how far it was moved so as to follow its launch.
        CLOCK_OFFSET = 106 "clock_offset_ns",
        /// Of a device: by how many nanoseconds its times may be wrong even so, since its clock drifted.
        CLOCK_DRIFT = 107 "clock_drift_ns",
        /// Of a device: what its code is compiled for, such as `gfx942`.
        TARGET = 108 "target",
        /// Of a device: the name, version and file of the runtime that the program used it through.
        RUNTIME = 109 "runtime",
        /// Of an operation: the label of a [`Tracker`](crate::Tracker), made earlier, to which the view gives the
        /// length of each of its spans. That costs the program nothing.
        TRACKED_BY = 110 "tracked_by",
    }
}

/// How an event lies in time.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, StableAbi)]
pub struct Shape(pub u8);

impl Shape {
    /// From one time to another.
    pub const SPAN: Self = Self(0);
    /// At one time.
    pub const INSTANT: Self = Self(1);
    /// A value that holds from one time on.
    pub const COUNTER: Self = Self(2);
    /// A call stack at one time, and the nanoseconds that it stands for.
    pub const SAMPLE: Self = Self(3);
    /// One value for a tracker's statistics. Timelines leave it out.
    pub const MEASURE: Self = Self(4);
    /// The start of a span that any thread may stop. The view joins the two into one span.
    pub const START: Self = Self(5);
    /// The end of such a span.
    pub const STOP: Self = Self(6);
    /// Work that has been handed to a device, and whose span is still to come. It is no event of the view.
    pub const SUBMISSION: Self = Self(7);
}

/// The content of a [`Field`].
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub enum Value<'a> {
    /// A count or size.
    Unsigned(u64),
    /// A number with a sign.
    Signed(i64),
    /// A measurement.
    Float(f64),
    /// A pointer or handle, shown in hexadecimal.
    Address(u64),
    /// Yes or no.
    Bool(bool),
    /// Text.
    Text(RStr<'a>),
    /// Text that may not be UTF-8. The view gives it as `Text`, a bad byte as `\xNN`.
    Bytes(RSlice<'a, u8>),
}

impl<'a> Value<'a> {
    /// The value, if it is a whole number that is not negative.
    pub fn as_u64(&self) -> Option<u64> {
        match *self {
            Self::Unsigned(number) | Self::Address(number) => Some(number),
            Self::Signed(number) => number.try_into().ok(),
            _ => None,
        }
    }

    /// The value, if it is text.
    pub fn as_str(&self) -> Option<&'a str> {
        match self {
            Self::Text(text) => Some(text.as_str()),
            _ => None,
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl<'a> From<$source> for Value<'a> {
            #[inline]
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
value_from!(u64 => Unsigned, u32 => Unsigned, i64 => Signed, i32 => Signed, f64 => Float, bool => Bool);
value_from!(&'a str => Text, &'a [u8] => Bytes);

impl From<usize> for Value<'_> {
    #[inline]
    fn from(value: usize) -> Self {
        Self::Unsigned(value as u64)
    }
}

/// A typed detail of an event, a track or an operation.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub struct Field<'a> {
    /// What it means.
    pub key: Key,
    /// What it holds.
    pub value: Value<'a>,
}

impl<'a> Field<'a> {
    /// A field that holds a number, a truth value or text.
    #[inline]
    pub fn new(key: Key, value: impl Into<Value<'a>>) -> Self {
        Self { key, value: value.into() }
    }

    /// The value of the last of `fields` that has `key`.
    pub fn find(fields: &[Self], key: Key) -> Option<Value<'a>> {
        fields.iter().rev().find(|field| field.key == key).map(|field| field.value)
    }
}
