//! Gives the calls of a helper thread to the range that waits for it, as a training step does for its backward pass.
//!
//! A thread's wait for another is not recorded. It is taken to wait if it is the only one of its process that is in a
//! range, and it makes no call meanwhile. A thread that has once launched work during such a call is no helper.

use super::nesting::Nesting;
use rocprof_rs_plugin_api::view::{Event, NONE, TrackInfo};
use rocprof_rs_plugin_api::{Kind, Shape, TrackRole};

/// Where more threads than these have ranges, a process is not waiting on one of them.
const MOST_OWNERS: usize = 64;

#[derive(Clone, Copy, Default)]
struct Thread {
    process: u32,
    has_had_ranges: bool,
    is_independent: bool,
    in_call_until: u64,
}

pub struct Helpers {
    /// By track. The process is [`NONE`] for one that is no thread.
    threads: Vec<Thread>,
    /// By process, the threads that have had ranges.
    owners: Vec<Vec<u32>>,
}

impl Helpers {
    pub fn new(tracks: &[TrackInfo], processes: usize) -> Self {
        let process = |track: &TrackInfo| if track.role == TrackRole::THREAD { track.process } else { NONE };
        let threads = tracks.iter().map(|track| Thread { process: process(track), ..Thread::default() });
        Self { threads: threads.collect(), owners: vec![Vec::new(); processes] }
    }

    /// The path of the ranges that wait for the event, if it is a helper's call, and whether they are selected.
    #[inline(always)]
    pub fn adopt(&mut self, event: &Event, nestings: &mut [Nesting]) -> Option<(u32, bool)> {
        let thread = self.threads.get_mut(event.track as usize)?;
        if event.kind == Kind::RANGE && thread.has_had_ranges || event.shape != Shape::SPAN {
            return None;
        }
        let owners = self.owners.get_mut(thread.process as usize)?;
        match event.kind {
            Kind::RANGE => {
                thread.has_had_ranges = true;
                owners.push(event.track);
                None
            }
            Kind::CALL | Kind::LAUNCH | Kind::SYNC | Kind::ALLOCATION | Kind::TRANSFER => {
                thread.in_call_until = thread.in_call_until.max(event.end);
                let may_help = !thread.is_independent && owners.len() > usize::from(thread.has_had_ranges);
                if may_help && owners.len() <= MOST_OWNERS { self.find_owner(event, nestings) } else { None }
            }
            _ => None,
        }
    }

    fn find_owner(&mut self, call: &Event, nestings: &mut [Nesting]) -> Option<(u32, bool)> {
        let mut is_in_a_range = |&track: &usize| {
            nestings[track].advance(call.begin);
            nestings[track].path() != NONE
        };
        let helper = Some(call.track as usize).filter(|track| !is_in_a_range(track))?;
        let owners = self.owners[self.threads[helper].process as usize].iter();
        let mut in_ranges = owners.map(|&track| track as usize).filter(is_in_a_range);
        let (Some(owner), None) = (in_ranges.next(), in_ranges.next()) else { return None };
        if self.threads[owner].in_call_until > call.begin {
            self.threads[helper].is_independent = matches!(call.kind, Kind::LAUNCH | Kind::TRANSFER);
            return None;
        }
        let nesting = &nestings[owner];
        nesting.has_room_until(call.end).then(|| (nesting.path(), call.begin < nesting.selected_until))
    }
}
