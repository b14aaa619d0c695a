//! Where events lie: processes, threads, devices, queues and lanes; and sampled call stacks.

use crate::glue::link::link;
use crate::{Field, Key};
use abi_stable::StableAbi;
use abi_stable::std_types::{RSlice, RStr};

/// What a track stands for.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, StableAbi)]
pub struct TrackRole(pub u8);

impl TrackRole {
    /// A process. Its id is the pid.
    pub const PROCESS: Self = Self(0);
    /// A thread. Its id is the kernel's thread id.
    pub const THREAD: Self = Self(1);
    /// A GPU, shared by all processes of a machine. Its id is its [`pci_address`].
    pub const DEVICE: Self = Self(2);
    /// One of a process's streams on a device.
    pub const QUEUE: Self = Self(3);
    /// A row of the plugin's own, or a group of rows.
    pub const LANE: Self = Self(4);
    /// A node of the machine that is no GPU, such as a CPU socket. It only carries fields.
    pub const NODE: Self = Self(5);
}

/// A row of the timeline, made by [`TrackSpec::define`].
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, StableAbi)]
pub struct Track(pub u32);

impl Track {
    /// For an event, the thread that emits it; as a parent, the process that defines the track.
    pub const CURRENT: Self = Self(0);
}

/// The description of a track.
///
/// Role, parent and id identify a track; a lane's name is part of its identity too. Defining a track
/// again gives the same [`Track`], adds the fields, and renames it unless the name is empty.
#[repr(C)]
#[derive(Clone, Copy, Debug, StableAbi)]
pub struct TrackSpec<'a> {
    /// What it stands for.
    pub role: TrackRole,
    /// Whether its times are cycles of a clock of its own, not nanoseconds of `CLOCK_BOOTTIME`.
    pub counts_cycles: bool,
    /// The track that it lies under.
    pub parent: Track,
    /// Its number, as the role defines it.
    pub id: u64,
    /// What to call it.
    pub name: RSlice<'a, u8>,
    /// Its properties.
    pub fields: RSlice<'a, Field<'a>>,
}

impl<'a> TrackSpec<'a> {
    /// A track without name or fields.
    pub fn new(role: TrackRole, parent: Track, id: u64) -> Self {
        Self { role, counts_cycles: false, parent, id, name: RSlice::EMPTY, fields: RSlice::EMPTY }
    }

    /// A process on this machine.
    pub fn process(pid: u32) -> Self {
        Self::new(TrackRole::PROCESS, Track::CURRENT, pid.into())
    }

    /// A thread of `process`.
    pub fn thread(process: Track, tid: u32) -> Self {
        Self::new(TrackRole::THREAD, process, tid.into())
    }

    /// The GPU at a [`pci_address`].
    pub fn device(address: u64) -> Self {
        Self::new(TrackRole::DEVICE, Track::CURRENT, address)
    }

    /// This process's queue number `index` on `device`.
    pub fn queue(device: Track, index: u64) -> Self {
        Self::new(TrackRole::QUEUE, device, index)
    }

    /// A row called `name` under `parent`.
    pub fn lane(parent: Track, name: &'a str) -> Self {
        Self::new(TrackRole::LANE, parent, 0).named(name)
    }

    /// Gives it a name.
    pub fn named(self, name: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { name: name.as_ref().into(), ..self }
    }

    /// Gives it properties.
    pub fn with_fields(self, fields: &'a [Field<'a>]) -> Self {
        Self { fields: fields.into(), ..self }
    }

    /// Says that its times are cycles.
    pub fn in_cycles(self) -> Self {
        Self { counts_cycles: true, ..self }
    }

    /// Stores the description in the capture. It allocates, so keep the result.
    pub fn define(&self) -> Track {
        (link().definitions.track)(self)
    }
}

/// The id of a device track, from the PCI domain and the driver's `location_id`
/// (bus << 8 | device << 3 | function).
pub const fn pci_address(domain: u32, location: u32) -> u64 {
    (domain as u64) << 32 | location as u64
}

/// Names this process's tracks whose field `key` holds `value`, whichever plugin defines them, and when.
pub fn label_tracks(key: Key, value: u64, name: &[u8]) {
    (link().definitions.label)(key, value, name.into());
}

/// A call stack: a [`Frame`] and its callers.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, StableAbi)]
pub struct Stack(pub u32);

impl Stack {
    /// The caller of an outermost frame.
    pub const ROOT: Self = Self(0);
}

/// One level of a call stack. An inlined function is a frame of its own.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, StableAbi)]
pub struct Frame<'a> {
    /// The stack that called it.
    pub caller: Stack,
    /// The line in `file`, or 0.
    pub line: u32,
    /// The offset in `module`.
    pub offset: u64,
    /// The function, as it should be shown.
    pub function: RStr<'a>,
    /// Its source file, or nothing.
    pub file: RStr<'a>,
    /// The program or library that holds it.
    pub module: RStr<'a>,
}

impl Frame<'_> {
    /// Stores the frame in the capture. Equal frames give the same stack.
    pub fn define(&self) -> Stack {
        (link().definitions.frame)(self)
    }
}
