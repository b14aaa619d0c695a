//! What a copy or a fill moves, and from where to where.

use super::operations::OPERATIONS;
use crate::runtime::devices::{self, Device};
use crate::runtime::{Agent, hsa};
use rocprof_rs_plugin_api::{Field, Key, Operation};

/// One end of a copy.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Side {
    #[default]
    Unknown,
    Host {
        node: u32,
    },
    Gpu {
        node: u32,
    },
}

impl Side {
    /// Pageable memory belongs to no node in particular.
    pub const HOST: Self = Self::Host { node: 0 };

    pub fn of(agent: Agent) -> Self {
        match devices::by_agent(agent) {
            Some(&Device { is_gpu: true, node, .. }) => Self::Gpu { node },
            Some(&Device { node, .. }) => Self::Host { node },
            None => Self::Unknown,
        }
    }

    /// Whose memory lies at `address`.
    pub fn at(address: u64) -> Self {
        let owner = hsa().filter(|_| address != 0).and_then(|hsa| hsa.owner_of(address));
        owner.map_or(Self::Unknown, |owner| Self::of(owner).or(Self::HOST))
    }

    pub fn or(self, other: Self) -> Self {
        if self == Self::Unknown { other } else { self }
    }

    pub fn gpu(self) -> Option<&'static Device> {
        if let Self::Gpu { node } = self { devices::by_node(node) } else { None }
    }
}

/// The names and the `direction` fields of copies, numbered as HIP and HSA number them.
pub const DIRECTIONS: [(&str, &str); 4] = [
    ("CopyHostToHost", "host_to_host"),
    ("CopyHostToDevice", "host_to_device"),
    ("CopyDeviceToHost", "device_to_host"),
    ("CopyDeviceToDevice", "device_to_device"),
];

pub const FILL: &str = "FillBuffer";

/// A copy's index in [`DIRECTIONS`].
pub fn direction(sides: [Side; 2]) -> usize {
    let [from_gpu, to_gpu] = sides.map(|side| usize::from(matches!(side, Side::Gpu { .. })));
    2 * from_gpu + to_gpu
}

#[derive(Clone, Copy)]
pub struct Transfer {
    /// The source and destination of a copy; `None` for a fill.
    pub sides: Option<[Side; 2]>,
    /// 0 if it is not known.
    pub bytes: u64,
}

impl Transfer {
    /// Takes the sides that it does not know from `other`.
    pub fn completed_by(self, other: [Side; 2]) -> Self {
        Self { sides: self.sides.map(|[from, to]| [from.or(other[0]), to.or(other[1])]), ..self }
    }

    /// Memory that a GPU copies, and whose owner is unknown, is taken to be that GPU's.
    pub fn on(self, gpu: &Device) -> Self {
        self.completed_by([Side::Gpu { node: gpu.node }; 2])
    }

    pub fn operation(&self) -> Operation {
        self.sides.map_or(OPERATIONS.fill, |sides| OPERATIONS.copies[direction(sides)])
    }

    /// That of its operation.
    pub fn name(&self) -> &'static str {
        self.sides.map_or(FILL, |sides| DIRECTIONS[direction(sides)].0)
    }

    pub fn fields(&self) -> impl Iterator<Item = Field<'static>> + use<> {
        let ends = self.sides.into_iter().flat_map(|sides| {
            let [from, to] = sides.map(|side| match side {
                Side::Gpu { node } | Side::Host { node } => node,
                Side::Unknown => 0,
            });
            let text = Field::new(Key::DIRECTION, DIRECTIONS[direction(sides)].1);
            [text, Field::new(Key::SOURCE_NODE, from), Field::new(Key::DESTINATION_NODE, to)]
        });
        ends.chain((self.bytes != 0).then(|| Field::new(Key::BYTES, self.bytes)))
    }
}
