//! The text of the KFD topology files. Node 0 is the CPU, and node `i + 1` is GPU `i`.

use crate::memory::VRAM_BYTES;
use crate::settings::SETTINGS;

pub const FIRST_GPU_ID: u32 = 41000;
pub const FIRST_RENDER_MINOR: u32 = 128;
const ROOTS: [&str; 2] = ["/sys/devices/virtual/kfd/kfd/topology/", "/sys/class/kfd/kfd/topology/"];

/// The part of `path` below the topology's root, if it lies there.
pub fn relative(path: &str) -> Option<&str> {
    ROOTS.iter().find_map(|root| path.strip_prefix(root))
}

pub fn file_text(path: &str) -> Option<String> {
    match parts(path)[..] {
        ["generation_id"] => Some("1\n".into()),
        ["system_properties"] => Some("platform_oem 0\nplatform_id 0\nplatform_rev 0\n".into()),
        ["nodes", node, ref file @ ..] => node_file(index_below(node, SETTINGS.gpus + 1)?, file),
        _ => None,
    }
}

pub fn is_folder(path: &str) -> bool {
    match parts(path)[..] {
        [] | ["nodes"] => true,
        ["nodes", node, "mem_banks" | "caches" | "io_links"] => is_folder(&format!("nodes/{node}")),
        _ => file_text(&format!("{path}/properties")).is_some(),
    }
}

fn parts(path: &str) -> Vec<&str> {
    path.split('/').filter(|part| !part.is_empty()).collect()
}

fn index_below(text: &str, limit: u32) -> Option<u32> {
    text.parse().ok().filter(|&index| index < limit)
}

fn node_file(node: u32, file: &[&str]) -> Option<String> {
    Some(match (node.checked_sub(1), file) {
        (None, ["gpu_id"]) => "0\n".into(),
        (Some(gpu), ["gpu_id"]) => format!("{}\n", FIRST_GPU_ID + gpu),
        (None, ["name"]) => "\n".into(),
        (Some(_), ["name"]) => "ip discovery\n".into(),
        (gpu, ["properties"]) => node_properties(gpu),
        (gpu, ["mem_banks", "0", "properties"]) => memory_bank(gpu.is_some()),
        (Some(gpu), ["caches", index, "properties"]) => cache(gpu, index_below(index, 2)?),
        (_, ["io_links", index, "properties"]) => io_link(node, index_below(index, SETTINGS.gpus)?),
        _ => return None,
    })
}

fn lines(properties: impl IntoIterator<Item = (&'static str, u64)>) -> String {
    properties.into_iter().map(|(name, value)| format!("{name} {value}\n")).collect()
}

fn first_simd(gpu: u32) -> u64 {
    0x8000_0000 + u64::from(gpu) * 0x1000
}

fn sysconf(name: i32) -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(name) as u64 }
}

fn node_properties(gpu: Option<u32>) -> String {
    let index = u64::from(gpu.unwrap_or(0));
    let links = u64::from(SETTINGS.gpus);
    let (version, device_id) = if SETTINGS.gfx942 { (90402, 0x74a1) } else { (90010, 0x740f) };
    let cpu_and_gpu_values = [
        ("cpu_cores_count", sysconf(libc::_SC_NPROCESSORS_ONLN), 0),
        ("simd_count", 0, 64 * SETTINGS.chiplets),
        ("mem_banks_count", 1, 1),
        ("caches_count", 0, 2),
        ("io_links_count", links, links),
        ("cpu_core_id_base", 0, 0),
        ("simd_id_base", 0, first_simd(index as u32)),
        ("max_waves_per_simd", 0, 8),
        ("lds_size_in_kb", 0, 64),
        ("gds_size_in_kb", 0, 0),
        ("num_gws", 0, 64), // cooperative launches need some
        ("wave_front_size", 0, 64),
        ("array_count", 0, 2 * SETTINGS.chiplets),
        ("simd_arrays_per_engine", 0, 1),
        ("cu_per_simd_array", 0, 8),
        ("simd_per_cu", 0, 4),
        ("max_slots_scratch_cu", 0, 32),
        ("gfx_target_version", 0, version),
        ("vendor_id", 0, 0x1002),
        ("device_id", 0, device_id),
        ("location_id", 0, (index + 1) << 8),
        ("domain", 0, 0),
        ("drm_render_minor", 0, u64::from(FIRST_RENDER_MINOR) + index),
        ("hive_id", 0, 1),
        ("num_sdma_engines", 0, 2),
        ("num_sdma_xgmi_engines", 0, 2),
        ("num_sdma_queues_per_engine", 0, 8),
        ("num_cp_queues", 0, 24),
        ("max_engine_clk_fcompute", 0, 2100),
        ("local_mem_size", 0, 0),
        ("fw_version", 0, 150),
        ("capability", 0, 2 << 12), // doorbell type 2; no SVM, no debugger
        ("sdma_fw_version", 0, 19),
        ("unique_id", 0, 0xfa4e_0000 + index),
        ("num_xcc", 0, SETTINGS.chiplets),
        ("max_engine_clk_ccompute", 3000, 3000),
    ];
    lines(
        cpu_and_gpu_values.map(|(name, of_cpu, of_gpu)| (name, if gpu.is_some() { of_gpu } else { of_cpu })),
    )
}

fn memory_bank(is_vram: bool) -> String {
    let system_bytes = sysconf(libc::_SC_PHYS_PAGES) * sysconf(libc::_SC_PAGESIZE);
    let (heap, size, width) = if is_vram { (1, VRAM_BYTES, 8192) } else { (0, system_bytes, 64) };
    lines([
        ("heap_type", heap),
        ("size_in_bytes", size),
        ("flags", 0),
        ("width", width),
        ("mem_clk_max", 1300),
    ])
}

fn cache(gpu: u32, index: u32) -> String {
    lines([
        ("processor_id_low", first_simd(gpu)),
        ("level", u64::from(index) + 1),
        ("size", if index == 0 { 32 } else { 4096 }),
        ("cache_line_size", 128),
        ("cache_lines_per_tag", 0),
        ("association", 0),
        ("latency", 0),
        ("type", 9),
        ("sibling_map", 1),
    ])
}

/// Link `index` of a node leads to the `index`-th other node: by xGMI between GPUs, otherwise by PCIe.
fn io_link(node: u32, index: u32) -> String {
    let to = if index < node { index } else { index + 1 };
    let (link_type, weight) = if node > 0 && to > 0 { (11, 15) } else { (2, 20) };
    lines([
        ("type", link_type),
        ("version_major", 0),
        ("version_minor", 0),
        ("node_from", node.into()),
        ("node_to", to.into()),
        ("weight", weight),
        ("min_latency", 0),
        ("max_latency", 0),
        ("min_bandwidth", 312),
        ("max_bandwidth", 64000),
        ("recommended_transfer_size", 0),
        ("flags", 1),
    ])
}
