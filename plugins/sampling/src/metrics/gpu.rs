//! The sensors that the amdgpu driver has in sysfs.

use super::counter;
use crate::procfs::{self, value_in};
use rocprof_rs_plugin_api::{Field, Key, Operation, Track, TrackSpec, pci_address};
use std::cell::OnceCell;
use std::path::{Path, PathBuf};

pub struct Sensor {
    name: String,
    unit: &'static str,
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
    address: u64,
    pub folder: PathBuf,
    pub sensors: Vec<Sensor>,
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
            Some(Self { node, address, sensors: sensors(&folder), folder })
        };
        let mut gpus: Vec<_> = procfs::numbered_entries(&nodes).filter_map(gpu).collect();
        gpus.sort_by_key(|gpu| gpu.node);
        gpus
    }
}

fn sensors(device: &Path) -> Vec<Sensor> {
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

/// A GPU gets its track with its first reading.
pub struct GpuCounters(Vec<(Gpu, Vec<Operation>, OnceCell<Track>)>);

impl GpuCounters {
    pub fn new(sysfs: &Path) -> Self {
        let with_counters = |gpu: Gpu| {
            let counters =
                gpu.sensors.iter().map(|sensor| counter("gpu_metrics", &sensor.name, sensor.unit)).collect();
            (gpu, counters, OnceCell::new())
        };
        Self(Gpu::all(sysfs).into_iter().map(with_counters).collect())
    }

    pub fn read(&self) {
        for (gpu, counters, track) in &self.0 {
            let define =
                || TrackSpec::device(gpu.address).with_fields(&[Field::new(Key::NODE, gpu.node)]).define();
            for (sensor, counter) in
                gpu.sensors.iter().zip(counters).filter(|(_, counter)| counter.is_wanted())
            {
                if let Some(value) = sensor.read() {
                    counter.event().on(*track.get_or_init(define)).counter(value);
                }
            }
        }
    }
}
