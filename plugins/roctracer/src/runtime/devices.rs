//! The machine's GPUs and CPU nodes, and their tracks.

use super::{Agent, Functions, HSA_LIBRARY, libraries};
use rocprof_rs_plugin_api::{Field, Key, Track, TrackRole, TrackSpec, pci_address};
use std::collections::BTreeMap;
use std::io::ErrorKind::NotFound;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

// Attributes of an HSA agent.
const NAME: u32 = 0;
const VENDOR_NAME: u32 = 1;
const WORKGROUP_MAX_DIM: u32 = 7;
const WORKGROUP_MAX_SIZE: u32 = 8;
const GRID_MAX_DIM: u32 = 9;
const GRID_MAX_SIZE: u32 = 10;
const DEVICE_TYPE: u32 = 17;
const COMPUTE_UNITS: u32 = 0xa002;
const DRIVER_NODE: u32 = 0xa004;
const PCI_LOCATION: u32 = 0xa006;
const PRODUCT_NAME: u32 = 0xa009;
const PCI_DOMAIN: u32 = 0xa00f;
const UUID: u32 = 0xa011;
const FAMILY_ID: u32 = 0xa107;
const GPU: u32 = 1;

/// The numbers in a node's `properties` file, and its `gpu_id`.
pub type Properties = BTreeMap<String, u64>;

/// The driver's nodes. One that a container hides has no properties.
pub fn topology() -> Vec<Properties> {
    (0..).map_while(read_node).collect()
}

fn node_file(node: usize, file: &str) -> std::io::Result<String> {
    std::fs::read_to_string(format!("/sys/devices/virtual/kfd/kfd/topology/nodes/{node}/{file}"))
}

fn read_node(node: usize) -> Option<Properties> {
    let text = match node_file(node, "gpu_id") {
        Err(error) if error.kind() == NotFound || node > 4096 => return None,
        id => format!(
            "gpu_id {}\n{}",
            id.unwrap_or_default(),
            node_file(node, "properties").unwrap_or_default()
        ),
    };
    let property = |line: &str| {
        let (name, value) = line.split_once(' ')?;
        Some((name.to_owned(), value.parse().ok()?))
    };
    Some(text.lines().filter_map(property).collect())
}

pub struct Device {
    /// It changes if the program shuts HSA down and starts it again.
    agent: AtomicU64,
    /// The runtime's number for it.
    pub node: u32,
    pub is_gpu: bool,
    /// Such as `gfx942`.
    pub architecture: String,
    pci: (u32, u32),
    uuid: String,
    product: String,
    pub track: Track,
    is_labelled: AtomicBool,
}

static DEVICES: OnceLock<Vec<Device>> = OnceLock::new();

pub fn all() -> &'static [Device] {
    DEVICES.get().map_or(&[], Vec::as_slice)
}

pub fn by_node(node: u32) -> Option<&'static Device> {
    all().iter().find(|device| device.node == node)
}

pub fn by_agent(agent: Agent) -> Option<&'static Device> {
    all().iter().find(|device| device.agent() == agent)
}

pub fn discover(hsa: &Functions) {
    DEVICES.get_or_init(|| {
        let topology = topology();
        hsa.agents().into_iter().map(|agent| Device::describe(hsa, agent, &topology)).collect()
    });
    for agent in hsa.agents() {
        let device = hsa.agent_info(agent, DRIVER_NODE).and_then(by_node);
        device.inspect(|device| device.agent.store(agent.0, Relaxed));
    }
}

/// Finds the GPU that HIP describes so. The partitions of one
/// card differ only in their PCI function, which HIP leaves out; failing a UUID, they are taken in order.
pub fn identify(bus_id: &str, uuid: &str, taken: &[Option<&Device>]) -> Option<&'static Device> {
    let card = bus_id.split('.').next()?;
    let is_free = |device: &&Device| !taken.iter().flatten().any(|other| other.node == device.node);
    let on_card = all().iter().filter(|device| device.is_gpu && device.bus_id().starts_with(card));
    on_card.filter(is_free).min_by_key(|device| !device.uuid.ends_with(uuid))
}

impl Device {
    #[inline]
    pub fn agent(&self) -> Agent {
        Agent(self.agent.load(Relaxed))
    }

    /// Names a GPU by the ordinal that the program knows it by, through `runtime`.
    pub fn label(&self, ordinal: u32, runtime: &str) {
        self.is_labelled.store(true, Relaxed);
        let name = format!("GPU {ordinal} ({}, {})", self.product, self.bus_id());
        let fields = [Field::new(Key::DEVICE_ORDINAL, ordinal), Field::new(Key::RUNTIME, runtime)];
        self.spec().named(&name).with_fields(&fields).define();
    }

    /// For a GPU that is given work. Unless HIP has numbered it, it goes by HSA's order.
    pub fn label_for_hsa(&self, hsa: &Functions) {
        if !self.is_labelled.load(Relaxed) {
            let ordinal = all().iter().filter(|other| other.is_gpu && other.node < self.node).count();
            let file = libraries::paths_of(HSA_LIBRARY).into_iter().next().unwrap_or_default();
            self.label(ordinal as u32, &format!("HSA {} ({})", hsa.version(), file.display()));
        }
    }

    pub fn add_fields(&self, fields: &[Field]) {
        self.spec().with_fields(fields).define();
    }

    fn describe(hsa: &Functions, agent: Agent, topology: &[Properties]) -> Self {
        let number = |attribute| hsa.agent_info::<u32>(agent, attribute).unwrap_or(0);
        let mut device = Self {
            agent: agent.0.into(),
            node: number(DRIVER_NODE),
            is_gpu: number(DEVICE_TYPE) == GPU,
            architecture: hsa.agent_text(agent, NAME),
            pci: (number(PCI_DOMAIN), number(PCI_LOCATION)),
            uuid: hsa.agent_text(agent, UUID),
            product: hsa.agent_text(agent, PRODUCT_NAME),
            track: Track::CURRENT,
            is_labelled: AtomicBool::new(false),
        };
        let driver_node = device.place_in(topology);
        let (vendor, bus_id) = (hsa.agent_text(agent, VENDOR_NAME), device.bus_id());
        let model = driver_node.and_then(|node| node_file(node, "name").ok()).unwrap_or_default();
        let mut fields = vec![
            Field::new(Key::NODE, device.node),
            Field::new(Key::AGENT, agent.0),
            Field::new(Key::NAME, &*device.architecture),
            Field::new(Key::new("vendor_name"), &*vendor),
            Field::new(Key::new("product_name"), &*device.product),
            Field::new(Key::new("model_name"), model.trim()),
            Field::new(Key::new("cu_count"), number(COMPUTE_UNITS)),
        ];
        let properties = driver_node.into_iter().flat_map(|node| &topology[node]);
        fields.extend(properties.map(|(name, &value)| Field::new(Key::new(name), value)));
        fields.extend(driver_node.map(|node| Field::new(Key::new("node_id"), node)));
        // A GPU is named by a process that uses it, since only that one has an ordinal for it.
        let name = if device.is_gpu { "" } else { &*device.product };
        if device.is_gpu {
            fields.push(Field::new(Key::new("pci_address"), &*bus_id));
            fields.push(Field::new(Key::TARGET, &*device.architecture));
            fields.extend(gpu_limits(hsa, agent));
        }
        device.track = device.spec().named(name).with_fields(&fields).define();
        device
    }

    /// The runtime renumbers the GPUs where a container hides some, so a GPU is matched by its address.
    fn place_in(&self, topology: &[Properties]) -> Option<usize> {
        if !self.is_gpu {
            return Some(self.node as usize).filter(|&node| node < topology.len());
        }
        let address = [("domain", self.pci.0), ("location_id", self.pci.1)];
        topology
            .iter()
            .position(|node| address.iter().all(|&(name, value)| node.get(name) == Some(&value.into())))
    }

    fn spec<'a>(&self) -> TrackSpec<'a> {
        match self.is_gpu {
            true => TrackSpec::device(pci_address(self.pci.0, self.pci.1)),
            false => TrackSpec::new(TrackRole::NODE, Track::CURRENT, self.node.into()),
        }
    }

    fn bus_id(&self) -> String {
        let (domain, location) = self.pci;
        format!("{domain:04x}:{:02x}:{:02x}.{}", location >> 8, location >> 3 & 31, location & 7)
    }
}

fn gpu_limits(hsa: &Functions, agent: Agent) -> Vec<Field<'static>> {
    let mut fields = Vec::new();
    let mut add =
        |name: &str, value: Option<u32>| fields.extend(value.map(|value| Field::new(Key::new(name), value)));
    add("family_id", hsa.agent_info(agent, FAMILY_ID));
    add("workgroup_max_size", hsa.agent_info(agent, WORKGROUP_MAX_SIZE));
    add("grid_max_size", hsa.agent_info(agent, GRID_MAX_SIZE));
    let workgroup = hsa.agent_info::<[u16; 3]>(agent, WORKGROUP_MAX_DIM);
    let grid = hsa.agent_info::<[u32; 3]>(agent, GRID_MAX_DIM);
    for (index, axis) in ["x", "y", "z"].into_iter().enumerate() {
        add(&format!("workgroup_max_dim_{axis}"), workgroup.map(|limits| limits[index].into()));
        add(&format!("grid_max_dim_{axis}"), grid.map(|limits| limits[index]));
    }
    fields
}
