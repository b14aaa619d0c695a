//! The sensors that the amdgpu driver has in sysfs.

use crate::procfs::{self, value_in};
use rocprof_rs_plugin_api::pci_address;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A sensor that takes longer than this is taken to hang.
pub const PATIENCE: Duration = Duration::from_secs(1);
const NODES: &str = "class/kfd/kfd/topology/nodes";

pub struct Sensor {
    pub name: String,
    pub unit: &'static str,
    /// What to divide the driver's number by.
    divisor: f64,
    /// The files that may hold it, best first.
    files: Vec<PathBuf>,
}

impl Sensor {
    /// A read fails while the GPU is suspended or being reset, and a later one may work.
    pub fn read(&self) -> Option<f64> {
        let number = self.files.iter().find_map(|file| procfs::text_of(file).trim().parse::<i64>().ok())?;
        Some(number as f64 / self.divisor)
    }
}

/// A GPU as programs see it, which may be one partition of a card.
#[derive(Clone)]
pub struct Gpu {
    pub node: u32,
    pub address: u64,
    /// The memory that programs can allocate on it.
    memory_bytes: u64,
}

/// What has the sensors.
#[derive(Clone)]
pub struct Card {
    pub folder: PathBuf,
    pub gpus: Vec<Gpu>,
}

impl Card {
    /// Those of the compute driver's topology, which is where the HIP runtime finds its devices too.
    pub fn all(sysfs: &Path) -> Vec<Self> {
        let mut nodes: Vec<_> = procfs::numbered_entries(sysfs.join(NODES)).collect();
        nodes.sort();
        let mut cards = Vec::<Self>::new();
        for (folder, gpu) in nodes.into_iter().filter_map(|node| read_node(sysfs, node)) {
            match cards.iter_mut().find(|card| card.folder == folder) {
                Some(card) => card.gpus.push(gpu),
                None => cards.push(Self { folder, gpus: vec![gpu] }),
            }
        }
        cards
    }

    /// That of its first GPU, by which messages name it.
    pub fn node(&self) -> u32 {
        self.gpus[0].node
    }

    /// Like reading them, this may block for as long as the GPU hangs.
    pub fn sensors(&self) -> Vec<Sensor> {
        let text = |file| procfs::text_of(self.folder.join(file));
        // An APU offers programs more than its own small memory, by allocating in the system's.
        let is_apu = self.gpus[0].memory_bytes > text("mem_info_vram_total").trim().parse().unwrap_or(0);
        let mut sensors =
            sensors(&self.folder, if is_apu { "mem_info_gtt_used" } else { "mem_info_vram_used" });
        // A container may see only one of the partitions.
        if ["DPX", "TPX", "QPX", "CPX"].contains(&text("current_compute_partition").trim()) {
            sensors.iter_mut().for_each(|sensor| sensor.name += ", whole card");
        }
        sensors
    }
}

/// Returns the GPU and its card's folder, or nothing for a CPU.
fn read_node(sysfs: &Path, node: u32) -> Option<(PathBuf, Gpu)> {
    let text = |file| procfs::text_of(sysfs.join(format!("{NODES}/{node}/{file}")));
    let properties = text("properties");
    let property = |name| value_in(&properties, name);
    let minor = property("drm_render_minor").filter(|&minor| minor != 0)?;
    let (domain, location) = (property("domain").unwrap_or(0) as u32, property("location_id")? as u32);
    let resolved = |folder: PathBuf| folder.canonicalize().unwrap_or(folder);
    let mut folder = resolved(sysfs.join(format!("class/drm/renderD{minor}/device")));
    // A partition other than the first is a platform device, whose location is the card's with another function.
    if folder.file_name()?.as_encoded_bytes().starts_with(b"amdgpu_xcp") {
        let (bus, device) = (location >> 8 & 0xff, location >> 3 & 0x1f);
        folder = resolved(sysfs.join(format!("bus/pci/devices/{domain:04x}:{bus:02x}:{device:02x}.0")));
    }
    let memory_bytes = value_in(&text("mem_banks/0/properties"), "size_in_bytes").unwrap_or(0);
    Some((folder, Gpu { node, address: pci_address(domain, location), memory_bytes }))
}

fn sensors(device: &Path, memory_file: &str) -> Vec<Sensor> {
    let sensor = |name: &str, unit, divisor, folder: &Path, files: &[&str]| Sensor {
        name: name.into(),
        unit,
        divisor,
        files: files.iter().map(|file| folder.join(file)).collect(),
    };
    let mut sensors = vec![
        sensor("GPU busy", "%", 1.0, device, &["gpu_busy_percent"]),
        sensor("Memory busy", "%", 1.0, device, &["mem_busy_percent"]),
        sensor("Memory used", "bytes", 1.0, device, &[memory_file]),
    ];
    if let Some(hwmon) =
        std::fs::read_dir(device.join("hwmon")).ok().and_then(|mut entries| entries.next()?.ok())
    {
        let hwmon = &hwmon.path();
        sensors.push(sensor("Power", "W", 1e6, hwmon, &["power1_average", "power1_input"]));
        sensors.push(sensor("Shader clock", "MHz", 1e6, hwmon, &["freq1_input"]));
        sensors.push(sensor("Memory clock", "MHz", 1e6, hwmon, &["freq2_input"]));
        for channel in 1..=3 {
            let label = procfs::text_of(hwmon.join(format!("temp{channel}_label")));
            let label = if label.trim().is_empty() { channel.to_string() } else { label.trim().into() };
            sensors.push(sensor(
                &format!("Temperature ({label})"),
                "°C",
                1e3,
                hwmon,
                &[&format!("temp{channel}_input")],
            ));
        }
    }
    sensors
}
