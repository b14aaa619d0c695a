//! The sensors that the amdgpu driver has in sysfs.

use crate::procfs::{self, value_in};
use rocprof_rs_plugin_api::pci_address;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A sensor that takes longer than this is taken to hang.
pub const PATIENCE: Duration = Duration::from_secs(1);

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

pub struct Gpu {
    pub node: u32,
    pub address: u64,
    pub folder: PathBuf,
}

impl Gpu {
    /// The GPUs of the compute driver's topology, which is where the HIP runtime finds its devices too.
    pub fn all(sysfs: &Path) -> Vec<Self> {
        let nodes = sysfs.join("class/kfd/kfd/topology/nodes");
        let gpu = |node: u32| {
            let properties = procfs::text_of(nodes.join(format!("{node}/properties")));
            let property = |name| value_in(&properties, name);
            let minor = property("drm_render_minor").filter(|&minor| minor != 0)?;
            let address =
                pci_address(property("domain").unwrap_or(0) as u32, property("location_id")? as u32);
            let folder = sysfs.join(format!("class/drm/renderD{minor}/device"));
            Some(Self { node, address, folder })
        };
        let mut gpus: Vec<_> = procfs::numbered_entries(&nodes).filter_map(gpu).collect();
        gpus.sort_by_key(|gpu| gpu.node);
        gpus
    }
}

/// Like reading them, this may block for as long as the GPU hangs.
pub fn sensors(device: &Path) -> Vec<Sensor> {
    let sensor = |name: &str, unit, divisor, folder: &Path, files: &[&str]| Sensor {
        name: name.into(),
        unit,
        divisor,
        files: files.iter().map(|file| folder.join(file)).collect(),
    };
    let mut sensors = vec![
        sensor("GPU busy", "%", 1.0, device, &["gpu_busy_percent"]),
        sensor("Memory busy", "%", 1.0, device, &["mem_busy_percent"]),
        sensor("Memory used", "bytes", 1.0, device, &["mem_info_vram_used"]),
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
