//! What a capture tells besides its events.

use rocprof_rs_capture::session::{SessionEnd, SessionInfo};
use rocprof_rs_plugin_api::Severity;
use serde::Serialize;
use std::ops::Range;

/// All that is not an event. Of the selection only the ranks apply to it, except in `omits`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Facts {
    /// When the run began, on the view's timeline. A selection's times count from here.
    pub run_begin: u64,
    /// When it ended, or last gave a sign of life.
    pub run_end: u64,
    /// How many events there are before selection.
    pub events: u64,
    /// One for each launcher, in order of rank.
    pub sessions: Vec<SessionFacts>,
    /// The ranks that should have recorded and left no session.
    pub missing_ranks: Vec<u32>,
    /// The plugins' notes, each once, most severe first.
    pub notes: Vec<Note>,
    /// A sentence for each file or part of one that could not be read.
    pub damage: Vec<String>,
    /// Events that were not stored, for lack of room.
    pub dropped: u64,
    /// More about those, and what flight recorders have discarded.
    pub lost: Lost,
    /// If events are missing for lack of room, the longest period in which none is, on the view's timeline.
    pub whole_period: Option<Range<u64>>,
    /// When recording was switched, in order of time.
    pub edges: Vec<Edge>,
    /// Launches that lack device records, by operation.
    pub missing_work: Vec<MissingWork>,
    /// The threads that had a span open when the capture ended; after a crash, all that had made a call.
    pub unfinished: Vec<UnfinishedThread>,
    /// Device work that was submitted and not seen to end, in order of submission within each process.
    pub unfinished_work: Vec<UnfinishedWork>,
    pub untimed_work: Vec<UntimedWork>,
    /// One for each process and device whose clock needed it.
    pub clocks: Vec<ClockCorrection>,
    pub omits: Omissions,
}

/// What there was no room for. Kernels count among the events too.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Lost {
    pub dropped_kernels: u64,
    pub discarded_events: u64,
    pub discarded_kernels: u64,
    pub discarded_raw_records: u64,
    /// Those of which nothing is left.
    pub discarded_processes: u64,
}

/// What the view leaves out, of the period and the devices that it shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Omissions {
    /// Some kernels or copies, so that a gap need not be idle time.
    pub work: bool,
    /// Calls that are outside the selected ranges.
    pub calls_outside_ranges: bool,
    /// Calls by their name.
    pub calls: bool,
}

/// One launcher's run.
#[derive(Clone, Debug, Default, Serialize)]
pub struct SessionFacts {
    /// The command, the rank and the plugins.
    pub info: SessionInfo,
    /// How the program ended; `None` while it runs, or if its launcher was killed.
    pub end: Option<SessionEnd>,
    /// Whether a launcher or a profiled process is still at work.
    pub is_live: bool,
    /// The programs that its processes started; `None` if the capture does not list them.
    #[serde(skip)]
    pub programs: Option<Vec<rocprof_rs_capture::programs::Program>>,
    /// Why events were dropped, if any were.
    pub drop_cause: Option<String>,
    /// Whether the size limit has discarded earlier events.
    pub has_evicted: bool,
}

/// What a plugin told the user.
#[derive(Clone, Debug, Serialize)]
pub struct Note {
    pub severity: Severity,
    pub plugin: String,
    pub text: String,
    /// How many processes said so.
    pub processes: u32,
}

/// A moment at which a process began or ceased to record.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Edge {
    /// On the view's timeline.
    pub time: u64,
    /// An index into the catalog's processes; `NONE` if the edge is a whole session's.
    pub process: u32,
    pub is_recording: bool,
}

/// The launches of one operation that have fewer device records than they should.
#[derive(Clone, Debug, Serialize)]
pub struct MissingWork {
    /// An index into the catalog's operations.
    pub operation: u32,
    pub launches: u64,
    /// How many records they lack in all.
    pub records: u64,
    /// What the operation says that the user can do; or nothing.
    pub advice: String,
}

/// Where a thread was when the capture ended.
#[derive(Clone, Debug, Serialize)]
pub struct UnfinishedThread {
    /// An index into the catalog's tracks.
    pub track: u32,
    /// Its open ranges, outermost first.
    pub ranges: Vec<String>,
    /// How many more are open, which lie in the middle of a long list.
    pub unlisted_ranges: u64,
    /// The last call that it entered.
    pub last_call: Option<String>,
    /// Whether that call has not returned.
    pub is_in_call: bool,
}

/// The unfinished work of one name on one track.
#[derive(Clone, Debug, Serialize)]
pub struct UnfinishedWork {
    /// An index into the catalog's tracks.
    pub track: u32,
    pub name: String,
    pub count: u64,
}

/// A device's work that has no times, for one reason.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct UntimedWork {
    /// An index into the catalog's tracks.
    pub device: u32,
    /// An index into the catalog's operations.
    pub operation: u32,
    pub count: u64,
}

/// What was added to the times of a device's work, and how wrong they may be even so.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ClockCorrection {
    /// An index into the catalog's tracks.
    pub device: u32,
    pub offset_ns: i64,
    pub drift_ns: i64,
}
