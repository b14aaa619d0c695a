//! Whose work a packet or a copy is. HIP submits inside the call and on its thread, so each thread says what it
//! is in the middle of.

use super::geometry::Geometry;
use super::graph::{Likeness, Replay};
use super::group::Group;
use super::stream::Stream;
use super::transfer::Transfer;
use super::{Content, Piece, Site};
use rocprof_rs_plugin_api::{Field, Key, Operation, Origin};
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;

#[derive(Clone)]
pub enum Caller {
    Unrecorded,
    /// A call that launches a kernel, with the geometry that it has recorded.
    Launch {
        origin: Origin,
        stream: Option<&'static Stream>,
        geometry: Option<Geometry>,
    },
    /// A call that copies, fills or waits.
    Group(Arc<Group>),
    /// A call that starts any number of copies.
    Copies {
        origin: Origin,
        stream: Option<&'static Stream>,
    },
    Replay(Arc<Replay>),
    /// No HIP call: OpenMP, OpenCL or a program on HSA alone.
    Other {
        origin: Origin,
        thread: libc::pthread_t,
    },
}

struct ThisThread {
    caller: RefCell<Option<Caller>>,
    has_submitted: Cell<bool>,
}

// Without a destructor, since destructors launch work too.
thread_local!(static THIS_THREAD: ManuallyDrop<ThisThread> = const {
    ManuallyDrop::new(ThisThread { caller: RefCell::new(None), has_submitted: Cell::new(false) })
});

/// What this thread submits from now on is `caller`'s.
#[inline]
pub fn begin_call(caller: Caller) {
    THIS_THREAD.with(|thread| {
        thread.caller.replace(Some(caller));
        thread.has_submitted.set(false);
    });
}

/// Returns the caller, and whether it has submitted anything.
#[inline]
pub fn end_call() -> (Option<Caller>, bool) {
    THIS_THREAD.with(|thread| (thread.caller.take(), thread.has_submitted.get()))
}

/// Gives `submit` the HIP call that this thread is in, if any. A caller is lent and not returned, since moving one
/// about would be a good part of a launch's cost.
#[inline(always)]
pub fn submit_as<R>(submit: impl FnOnce(Option<&Caller>) -> R) -> R {
    THIS_THREAD.with(
        #[inline(always)]
        |thread| {
            thread.has_submitted.set(true);
            submit(thread.caller.try_borrow().as_deref().ok().and_then(Option::as_ref))
        },
    )
}

/// Records a call of next to no length, which gives work that has no HIP call its thread and ranges.
pub fn record_submission(operation: Operation) -> Option<Origin> {
    let origin = operation.launch(&[Field::new(Key::WORK_EXPECTED, 0u32)]);
    operation.leave(&[]);
    origin
}

pub fn this_thread() -> libc::pthread_t {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() }
}

impl Caller {
    #[inline]
    pub fn stream(&self) -> Option<&'static Stream> {
        match self {
            Self::Launch { stream, .. } | Self::Copies { stream, .. } => *stream,
            Self::Group(group) => group.stream,
            Self::Replay(replay) => replay.stream,
            Self::Unrecorded | Self::Other { .. } => None,
        }
    }

    /// The piece for a copy or fill that it has submitted, if that is to be timed. `describe` gives the transfer
    /// and its destination.
    pub fn transfer(&self, site: Site, describe: impl FnOnce() -> (Transfer, u64)) -> Option<Piece> {
        let origin = match self {
            Self::Group(group) => {
                let sides = || describe().0.sides.unwrap_or_default();
                return group.transfer.map(|_| group.add_part(site, sides));
            }
            Self::Copies { origin, .. } | Self::Other { origin, .. } => *origin,
            Self::Replay(replay) => replay.origin,
            // In a launch it is the runtime's own business.
            Self::Launch { .. } | Self::Unrecorded => return None,
        };
        let (transfer, destination) = describe();
        let likeness = Likeness::Transfer { destination };
        let node = if let Self::Replay(replay) = self {
            Some(replay.next_node(likeness, || likeness))
        } else {
            None
        };
        Some(Piece { origin, site, content: Content::Transfer(transfer.on(site.gpu)), node })
    }
}
