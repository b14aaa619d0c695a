//! The view of a capture, which the report and all exporters read.
//!
//! Spans are paired, names demangled, device work joined to its launch and its ranges, and the user's
//! selection applied. All text is valid UTF-8, with a bad byte as `\xNN`; it comes from the program, so it
//! still needs the escaping of the format that it goes into. Times are nanoseconds on one timeline.

use crate::abi::{Callback, ViewHandle};
use crate::{Field, Frame, Key, Kind, Result, Shape, Stack, Statistics, TrackRole, Value};
use abi_stable::StableAbi;
use abi_stable::std_types::{ROption, RSlice, RStr, RString};
use anyhow::anyhow;

/// An index that refers to nothing.
pub const NONE: u32 = u32::MAX;

/// A process that the capture has events of.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct ProcessInfo<'a> {
    /// Its pid, which other processes may have had too.
    pub pid: u32,
    /// Its rank in a parallel job.
    pub rank: ROption<u32>,
    /// Its own track.
    pub track: u32,
    /// Its machine's name.
    pub host: RStr<'a>,
    /// Its program's name.
    pub name: RStr<'a>,
    /// Its command line, with secrets masked.
    pub command: RSlice<'a, RStr<'a>>,
    /// What `-o` gave for its run, with placeholders filled in; or nothing.
    pub output_name: RStr<'a>,
    /// Further properties.
    pub fields: RSlice<'a, Field<'a>>,
}

/// A row of the timeline.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct TrackInfo<'a> {
    /// What it stands for.
    pub role: TrackRole,
    /// Whether its times are cycles of a clock of its own.
    pub counts_cycles: bool,
    /// The track above it, which has a lower index; or [`NONE`].
    pub parent: u32,
    /// Its process; [`NONE`] for a device, which processes share.
    pub process: u32,
    /// The track of the device that it is or lies under, or [`NONE`].
    pub device: u32,
    /// Its number, as the role defines it.
    pub id: u64,
    /// What to call it.
    pub name: RStr<'a>,
    /// Its properties.
    pub fields: RSlice<'a, Field<'a>>,
}

/// An [`Operation`](crate::Operation), as a collector defined it.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct OperationInfo<'a> {
    /// What it means.
    pub kind: Kind,
    /// Its domain.
    pub domain: RStr<'a>,
    /// Its name.
    pub name: RStr<'a>,
    /// Its properties.
    pub fields: RSlice<'a, Field<'a>>,
}

/// What events refer to by index. It is complete before the first event.
#[repr(C)]
#[derive(Clone, Debug, Default, StableAbi)]
pub struct Catalog<'a> {
    /// When the selected part of the run begins.
    pub begin: u64,
    /// When it ends.
    pub end: u64,
    /// The processes, in order of rank and then of start.
    pub processes: RSlice<'a, ProcessInfo<'a>>,
    /// The tracks.
    pub tracks: RSlice<'a, TrackInfo<'a>>,
    /// The operations.
    pub operations: RSlice<'a, OperationInfo<'a>>,
    /// The frames, indexed by [`Stack`]. Entry 0 stands for the root; a caller comes before its callees.
    pub frames: RSlice<'a, Frame<'a>>,
    /// The spelling of each [`Kind`] and [`Key`], indexed by its number.
    pub words: RSlice<'a, RStr<'a>>,
    /// Further properties.
    pub fields: RSlice<'a, Field<'a>>,
}

impl<'a> Catalog<'a> {
    /// The key that is spelled `text`, if the capture has it.
    pub fn key(&self, text: &str) -> Option<Key> {
        self.words.iter().position(|word| word.as_str() == text).map(|index| Key(index as u32))
    }

    /// The spelling of `key`.
    pub fn key_name(&self, key: Key) -> &'a str {
        self.words.as_slice().get(key.0 as usize).map_or("", RStr::as_str)
    }

    /// The spelling of `kind`.
    pub fn kind_name(&self, kind: Kind) -> &'a str {
        self.key_name(Key(kind.0))
    }

    /// The frames of `stack`, innermost first.
    pub fn frames_of(&self, stack: Stack) -> impl Iterator<Item = &'a Frame<'a>> + use<'a> {
        let frames = self.frames.as_slice();
        let frame = move |stack: Stack| frames.get(stack.0 as usize).filter(|_| stack != Stack::ROOT);
        std::iter::successors(frame(stack), move |callee| frame(callee.caller))
    }
}

/// The call that some device work came from.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct LaunchInfo<'a> {
    /// When the call began.
    pub begin: u64,
    /// When it returned.
    pub end: u64,
    /// The calling thread's track.
    pub track: u32,
    /// The call's operation.
    pub operation: u32,
    /// Which of the call's pieces of work this is, from 0.
    pub part: u32,
    /// Whether the call is itself an event of the view; it may have been filtered out.
    pub is_shown: bool,
    /// The call's fields.
    pub fields: RSlice<'a, Field<'a>>,
}

/// Something that happened. It is borrowed for the [`Batch`].
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Event<'a> {
    /// When it began.
    pub begin: u64,
    /// When it ended; `begin` unless it is a span.
    pub end: u64,
    /// A number from 1 that is unique in the view, except that device work has that of its launch.
    pub id: u64,
    /// The value of a counter or measure; the nanoseconds that a sample stands for.
    pub value: f64,
    /// Its whole name.
    pub name: RStr<'a>,
    /// Its details.
    pub fields: RSlice<'a, Field<'a>>,
    /// For work with an origin, the call that it came from.
    pub launch: Option<&'a LaunchInfo<'a>>,
    /// A small number that only events of this name have, for caches; [`NONE`] where there are too many.
    pub name_id: u32,
    /// Its name with counters left out (`step *`), as an index into [`Batch::groups`].
    pub group: u32,
    /// The ranges around it or around its launch, as an index into [`Batch::paths`]; or [`NONE`].
    /// A range's path ends with the range itself.
    pub path: u32,
    /// Its track.
    pub track: u32,
    /// Its operation.
    pub operation: u32,
    /// For a launch and for its work, how many pieces of work the launch has in the view; otherwise 0.
    pub parts: u32,
    /// A sample's call stack.
    pub stack: Stack,
    /// What its operation means.
    pub kind: Kind,
    /// How it lies in time: a span, instant, counter, sample or measure.
    pub shape: Shape,
    /// Whether the span was still open when the capture ended. `end` is then the last sign of life.
    pub is_unfinished: bool,
    /// Whether the span stands outside its thread's nesting, as one that another thread may stop.
    /// All other spans of a thread nest, the outer coming first. The edges that the host dated never tie,
    /// unless the spans are unfinished or cut by a selection.
    pub is_detached: bool,
}

impl<'a> Event<'a> {
    /// Its length.
    #[inline]
    pub fn duration(&self) -> u64 {
        self.end - self.begin
    }

    /// The value of its field `key`, or else of its launch's.
    pub fn field(&self, key: Key) -> Option<Value<'a>> {
        Field::find(&self.fields, key).or_else(|| Field::find(&self.launch?.fields, key))
    }
}

/// A range within the ranges around it.
#[repr(C)]
#[derive(Clone, Copy, Debug, StableAbi)]
pub struct PathNode {
    /// The range around it, which has a lower index; or [`NONE`].
    pub parent: u32,
    /// Its name, as an index into [`Batch::groups`].
    pub group: u32,
}

/// The next events of a scan. The two tables only grow during a scan.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Batch<'a> {
    /// The events. Machine follows machine; a machine's events come in order of `begin`.
    pub events: RSlice<'a, Event<'a>>,
    /// The names of groups. While a group has had only one name, this is that name.
    pub groups: RSlice<'a, RString>,
    /// The tree of ranges.
    pub paths: RSlice<'a, PathNode>,
}

/// The statistics of the spans (their nanoseconds) or measures of one operation and name.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct StatisticsRow {
    /// The process.
    pub process: u32,
    /// The operation.
    pub operation: u32,
    /// The whole name.
    pub name: RString,
    /// The figures.
    pub statistics: Statistics,
}

/// Where a view's content comes from: the launcher implements it, and so can a test.
pub trait Source: Sync {
    /// The tables that events refer to.
    fn catalog(&self) -> &Catalog<'_>;

    /// Hands all events to `visit`, until it returns false. Scans are independent and may run at once.
    fn scan(&self, visit: &mut dyn FnMut(&Batch) -> bool) -> Result<()>;

    /// Statistics for each process, operation and name.
    fn statistics(&self) -> Result<Vec<StatisticsRow>>;
}

/// An exporter's handle on the view.
#[derive(Clone, Copy)]
pub struct View<'a>(pub(crate) &'a ViewHandle<'a>);

impl<'a> View<'a> {
    /// The tables that events refer to.
    pub fn catalog(&self) -> &'a Catalog<'a> {
        self.0.catalog()
    }

    /// Streams all events through `visit`, in bounded memory, until it fails.
    pub fn scan(&self, mut visit: impl FnMut(&Batch) -> Result<()>) -> Result<()> {
        let mut outcome = Ok(());
        let mut visit = |batch: &Batch<'static>| {
            outcome = visit(batch);
            outcome.is_ok()
        };
        Callback::lend(&mut visit, |callback| self.0.scan(callback)).map_err(|why| anyhow!("{why}"))?;
        outcome
    }

    /// Statistics for each process, operation and name; [`Statistics::merge`] combines them further.
    pub fn statistics(&self) -> Result<Vec<StatisticsRow>> {
        self.0.statistics().map_err(|why| anyhow!("{why}"))
    }
}
