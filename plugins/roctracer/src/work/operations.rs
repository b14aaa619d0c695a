//! The operations that device work is emitted under.

use super::transfer::{DIRECTIONS, FILL};
use crate::runtime::devices::Device;
use crate::runtime::{HIP_LIBRARY, libraries};
use rocprof_rs_plugin_api::{Field, Key, Kind, Name, Operation, Origin, Tracker};
use std::sync::LazyLock;

/// The label of the tracker.
const DEVICE_TIME: &str = "roctracer_data";

pub struct Operations {
    pub kernel: Operation,
    pub communication: Operation,
    /// In the order of [`DIRECTIONS`].
    pub copies: [Operation; 4],
    pub fill: Operation,
    pub barrier: Operation,
    pub replay: Operation,
    /// The calls that stand for work which no HIP call has started.
    pub reserve_packets: Operation,
    pub submit_kernel: Operation,
    pub submit_copy: Operation,
    pub hsa_copies: [Operation; 4],
    /// Under HIP, HSA's copies are the inner workings of HIP's own, which must not count twice.
    pub hsa_copies_are_detail: bool,
    untimed: [Operation; Untimed::ALL.len()],
}

pub static OPERATIONS: LazyLock<Operations> = LazyLock::new(|| {
    Tracker::new(DEVICE_TIME, "Device time of kernels and copies", "ns");
    let tracked = |domain, name, kind| {
        Operation::with_fields(domain, name, kind, &[Field::new(Key::TRACKED_BY, DEVICE_TIME)])
    };
    let transfer = |name, kind| tracked("memory_copy", name, kind);
    let hsa_copies_are_detail = !libraries::paths_of(HIP_LIBRARY).is_empty();
    let hsa_copy_kind = if hsa_copies_are_detail { Kind::DETAIL } else { Kind::COPY };
    Operations {
        kernel: tracked("kernel_dispatch", "Kernel", Kind::KERNEL),
        communication: tracked("kernel_dispatch", "Communication", Kind::COMMUNICATION),
        copies: DIRECTIONS.map(|(name, _)| transfer(name, Kind::COPY)),
        fill: transfer(FILL, Kind::FILL),
        barrier: Operation::new("barrier", "Barrier", Kind::BARRIER),
        replay: Operation::new("graph", "Replay", Kind::REPLAY),
        reserve_packets: Operation::new("hsa_dispatch", "ReservePackets", Kind::DETAIL),
        submit_kernel: Operation::new("hsa_dispatch", "SubmitKernel", Kind::LAUNCH),
        submit_copy: Operation::new("hsa_copy", "SubmitCopy", Kind::CALL),
        hsa_copies: DIRECTIONS.map(|(name, _)| Operation::new("hsa_copy", name, hsa_copy_kind)),
        hsa_copies_are_detail,
        untimed: Untimed::ALL.map(|why| {
            let (name, advice) = why.wording();
            Operation::with_fields("", name, Kind::UNTIMED, &[Field::new(Key::ADVICE, advice)])
        }),
    }
});

impl Operations {
    pub fn wants_copies(&self) -> bool {
        self.copies.iter().any(Operation::is_selected)
    }

    pub fn wants_hsa_copies(&self) -> bool {
        self.hsa_copies.iter().any(Operation::is_selected)
    }

    /// Whether anything is selected that comes from a queue.
    pub fn wants_packets(&self) -> bool {
        let others = [self.kernel, self.communication, self.fill, self.barrier, self.replay];
        others.iter().any(Operation::is_selected) || self.wants_copies()
    }
}

/// Why some work has no times.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Untimed {
    ImpossibleTimes,
    UnusableSignal,
    BypassedQueue,
    UnseenLaunch,
    UnseenCopy,
}

impl Untimed {
    const ALL: [Self; 5] = [
        Self::ImpossibleTimes,
        Self::UnusableSignal,
        Self::BypassedQueue,
        Self::UnseenLaunch,
        Self::UnseenCopy,
    ];

    fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::ImpossibleTimes => (
                "Kernels or copies with impossible times",
                "The GPU or its runtime gave times that are zero, reversed or far from all others.",
            ),
            Self::UnusableSignal => (
                "Kernels or copies whose times could not be read",
                "Their completion signal counted other work too, was not made through HSA, or did not reach the GPU.",
            ),
            Self::BypassedQueue => (
                "Packets that reached the GPU unseen",
                "The program, or a tool that started after rocprof-rs, wrote to a queue without HSA's functions.",
            ),
            Self::UnseenLaunch => (
                "Launches of kernels or graphs that submitted no kernel",
                "HIP ran them without HSA's dispatch packets, or another tool has taken rocprof-rs out of HSA's table.",
            ),
            Self::UnseenCopy => (
                "Copies or fills for which no device work was found",
                "HIP did them on the CPU, or drove a copy engine without HSA.",
            ),
        }
    }

    /// With an origin, it stands in for one piece of that launch's work, which was submitted under `name`.
    pub fn report(self, gpu: &Device, count: u64, piece: Option<(Origin, Name)>) {
        let fields = [Field::new(Key::COUNT, count)];
        let event = OPERATIONS.untimed[self as usize].event().on(gpu.track).hidden().fields(&fields);
        match piece {
            Some((origin, name)) => event.origin(origin).name(name).instant(),
            None => event.instant(),
        }
    }
}
